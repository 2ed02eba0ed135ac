"""Figures across cases: time against a swept option, and overall ranks."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from bench.formatting import format_count
from bench.report import findings, units
from bench.report.page.drawing.axes import (
    draw_empty_chart,
    make_category_scale,
    make_duration_scale,
    make_log_scale,
)
from bench.report.page.drawing.charts import ChartRow, draw_row_chart
from bench.report.page.drawing.palette import (
    ORANGE,
    get_backend_style,
    interpolate_colour_from_white,
)
from bench.report.page.drawing.shapes import Figure, draw_rectangle
from bench.results.sweeps import OverallRank, Sweep

MAX_MARKERS = 120
MAX_POINTS = 200
MAX_CROSSOVERS = 8


def plot_sweep(sweep: Sweep) -> Figure:
    values = sweep.values[:: -(-len(sweep.values) // MAX_POINTS)]
    series = {
        name: {
            n: fit for n, v in enumerate(values) if v in by_value and (fit := by_value[v].warm_time)
        }
        for name, by_value in sweep.series.items()
    }
    fits = [fit for points in series.values() for fit in points.values()]
    y_scale = make_duration_scale(
        time for fit in fits for time in (fit.low, fit.value, fit.high) if time
    )
    legend = {name: get_backend_style(name) for name in series}
    titles = sweep.axis_title, f"warm {sweep.timed_operation} (log scale)"
    area, shapes = draw_empty_chart(make_category_scale(values), y_scale, titles, legend)
    busy_indices = [index for index, value in enumerate(values) if value in sweep.busy_values]
    for index in busy_indices:
        left, right = area.to_pixel_x([index - 0.3, index + 0.3])
        height, fill = area.bottom - area.top, interpolate_colour_from_white(ORANGE, 0.2)
        shapes += [draw_rectangle(left, area.top, right - left, height, fill)]
    for name, points in series.items():
        style = legend[name]
        line_style = replace(style, dashed=style.dashed or style.variant % 2 == 1)
        if sweep.is_ordered:
            seconds = [fit.value for fit in points.values()]
            shapes += [area.draw_line(list(points), seconds, line_style)]
            if len(fits) > MAX_MARKERS:
                continue
        for index, fit in points.items():
            if fit.low and fit.high:
                shapes += [area.draw_line([index, index], [fit.low, fit.high], style, 1.2)]
            shapes += [style.draw_marker(*area.to_pixel_point(index, fit.value))]
    crossovers = list(islice(findings.describe_crossovers(sweep), MAX_CROSSOVERS + 1))
    if len(crossovers) > MAX_CROSSOVERS:
        crossovers[-1] = "Further crossovers are not listed."
    fallback = "No backend clearly overtakes another." if len(series) > 1 else ""
    caption = f"Lower is faster. {' '.join(crossovers) or fallback}"
    if busy_indices:
        caption += " The shaded points were timed on a busy machine, and may be overestimates."
    title = f"Time against {sweep.axis_title}: {sweep.title}"
    return Figure(f"{sweep.title} by {sweep.axis}", title, caption, area.figure_height, shapes)


def plot_overall_ranks(ranks: Sequence[OverallRank]) -> Iterator[Figure]:
    if not ranks:
        return
    rows = [
        ChartRow(
            each.backend,
            f"{units.format_number(each.ratio)}x, rank {each.mean_rank:.1f}",
            [(each.ratio, get_backend_style(each.backend))],
        )
        for each in ranks
    ]
    scale = make_log_scale((each.ratio for each in ranks), lambda tick: f"{tick:,g}x")
    caption = (
        "The geometric mean of each backend's time relative to the fastest, and its mean rank. "
        "1x means the fastest in every case."
    )
    title = f"Over {format_count(ranks[0].case_count, 'case')}"
    yield Figure("overall", title, caption, *draw_row_chart(rows, scale, "vs fastest (log scale)"))
