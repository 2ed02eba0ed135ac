"""Two layouts that several figures share: labelled rows on one axis, and a grid of cells."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from bench.report.page.drawing.axes import PlotArea, Scale, draw_legend
from bench.report.page.drawing.palette import Style
from bench.report.page.drawing.shapes import (
    BACKGROUND,
    FONT_SIZE,
    FOREGROUND,
    GRID,
    MUTED,
    WIDTH,
    Polyline,
    Shape,
    Text,
    draw_rectangle,
    estimate_text_width,
    truncate_to_width,
)

ROW_HEIGHT = 23
MAX_NAME_WIDTH = 135

Drawing = tuple[float, list[Shape]]
"""A figure's height in pixels, and its shapes."""


@dataclass(frozen=True)
class ChartRow:
    name: str
    value_label: str
    """The formatted value, shown at the right."""
    markers: Sequence[tuple[float, Style]]
    span: tuple[float, float] | None = None
    """Drawn as an interval, or as a bar if `markers` is empty."""
    colour: str = MUTED
    group: str = ""


def draw_row_chart(
    rows: Sequence[ChartRow], scale: Scale, title: str, legend: Mapping[str, Style] | None = None
) -> Drawing:
    shapes, top = draw_legend(legend or {})
    names = [truncate_to_width(row.name, MAX_NAME_WIDTH) for row in rows]
    left = 10 + max(map(estimate_text_width, names))
    right = WIDTH - 10 - max(estimate_text_width(row.value_label) for row in rows)
    has_groups = len({row.group for row in rows}) > 1
    foreground: list[Shape] = []
    y, group = top + 4, None
    for name, row in zip(names, rows, strict=True):
        if has_groups and row.group != group:
            foreground += [
                draw_rectangle(0, y + 2, WIDTH, 18, "#f1f4f7"),
                Text(5, y + 11, row.group, size=11.5),
            ]
            y, group = y + ROW_HEIGHT, row.group
        middle = y + ROW_HEIGHT / 2
        foreground += [
            Text(left - 8, middle, name, "end", FOREGROUND),
            Text(WIDTH - 1, middle, row.value_label, "end"),
        ]
        if row.span:
            low, high = scale.to_pixels(row.span, left, right)
            thickness = 3 if row.markers else 13
            foreground += [
                draw_rectangle(low, middle - thickness / 2, high - low, thickness, row.colour)
            ]
        if row.markers:
            shapes += [Polyline([left, right], [middle, middle], GRID, dashed=True)]
        foreground += [
            style.draw_marker(float(scale.to_pixels(value, left, right)), middle)
            for value, style in row.markers
        ]
        y += ROW_HEIGHT
    area = PlotArea(scale, Scale(0, 1, {}), left, top + 4, right, y)
    return area.figure_height, shapes + area.draw_axes(title) + foreground


@dataclass(frozen=True)
class Cell:
    fill: str
    text: str
    is_dark: bool


def draw_heatmap_grid(
    names: Sequence[str], cells: Mapping[tuple[int, int], Cell], titles: tuple[str, str] = ("", "")
) -> Drawing:
    """Draw a square grid of `cells`, keyed by (row, column). Omit text that overflows its cell."""
    label_size = min(FONT_SIZE, 310 / len(names))
    labels = [truncate_to_width(name, 90, label_size) for name in names]
    label_width = max(estimate_text_width(label, label_size) for label in labels)
    left = label_width + (28 if titles[1] else 8)
    cell_size = min(80, (WIDTH - left - 2) / len(names))
    extent = cell_size * len(names)
    left += (WIDTH - left - extent) / 2
    is_vertical = label_width > cell_size - 2
    shapes: list[Shape] = [draw_rectangle(left, 0, extent, extent, "#f6f8fa")]
    font_size = min(15, cell_size * 0.45)
    for (row, column), cell in cells.items():
        x, y = left + column * cell_size, row * cell_size
        shapes += [draw_rectangle(x + 0.5, y + 0.5, cell_size - 1, cell_size - 1, cell.fill)]
        if font_size >= 9 and estimate_text_width(cell.text, font_size) <= cell_size:
            colour = BACKGROUND if cell.is_dark else FOREGROUND
            shapes += [
                Text(x + cell_size / 2, y + cell_size / 2, cell.text, "middle", colour, font_size)
            ]
    for index, label in enumerate(labels):
        offset = (index + 0.5) * cell_size
        shapes += [Text(left - 6, offset, label, "end", size=label_size)]
        if is_vertical:
            shapes += [
                Text(left + offset, extent + 6, label, "end", size=label_size, vertical=True)
            ]
        else:
            shapes += [Text(left + offset, extent + 13, label, "middle", size=label_size)]
    labels_bottom = extent + 10 + (label_width if is_vertical else 14)
    shapes += [Text(left + extent / 2, labels_bottom + 9, titles[0], "middle", FOREGROUND)]
    shapes += [
        Text(left - label_width - 19, extent / 2, titles[1], "middle", FOREGROUND, vertical=True)
    ]
    return labels_bottom + 20 if titles[0] else labels_bottom, shapes
