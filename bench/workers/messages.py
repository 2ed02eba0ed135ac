"""Messages between the parent and a worker, whose Python and NumPy versions may differ."""

import pickle
from dataclasses import dataclass, field
from typing import Any, BinaryIO

import numpy as np

from backends import Array, Recipe, Task, Weights
from bench.errors import Status

OUTPUT_ROWS = 64


@dataclass(frozen=True)
class Job:
    """A model to build, and the arrays to train it on."""

    task: Task
    recipe: Recipe
    X: Array | str
    """An array, or the path of a `.npy` file that all workers memory-map and so share."""
    y: Array | str
    X_test: Array | str | None = None
    initial_weights: Weights | None = None
    params: dict[str, Any] = field(default_factory=dict)
    y_mirror: Array | str | None = None
    """A second target. A recipe backend's fits alternate between both, so none can be skipped."""
    y_unscaled: Array | str | None = None
    """A regression target in its original units, for a user's estimator."""
    target_scaling: tuple[float, float] = (0.0, 1.0)
    """The offset and the scale that convert `y_unscaled` to `y`."""
    code_columns: int = 0
    """The number of trailing categorical columns, for a backend with native inputs."""


@dataclass(frozen=True)
class WorkerInfo:
    """The properties of a backend that are known only after importing it."""

    maths: str
    uses_recipe: bool
    can_train: bool
    can_tune: bool
    """Whether the backend tunes its hyperparameters on validation rows."""
    device: str
    gpu: str | None
    gpu_error: str
    """Why the framework sees no GPU, if it sees none."""
    threads: int
    """The size of the largest thread pool in the process."""
    blas: str
    versions: dict[str, str]
    memory_mb: float | None
    filled_cache: bool


@dataclass(frozen=True)
class TimingSample:
    """The timing of consecutive fits or prediction calls, measured in the worker."""

    seconds_per_call: float
    seconds: float
    cpu_seconds: float
    untimed_seconds: float = 0.0
    """CPU time outside the timed fits: a warm-up fit, and the snapshot of each fit's weights."""


@dataclass(frozen=True)
class FitResult:
    """The predictions and the weights of the last fit."""

    train_predictions: Array
    test_predictions: Array
    first_row_prediction: Array
    """The prediction for the first training row, in a batch of one."""
    weights: Weights


@dataclass(frozen=True)
class FitSnapshot:
    """The state of a recipe backend after one fit, recorded in the worker."""

    is_mirrored: bool
    seconds: float
    checksum: int
    """The CRC-32 of the weights."""
    outputs: Array
    """The network's outputs with those weights, for the first `OUTPUT_ROWS` rows."""


@dataclass(frozen=True)
class ErrorReply:
    """The reply to a request that raised."""

    status: Status
    reason: str
    is_framework_missing: bool = False
    hidden_module: str = ""
    """A module that the backend imported, although `isolation` had hidden it."""


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        # NumPy's own pickles name private modules, which move between its versions.
        if isinstance(value, np.ndarray):
            value = value.astype(str) if value.dtype.hasobject else value
            return _deserialize_array, (bytearray(value.tobytes()), value.dtype.str, value.shape)
        return NotImplemented


def _deserialize_array(content: bytearray, dtype: str, shape: tuple[int, ...]) -> Array:
    return np.frombuffer(content, dtype).reshape(shape)


def send_message(channel: BinaryIO, message: Any) -> None:
    _Pickler(channel, protocol=5).dump(message)
    channel.flush()


def receive_message(channel: BinaryIO) -> Any:
    return pickle.load(channel)
