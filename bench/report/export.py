"""Export a run with one row per record, for `results.csv`, JSON and the DataFrame."""

import csv
import io
import json
from typing import Any

from bench.cases.case import Case
from bench.metrics import METRICS
from bench.options.declare import format_option_value
from bench.options.groups import Options
from bench.options.recipe import NetworkOptions, TrainingOptions
from bench.report.spreadsheet import escape_spreadsheet_formula
from bench.results.backend_summary import BackendSummary
from bench.results.case_result import CaseResult
from bench.results.record import Record
from bench.results.run import StoredRun
from bench.results.score_ranking import build_score_ranking, estimate_score_interval
from bench.results.stage_results import FitTiming, PredictionTiming
from bench.results.stats import Estimate

REQUIRED_OPTIONS = ("model", "optimizer", "lr", "batch_size", "epochs", "dtype", "seed")
NON_DEFAULT_OPTIONS = (
    *vars(NetworkOptions()),
    *vars(TrainingOptions()),
    "validation",
    "seeds",
    "scale",
)
# These options have separate columns, which hold the resolved value instead of the requested one.
EXCLUDED_OPTIONS = ("data", "backends", "aliases", "task", "device", "threads")
SCORES = [prefix + name for prefix in ("", "train_") for name in METRICS]


def build_result_rows(run: StoredRun) -> list[dict[str, Any]]:
    """Return one dictionary per record of `run`, keyed by the columns of `results.csv`."""
    if not (cases := {case.id: case for case in run.manifest.cases}):
        return []
    first, *others = (vars(case.options) for case in cases.values())
    varied = [key for key in first if any(other[key] != first[key] for other in others)]
    non_default = [key for key in NON_DEFAULT_OPTIONS if first[key] != getattr(Options, key)]
    non_default += ["measure", "predict_rows"] if first["measure"] == "predict" else []
    options = [
        key
        for key in dict.fromkeys([*REQUIRED_OPTIONS, *non_default, *varied])
        if key not in EXCLUDED_OPTIONS
    ]
    summaries = {
        (record.case, record.backend): (summary, result)
        for result in run.results
        for summary in result.summaries
        for record in summary.records
        if record.case in (case.id for case in result.folds)  # skip cases that only reuse it
    }
    std_metrics = SCORES if any(case.options.seeds > 1 for case in cases.values()) else []
    return [
        _build_record_row(r, cases[r.case], options, std_metrics, *summaries[r.case, r.backend])
        for r in run.records
    ]


def format_results_csv(run: StoredRun) -> str:
    output = io.StringIO()
    if table := build_result_rows(run):
        writer = csv.writer(output, lineterminator="\n")
        writer.writerow(table[0])
        writer.writerows(map(_format_csv_cell, row.values()) for row in table)
    return output.getvalue()


def format_results_json(run: StoredRun) -> str:
    return json.dumps(build_result_rows(run), indent=1) + "\n"


def _build_record_row(
    record: Record,
    case: Case,
    options: list[str],
    std_metrics: list[str],
    summary: BackendSummary,
    result: CaseResult,
) -> dict[str, Any]:
    fold, ranking = summary.select_fold(record), build_score_ranking(result)
    environment, shape, training = record.environment, record.shape, record.training
    fits = record.timing if isinstance(record.timing, FitTiming) else FitTiming()
    calls = record.timing if isinstance(record.timing, PredictionTiming) else PredictionTiming()
    fit_s = fold.warm_time if fits.rounds else None
    p50_us = fold.warm_time.scale_by(1e6) if calls.rounds and fold.warm_time else None
    score_intervals: dict[str, float | None] = {}
    for name in METRICS:
        score_intervals |= _build_interval_columns(name, estimate_score_interval(fold, name))
    score_difference = ranking.estimate_score_difference(summary) if ranking else None
    return {
        "case": case.name,
        "dataset": case.dataset,
        "task": "classification" if case.task.classes else "regression",
        "fold": case.fold if case.options.folds else None,
        **{key: _format_if_tuple(getattr(case.options, key)) for key in options},
        "backend": record.backend,
        "device": environment.device,
        "status": record.status.value,
        "reason": record.reason,
        "n_train": shape.n_train,
        "n_test": shape.n_test,
        "n_features": shape.n_features,
        "parameters": training.parameters,
        "steps": training.steps,
        "best_epoch": training.best_epoch,
        "parity": record.parity.value,
        "parity_error": record.verification.error,
        "proven_steps": record.verification.proven_steps,
        "startup_s": record.timing.startup_s,
        "first_fit_s": record.timing.first_s,
        **_build_estimate_columns("fit_s", fit_s),
        **_build_estimate_columns("p50_us", p50_us),
        "rounds": len(record.timing.rounds),
        "timed_steps": fits.timed_steps,
        "rank": summary.rank,
        **_build_estimate_columns("ratio", summary.ratio),
        "epoch_s": fold.epoch_s,
        "step_us": fold.step_s and fold.step_s * 1e6,
        "reach_epoch": fold.reach_epoch,
        "reach_s": fold.reach_s,
        "p99_us": calls.p99_us,
        "rows_per_s": calls.rows_per_s,
        "calls": calls.calls,
        "predict_s": fits.predict_s,
        "predict_row_us": fits.predict_row_us,
        "peak_mb": record.memory.peak_mb,
        "gpu_peak_mb": record.memory.gpu_peak_mb,
        "framework_mb": record.memory.framework_mb,
        **{name: record.scores.get(name) for name in SCORES},
        **score_intervals,
        "score": summary.get_mean_score(result.score_key),
        **_build_interval_columns("score", estimate_score_interval(summary, case.metric)),
        "validation_score": record.evaluation.validation,
        **_build_estimate_columns("gap", score_difference),
        **{f"{name}_std": fold.get_score_std(name) for name in std_metrics},
        "threads": environment.threads,
        "cores_used": record.timing.cores_used,
        "other_load": record.timing.other_load,
        "blas": environment.blas,
        "gpu": environment.gpu,
        "host": environment.host,
        "case_id": case.id,
    }


def _build_estimate_columns(name: str, estimate: Estimate | None) -> dict[str, float | None]:
    return {name: estimate.value if estimate else None} | _build_interval_columns(name, estimate)


def _build_interval_columns(name: str, estimate: Estimate | None) -> dict[str, float | None]:
    return {f"{name}_{bound}": getattr(estimate, bound, None) for bound in ("low", "high")}


def _format_if_tuple(value: Any) -> Any:
    return format_option_value(value) if isinstance(value, tuple) else value


def _format_csv_cell(value: Any) -> Any:
    if isinstance(value, float):
        return f"{value:.9g}"
    return escape_spreadsheet_formula(value) if isinstance(value, str) else value
