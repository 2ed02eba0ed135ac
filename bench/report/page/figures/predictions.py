"""Figures of predictions against the actual targets."""

from collections.abc import Iterator, Sequence

import numpy as np

from backends import Array
from bench.report.page.drawing.axes import draw_empty_chart, make_linear_scale
from bench.report.page.drawing.charts import Cell, draw_heatmap_grid
from bench.report.page.drawing.palette import (
    BLUE,
    GREY,
    RED,
    Style,
    get_backend_style,
    interpolate_colour_from_white,
)
from bench.report.page.drawing.shapes import Figure
from bench.results.backend_summary import BackendSummary
from bench.results.case_result import CaseResult
from bench.results.plot_data import PlotData

MAX_CLASSES = 30
MAX_ROC_CURVES = 6


def plot_predictions(
    result: CaseResult, plot_data: PlotData, labels: Sequence[str]
) -> Iterator[Figure]:
    """Yield figures for the recipe's model, and for the best-scoring model if it differs."""
    models = [
        each for each in _list_distinct_models(result) if f"predicted/{each.backend}" in plot_data
    ]
    if not models or "truth" not in plot_data:
        return
    y_true, record = plot_data["truth"], models[0].record
    predicted = {each.backend: plot_data[f"predicted/{each.backend}"] for each in models}
    row_count, subset = (
        (record.shape.n_test, "test")
        if result.has_test_rows
        else (record.shape.n_train, "training")
    )
    rows_label = "all" if len(y_true) == row_count else f"a sample of {len(y_true):,} of the"
    rows_label += f" {row_count:,} {subset} rows"
    if result.case.options.folds:
        rows_label += " of the first fold"
    for each in models:
        if each is models[0] or (each is result.best_scoring and not each.has_parity):
            # The fastest recipe backend varies between runs, and the file name must not.
            name = "recipe" if each.has_parity else each.backend
            y_pred = predicted[each.backend]
            if labels:
                yield _plot_confusion_matrix(name, y_true, y_pred, labels, rows_label)
            else:
                colour = BLUE if each.has_parity else get_backend_style(each.backend).colour
                yield _plot_predicted_vs_actual(name, y_true, y_pred, colour, rows_label)
    if labels and len(np.unique(y_true)) > 1:
        first_models = dict(list(predicted.items())[:MAX_ROC_CURVES])
        yield _plot_roc_curves(y_true, first_models, labels, rows_label)


def compute_roc_curve(is_positive: Array, probabilities: Array) -> tuple[Array, Array]:
    """Return the false and true positive rates at each distinct threshold, highest first."""
    order = np.argsort(-probabilities)
    is_last_of_tie = np.append(np.diff(probabilities[order]) != 0, True)
    false_positives = np.append(0, np.cumsum(~is_positive[order])[is_last_of_tie])
    true_positives = np.append(0, np.cumsum(is_positive[order])[is_last_of_tie])
    return false_positives / false_positives[-1], true_positives / true_positives[-1]


def _list_distinct_models(result: CaseResult) -> list[BackendSummary]:
    """Return one backend with parity `same`, then every other backend except the baseline."""
    same = [each for each in result.finished if each.has_parity]
    others = [
        each for each in result.finished if not each.has_parity and each is not result.baseline
    ]
    return same[:1] + others


def _format_model_name(name: str) -> str:
    return "the recipe's model" if name == "recipe" else name


def _plot_predicted_vs_actual(
    name: str, y_true: Array, predicted: Array, colour: str, rows_label: str
) -> Figure:
    scale = make_linear_scale([y_true, predicted])
    area, shapes = draw_empty_chart(scale, scale, ("actual", "predicted"))
    limits = [scale.low, scale.high]
    shapes += [area.draw_line(limits, limits, Style(GREY, dashed=True), 1.5)]
    shapes += [area.draw_dots(y_true, predicted, colour, 2.6 if len(y_true) < 300 else 1.8, 0.6)]
    caption = f"A perfect model would put every dot on the dashed line. Drawn from {rows_label}."
    title = f"Predicted against actual: {_format_model_name(name)}"
    return Figure(f"predicted-{name}", title, caption, area.figure_height, shapes)


def _plot_confusion_matrix(
    name: str, y_true: Array, probabilities: Array, labels: Sequence[str], rows_label: str
) -> Figure:
    counts = np.zeros((len(labels), len(labels)), int)
    np.add.at(counts, (y_true.astype(int), probabilities.argmax(axis=1)), 1)
    totals = counts.sum(axis=1)
    top_classes = np.sort(np.argsort(-totals, kind="stable")[:MAX_CLASSES])
    cells = {}
    for row, column in np.argwhere(counts[np.ix_(top_classes, top_classes)]).tolist():
        count = counts[top_classes[row], top_classes[column]]
        strength = 0.12 + 0.88 * count / totals[top_classes[row]]
        fill = interpolate_colour_from_white(BLUE if row == column else RED, strength)
        cells[row, column] = Cell(fill, str(count), is_dark=strength > 0.7)
    caption = (
        f"Blue is correct and red is incorrect, shaded by row fraction. Counted on {rows_label}."
    )
    if len(top_classes) < len(labels):
        caption += f" Only the {len(top_classes)} most frequent classes are shown."
    names = [labels[index] for index in top_classes]
    drawing = draw_heatmap_grid(names, cells, ("predicted", "actual"))
    title = f"Confusion matrix: {_format_model_name(name)}"
    return Figure(f"confusion-{name}", title, caption, *drawing)


def _plot_roc_curves(
    y_true: Array, predicted: dict[str, Array], labels: Sequence[str], rows_label: str
) -> Figure:
    legend = {name: get_backend_style(name) for name in predicted}
    scale = make_linear_scale([0, 1], margin=0.02)
    area, shapes = draw_empty_chart(
        scale, scale, ("false positive rate", "true positive rate"), legend
    )
    shapes += [area.draw_line([0, 1], [0, 1], Style(GREY, dashed=True), 1)]
    classes = [1] if len(labels) == 2 else list(range(len(labels)))
    is_positive = y_true[:, None] == classes
    for number, (name, probabilities) in enumerate(predicted.items(), 1):
        x, y = compute_roc_curve(is_positive.ravel(), probabilities[:, classes].ravel())
        _, distinct = np.unique(np.round((x + y) * 200), return_index=True)  # about one per pixel
        shapes += [area.draw_line(x[distinct], y[distinct], legend[name], 1.6)]
        # Variants share a colour, so add each curve's marker, at staggered positions.
        positions = np.array([0.4, 0.9, 1.4]) + 0.5 * number / len(predicted)
        points = zip(np.interp(positions, x + y, x), np.interp(positions, x + y, y), strict=True)
        shapes += [legend[name].draw_marker(*area.to_pixel_point(*point)) for point in points]
    description = (
        f"The positive class is {labels[1]!r}"
        if len(labels) == 2
        else "One-vs-rest, micro-averaged over the classes"
    )
    caption = f"{description}. The dashed line is a random classifier. Drawn from {rows_label}."
    return Figure("roc", "ROC curve", caption, area.figure_height, shapes)
