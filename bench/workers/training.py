"""Worker side: fit one model on its arrays. This is the only module that times fits."""

import zlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from statistics import median
from time import perf_counter, process_time

import numpy as np

from backends import Array, Network, Regressor, Weights
from backends.network import output_of
from backends.portable import Portable
from backends.tuning import Fold, folds_of
from bench.workers.messages import OUTPUT_ROWS, FitResult, FitSnapshot, Job, TimingSample

MAX_FITS_PER_SAMPLE = 200
PREDICT_SECONDS, PREDICT_CALLS = 0.05, 15


class TrainableModel:
    """A trainable model with its data. `RemoteModel` calls its public methods by name."""

    def __init__(self, model: Regressor, job: Job) -> None:
        """Do the untimed set-up: arrays, initial weights and row order."""
        self.model, self.layers = model, job.recipe.network(job.task)
        self.X = load_array(job.X).astype(job.recipe.dtype, copy=False)
        self.X_test = self.X[:0] if job.X_test is None else load_array(job.X_test)
        y_unscaled = job.y_unscaled if getattr(model, "own_units", False) else None
        self.targets = [load_array(job.y if y_unscaled is None else y_unscaled)]
        self.target_scaling = None if y_unscaled is None else job.target_scaling
        self.data_mb = (self.X.nbytes + self.targets[0].nbytes + self.X_test.nbytes) / 1e6
        if isinstance(model, Network):
            model.prepare(len(self.X), self.X.shape[1], job.initial_weights)
            if job.y_mirror is not None:
                self.targets.append(load_array(job.y_mirror))
        self._weights: Weights = []
        self._snapshots: list[FitSnapshot] = []
        self._outputs_by_checksum: dict[int, Array] = {}

    def tune(
        self, fold_indices: list[tuple[Array, Array]], validation: tuple[Array, Array]
    ) -> dict[str, float]:
        """Tune hyperparameters on `validation` if it has rows, otherwise on the folds."""
        X, y = self.X, self.targets[0]
        folds = [Fold(X, y, *validation)] if len(validation[0]) else folds_of(X, y, fold_indices)
        return self.model.tune(folds) if folds else {}  # type: ignore[attr-defined]

    def predict_held_out(
        self, fold_indices: list[tuple[Array, Array]], X_validation: Array
    ) -> Array:
        """Predict `X_validation` if it has rows, otherwise return out-of-fold predictions."""
        X, y = self.X, self.targets[0]
        cross_validation = ((X[train], y[train], X[held_out]) for train, held_out in fold_indices)
        folds = [(X, y, X_validation)] if len(X_validation) else cross_validation
        predictions = []
        for X_fit, y_fit, X_held_out in folds:
            self.model.fit(X_fit, y_fit)
            predictions.append(self.model.predict(X_held_out))
        offset, scale = self.target_scaling or (0.0, 1.0)
        return (np.concatenate(predictions) - offset) / scale

    def fit(self, min_seconds: float = 0.0) -> TimingSample:
        """Time one fit. If it takes under `min_seconds`, time a loop of that duration instead.

        Other workers have evicted the CPU caches, which would distort a single short fit.
        """
        first = self._time_fit_loop(0.0)
        if first.seconds >= min_seconds:
            return first
        looped = self._time_fit_loop(min_seconds)
        untimed = first.cpu_seconds + first.untimed_seconds + looped.untimed_seconds
        return replace(looped, untimed_seconds=untimed)

    def time_fit_on_target(self, y: Array) -> float:
        start_time = perf_counter()
        self.model.fit(self.X, y)
        if isinstance(self.model, Network):
            # Timed, since a framework may return arrays that are still being computed.
            self._weights = [tuple(map(np.asarray, arrays)) for arrays in self.model.weights]
        return perf_counter() - start_time

    def get_fit_snapshots(self) -> list[FitSnapshot]:
        return self._snapshots

    def get_weights_and_step_count(self) -> tuple[Weights, str]:
        return self._weights, str(getattr(self.model, "steps", None))

    def write_dropout_masks(self, path: str) -> None:
        """Write one fit's dropout masks to `path`, in step order and bit-packed."""
        model = self.model
        assert isinstance(model, Network)
        model.ensure_built()
        widths = [width for _, width in model.recipe.dropouts(model.features)]
        masks_by_step = iter(model.draw_masks())
        with Path(path).open("wb") as file:
            for rows in model.schedule:
                masks = [np.asarray(mask) != 0 for mask in next(masks_by_step, ())]
                actual, expected = (
                    [mask.shape for mask in masks],
                    [(len(rows), width) for width in widths],
                )
                if actual != expected:
                    raise ValueError(
                        f"draw_masks yielded the shapes {actual} for a step, expected {expected}"
                    )
                file.writelines(np.packbits(mask).data for mask in masks)

    def get_first_rows(self) -> Array:
        return self.X[:OUTPUT_ROWS]

    def collect_fit_result(self) -> FitResult:
        train = np.asarray(self.model.predict(self.X))
        test = np.asarray(self.model.predict(self.X_test)) if len(self.X_test) else train[:0]
        first_row = np.asarray(self.model.predict(self.X[:1]))
        weights = self._weights or getattr(self.model, "linear_weights", [])
        if self.target_scaling:  # the parent expects every backend's results in the units of `y`
            offset, scale = self.target_scaling
            train, test, first_row = ((each - offset) / scale for each in (train, test, first_row))
            weights = [(W / scale, (b - offset) / scale) for W, b in weights]
        return FitResult(train, test, first_row, weights)

    def predict(self, X: Array) -> Array:
        """Return the model's raw predictions, without converting their units."""
        return np.asarray(self.model.predict(X))

    def export_portable_models(self) -> tuple[list[Portable], bool]:
        """Return the candidate export formats, and whether they predict the unscaled target."""
        if not (export := getattr(self.model, "portable", None)):
            return [], False
        return list(export(self.X[:OUTPUT_ROWS])), self.target_scaling is not None

    def time_predictions(self) -> tuple[float | None, float]:
        test, row = self.X_test, self.X[:1]
        test_s = _measure_median_seconds(lambda: self.model.predict(test)) if len(test) else None
        return test_s, _measure_median_seconds(lambda: self.model.predict(row)) * 1e6

    def _time_fit_loop(self, min_seconds: float) -> TimingSample:
        """Fit until the timed total reaches `min_seconds`, alternating between the targets."""
        fit_count, seconds, cpu_start_time, start_time = 0, 0.0, process_time(), perf_counter()
        while not fit_count or (seconds < min_seconds and fit_count < MAX_FITS_PER_SAMPLE):
            target_index = len(self._snapshots) % len(self.targets)
            fit_seconds = self.time_fit_on_target(self.targets[target_index])
            fit_count, seconds = fit_count + 1, seconds + fit_seconds
            if len(self.targets) > 1:
                self._snapshots.append(self._capture_snapshot(target_index == 1, fit_seconds))
        untimed_seconds = perf_counter() - start_time - seconds
        return TimingSample(
            seconds / fit_count,
            seconds,
            max(0.0, process_time() - cpu_start_time - untimed_seconds),
            untimed_seconds,
        )

    def _capture_snapshot(self, is_mirrored: bool, seconds: float) -> FitSnapshot:
        checksum = 0
        for layer in self._weights:
            for parameter in layer:
                checksum = zlib.crc32(parameter.tobytes(), checksum)
        if checksum not in self._outputs_by_checksum:
            try:
                with np.errstate(all="ignore"):
                    self._outputs_by_checksum[checksum] = output_of(
                        self.layers, self._weights, self.get_first_rows()
                    )
            except (ValueError, IndexError, StopIteration):  # the parity check reports bad shapes
                self._outputs_by_checksum[checksum] = np.array(np.nan)
        return FitSnapshot(is_mirrored, seconds, checksum, self._outputs_by_checksum[checksum])


def load_array(array: Array | str) -> Array:
    """Return `array`, memory-mapping it copy-on-write if it is a path."""
    if not isinstance(array, str):
        return array
    mapped = np.asarray(np.load(array, mmap_mode="c"))
    mapped.reshape(-1)[:: 4096 // mapped.itemsize].sum()  # fault the pages in, untimed
    return mapped


def _measure_median_seconds(call: Callable[[], object]) -> float:
    call()  # a new shape may compile
    times: list[float] = []
    while len(times) < PREDICT_CALLS and sum(times) < PREDICT_SECONDS:
        start_time = perf_counter()
        call()
        times.append(perf_counter() - start_time)
    return median(times)
