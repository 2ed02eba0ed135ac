"""Parent side: a proxy for a model in a worker."""

from dataclasses import dataclass, replace
from typing import Any, Self

from backends import Array, Weights
from backends.portable import Portable
from bench.options.groups import Options
from bench.workers.messages import FitResult, FitSnapshot, Job, TimingSample
from bench.workers.worker import Worker

FLOAT64_TIMEOUT_FACTOR = 3  # a float64 fit may take this many times --timeout


@dataclass(frozen=True)
class RemoteModel:
    """Forwards to a `TrainableModel` or a `ServedModel`. Any method may raise `BackendError`."""

    worker: Worker
    options: Options
    name: str = "main"

    def with_name(self, name: str) -> Self:
        """Return a proxy for the model called `name` in the same worker."""
        return replace(self, name=name)

    def load(self, job: Job, request: str = "load") -> None:
        job = replace(job, params=self.worker.backend.get_params(self.options.params))
        self.worker.send_request(
            request, self.name, job, activity="loading", timeout=self.options.timeout
        )

    def tune(
        self, fold_indices: list[tuple[Array, Array]], validation: tuple[Array, Array]
    ) -> dict[str, float]:
        fit_count = 1 + len(fold_indices)
        return self._call(
            "tune",
            fold_indices,
            validation,
            activity="hyperparameter tuning",
            timeout_factor=fit_count,
        )

    def predict_held_out(
        self, fold_indices: list[tuple[Array, Array]], X_validation: Array
    ) -> Array:
        activity, fit_count = "fitting validation folds", 1 + len(fold_indices)
        return self._call(
            "predict_held_out",
            fold_indices,
            X_validation,
            activity=activity,
            timeout_factor=fit_count,
        )

    def fit(self, min_seconds: float = 0.0) -> TimingSample:
        return self._call("fit", min_seconds, activity="a fit")

    def time_fit_on_target(self, y: Array) -> float:
        """Fit on the target `y`, and return the seconds that it took."""
        return self._call("time_fit_on_target", y, activity="a fit")

    def fit_and_get_weights(self) -> tuple[Weights, str]:
        """Fit for the parity check, and return the weights and the backend's own step count."""
        self._call(
            "fit", activity="a fit for the parity check", timeout_factor=FLOAT64_TIMEOUT_FACTOR
        )
        return self._call("get_weights_and_step_count")

    def write_dropout_masks(self, path: str) -> None:
        self._call(
            "write_dropout_masks",
            path,
            activity="sampling dropout masks",
            timeout_factor=FLOAT64_TIMEOUT_FACTOR,
        )

    def collect_fit_result(self) -> FitResult:
        return self._call("collect_fit_result", activity="predicting")

    def get_first_rows(self) -> Array:
        """Return the first rows of the worker's `X`, which the backend may have modified."""
        return self._call("get_first_rows")

    def get_fit_snapshots(self) -> list[FitSnapshot]:
        return self._call("get_fit_snapshots")

    def time_predictions(self) -> tuple[float | None, float]:
        """Return the seconds to predict all test rows, and the microseconds for one row."""
        return self._call("time_predictions", activity="predicting")

    def get_peak_memory(self) -> tuple[float | None, float | None]:
        """Return the peak increase of host and GPU memory in MB, since `load`."""
        return self.worker.send_request("get_peak_memory", self.name, timeout=self.options.timeout)

    def predict(self, X: Array) -> Array:
        return self._call("predict", X, activity="predicting")

    def export_portable_models(self) -> tuple[list[Portable], bool]:
        return self._call("export_portable_models", activity="converting the model")

    def start_serving(self, job: Job) -> float:
        """Replace the model with a `ServedModel`, and return the seconds of its first call."""
        self.load(job, "load_for_serving")
        return self._call("time_first_call", activity="predicting")

    def time_calls(self, seconds: float, min_calls: int = 1) -> TimingSample:
        return self._call("time_calls", seconds, min_calls, activity="predicting")

    def get_call_times(self) -> Array:
        return self._call("get_call_times")

    def get_last_outputs(self) -> dict[int, Array]:
        return self._call("get_last_outputs")

    def _call(
        self, method: str, *arguments: Any, timeout_factor: int = 1, activity: str = "a request"
    ) -> Any:
        timeout = timeout_factor * self.options.timeout
        return self.worker.send_request(
            "call_model_method", self.name, method, *arguments, timeout=timeout, activity=activity
        )
