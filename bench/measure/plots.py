"""Build the arrays that `bench.results.plot_data` describes."""

import numpy as np

from backends import Array, Task, Weights
from backends.network import predict_with
from bench.data.feature_selection import HIGH_CARDINALITY_THRESHOLD, has_id_name
from bench.data.split import Split
from bench.measure.learning_curve import LearningCurve
from bench.measure.sampling import select_spaced_indices
from bench.model.linear import compute_unscaled_coefficients, is_linear
from bench.results.plot_data import PlotData
from bench.workers.messages import FitResult

SAMPLE_ROWS = 1000
MAX_VALUES = 20_000
GRID_SIZE = 60


def build_prediction_plot_data(split: Split, task: Task, trained: dict[str, FitResult]) -> PlotData:
    has_test_rows = len(split.truth_test) > 0
    truth = split.truth_test if has_test_rows else split.truth_train
    rows = select_spaced_indices(len(truth), min(SAMPLE_ROWS, MAX_VALUES // task.outputs))
    plot_data = {"truth": truth[rows], "features": _list_feature_names(split)}
    for label, result in trained.items():
        predicted = (result.test_predictions if has_test_rows else result.train_predictions)[rows]
        plot_data[f"predicted/{label}"] = split.encoding.unscale_predictions(predicted)
    return plot_data


def build_coefficient_plot_data(label: str, weights: Weights, split: Split) -> PlotData:
    if not is_linear(weights, split.encoding) or weights[0][0].size > MAX_VALUES:
        return {}
    values = compute_unscaled_coefficients(weights, split.encoding)
    return {"features": _list_feature_names(split), f"coefficients/{label}": values}


def _list_feature_names(split: Split) -> Array:
    """Return the matrix's column names, with an identifier's categories replaced by numbers."""
    names, spans = list(split.encoding.feature_names), split.encoding.column_slices
    for feature in split.encoding.features:
        size, span = len(feature.levels), spans[feature.name]
        is_identifier = size > len(split.X_train) / 2 or (
            size > HIGH_CARDINALITY_THRESHOLD and has_id_name(feature)
        )
        if is_identifier and not split.encoding.is_ordinal_encoded(feature):
            names[span] = [f"{feature.name} #{index + 1}" for index in range(size)]
    return np.array(names, str)


def build_curve_plot_data(split: Split, task: Task, curve: LearningCurve) -> PlotData:
    series = ("epochs", "loss", "train_score", "test_score")
    plot_data = {name: np.array(getattr(curve, name)) for name in series}
    if not curve.snapshots:
        return plot_data
    encoding, rows = split.encoding, select_spaced_indices(len(split.X_train), SAMPLE_ROWS)
    points = split.X_train[rows] * encoding.scale + encoding.offset
    plot_data |= {"points": points, "points_truth": split.truth_train[rows]}
    low, high = points.min(axis=0), points.max(axis=0)
    margin = np.where(high > low, 0.08 * (high - low), 1)
    axes = np.linspace(low - margin, high + margin, GRID_SIZE).T

    def predict(weights: Weights, raw: Array) -> Array:
        with np.errstate(all="ignore"):
            X = (raw - encoding.offset) / encoding.scale
            return encoding.unscale_predictions(predict_with(curve.layers, weights, X, task))

    if len(axes) == 1:
        plot_data |= {"line_x": axes[0], "line_y": predict(curve.snapshots[-1], axes.T)}
    elif task.classes:
        grid = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)
        probabilities = (predict(weights, grid) for weights in curve.snapshots)
        frames = [
            each[:, 1] if task.kind == "binary" else each.argmax(axis=1) for each in probabilities
        ]
        frame_array = np.array(frames, np.float16).reshape(-1, GRID_SIZE, GRID_SIZE)
        plot_data |= {"grid_x": axes[0], "grid_y": axes[1], "frames": frame_array}
    return plot_data
