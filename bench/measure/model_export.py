"""Convert a trial's fit into a `Model` to save, and verify that it predicts the same values."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from backends import Array
from backends.frameworks import ONNX_RUNTIME
from backends.portable import Portable, PortableNetwork
from bench.data.cells.column import Column
from bench.data.encoding import Encoding
from bench.data.problem import Problem
from bench.errors import BackendError, InputError, Status
from bench.measure.sampling import select_spaced_indices
from bench.measure.trial import Trial
from bench.model.saved import EXPORT_TOLERANCE, Model, require_onnx_runtime
from bench.model.spellings import UNSEEN_CATEGORY

PROBE_ROWS = 500
CORRUPTED_FRACTION = 0.15


def export_verified_model(trial: Trial, problem: Problem) -> Model:
    """Return the first exported model whose predictions match the backend's."""
    split, dtype = trial.split, trial.case.options.dtype
    columns = _make_export_test_columns(problem.examples.features)
    X = split.encoding.build_matrix(columns, np.arange(len(columns[0].values)), dtype)
    mean, std = (
        (0.0, 1.0) if problem.labels else (split.truth_train.mean(), split.truth_train.std())
    )

    def compute_relative_error(actual: Array, expected: Array) -> float:
        errors = abs(actual - expected) / np.maximum(std, abs(expected - mean))
        return float(np.nan_to_num(errors, nan=np.inf).max(initial=0))

    error = np.inf
    for predictor, encoding in _iter_exportable_models(trial):
        model = Model(predictor, encoding, dtype, about={})
        expected = encoding.unscale_predictions(trial.model.predict(X))
        error = compute_relative_error(model.predict_encoded(X), expected)
        if not trial.follows_recipe:  # parity has covered a recipe backend's training rows
            expected = split.encoding.unscale_predictions(trial.trained.train_predictions)
            error = max(
                error, compute_relative_error(model.predict_encoded(split.X_train), expected)
            )
        if error <= EXPORT_TOLERANCE:
            return model
    raise BackendError(
        Status.DIFFERS,
        f"the converted model's predictions differ by {error:.0e}. No model was saved",
    )


def _iter_exportable_models(trial: Trial) -> Iterator[tuple[Portable, Encoding]]:
    task, encoding = trial.case.task, trial.split.encoding
    if trial.follows_recipe:
        layers = trial.workload.verifier.recipe.network(task)
        yield PortableNetwork(task, layers, trial.trained.weights), encoding
        return
    predictors, is_unscaled = trial.model.export_portable_models()
    if not predictors:
        raise InputError(
            f"{trial.label} cannot be saved: it is neither a Network nor a scikit-learn estimator."
        )
    if not ONNX_RUNTIME.installed_version:
        predictors = [
            predictor for predictor in predictors if getattr(predictor, "format", None) != "onnx"
        ]
        if not predictors:
            require_onnx_runtime(f"Saving {trial.label}")
    encoding = replace(encoding, target_offset=0.0, target_scale=1.0) if is_unscaled else encoding
    yield from ((predictor, encoding) for predictor in predictors)


def _make_export_test_columns(features: Sequence[Column]) -> list[Column]:
    """Return a sample of the rows, followed by a copy with missing values and unseen categories."""
    rng, rows = np.random.default_rng(0), select_spaced_indices(len(features[0].values), PROBE_ROWS)
    columns = []
    for column in features:
        values, levels = column.values[rows], column.levels
        replacements: Any = np.nan
        if column.kind == "category":
            replacements = rng.choice([-1, len(levels)], len(rows))
            levels = pa.array([*column.keys, UNSEEN_CATEGORY])
        corrupted = np.where(rng.random(len(rows)) < CORRUPTED_FRACTION, replacements, values)
        columns.append(replace(column, values=np.append(values, corrupted), levels=levels))
    return columns
