"""Extrapolated fits, timed on a fake clock that only training steps advance."""

import pytest

OPTIONS = {"batch_size": 50, "epochs": 100, "repeats": None}  # 800 steps


def test_slow_fit_is_extrapolated_with_its_fixed_cost_counted_once(run):
    result = run(backends="clocked:Steady,numpy", budget=60, **OPTIONS | {"repeats": 6})
    row, other = (row for _, row in result.frame().iterrows())
    assert row.fit_s == pytest.approx(2 + 800 * 0.1, rel=0.01)
    assert 4 < row.timed_steps < 100
    assert (row.parity, row.proven_steps, row.rounds, row["rank"]) == ("same", 800, 6, 2)
    assert row.r2 == pytest.approx(other.r2, abs=1e-6)
    assert "~82." in repr(result) and "extrapolated from the first steps" in repr(result)


def test_fit_that_slows_down_later_is_timed_in_full(run):
    [row] = run(backends="clocked:SlowsDown", **OPTIONS).frame().to_dict("records")
    assert (row["timed_steps"], row["rounds"]) == (None, 6)
    assert row["fit_s"] == pytest.approx(2 + 400 * 0.1 + 400 * 0.2, rel=0.01)


@pytest.mark.parametrize("backend", ["clocked:DecaysLate", "clocked:LazyWhenWarm"])
def test_extrapolation_hides_no_parity_bug(run, backend):
    assert run(backends=backend, **OPTIONS).records[0].parity == "differs"


def test_slow_built_in_backend_is_verified_on_its_prefix_unless_prove_whole(run):
    for prove_whole in (False, True):
        result = run(backends="numpy", budget=0.002, prove_whole=prove_whole, **OPTIONS)
        [record] = result.records
        is_prefix_only = record.timing.timed_steps and not prove_whole
        assert record.verification.proven_steps == (
            record.timing.timed_steps if is_prefix_only else 800
        )
        assert ("--prove-whole" in repr(result)) == bool(is_prefix_only)
        assert ("same (first steps)" in repr(result)) == bool(is_prefix_only)
        assert "unstable" not in repr(result)
