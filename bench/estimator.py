"""Any recipe backend as a scikit-learn estimator. It trains in a worker and predicts in NumPy."""

import os
from collections.abc import Iterator
from dataclasses import field, make_dataclass, replace
from functools import cache
from threading import Lock
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.model_selection import train_test_split
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from backends import Array, Task, Weights
from backends.catalog import BUILTIN
from backends.network import predict_with
from bench.cases.network import has_embedding
from bench.cases.recipe import build_recipe, resolve_recipe_options
from bench.errors import BackendError, InputError, Status, make_unknown_name_error
from bench.measure.early_stopping import find_early_stop
from bench.measure.verification.parity import ParityVerifier
from bench.model.arrays import encode_array, fit_encoding
from bench.options.declare import parse_option_group
from bench.options.groups import Options
from bench.options.keywords import convert_cli_flags_in_errors
from bench.options.recipe import NetworkOptions, TrainingOptions
from bench.workers import objects
from bench.workers.messages import FitResult, Job
from bench.workers.pool import WorkerPool
from bench.workers.remote import RemoteModel
from bench.workers.worker import Worker

ALLOW_ANY_VALUES = {"dtype": None, "ensure_all_finite": False}

_fit_lock = Lock()


@cache
def _get_worker_pool(pid: int) -> WorkerPool:
    """Return this process's pool. It is cached, so cross-validation starts a framework once."""
    return WorkerPool()


def _fit_in_worker(backend: Any, options: Options, job: Job) -> Weights:
    with _fit_lock:
        pool = _get_worker_pool(os.getpid())
        worker = pool.get_worker(label := objects.register_backend_object(backend), options)
        if worker.info.maths != "recipe":
            raise InputError(
                f"backend={backend!r} is not a recipe backend. Choose one, such as 'numpy'."
            )
        if options.device == "cuda" and worker.info.device != "cuda":
            raise InputError(f"device='cuda', but backend={backend!r} supports only the CPU.")
        try:
            return _fit_and_verify(worker, options, job, pool).weights
        finally:
            pool.release_case_memory((label,), options.timeout)


def _fit_and_verify(worker: Worker, options: Options, job: Job, pool: WorkerPool) -> FitResult:
    model, verifier = RemoteModel(worker, options), ParityVerifier(job, pool)
    model.load(verifier.timed_job)
    model.fit()
    result = model.collect_fit_result()
    if not np.isfinite(result.train_predictions).all():
        raise BackendError(Status.DIVERGED, "the loss is NaN or infinite; lower lr, or scale X")
    reason = verifier.check_forward_pass(result)
    # Verifying a built-in backend on every fold would slow a search to the reference's speed.
    if not reason and (worker.backend.name not in BUILTIN or worker.backend.python):
        reason = verifier.verify_backend(model, result).reason
    if reason:
        raise BackendError(Status.DIFFERS, reason)
    return result


def _iter_parameter_fields() -> Iterator[tuple[str, Any, Any]]:
    """Yield the estimators' constructor parameters, with the defaults of the matching options."""
    names = (*vars(NetworkOptions()), *vars(TrainingOptions()), "validation", "seed", "seeds")
    defaults = {name: getattr(Options, name) for name in (*names, "device", "threads", "timeout")}
    yield "backend", Any, "numpy"
    for name, default in (defaults | {"scale": "none", "categorical": ()}).items():
        yield name, Any, field(default=default, kw_only=True)


_Parameters: Any = make_dataclass("_Parameters", _iter_parameter_fields(), eq=False, repr=False)


