"""Figures of each backend's time, memory and prediction latency in one case."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bench.formatting import format_list
from bench.metrics import METRICS
from bench.report import units
from bench.report.best_model import format_score_title
from bench.report.page.drawing.axes import (
    draw_empty_chart,
    is_drawable,
    make_duration_scale,
    make_linear_scale,
)
from bench.report.page.drawing.charts import ChartRow, draw_row_chart
from bench.report.page.drawing.palette import GREY, Style, get_backend_style
from bench.report.page.drawing.shapes import MUTED, Figure
from bench.results.backend_summary import BackendSummary
from bench.results.case_result import CaseResult
from bench.results.score_ranking import estimate_score_interval
from bench.results.stage_results import ParityVerdict

PARITY_HEADINGS = {
    "same": "the same maths",
    "own": "non-recipe backends: not ranked",
    "differs": "maths that differs from the recipe: not ranked",
}
STAGE_STYLES = {
    "start-up": Style(MUTED, 1, hollow=True),
    "first {}": Style(MUTED, 2, hollow=True),
    "warm {}": Style(MUTED),
}
BATCH_STYLES = {"one row": Style(MUTED), "all test rows": Style(MUTED, 1, hollow=True)}


def plot_time_and_memory(result: CaseResult) -> Iterator[Figure]:
    timed = [each for each in result.finished if each.warm_time]
    # The baseline is only a reference for scores, and its microseconds would compress the axes.
    timed = [each for each in timed if each is not result.baseline] or timed
    if timed:
        yield _plot_warm_times(timed, result.case.timed_operation)
        yield _plot_cold_start(timed, result.case.timed_operation)
        yield from _plot_score_vs_time(result, timed)
        yield from _plot_peak_memory(timed)
        yield from _plot_prediction_latency(timed)


def find_pareto_front(
    result: CaseResult, summaries: Sequence[BackendSummary]
) -> list[BackendSummary]:
    """Return the backends that outscore all faster ones beyond rounding error, fastest first."""
    front: list[BackendSummary] = []
    for each in sorted(summaries, key=_get_warm_seconds):
        if not front:
            front.append(each)
            continue
        gain = (result.get_signed_score(each) or 0) - (result.get_signed_score(front[-1]) or 0)
        if gain > 1e-6 and not (each.has_parity and any(other.has_parity for other in front)):
            front.append(each)
    return front


def _get_warm_seconds(summary: BackendSummary) -> float:
    assert summary.warm_time
    return summary.warm_time.value


def _make_chart_row(
    summary: BackendSummary, value_label: str, *markers: tuple[float | None, Style]
) -> ChartRow:
    colour = get_backend_style(summary.backend).colour
    coloured = [(value, replace(style, colour=colour)) for value, style in markers if value]
    group = PARITY_HEADINGS.get(summary.record.parity, "")
    return ChartRow(summary.backend, value_label, coloured, colour=colour, group=group)


def _list_plotted_values(rows: Sequence[ChartRow]) -> list[float]:
    return [value for row in rows for value in (*(v for v, _ in row.markers), *(row.span or ()))]


def _plot_warm_times(timed: Sequence[BackendSummary], operation: str) -> Figure:
    rows = []
    for each in timed:
        row = _make_chart_row(
            each,
            units.format_warm_time(each),
            (_get_warm_seconds(each), get_backend_style(each.backend)),
        )
        low, high = (each.warm_time.low, each.warm_time.high) if each.warm_time else (None, None)
        rows.append(replace(row, span=(low, high) if low and high else None))
    caption = f"The median time of a warm {operation}. Left is faster. " + (
        "A bar is the 95 % interval, and may be narrower than its marker."
        if any(row.span for row in rows)
        else "There were too few fits for an interval."
    )
    drawing = draw_row_chart(
        rows, make_duration_scale(_list_plotted_values(rows)), f"warm {operation} (log scale)"
    )
    return Figure("fit-time", f"Time for one {operation}", caption, *drawing)


def _plot_cold_start(timed: Sequence[BackendSummary], operation: str) -> Figure:
    def make_row(summary: BackendSummary) -> ChartRow:
        times = summary.startup_s, summary.first_s, _get_warm_seconds(summary)
        return _make_chart_row(
            summary,
            units.format_seconds(summary.cold_s),
            *zip(times, STAGE_STYLES.values(), strict=True),
        )

    rows = [make_row(each) for each in timed]
    caption = (
        f"Start-up happens once per process, and the first {operation} includes compilation. "
        "Their sum, at the right, is the cold start."
    )
    legend = {name.format(operation): style for name, style in STAGE_STYLES.items()}
    drawing = draw_row_chart(
        rows, make_duration_scale(_list_plotted_values(rows)), "time (log scale)", legend
    )
    return Figure(
        "cold-start", f"Start-up, first {operation} and warm {operation}", caption, *drawing
    )


def _plot_score_vs_time(result: CaseResult, timed: Sequence[BackendSummary]) -> Iterator[Figure]:
    all_scores = {each.backend: each.get_mean_score(result.score_key) for each in timed}
    scores = {name: v for name, v in all_scores.items() if v is not None and is_drawable(v)}
    scored = [each for each in timed if each.backend in scores]
    if len(scored) < 2:
        return
    metric = METRICS[result.case.metric]
    title = format_score_title(result)
    intervals = [(each, estimate_score_interval(each, result.score_key)) for each in scored]
    error_bars: list[Any] = [
        (summary, [interval.low, interval.high])
        for summary, interval in intervals
        if interval and is_drawable(interval.high or 0)
    ]
    y_values: list[Any] = [*scores.values(), *(end for _, bar in error_bars for end in bar)]
    low, high = min(y_values), max(y_values)
    # Enforce a minimum y range, so that rounding error does not look like a score difference.
    y_scale = make_linear_scale([low - 0.005 * abs(low), high + 0.005 * abs(high)], margin=0.1)
    legend = {each.backend: get_backend_style(each.backend) for each in scored}
    seconds = {each.backend: _get_warm_seconds(each) for each in scored}
    titles = f"warm {result.case.timed_operation} (log scale)", title
    area, shapes = draw_empty_chart(make_duration_scale(seconds.values()), y_scale, titles, legend)
    candidates = [
        each for each in scored if each.record.parity is not ParityVerdict.DIFFERS
    ] or scored
    front = find_pareto_front(result, candidates)
    x = np.repeat([*map(_get_warm_seconds, front), area.x_scale.high], 2)[1:-1]
    y = np.repeat([scores[each.backend] for each in front], 2)
    shapes += [area.draw_line(x, y, Style(GREY, dashed=True), 1.5)]
    for summary, bar in error_bars:
        name = summary.backend
        shapes += [area.draw_line([seconds[name]] * 2, bar, legend[name], 1.2)]
    for name, style in legend.items():
        shapes += [style.draw_marker(*area.to_pixel_point(seconds[name], scores[name]))]
    caption = (
        f"The {'top' if metric.sign > 0 else 'bottom'} left is best. The dashed line is the Pareto "
        f"front of score and time: {format_list(each.backend for each in front)}."
    ) + (" A bar is a score's 95 % interval." if error_bars else "")
    yield Figure("score-against-time", "Score against time", caption, area.figure_height, shapes)


def _plot_peak_memory(timed: Sequence[BackendSummary]) -> Iterator[Figure]:
    peaks = [(each, peak) for each in timed if (peak := each.peak_mb) is not None]
    if len(peaks) > 1:
        rows = [
            replace(_make_chart_row(each, units.format_megabytes(peak)), span=(0, peak))
            for each, peak in peaks
        ]
        caption = "The peak increase in memory during this case, after loading the framework."
        drawing = draw_row_chart(
            rows, make_linear_scale([1, *_list_plotted_values(rows)], margin=0), "MB"
        )
        yield Figure("memory", "Memory", caption, *drawing)


def _plot_prediction_latency(timed: Sequence[BackendSummary]) -> Iterator[Figure]:
    rows = []
    for each in timed:
        if microseconds := each.predict_row_us:
            times = microseconds / 1e6, each.predict_s if each.record.shape.n_test else None
            markers = zip(times, BATCH_STYLES.values(), strict=True)
            rows.append(_make_chart_row(each, units.format_seconds(times[0]), *markers))
    if len(rows) > 1:
        legend = BATCH_STYLES if timed[0].record.shape.n_test else None
        drawing = draw_row_chart(
            rows, make_duration_scale(_list_plotted_values(rows)), "time (log scale)", legend
        )
        caption = "The latency of one predict call. The time at the right is for one row."
        yield Figure("latency", "Time to predict", caption, *drawing)
