"""Figures of a table's profile: the target distribution, correlations and a pair plot."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from backends import Array
from bench.data.correlation import compute_correlation
from bench.data.profile import Histogram, Profile
from bench.report.page.drawing.axes import (
    PlotArea,
    draw_empty_chart,
    draw_legend,
    is_drawable,
    make_linear_scale,
)
from bench.report.page.drawing.charts import Cell, ChartRow, draw_heatmap_grid, draw_row_chart
from bench.report.page.drawing.palette import (
    BLUE,
    CLASS_COLOURS,
    RED,
    get_class_style,
    interpolate_colour_from_white,
)
from bench.report.page.drawing.shapes import (
    FOREGROUND,
    WIDTH,
    Figure,
    Shape,
    Text,
    draw_rectangle,
    truncate_to_width,
)
from bench.report.units import format_number

MAX_CLASSES = 30
MAX_HEATMAP_COLUMNS = 14
MAX_PAIR_PLOT_COLUMNS = 4


def plot_data_profile(profile: Profile) -> Iterator[Figure]:
    sample = {name: np.array(values, float) for name, values in profile.sample.items()}
    sample_size = max(map(len, sample.values()), default=0)
    rows_label = (
        f"all {sample_size:,} rows"
        if sample_size >= profile.rows
        else f"a sample of {sample_size:,} rows"
    )
    classes = sample.get(profile.target or "") if profile.labels else None
    non_constant = {name: v for name, v in sample.items() if len(np.unique(v[is_drawable(v)])) > 1}
    features = {name: v for name, v in non_constant.items() if name != profile.target}
    if profile.histogram and profile.target is not None:
        plot_target = _plot_class_counts if profile.labels else _plot_target_histogram
        yield plot_target(profile.histogram, profile.target)
    # Multiclass labels are unordered, so a correlation with their indices is meaningless.
    if len(heatmap_columns := features if len(profile.labels) > 2 else non_constant) > 1:
        yield _plot_correlation_heatmap(
            dict(list(heatmap_columns.items())[:MAX_HEATMAP_COLUMNS]), profile, rows_label
        )
    if len(pair_columns := features if profile.labels else non_constant) > 1:
        yield _plot_column_pairs(
            dict(list(pair_columns.items())[:MAX_PAIR_PLOT_COLUMNS]), classes, profile, rows_label
        )


def _plot_target_histogram(histogram: Histogram, target: str) -> Figure:
    edges, counts = histogram.edges, histogram.counts
    area, shapes = draw_empty_chart(
        make_linear_scale(edges, 0.02),
        make_linear_scale([0, *counts], 0.02, integer_ticks=True),
        (target, "rows"),
    )
    shapes += _draw_histogram_bars(area, np.array(edges), np.array(counts), BLUE)
    caption = "The distribution of the target's values."
    return Figure("target", "Target distribution", caption, area.figure_height, shapes)


def _plot_class_counts(histogram: Histogram, target: str) -> Figure:
    counts = np.array(histogram.counts)
    top_classes = np.sort(np.argsort(-counts, kind="stable")[:MAX_CLASSES])
    colours = CLASS_COLOURS if len(counts) <= len(CLASS_COLOURS) else [BLUE] * len(counts)
    rows = [
        ChartRow(
            histogram.labels[index], f"{counts[index]:,}", [], (0, counts[index]), colours[index]
        )
        for index in top_classes
    ]
    caption = f"The number of rows in each class of {target}."
    if len(top_classes) < len(counts):
        caption += f" Only the {len(top_classes)} most frequent classes are shown."
    drawing = draw_row_chart(
        rows, make_linear_scale([0, *counts], margin=0, integer_ticks=True), "rows"
    )
    return Figure("target", "Target distribution", caption, *drawing)


def _draw_histogram_bars(
    area: PlotArea, edges: Array, counts: Array, colour: str
) -> Iterator[Shape]:
    x, bottom = area.to_pixel_x(edges), float(area.to_pixel_y(0))
    for left, right, top in zip(x, x[1:], area.to_pixel_y(counts), strict=False):
        yield draw_rectangle(left + 0.4, top, right - left - 0.8, bottom - top, colour)


def _describe_column_selection(profile: Profile) -> str:
    if profile.target is None:
        return "The first numeric columns"
    return "The features most correlated with the target"


def _plot_correlation_heatmap(
    columns: dict[str, Array], profile: Profile, rows_label: str
) -> Figure:
    cells = {}
    for (row, a), (column, b) in product(enumerate(columns.values()), repeat=2):
        if np.isfinite(r := compute_correlation(a, b)):
            text = f"{r:z.2f}" if len(columns) < 9 else f"{r:z.1f}".replace("0.", ".")
            cells[row, column] = Cell(
                interpolate_colour_from_white(BLUE if r > 0 else RED, abs(r)), text, abs(r) > 0.7
            )
    selection = _describe_column_selection(profile)
    caption = f"{selection}, on {rows_label}. Blue is positive and red is negative."
    return Figure("correlations", "Correlations", caption, *draw_heatmap_grid(list(columns), cells))


def _plot_column_pairs(
    columns: dict[str, Array], classes: Array | None, profile: Profile, rows_label: str
) -> Figure:
    colour_by_class = classes is not None and len(profile.labels) <= len(CLASS_COLOURS)
    legend = {
        label: get_class_style(n) for n, label in enumerate(profile.labels) if colour_by_class
    }
    groups = [(style.colour, classes == n) for n, style in enumerate(legend.values())]
    shapes, top = draw_legend(legend)
    left, panel_size = 22, (WIDTH - 22) / len(columns)
    drawable_values = {name: values[is_drawable(values)] for name, values in columns.items()}
    for (row, y_name), (column, x_name) in product(enumerate(columns), repeat=2):
        if column > row:
            continue
        x, y = left + column * panel_size, top + row * panel_size
        corners = x, y, x + panel_size - 5, y + panel_size - 5
        shapes += [draw_rectangle(x, y, panel_size - 5, panel_size - 5, "#f4f6f9")]
        x_scale = make_linear_scale(drawable_values[x_name], 0.06)
        if row == column:
            edges = np.linspace(drawable_values[x_name].min(), drawable_values[x_name].max(), 16)
            counts, _ = np.histogram(drawable_values[x_name], edges)
            area = PlotArea(x_scale, make_linear_scale([0, counts.max() * 1.3], 0), *corners)
            range_label = truncate_to_width(
                f"{format_number(edges[0])} to {format_number(edges[-1])}", panel_size - 6, 10.5
            )
            shapes += _draw_histogram_bars(area, edges, counts, "#9aa7b6")
            shapes += [Text(x + panel_size / 2 - 2, y + 9, range_label, "middle", size=10.5)]
            continue
        area = PlotArea(x_scale, make_linear_scale(drawable_values[y_name], 0.06), *corners)
        for colour, mask in groups or [(BLUE, slice(None))]:
            shapes += [
                area.draw_dots(columns[x_name][mask], columns[y_name][mask], colour, 1.4, 0.6)
            ]
    bottom = top + panel_size * len(columns)
    for index, name in enumerate(columns):
        label, offset = truncate_to_width(name, panel_size - 8), (index + 0.5) * panel_size - 2
        shapes += [Text(left + offset, bottom + 6, label, "middle", FOREGROUND)]
        shapes += [Text(9, top + offset, label, "middle", FOREGROUND, vertical=True)]
    selection = _describe_column_selection(profile)
    caption = f"{selection}, on {rows_label}. The diagonal shows histograms."
    return Figure("pairs", "Pair plot", caption, bottom + 17, shapes)
