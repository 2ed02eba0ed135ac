"""`run --measure predict`."""

import pytest

import bench
from backends.activations import ACTIVATIONS
from backends.catalog import BUILTIN

EVERY_LAYER = "embed:3 batch-norm dense:9 residual(layer-norm dense:9 dropout:0.1) " + " ".join(
    f"dense:9 {name}" for name in ACTIVATIONS
)
FAST_RUNTIMES = ["numpy", "numba", "onnxruntime"]
RUNTIMES = [
    name if name in FAST_RUNTIMES else pytest.param(name, marks=pytest.mark.slow)
    for name, entry in BUILTIN.items()
    if entry.maths == "recipe"
]


@pytest.mark.parametrize("backend", RUNTIMES)
def test_every_runtime_gives_the_same_outputs_for_every_layer(run, backend):
    grid = {"predict_rows": [1, 300] if backend in FAST_RUNTIMES else [7]}
    options = {"model": EVERY_LAYER, "categorical": "RAD", "target": "CHAS", "budget": 0.01}
    result = run(measure="predict", backends=backend, grid=grid, **options)
    assert {(record.parity, record.reason) for record in result.records} == {("same", "")}


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["jax", "keras", "tf-xla", "torch-tuned", "onnxruntime"])
def test_a_runtime_predicts_in_float64(run, backend):
    [record] = run(measure="predict", backends=backend, dtype="float64", budget=0.01).records
    assert (record.status, record.parity, record.reason) == ("ok", "same", "")


def test_numba_keeps_parity_on_a_multithreaded_call(run):
    result = run(measure="predict", backends="numba", predict_rows=9001, threads=2, budget=0.01)
    assert result.records[0].parity == "same"


def test_a_sweep_has_percentiles_ranks_and_a_figure(run):
    backends = ["numpy", "runtimes:Plain", "sklearn-ridge"]
    result = run(measure="predict", backends=backends, grid={"predict_rows": [1, 64]}, repeats=6)
    frame = result.frame()
    assert (frame.p50_us_low <= frame.p50_us).all() and (frame.calls >= 1000).all()
    assert (
        frame.p99_us.notna().all() and frame.rows_per_s.notna().all() and frame.fit_s.isna().all()
    )
    assert [*frame.predict_rows] == [1] * 3 + [64] * 3 and frame["rank"].count() == 4
    assert "warm call" in repr(result) and " fit" not in repr(result).partition("To train")[0]
    assert "Time against rows in a call" in result.write_report().read_text()


@pytest.mark.parametrize(
    ("name", "reason"),
    [("Half", "differ by"), ("Stale", "differ by"), ("Flat", "returned the shape")],
)
def test_runtime_with_wrong_outputs_differs(run, name, reason):
    [record] = run(measure="predict", backends=f"runtimes:{name}").records
    assert record.parity == "differs" and reason in record.reason and not record.scores


def test_too_few_calls_give_no_p99(run):
    result = run(measure="predict", backends="runtimes:Slow", budget=0.01)
    assert result.records[0].timing.p99_us is None and "too few calls to estimate p99" in repr(
        result
    )


def test_gate_compares_prediction_times(run):
    backends = {"old": "runtimes:Slow", "new": "runtimes:Slow"}
    result = run(measure="predict", backends=backends, fail_above="1%", repeats=6)
    assert result.verdict == "pass" and result.gate.changes[0].ratio.value == pytest.approx(1)


def test_inference_only_runtime_is_checked_but_skipped_for_fits(run):
    assert bench.check("runtimes:Plain").ok and not bench.check("runtimes:Half").ok
    [record] = run(backends="onnxruntime").records
    assert record.status == "skipped" and "--measure predict" in record.reason


def test_predict_rows_requires_measure_predict(run):
    with pytest.raises(bench.InputError, match="`predict_rows` requires measure='predict'"):
        run(predict_rows=8)
