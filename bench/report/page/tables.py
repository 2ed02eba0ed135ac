"""The tables that appear only in the HTML page."""

from collections.abc import Callable, Iterator, Sequence

from backends import Recipe
from backends.layers import Layer, Residual
from backends.notation import write_layer
from bench.cases.network import build_layers
from bench.data.profile import Profile
from bench.formatting import format_count, format_list
from bench.metrics import METRICS
from bench.report import summary, units
from bench.report.document import Block, Heading, Line, TextTable, drop_empty_columns
from bench.results.backend_summary import BackendSummary
from bench.results.case_result import CaseResult
from bench.results.plot_data import PlotData

MAX_ROWS = 150
MAX_OUTPUTS = 12


def build_time_and_memory_table(result: CaseResult) -> Iterator[Block]:
    columns: dict[str, Callable[[BackendSummary], str]] = {
        "start-up": lambda each: units.format_seconds(each.startup_s),
        f"first {result.case.timed_operation}": lambda each: units.format_seconds(each.first_s),
        "per epoch": lambda each: units.format_seconds(each.epoch_s),
        "per step": lambda each: units.format_seconds(each.step_s),
        "rounds": lambda each: str(len(each.times)),
        "one-row latency": lambda each: units.format_microseconds(each.predict_row_us),
        "p99": lambda each: units.format_microseconds(each.p99_us),
        "rows/s": lambda each: units.format_number(each.rows_per_s) if each.rows_per_s else "",
        "memory": lambda each: units.format_megabytes(each.peak_mb),
        "framework": lambda each: units.format_megabytes(each.framework_mb),
        "GPU memory": lambda each: units.format_megabytes(each.gpu_peak_mb),
    }
    yield from _build_per_backend_table("Time and memory by backend", result, columns)


def build_score_table(result: CaseResult) -> Iterator[Block]:
    def make_score_formatter(key: str) -> Callable[[BackendSummary], str]:
        return lambda each: units.format_score(each.get_mean_score(key), each.get_score_std(key))

    columns = {metric.title: make_score_formatter(name) for name, metric in METRICS.items()}
    for name in [result.case.metric] if result.has_test_rows else METRICS:
        columns[f"train {METRICS[name].title}"] = make_score_formatter(f"train_{name}")
    yield from _build_per_backend_table("Scores by backend", result, columns)


def build_layer_table(result: CaseResult) -> Iterator[Block]:
    case = result.case
    record = next((each.record for each in result.summaries if each.record.training.steps), None)
    if record is None:
        return
    options = case.options
    network = Recipe(build_layers(options, tuple(record.shape.category_counts))).network(case.task)
    rows = [*_format_layer_rows(network, record.shape.n_features)]
    link = {"regression": "linear", "binary": "sigmoid", "multiclass": "softmax"}[case.task.kind]
    rows[-1][0] = f"output, {link}"
    yield Heading(
        f"The recipe's layers: {format_count(record.training.parameters or 0, 'parameter')}"
    )
    yield TextTable(["layer", "inputs", "outputs", "parameters"], rows[:MAX_ROWS], "lrrr")
    settings = {name: getattr(options, name) for name in ("init", "order", "scale", "seed")}
    yield Line(f"With {format_list(f'{k} {v}' for k, v in settings.items())}.", "quiet")


def _format_layer_rows(
    network: Sequence[Layer], input_width: int, prefix: str = ""
) -> Iterator[list[str]]:
    for layer in network:
        output_width, parameter_count = layer.outputs(input_width), layer.parameters(input_width)
        if isinstance(layer, Residual):
            yield from _format_layer_rows(layer.branch, input_width, f"{prefix}branch: ")
        name = "residual add" if isinstance(layer, Residual) else write_layer(layer)
        yield [
            prefix + name,
            f"{input_width:,}",
            f"{output_width:,}",
            f"{parameter_count:,}" if parameter_count else "",
        ]
        input_width = output_width


def build_small_coefficient_table(result: CaseResult, plot_data: PlotData) -> list[Block]:
    """Return the linear models' coefficients side by side, or `[]` if there are too many."""
    return (
        summary.build_case_coefficient_table(plot_data, result) if "features" in plot_data else []
    )


def build_coefficient_table(
    result: CaseResult, plot_data: PlotData, labels: Sequence[str]
) -> Iterator[Block]:
    """Yield the side-by-side table if it is small, else the first linear model's coefficients."""
    linear_backends = (
        s.backend for s in result.finished if f"coefficients/{s.backend}" in plot_data
    )
    if (backend := next(linear_backends, None)) is None or "features" not in plot_data:
        return
    yield Heading("Coefficients, in the original units")
    if small_table := build_small_coefficient_table(result, plot_data):
        yield from small_table
        return
    matrix = plot_data[f"coefficients/{backend}"]
    *slopes, intercept = matrix[:, :MAX_OUTPUTS]
    named_rows = [
        *zip(plot_data["features"][:MAX_ROWS], slopes, strict=False),
        ("intercept", intercept),
    ]
    rows = [[str(name), *(f"{value:.6g}" for value in values)] for name, values in named_rows]
    header = labels[:MAX_OUTPUTS] if len(labels) > 2 else ["log-odds" if labels else "coefficient"]
    yield TextTable([backend, *header], rows, "l" + "r" * len(header))
    if len(rows) * len(header) < matrix.size:
        yield Line(f"Truncated: the model has {matrix.size:,} coefficients.", "quiet")


def build_column_statistics_table(profile: Profile) -> Iterator[Block]:
    def format_statistic(value: float | None) -> str:
        return "" if value is None else units.format_number(value)

    header = ["column", "kind", "missing", "distinct", "mean", "std", "min", "median", "max"]
    header += ["correlation", "mode or date range", "used as"]
    rows = [
        [
            *(each.name, each.kind),
            *("" if n is None else f"{n:,}" for n in (each.missing, each.distinct)),
            *map(format_statistic, (each.mean, each.std, each.min, each.median, each.max)),
            *(units.format_score(each.correlation), each.mode or "", each.usage),
        ]
        for index, each in enumerate(profile.columns)
        if index < MAX_ROWS or each.name == profile.target
    ]
    yield Heading("Columns")
    yield drop_empty_columns(TextTable(header, rows, "llrrrrrrrrll"))
    if len(rows) < len(profile.columns):
        yield Line(f"Showing the first {MAX_ROWS} columns.", "quiet")


def _build_per_backend_table(
    title: str, result: CaseResult, formatters: dict[str, Callable[[BackendSummary], str]]
) -> Iterator[Block]:
    if rows := [
        [each.backend, *(format_cell(each) for format_cell in formatters.values())]
        for each in result.finished
    ]:
        yield Heading(title)
        yield drop_empty_columns(
            TextTable(["backend", *formatters], rows, "l" + "r" * len(formatters))
        )
