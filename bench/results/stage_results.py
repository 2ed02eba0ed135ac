"""The typed result of each stage of a measurement. A `Record` holds one of each."""

from dataclasses import dataclass, field
from enum import StrEnum


@dataclass(frozen=True, kw_only=True)
class Environment:
    """The machine and the worker that a backend ran on."""

    host: str
    hardware: str
    device: str = ""
    gpu: str | None = None
    """The name of the worker's GPU, as its framework reports it."""
    gpu_unused: bool = False
    """Whether the machine had a GPU that this build of the framework could not use."""
    threads: int | None = None
    blas: str = ""
    versions: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class DataShape:
    """The size of the encoded split that a backend was given."""

    n_train: int
    n_test: int = 0
    n_validation: int = 0
    n_features: int
    category_counts: list[int] = field(default_factory=list)
    """The number of categories of each embedded column."""


@dataclass(frozen=True, kw_only=True)
class TrainingSummary:
    """What was trained, and for how long. A non-recipe backend has only `settings`."""

    parameters: int | None = None
    steps: int | None = None
    epochs: int | None = None
    """The number of epochs after early stopping."""
    best_epoch: int | None = None
    """The epoch with the reference's lowest validation loss."""
    reach_epoch: int | None = None
    """The first epoch whose test score reaches `--reach`."""
    overfits_from: int | None = None
    """The epoch with the lowest test loss, if the learning curve ends clearly above that loss."""
    settings: dict[str, float] = field(default_factory=dict)
    """The hyperparameters that a non-recipe backend tuned on validation rows."""


@dataclass(frozen=True, kw_only=True)
class Timing:
    """What is measured of any timed operation, be it a fit or a prediction call."""

    startup_s: float | None = None
    first_s: float | None = None
    """The duration of the first operation, which includes tracing and compilation."""
    rounds: list[float] = field(default_factory=list)
    """The seconds per warm operation, in each round that the backend took part in."""
    rounds_id: str = ""
    """Backends with the same ID were timed in the same rounds."""
    calibration: list[float] = field(default_factory=list)
    """The seconds that the fixed calibration workload took in each round."""
    core_latency: list[float] = field(default_factory=list)
    """The seconds that passing data between two cores took in each round."""
    calibrated_by: str = ""
    """The Python version that ran the calibration. Times of different versions do not compare."""
    cores_used: float | None = None
    """The backend's CPU time divided by its wall time."""
    other_load: float | None = None
    """The number of cores that other programs kept busy during the rounds."""


@dataclass(frozen=True, kw_only=True)
class FitTiming(Timing):
    """The timing of fits, and of predictions by the fitted model."""

    timed_steps: int | None = None
    """The number of steps that were timed, if `rounds` is extrapolated from a prefix of the fit."""
    predict_s: float | None = None
    predict_row_us: float | None = None


@dataclass(frozen=True, kw_only=True)
class PredictionTiming(Timing):
    """The timing of prediction calls, under `--measure predict`."""

    calls: int | None = None
    p99_us: float | None = None
    rows_per_s: float | None = None


@dataclass(frozen=True, kw_only=True)
class Memory:
    framework_mb: float | None = None
    """The worker's resident memory after importing its framework."""
    peak_mb: float | None = None
    """The peak growth of resident memory after the model was loaded."""
    gpu_peak_mb: float | None = None


@dataclass(frozen=True, kw_only=True)
class Scores:
    values: dict[str, float] = field(default_factory=dict)
    """The test score for each metric, and the training score under the prefix `train_`."""
    per_seed: list[dict[str, float]] = field(default_factory=list)
    """With `--seeds`, the scores of each seed. `values` then holds their means."""
    standard_errors: dict[str, float] = field(default_factory=dict)
    """The standard error of each test score, from the sampling of the test rows."""
    influences: list[float] = field(default_factory=list)
    """The influence of each block of test rows on the primary metric, for paired comparisons."""
    validation: float | None = None
    """In a sweep, the primary metric on validation rows or folds, which selects the winner."""


class ParityVerdict(StrEnum):
    UNVERIFIED = ""
    SAME = "same"
    DIFFERS = "differs"
    OWN = "own"
    """The backend does not follow the recipe, so there is nothing to verify."""


@dataclass(frozen=True)
class Parity:
    """The result of comparing a backend with the float64 NumPy reference."""

    verdict: ParityVerdict = ParityVerdict.UNVERIFIED
    reason: str = ""
    """How the backend differs, if it does."""
    error: float | None = None
    """The distance from the reference's weights, relative to how far training moved them."""
    proven_steps: int | None = None
    """Fewer than the fit's steps if the reference is unstable under rounding, or `prefix_only`."""
    prefix_only: bool = False
    """Whether only the timed prefix of an extrapolated fit was verified."""
    loss_rises: bool = False
    """Whether the reference's training loss is higher at the end than at the start."""