class _NetworkEstimator(_Parameters, BaseEstimator):
    def _parse_options(self) -> Options:
        params = {key: value for key, value in self.get_params().items() if key != "backend"}
        return parse_option_group(Options, params)

    def _validate_training_data(self, X: Any, y: Any, **checks: Any) -> tuple[Array, Array]:
        """Validate `X` and `y`, and set `categorical_`: the named columns, plus string columns."""
        options = self._parse_options()
        if not has_embedding(options):
            if options.categorical:
                raise InputError(
                    "categorical lists the columns to embed. Set embed too, or omit it."
                )
            self.categorical_: list[int] = []
            return validate_data(self, X, y, **checks)
        kinds = [getattr(dtype, "kind", "f") for dtype in getattr(X, "dtypes", ())]
        X, y = validate_data(self, _cast_frame_to_object(X), y, **ALLOW_ANY_VALUES, **checks)
        column_indices = {str(index): index for index in range(X.shape[1])}
        for index, name in enumerate(getattr(self, "feature_names_in_", ())):
            column_indices[str(name)] = index
        if unknown := [name for name in options.categorical if name not in column_indices]:
            raise make_unknown_name_error("column", unknown[0], column_indices)
        named = {column_indices[name] for name in options.categorical}
        self.categorical_ = sorted(
            named | {index for index, kind in enumerate(kinds) if kind in "OU"}
        )
        if not self.categorical_:
            raise InputError(
                "X has no categorical columns to embed. List integer-coded columns in categorical."
            )
        return X, y

    def _train(self, X: Array, y: Array, labels: tuple[str, ...] = ()) -> None:
        options, task = self._parse_options(), Task(len(labels))
        X, X_validation, y, y_validation = _split_validation(X, y, options, bool(labels))
        options = resolve_recipe_options(options, len(X), task)
        encoding = fit_encoding(X, self.categorical_, options.scale, options.bins)
        X = np.ascontiguousarray(encode_array(X, encoding), options.dtype)
        X_validation = encode_array(X_validation, encoding) if len(y_validation) else X[:0]
        validation = X_validation, y_validation
        recipe = build_recipe(options, X, y, labels, encoding.category_counts if encoding else ())
        stopping_results = [
            find_early_stop(task, replace(recipe, seed=seed), (X, y), validation, options.patience)
            for seed in range(options.seed, options.seed + options.seeds)
        ]
        self.weights_ = [
            _fit_in_worker(self.backend, options, Job(task, result.recipe, X, y))
            for result in stopping_results
        ]
        self.layers_, self.encoding_, self.task_ = recipe.network(task), encoding, task
        self.best_epoch_ = stopping_results[0].best_epoch

    def _predict(self, X: Any) -> Array:
        """Return the predictions averaged over the seeds."""
        check_is_fitted(self, "weights_")
        if self.categorical_:
            X = validate_data(self, _cast_frame_to_object(X), reset=False, **ALLOW_ANY_VALUES)
        else:
            X = validate_data(self, X, reset=False, dtype=np.float64)
        X = encode_array(X, self.encoding_, should_warn=True)
        return np.mean(
            [predict_with(self.layers_, weights, X, self.task_) for weights in self.weights_],
            axis=0,
        )


def _split_validation(X: Array, y: Array, options: Options, stratify: bool) -> list[Array]:
    """Split off the validation rows that a run would take from these training rows."""
    if not (fraction := options.validation):
        return [X, X[:0], y, y[:0]]
    seed = (options.seed + 1) % 2**32
    try:
        return train_test_split(
            X, y, test_size=fraction, random_state=seed, stratify=y if stratify else None
        )
    except ValueError as error:
        raise InputError(f"validation={fraction:g} cannot split these rows. {error}") from None


def _cast_frame_to_object(X: Any) -> Any:
    return X.astype(object) if hasattr(X, "iloc") else X


class SameFitRegressor(RegressorMixin, _NetworkEstimator):
    """A network regressor. It standardises the target, and scales `X` only if `scale` is set."""

    @convert_cli_flags_in_errors
    def fit(self, X: Any, y: Any) -> Self:
        X, y = self._validate_training_data(X, y, y_numeric=True)
        y = np.asarray(y, np.float64)
        self.offset_, self.scale_ = y.mean(), y.std() or 1.0
        self._train(X, (y - self.offset_) / self.scale_)
        return self

    def predict(self, X: Any) -> Array:
        return self._predict(X) * self.scale_ + self.offset_


class SameFitClassifier(ClassifierMixin, _NetworkEstimator):
    """A network classifier. It scales `X` only if `scale` is set."""

    @convert_cli_flags_in_errors
    def fit(self, X: Any, y: Any) -> Self:
        X, y = self._validate_training_data(X, y)
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError("y has only one class. Classification needs at least two.")
        self._train(X, labels, tuple(map(str, self.classes_)))
        return self

    def predict_proba(self, X: Any) -> Array:
        return self._predict(X)

    def predict(self, X: Any) -> Array:
        class_indices = self._predict(X).argmax(axis=1)
        return self.classes_[class_indices]
