"""Figures of the recipe's model: learning curves, and its fitted line or decision boundary."""

from collections.abc import Iterator, Sequence

import numpy as np

from backends import Array
from bench.metrics import METRICS
from bench.report.page.drawing.axes import (
    PlotArea,
    draw_empty_chart,
    is_drawable,
    make_linear_scale,
    make_log_scale,
)
from bench.report.page.drawing.palette import (
    BLUE,
    CLASS_COLOURS,
    ORANGE,
    RED,
    Style,
    get_class_style,
    interpolate_colour_from_white,
)
from bench.report.page.drawing.shapes import BACKGROUND, FOREGROUND, Animation, Figure, Shape
from bench.report.recipe import has_dropout
from bench.results.case_result import CaseResult
from bench.results.plot_data import CURVE_ROWS, PlotData

# The probability of class 1 in eight bands, palest near 0.5 so that the boundary is visible.
PROBABILITY_COLOURS = [
    *(interpolate_colour_from_white(BLUE, strength) for strength in (0.4, 0.32, 0.24, 0.16)),
    *(interpolate_colour_from_white(ORANGE, strength) for strength in (0.2, 0.3, 0.4, 0.5)),
]
INTERPOLATED_GRID_SIZE = 300
CURVE_KEYS = {"epochs", "loss", "train_score", "test_score"}


def plot_fitted_model(
    result: CaseResult, plot_data: PlotData, target: str, labels: Sequence[str]
) -> Iterator[Figure]:
    """Yield the fitted line or the decision boundary, if there are only one or two features."""
    if not {"points", "points_truth", "features", "epochs"} <= plot_data.keys():
        return
    point_count, train_row_count = (
        len(plot_data["points"]),
        result.summaries[0].record.shape.n_train,
    )
    points_label = (
        "the training rows"
        if point_count == train_row_count
        else f"a sample of {point_count:,} training rows"
    )
    if {"line_x", "line_y"} <= plot_data.keys():
        yield _plot_fitted_line(plot_data, labels, target, points_label)
    if {"grid_x", "grid_y", "frames"} <= plot_data.keys():
        yield _plot_decision_boundary(plot_data, labels, points_label)


def plot_learning_curves(result: CaseResult, plot_data: PlotData) -> Iterator[Figure]:
    if not plot_data.keys() >= CURVE_KEYS or len(epochs := plot_data["epochs"]) < 2:
        return
    x_scale = make_linear_scale(epochs, 0.02, integer_ticks=True)
    trained_epochs = max(each.record.training.epochs or 0 for each in result.summaries)
    is_truncated = epochs[-1] < (trained_epochs or result.case.options.epochs or 0)
    record = result.summaries[0].record
    note = (
        f" Scored on a sample of {CURVE_ROWS:,} rows." if record.shape.n_train > CURVE_ROWS else ""
    )
    if is_truncated:
        note += f" The curve stops at epoch {epochs[-1]:,}, to save time."
    if is_drawable(loss := plot_data["loss"]).any():
        drawable_loss = loss[is_drawable(loss)]
        use_log_scale = drawable_loss.min() > 0 and drawable_loss.max() > 30 * drawable_loss.min()
        name = (
            "cross-entropy"
            if result.case.task.classes
            else f"mean {result.case.options.loss} error"
        )
        titles = "epoch", f"{name} (log scale)" if use_log_scale else name
        area, shapes = draw_empty_chart(
            x_scale, (make_log_scale if use_log_scale else make_linear_scale)(drawable_loss), titles
        )
        shapes += [area.draw_line(epochs, loss, Style(FOREGROUND))]
        is_target_scaled = not result.case.task.classes and result.case.options.scale != "none"
        caption = f"The training loss{', on the scaled target' if is_target_scaled else ''}. "
        caption += "Every backend with the same maths follows this curve"
        caption += ", up to its dropout masks." if has_dropout(result.case.options) else "."
        yield Figure("loss", "Loss by epoch", caption + note, area.figure_height, shapes)
    series = {name: plot_data[f"{name}_score"] for name in ("train", "test")}
    if series := {name: values for name, values in series.items() if is_drawable(values).any()}:
        # Skip epoch 0: an untrained model's score can be so poor that it flattens the curve.
        start = 1 if len(epochs) > 3 else 0
        legend = {name: Style(FOREGROUND) if name == "train" else Style(RED, 1) for name in series}
        y_scale = make_linear_scale([values[start:] for values in series.values()])
        title = METRICS[result.case.metric].title
        area, shapes = draw_empty_chart(x_scale, y_scale, ("epoch", title), legend)
        shapes += [
            area.draw_line(epochs[start:], v[start:], legend[name]) for name, v in series.items()
        ]
        caption = (
            "A test score that worsens while the training score improves indicates overfitting."
            if "test" in series
            else "Only the training rows are scored, so this cannot show overfitting."
        )
        yield Figure("score-by-epoch", "Score by epoch", caption + note, area.figure_height, shapes)


