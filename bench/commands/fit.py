"""`fit`: train one backend and keep the model."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from bench.cases.case import Case
from bench.cases.network import format_model_option
from bench.errors import BackendError, InputError, Status
from bench.files import StrPath
from bench.formatting import format_count
from bench.measure.model_export import export_verified_model
from bench.measure.single import open_single_backend_trial, plan_single_case, score_and_verify_trial
from bench.measure.trial import Trial
from bench.metrics import METRICS
from bench.model.linear import compute_unscaled_coefficients, is_linear
from bench.model.saved import (
    Model,
    check_model_file_is_replaceable,
    is_onnx_path,
    require_onnx_runtime,
)
from bench.model.spellings import collect_category_spellings
from bench.report import diagnostics, units
from bench.report.document import Block, Displayable, Line, TextTable
from bench.report.recipe import describe_best_epoch, describe_selected_recipe
from bench.report.summary import build_coefficient_table
from bench.results.record import Record
from bench.workers import objects
from bench.workers.backend import parse_backend_label
from bench.workers.pool import WorkerPool


@dataclass(frozen=True, repr=False)
class FittedModel(Displayable):
    model: Model
    scores: dict[str, float]
    notes: tuple[Line, ...]

    @property
    def blocks(self) -> list[Block]:
        prefixes = {"train": "train_"} | ({"test": ""} if self.scores.keys() & METRICS else {})
        rows = [
            [
                metric.title,
                *(units.format_score(self.scores.get(p + name)) for p in prefixes.values()),
            ]
            for name, metric in METRICS.items()
            if f"train_{name}" in self.scores
        ]
        blocks: list[Block] = [
            *self.notes,
            TextTable(["score", *prefixes], rows, "l" + "r" * len(prefixes)),
        ]
        weights, encoding = self.model.weights, self.model.encoding
        if len(weights) == 1 and is_linear(weights, encoding) and weights[0][0].any():
            linear = {self.model.about["backend"]: compute_unscaled_coefficients(weights, encoding)}
            blocks += build_coefficient_table(encoding.feature_names, linear, bool(encoding.labels))
        return blocks


def fit(backend: Any, out: StrPath | None, options: Mapping[str, Any]) -> FittedModel:
    """Train `backend`, and save the model to `out`. Raise `BackendError` if it fails or differs."""
    if out:
        check_model_file_is_replaceable(Path(out))
        if is_onnx_path(Path(out)):
            require_onnx_runtime("Writing an ONNX file")
    if options.get("test_size") is None and options.get("test_data") is None:
        options = {**options, "test_size": 0}
    if options.get("measure") not in (None, "fit"):
        raise InputError("fit trains a model. To time prediction, use run.")
    [backend] = objects.replace_objects_with_targets([backend])
    if not parse_backend_label(backend).entry.trains:
        raise InputError(
            f"{backend} only predicts. Train with another backend, and use --out NAME.onnx."
        )
    plan = plan_single_case(backend, options)
    with WorkerPool() as pool, open_single_backend_trial(pool, plan) as trial:
        problem = plan.tables.problems[trial.case.problem]
        if trial.follows_recipe:
            _raise_if_backend_differs(trial.workload.verifier.check_forward_pass(trial.trained))
        model = export_verified_model(trial, problem)
        record = score_and_verify_trial(trial)  # last, because it trains the backend again
        _raise_if_backend_differs(record.reason)
    spellings = collect_category_spellings(
        plan.tables.source_tables[trial.case.problem], trial.split.encoding
    )
    model = replace(model, about=_make_model_metadata(trial, record), spellings=spellings)
    if out:
        model.save(out)
    notes = [
        *(Line(text, "quiet") for text in problem.summary),
        *_iter_training_summary_lines(trial.case, record, model),
    ]
    return FittedModel(model, record.scores, tuple(notes))


def _raise_if_backend_differs(reason: str) -> None:
    if reason:
        raise BackendError(Status.DIFFERS, f"{reason}. No model was saved")


def _make_model_metadata(trial: Trial, record: Record) -> dict[str, Any]:
    settings = record.training.settings
    metadata: dict[str, Any] = {
        "backend": trial.label,
        "scores": record.scores,
        "settings": settings,
    }
    if trial.follows_recipe:
        layers = format_model_option(trial.case.options)
        metadata["recipe"] = vars(trial.workload.verifier.recipe) | {"layers": layers}
    return metadata


def _iter_training_summary_lines(case: Case, record: Record, model: Model) -> Iterator[Line]:
    training = record.training
    network = f"{format_model_option(case.options)} " if training.steps else ""
    details = [format_count(training.steps, "step")] if training.steps else []
    details += [f"{name} {value:g}" for name, value in training.settings.items()]
    yield Line(
        f"{record.backend} trained {network}on {record.shape.n_train:,} rows in "
        f"{units.format_seconds(record.timing.first_s)}"
        + (f" ({', '.join(details)})." if details else ".")
    )
    if case.is_tuned:
        yield from describe_selected_recipe([case])
    if training.best_epoch:
        yield Line(describe_best_epoch(case.options, record))
    if (library := getattr(model.predictor, "format", "onnx")) != "onnx":
        yield Line(f"The model has no ONNX form, so predict needs {library}.", "warning")
    for warning in [*record.warnings, *diagnostics.warn_if_unstable([record])]:
        yield Line(warning, "warning")
