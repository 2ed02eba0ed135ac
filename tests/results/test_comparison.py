import pytest

import bench


@pytest.mark.parametrize(
    ("change", "verdict", "reason"),
    [
        ({}, "pass", "Pass"),
        ({"rounds": [1.08] * 12}, "pass", "Pass"),
        ({"rounds": [0.5] * 12}, "pass", "faster"),
        ({"rounds": [1.25] * 12}, "fail", "more than 10% slower"),
        ({"rounds": [1.2] * 12, "calibration": [1.2] * 12}, "pass", "Pass"),
        ({"calibration": [0.85] * 12}, "unsure", "too noisy to distinguish a 10% slowdown"),
        (
            {"rounds": [2.0] * 12, "calibration": [2.0] * 12},
            "unsure",
            "the calibration time changed by +100%",
        ),
        ({"rounds": [0.8, 1.3] * 6}, "unsure", "too noisy to distinguish a 10% slowdown"),
        ({"rounds": [1.3] * 12, "calibration": [0.7, 1.0, 1.4] * 4}, "unsure", "--against GIT_REF"),
        ({"rounds": [1.2] * 12, "calibration": [1.2] * 12}, "pass", "+20% (+20% to +20%)"),
        ({"calibration": []}, "unsure", "run --script with --against"),
        ({"rounds": [1.0] * 3}, "unsure", "too few fits"),
        (
            {"rounds": [2.0] * 12, "core_latency": [2.5] * 12},
            "unsure",
            "inter-core latency differed",
        ),
        (
            {"rounds": [2.0] * 12, "core_latency": [2.5] * 12, "cores_used": 1.0},
            "fail",
            "more than 10% slower",
        ),
        ({"other_load": 1.0}, "unsure", "background CPU load differed"),
        ({"threads": 64}, "unsure", "differ in threads"),
        ({"device": "cuda"}, "unsure", "differ in device"),
        ({"hardware": "other CPU"}, "unsure", "differ in hardware"),
        ({"values": {"r2": 0.1, "accuracy": 0.1}}, "fail", "R² worsened by more than"),
        ({"verdict": "differs"}, "fail", "lost parity"),
        ({"status": "timeout"}, "fail", "is now timeout"),
        ({"status": "skipped"}, "fail", "is now skipped"),
        ({"versions": {"torch": "99.0"}}, "pass", "99.0"),
    ],
)
def test_each_change_gets_its_verdict_and_reason(load_stored_run, change, verdict, reason):
    comparison = bench.compare(
        load_stored_run(torch={}), load_stored_run(torch=change), fail_above="10%"
    )
    assert comparison.verdict == verdict
    assert reason in " ".join(repr(comparison).split())


@pytest.mark.parametrize("other", [{"lr": 0.02}, {"data": "birth-life"}, {"seed": 1}])
def test_runs_with_different_workloads_are_unsure(run, other):
    old, new = (run(backends="baseline", repeats=6, **options) for options in ({}, other))
    assert bench.compare(old, new).verdict == "unsure"


def test_exit_status_reflects_the_verdict(cli, load_stored_run):
    old = load_stored_run(torch={}).path
    for change, status in [({}, 0), ({"rounds": [2.0] * 12}, 1), ({"threads": 64}, 3)]:
        cli("compare --fail-above 10%", old, load_stored_run(torch=change).path, status=status)
    error = cli("compare --fail-above 0.1", old, old, status=2).stderr
    assert error.startswith("Error: --fail-above") and "expected a percentage such as 10%" in error


@pytest.mark.parametrize(
    ("failure", "state"),
    [
        ({"status": "failed"}, "has the status failed"),
        ({"status": "unfinished"}, "has the status unfinished"),
        ({"verdict": "differs"}, "fails the parity check"),
    ],
)
def test_a_backend_that_failed_in_the_old_run_never_passes(load_stored_run, failure, state):
    broken, fixed = load_stored_run(torch=failure), load_stored_run(torch={})
    still_broken, now_fixed = bench.compare(broken, broken), bench.compare(broken, fixed)
    assert (still_broken.verdict, now_fixed.verdict) == ("fail", "unsure")
    assert f"torch: {state} in the new version." in repr(still_broken)
    assert f"torch {state} in the old version, so there" in repr(now_fixed)
