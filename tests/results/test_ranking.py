import json
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import bench
from bench.report import diagnostics, findings
from bench.report.summary import build_results_table
from bench.results.ranking import build_case_results


def get_ranks(run):
    return {each.backend: each.rank for each in run.results[0].summaries}


def test_only_backends_with_parity_are_ranked(load_stored_run):
    run = load_stored_run(torch={"rounds": [2.0] * 12}, baseline={"rounds": [0.1] * 12})
    assert get_ranks(run) == {"numpy": 1, "torch": 2, "sklearn-linear": None, "baseline": None}


def test_within_five_per_cent_is_a_tie(load_stored_run):
    run = load_stored_run(torch={"rounds": [1.04] * 12})
    assert get_ranks(run)["torch"] == 1
    assert "a tie between numpy and torch" in findings.list_all_findings(run.results[0])[0]


def test_a_backend_that_differs_never_wins(load_stored_run):
    run = load_stored_run(torch={"rounds": [0.1] * 12, "verdict": "differs"})
    assert (get_ranks(run)["numpy"], get_ranks(run)["torch"], run.ok) == (1, None, False)


def test_break_even_fit_count_includes_startup_time(load_stored_run):
    run = load_stored_run(
        numpy={"startup_s": 0.0, "first_s": 1.0},
        torch={"startup_s": 4.0, "first_s": 1.25, "rounds": [0.5] * 12},
    )
    # Ten fits take numpy 10 s and torch 5.25 + 9 x 0.5 = 9.75 s; nine take 9 s and 9.25 s.
    assert "overtaken by torch after 10 fits" in findings.list_all_findings(run.results[0])[1]


def test_noise_load_and_baseline_level_scores_get_warnings(load_stored_run):
    run = load_stored_run(
        torch={"rounds": [1.0, 2.0] * 6, "values": {"r2": -1.0}, "other_load": 0.9}
    )
    text = " ".join(diagnostics.collect_warnings(run.results[0]))
    assert "torch scored no better than the baseline in R²" in text
    assert "Timing is noisy for torch" in text
    assert "0.9 CPU cores busy" in text


def test_backends_from_different_rounds_get_an_unpaired_ratio(load_stored_run):
    run = load_stored_run(torch={"rounds": [9.0] * 12, "rounds_id": "resumed"})
    assert get_ranks(run)["torch"] == 2
    assert run.results[0].ranked[1].ratio.low == 9


def test_backends_on_different_hardware_are_not_ranked_together(load_stored_run):
    result = load_stored_run(torch={"rounds": [2.0] * 12, "hardware": "other-cpu"}).results[0]
    assert [each.backend for each in result.ranked] == ["numpy"]
    assert "thread count was different: torch" in diagnostics.collect_warnings(result)[-1]


def test_large_score_difference_is_not_attributed_to_rounding(load_stored_run):
    result = load_stored_run(torch={"values": {"r2": 0.4}}).results[0]
    assert "only by rounding" not in " ".join(findings.list_all_findings(result))
    assert "more than rounding" in " ".join(diagnostics.collect_warnings(result))


def test_change_in_inter_core_latency_is_detected(load_stored_run):
    assert not load_stored_run(torch={}).results[0].has_core_latency_shift
    assert (
        load_stored_run(torch={"core_latency": [1.0, 1.0, 2.5] * 4})
        .results[0]
        .has_core_latency_shift
    )


@pytest.mark.parametrize(
    ("seconds", "verdict"),
    [(1.02, "there is no clear difference"), (1.3, "it is slower"), (0.7, "it is faster")],
)
def test_later_version_is_compared_with_the_first(load_stored_run, seconds, verdict):
    result = load_stored_run(torch={"rounds": [seconds] * 12}).results[0]
    labels = {"numpy": "numpy", "torch": "numpy@new/python"}
    case = replace(result.case, options=replace(result.case.options, backends=(*labels.values(),)))
    records = [each.record for each in result.ranked]
    [result] = build_case_results([case], [replace(r, backend=labels[r.backend]) for r in records])
    assert f"as long as numpy, so {verdict}" in findings.list_all_findings(result)[-1]


@given(
    rounds=st.lists(st.tuples(st.floats(0.5, 9), st.floats(0.5, 9), st.floats(1, 2)), min_size=1)
)
def test_a_ratio_is_the_quotient_of_the_times(rounds, edit_record):
    run = bench.load(Path(__file__).parents[1] / "fixtures/run-format-1")
    series = dict(zip(("numpy", "torch", "baseline"), zip(*rounds, strict=True), strict=True))
    records = [edit_record(r, rounds=list(series.get(r.backend, [1.0]))) for r in run.records[:4]]
    first, second = build_case_results(run.manifest.cases, records)[0].ranked
    assert second.ratio.value == pytest.approx(second.warm_s / first.warm_s)
    assert (second.rank is None) == (len(rounds) < 6)


def test_an_outlier_in_the_one_shared_round_does_not_move_the_ratio(load_stored_run):
    run = load_stored_run(numpy={"rounds": [10.0] + [1.0] * 11}, torch={"rounds": [1000.0]})
    assert run.results[0].ranked[1].ratio.value == pytest.approx(1000)


def test_each_device_has_its_own_ranking(load_stored_run):
    same = {"verdict": "same", "rounds": [3.0] * 12}
    gpu = {"device": "cuda", "rounds": [0.1] * 12}
    run = load_stored_run(
        torch=gpu, baseline=same | gpu | {"rounds": [0.2] * 12}, **{"sklearn-linear": same}
    )
    assert get_ranks(run) == {"torch": 1, "baseline": 2, "numpy": 1, "sklearn-linear": 2}
    text = " ".join(findings.list_all_findings(run.results[0]))
    assert "recipe on the GPU: torch, at" in text and "recipe on the CPU: numpy, at" in text
    rows = build_results_table(run.results[0]).rows
    assert [row[1:3] for row in rows if row] == [
        ["torch", "cuda"],
        ["baseline", "cuda"],
        ["numpy", "cpu"],
        ["sklearn-linear", "cpu"],
    ]


def test_a_backend_that_differs_never_has_the_best_score(load_stored_run):
    differs = {"verdict": "differs", "values": {"r2": 0.99}}
    assert (
        load_stored_run(numpy=differs, torch=differs).results[0].best_scoring.backend
        == "sklearn-linear"
    )


def test_alias_keeps_the_baseline_role_and_score_tolerance(load_stored_run):
    result = load_stored_run(torch={}).results[0]
    labels = {"floor": "baseline", "not-an-mlp": "sklearn-linear"}
    options = replace(result.case.options, backends=(*labels,), aliases=json.dumps(labels))
    records_by_backend = {each.backend: each.record for each in result.summaries}
    records = [
        replace(records_by_backend[n], backend=key, options=vars(options))
        for key, n in labels.items()
    ]
    [result] = build_case_results([replace(result.case, options=options)], records)
    assert result.baseline.backend == "floor"
    assert result.get_score_tolerance(result.best_scoring) == 0.01
