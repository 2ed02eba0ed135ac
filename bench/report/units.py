"""Format durations, sizes, scores and ratios for display."""

from math import floor, log10

from bench.results.backend_summary import BackendSummary
from bench.results.stats import Estimate


def format_number(value: float) -> str:
    """Format `value` to three significant digits, with an exponent only if it is extreme."""
    if abs(value) >= 1e9 or 0 < abs(value) < 1e-4:
        return f"{value:.2e}"
    return f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:#.3g}"


def format_seconds(value: float | None) -> str:
    """Format `value`, in seconds, with the largest unit that keeps it at 1 or more."""
    if value is None:
        return ""
    for unit, size in [("s", 1), ("ms", 1e-3), ("µs", 1e-6)]:
        if value >= size * 0.9995:
            return f"{format_number(value / size)} {unit}"
    return f"{format_number(value * 1e9)} ns"


def format_microseconds(value: float | None) -> str:
    return format_seconds(value and value / 1e6)


def format_warm_time(summary: BackendSummary) -> str:
    """Format the warm fit time, prefixed with `~` if it is extrapolated."""
    time = format_seconds(summary.warm_s)
    return f"~{time}" if time and summary.is_extrapolated else time


def format_megabytes(value: float | None) -> str:
    return "" if value is None else f"{value:,.{0 if value >= 10 else 1}f} MB"


def format_score(value: float | None, std: float | None = None) -> str:
    if value is None:
        return ""
    # An error metric has the target's units and can be tiny, so show two significant digits.
    decimals = 1 - floor(log10(abs(value))) if 1e-9 < abs(value) < 0.01 else 3
    text = f"{value:z.{decimals}f}" if abs(value) < 100 else format_number(value)
    return text if std is None else f"{text} ±{format_score(std)}"


def format_score_with_interval(estimate: Estimate | None, label: str = "") -> str:
    """Format a score as `0.841 (0.790 to 0.892)`, with any `label` before the bounds."""
    if estimate is None:
        return ""
    bounds = f"{label} {format_score(estimate.low)} to {format_score(estimate.high)}".lstrip()
    return f"{format_score(estimate.value)} ({bounds})"


def format_relative_error(estimate: Estimate | None) -> str:
    """Format the interval's relative half-width, such as `±4%`."""
    spread = estimate.relative_half_width if estimate else None
    if spread is None:
        return ""
    return ">100%" if spread > 1 else f"±{max(spread, 0.01):.0%}"  # ± would include negative times


def format_ratio(ratio: Estimate | None) -> str:
    """Format `ratio` with its interval, such as `9.89x (9.09-15.8)`."""
    if ratio is None:
        return ""
    interval = (
        f" ({format_number(ratio.low)}-{format_number(ratio.high)})"
        if ratio.low and ratio.high
        else ""
    )
    return f"{format_number(ratio.value)}x{interval}"