def _plot_fitted_line(
    plot_data: PlotData, labels: Sequence[str], target: str, points_label: str
) -> Figure:
    x, y = plot_data["points"][:, 0], plot_data["points_truth"]
    line_x, line_y = plot_data["line_x"], plot_data["line_y"]
    feature = str(plot_data["features"][0])
    if line_y.ndim == 1:
        area, shapes = draw_empty_chart(
            make_linear_scale(line_x, 0), make_linear_scale([*y, *line_y]), (feature, target)
        )
        shapes += [
            area.draw_dots(x, y, BLUE, 2.4, 0.5),
            area.draw_line(line_x, line_y, Style(RED), 2.5),
        ]
        caption = f"The recipe's model and {points_label}, in the original units."
        return Figure("fitted-line", "Fitted line", caption, area.figure_height, shapes)
    titles = feature, "class probability"
    area, shapes = draw_empty_chart(
        make_linear_scale(line_x, 0),
        make_linear_scale([-0.05, 1]),
        titles,
        _make_class_legend(labels),
    )
    for class_index, probabilities in enumerate(line_y.T):
        style, class_x = get_class_style(class_index), x[y == class_index]
        rug = np.full(len(class_x), -0.03 - 0.05 * class_index / line_y.shape[1])
        shapes += [
            area.draw_line(line_x, probabilities, style),
            area.draw_dots(class_x, rug, style.colour, 2, 0.6),
        ]
    caption = f"The recipe's model. The dots below the curves are {points_label}."
    return Figure("fitted-line", "Predicted probabilities", caption, area.figure_height, shapes)


def _plot_decision_boundary(
    plot_data: PlotData, labels: Sequence[str], points_label: str
) -> Figure:
    x_scale, y_scale = (
        make_linear_scale(plot_data[axis], margin=0) for axis in ("grid_x", "grid_y")
    )
    x_title, y_title = map(str, plot_data["features"])
    area, shapes = draw_empty_chart(
        x_scale, y_scale, (x_title, y_title), _make_class_legend(labels)
    )
    shapes += [_draw_boundary_animation(area, plot_data["frames"], is_binary=len(labels) == 2)]
    shapes += _draw_points_by_class(area, plot_data["points"], plot_data["points_truth"])
    caption = f"The background colour is the predicted class. The dots are {points_label}."
    epochs = plot_data["epochs"].tolist()
    return Figure("boundary", "Decision boundary", caption, area.figure_height, shapes, epochs)


def _draw_boundary_animation(area: PlotArea, frames: Array, is_binary: bool) -> Animation:
    frames = np.nan_to_num(frames[:, ::-1].astype(np.float32))  # an image's first row is its top
    if is_binary:
        # Interpolate the probabilities before quantising them, or the boundary is jagged.
        coarse = np.arange(frames.shape[1])
        fine = np.linspace(0, coarse[-1], INTERPOLATED_GRID_SIZE)
        weights = np.maximum(0, 1 - np.abs(fine[:, None] - coarse)).astype(np.float32)
        smooth = weights @ frames @ weights.T
        pixels, palette = (
            (smooth * len(PROBABILITY_COLOURS) - 1e-3).clip(0, len(PROBABILITY_COLOURS) - 1),
            PROBABILITY_COLOURS,
        )
    else:
        pixels = (frames % len(CLASS_COLOURS)).repeat(4, axis=1).repeat(4, axis=2)
        palette = [interpolate_colour_from_white(colour, 0.28) for colour in CLASS_COLOURS]
    size = area.right - area.left, area.bottom - area.top
    return Animation(area.left, area.top, *size, pixels.astype(np.uint8), palette)


def _draw_points_by_class(area: PlotArea, points: Array, y_true: Array) -> Iterator[Shape]:
    radius = 5 if len(points) < 60 else 2.3
    x, y = points.T
    yield area.draw_dots(x, y, BACKGROUND, radius + 0.9)
    for class_index in np.unique(y_true):
        mask = y_true == class_index
        yield area.draw_dots(x[mask], y[mask], get_class_style(int(class_index)).colour, radius)


def _make_class_legend(labels: Sequence[str]) -> dict[str, Style]:
    """Return each label's style, or an empty legend if the colours would repeat."""
    has_distinct_colours = len(labels) <= len(CLASS_COLOURS)
    return {
        label: get_class_style(index) for index, label in enumerate(labels) if has_distinct_colours
    }
