"""Axis scales with round ticks, the plot area and its legend."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import ceil, floor, log10

import numpy as np
from numpy.typing import ArrayLike

from backends import Array
from bench.report import units
from bench.report.page.drawing.palette import Style
from bench.report.page.drawing.shapes import (
    FOREGROUND,
    GRID,
    WIDTH,
    Dots,
    Numbers,
    Polyline,
    Shape,
    Text,
    estimate_text_width,
    truncate_to_width,
)

X_AXIS_HEIGHT = 44  # pixels below the plot area, for tick labels and the title
MAX_MAGNITUDE = 1e150  # a larger (diverged) value would overflow a scale's arithmetic


@dataclass(frozen=True)
class Scale:
    low: float
    high: float
    ticks: Mapping[float, str]
    is_log: bool = False

    def to_pixels(self, values: ArrayLike, start: float, end: float) -> Array:
        """Map `values` to pixels, with `low` at `start` and `high` at `end`."""
        transform = np.log if self.is_log else np.asarray
        low, high = transform(self.low), transform(self.high)
        return start + (end - start) * (transform(np.asarray(values, float)) - low) / (high - low)


def is_drawable(values: ArrayLike) -> Array:
    """Return a mask of the `values` that are finite and small enough for a `Scale`."""
    return np.abs(np.asarray(values, float)) < MAX_MAGNITUDE


def make_linear_scale(
    values: ArrayLike, margin: float = 0.05, integer_ticks: bool = False
) -> Scale:
    """Return a scale that spans `values`, padded at each end by `margin` times their range."""
    drawable = np.asarray(values, float)[is_drawable(values)]
    low, high = (float(drawable.min()), float(drawable.max())) if drawable.size else (0.0, 1.0)
    is_constant = high - low <= max(1e-9 * abs(high), 1 / MAX_MAGNITUDE)
    padding = abs(high) * 0.05 + 0.01 if is_constant else (high - low) * margin
    low, high = low - padding, high + padding
    unit = 10.0 ** floor(log10((high - low) / 6))
    step = next(unit * n for n in (1, 2, 5, 10, 20) if (high - low) / (unit * n) <= 6.5)
    ticks = (n * step for n in range(ceil(low / step), floor(high / step) + 1))
    labels = {tick: _format_tick(tick) for tick in ticks if not (integer_ticks and tick % 1)}
    return Scale(low, high, labels)


def make_log_scale(
    values: Iterable[float], format_tick: Callable[[float], str] | None = None
) -> Scale:
    samples = list(values)
    low, high = min(samples) / 1.6, max(samples) * 1.6
    powers = range(floor(log10(low)), ceil(log10(high)) + 1)
    multiples = (1,) if high / low > 100 else (1, 3) if high / low > 20 else (1, 2, 5)
    ticks = [n * 10.0**power for power in powers for n in multiples]
    ticks = [tick for tick in ticks if low <= tick <= high]
    thinned = ticks[:: ceil(len(ticks) / 8) or 1]
    labels = {tick: (format_tick or _format_tick)(tick) for tick in thinned}
    return Scale(low, high, labels, is_log=True)


def make_duration_scale(seconds: Iterable[float]) -> Scale:
    """Return a log scale over `seconds`, with a time unit in each tick label."""

    def format_tick(tick: float) -> str:
        number, unit = units.format_seconds(tick).split()
        return f"{float(number.replace(',', '')):,g} {unit}"

    return make_log_scale(seconds, format_tick)


def make_category_scale(names: Sequence[str]) -> Scale:
    max_width = max(70, 300 / len(names))
    labels = [truncate_to_width(name, max_width) for name in names]
    return Scale(-0.4, len(names) - 0.6, dict(enumerate(labels)))


@dataclass(frozen=True)
class PlotArea:
    """An x scale and a y scale, and the pixel rectangle that they span."""

    x_scale: Scale
    y_scale: Scale
    left: float
    top: float
    right: float
    bottom: float

    def to_pixel_x(self, values: ArrayLike) -> Array:
        return self.x_scale.to_pixels(values, self.left, self.right)

    def to_pixel_y(self, values: ArrayLike) -> Array:
        return self.y_scale.to_pixels(values, self.bottom, self.top)

    def to_pixel_point(self, x: float, y: float) -> tuple[float, float]:
        return float(self.to_pixel_x(x)), float(self.to_pixel_y(y))

    def draw_line(self, x: Numbers, y: Numbers, style: Style, width: float = 2) -> Polyline:
        return Polyline(*self._to_drawable_pixels(x, y), style.colour, width, style.dashed)

    def draw_dots(
        self, x: Numbers, y: Numbers, colour: str, radius: float, opacity: float = 1
    ) -> Dots:
        return Dots(*self._to_drawable_pixels(x, y), colour, radius, opacity)

    def draw_axes(self, x_title: str, y_title: str = "") -> list[Shape]:
        """Return the grid lines, tick labels and titles. Overlapping x labels are dropped."""
        shapes: list[Shape] = []
        for tick, label in self.y_scale.ticks.items():
            y = float(self.to_pixel_y(tick))
            shapes += [Polyline([self.left, self.right], [y, y], GRID)]
            shapes += [Text(self.left - 7, y, label, "end")]
        min_label_left = 0.0
        for tick, label in self.x_scale.ticks.items():
            x, half_width = float(self.to_pixel_x(tick)), estimate_text_width(label) / 2
            shapes += [Polyline([x, x], [self.top, self.bottom], GRID)]
            if (centre := min(x, WIDTH - half_width)) - half_width >= min_label_left:
                shapes += [Text(centre, self.bottom + 13, label, "middle")]
                min_label_left = centre + half_width + 6
        x, y = (self.left + self.right) / 2, (self.top + self.bottom) / 2
        x_title = truncate_to_width(x_title, 2 * (WIDTH - x))
        y_title = truncate_to_width(y_title, self.bottom - self.top)
        return [
            *shapes,
            Text(x, self.bottom + 33, x_title, "middle", FOREGROUND),
            Text(9, y, y_title, "middle", FOREGROUND, vertical=True),
        ]

    @property
    def figure_height(self) -> float:
        """The height of the enclosing figure, including the x axis."""
        return self.bottom + X_AXIS_HEIGHT

    def _to_drawable_pixels(self, x: Numbers, y: Numbers) -> tuple[Array, Array]:
        mask = is_drawable(x) & is_drawable(y)
        return self.to_pixel_x(np.asarray(x)[mask]), self.to_pixel_y(np.asarray(y)[mask])


def draw_empty_chart(
    x_scale: Scale,
    y_scale: Scale,
    titles: tuple[str, str],
    legend: Mapping[str, Style] | None = None,
) -> tuple[PlotArea, list[Shape]]:
    """Return a plot area, and the shapes of its axes and of the legend above it."""
    shapes, top = draw_legend(legend or {})
    left = 30 + max(map(estimate_text_width, y_scale.ticks.values()), default=0)
    area = PlotArea(x_scale, y_scale, left, top + 8, WIDTH - 12, top + 248)
    return area, shapes + area.draw_axes(*titles)


def draw_legend(legend: Mapping[str, Style]) -> tuple[list[Shape], float]:
    """Return the shapes of `legend`, wrapped at `WIDTH`, and their total height."""
    shapes: list[Shape] = []
    x, y = 0.0, 9.0
    for name, style in legend.items():
        label = truncate_to_width(name, WIDTH - 30)
        width = 18 + estimate_text_width(label)
        if x + width > WIDTH:
            x, y = 0, y + 19
        shapes += [style.draw_marker(x + 7, y), Text(x + 18, y, label, colour=FOREGROUND)]
        x += width + 12
    return shapes, y + 13 if legend else 0


def _format_tick(value: float) -> str:
    return f"{value:z,.10g}" if value == 0 or 1e-4 <= abs(value) < 1e8 else f"{value:.6g}"
