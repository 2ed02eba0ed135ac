"""Common bugs in dropout, normalisation and optimizers differ; correct versions do not."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bench.measure.single import open_single_backend_trial, plan_single_case, score_and_verify_trial
from benchmarks.verification import check_backend_parity, sample_extended_case

MODERN_CASE = {
    "data": "pima",
    "categorical": "pregnant",
    "embed": 4,
    "model": "mlp:64,32",
    "norm": "batch",
    "activation": "gelu",
    "dropout": 0.2,
    "class_weight": "balanced",
    "optimizer": "adamw",
    "weight_decay": 0.01,
    "lr_schedule": "cosine",
    "validation": 0.2,
    "patience": 3,
    "threads": 1,
}


def verify_backend(pool, backend, **case):
    with open_single_backend_trial(pool, plan_single_case(backend, MODERN_CASE | case)) as trial:
        trial.model.fit()
        trial.model.fit()
        return score_and_verify_trial(trial)


@pytest.mark.parametrize(
    ("backend", "reason"),
    [
        ("TanhGeluInTraining", "in epoch 1, at step 1,"),
        ("KerasMomentum", "at step 1, with the largest error in the running"),
        ("BiasedVariance", "at step 1, with the largest error in the running variance of layer"),
        ("L2ForDecoupled", "in epoch 1, at step 1,"),
        ("DropoutOff", "in epoch 1, at step 1,"),
        ("UnscaledDropout", "in epoch 1, at step 1,"),
        ("LateSchedule", "in epoch 1, at step 2,"),
        *(
            pytest.param(*case, marks=pytest.mark.slow)
            for case in [
                ("TanhGelu", "check its forward pass"),
                ("DropoutOffInMasksToo", "drops 0.00% of units, not 20.00%"),
                ("NoEval", "check its forward pass"),
                ("SeededOnce", "each must reset all state"),
                ("WeightedLossOverRowCount", "deviates from the reference in epoch 1"),
            ]
        ),
    ],
)
def test_buggy_torch_backend_differs_with_the_cause(pool, backend, reason):
    record = verify_backend(pool, f"mistaken_torch:{backend}")
    pool.workers[record.backend].close()
    assert record.parity == "differs"
    assert reason in record.reason


@pytest.mark.parametrize(
    ("backend", "reason"),
    [
        ("InvertedMask", "of units, not 20.00%"),
        ("OneKey", "from step to step"),
        ("OneKeyEachEpoch", "from epoch to epoch"),
        ("RepeatsMasks", "at step 6 repeat those of step 1"),
        ("OneKeyInFloat32", "from step to step"),
        ("OneKeyForAllLayers", "from layer to layer"),
        ("OneMaskForAllRows", "from row to row"),
    ],
)
def test_non_random_dropout_masks_differ(pool, backend, reason):
    record = verify_backend(pool, f"mistaken:{backend}", patience=None, epochs=3)
    assert record.parity == "differs"
    assert reason in record.reason


@pytest.mark.parametrize("backend", ["numpy", "numba", "torch", "mistaken:ExplicitMasks"])
def test_correct_backend_is_verified_to_the_last_step(pool, backend):
    record = verify_backend(pool, backend)
    assert (record.parity, record.verification.proven_steps) == ("same", record.training.steps), (
        record.reason
    )


@settings(max_examples=30)
@given(st.integers(0, 10**5).map(lambda number: 5 * number + 1))
def test_correct_backend_keeps_parity_on_random_modern_recipes(pool, seed):
    verdict, reason = check_backend_parity(
        pool, "numba", sample_extended_case(seed) | {"threads": 1}
    )
    assert verdict in ("same", "same, in part", "diverged", "refused"), reason
