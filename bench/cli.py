"""The command line. Each command imports its implementation lazily, to keep `--help` fast."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, override

import click

from bench import output
from bench.errors import (
    EXIT_BAD_INPUT,
    EXIT_FAILURE,
    EXIT_INCONCLUSIVE,
    EXIT_INTERRUPTED,
    BackendError,
    InputError,
)
from bench.files import write_file_atomically
from bench.options.data import ProblemOptions, ReadOptions, SplitOptions
from bench.options.flags import SectionedCommand, add_option_flags
from bench.options.groups import (
    GateOptions,
    MeasureOptions,
    RunOptions,
    SourceOptions,
    WorkerOptions,
)
from bench.options.recipe import NetworkOptions, TrainingOptions
from bench.version import __version__

GATE_EXIT_STATUSES = {"pass": 0, "fail": EXIT_FAILURE, "unsure": EXIT_INCONCLUSIVE}
TABLE_OPTIONS = (SourceOptions, ProblemOptions, ReadOptions)
RECIPE_OPTIONS = (NetworkOptions, TrainingOptions)


def add_format_flag(*extra_formats: str) -> Callable[[Any], Any]:
    return click.option(
        "--format",
        "output_format",
        type=click.Choice(["table", "md", *extra_formats]),
        default="table",
        help="The format of the results on standard output.",
    )


def _parse_grid(axes: tuple[str, ...]) -> dict[str, list[str]]:
    """Return the values of each option, from `axes` of the form `OPTION=A;B`."""
    grid = {key: values.split(";") for key, _, values in (axis.partition("=") for axis in axes)}
    if len(grid) < len(axes):
        raise InputError("--grid has the same option twice. List its values once: OPTION=A;B;C.")
    return grid


class CommandGroup(click.Group):
    """A group that turns expected exceptions into a one-line error and an exit status."""

    command_class = SectionedCommand

    @override
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (InputError, BackendError) as error:
            output.print_notice(f"Error: {error}")
            sys.exit(EXIT_BAD_INPUT if isinstance(error, InputError) else EXIT_FAILURE)
        except MemoryError:
            output.print_notice("Error: out of memory. Use a smaller table, model or batch size.")
            sys.exit(EXIT_BAD_INPUT)
        except KeyboardInterrupt:
            sys.exit(EXIT_INTERRUPTED)


@click.group(cls=CommandGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="SameFit")
def main() -> None:
    """SameFit trains one model in several frameworks, verifies that each does the same maths, and
    times them.
    """


@add_option_flags(
    *TABLE_OPTIONS,
    SplitOptions,
    *RECIPE_OPTIONS,
    MeasureOptions,
    GateOptions,
    WorkerOptions,
    RunOptions,
    repeatable=["data"],
)
@main.command()
@click.argument("suite", required=False)
@click.option(
    "--grid",
    multiple=True,
    metavar="OPTION=A;B",
    help="Sweep an option, or a parameter BACKEND.NAME, over these values. Repeatable.",
)
@click.option("--dry-run", is_flag=True, help="Validate and list the cases without running them.")
@add_format_flag("csv", "json")
def run(
    suite: str | None, grid: tuple[str, ...], dry_run: bool, output_format: str, **options: Any
) -> None:
    """Benchmark backends on a suite or on a table.

    SUITE is the name of a built-in suite, or a TOML file. If neither SUITE nor --data is given, the
    quick suite runs.
    """
    from bench.cases.request import Request
    from bench.commands import preflight
    from bench.commands import run as command
    from bench.report.progress import Reporter

    options |= {"data": list(options["data"]) or None, "grid": _parse_grid(grid) or None}
    request = Request.from_options(suite, options)
    if dry_run:
        return output.print_blocks(preflight.list_planned_cases(request).blocks)
    finished_run = command.run(
        request, Reporter(), lambda results: output.print_run_results(results, output_format)
    )
    hint = "" if request.run_options.no_report else " Open report.html there for the figures."
    output.print_notice(f"The benchmark results are in {finished_run.path}.{hint}")
    sys.exit(GATE_EXIT_STATUSES[finished_run.verdict])


@main.command()
@click.argument("a")
@click.argument("b")
@click.option(
    "--timeout",
    metavar="SECONDS",
    help=f"Kill a script that runs longer than this. [default: {WorkerOptions.timeout:g}]",
)
@click.option(
    "--out",
    metavar="DIR",
    help="The directory for the report and logs. By default, a new one in ./results.",
)
@add_format_flag("json")
def diff(a: str, b: str, out: str | None, output_format: str, **options: Any) -> None:
    """Compare two training scripts, and measure the effect of each difference.

    A is the original and B its port. Each runs once, unmodified. To pass arguments or choose an
    interpreter, quote the command: "old/bin/python train.py --epochs 5".
    """
    from bench.commands.diff import diff

    script_diff = diff(a, b, out, options, output.print_notice)
    if output_format == "json":
        output.write_stdout(script_diff.to_json().encode())
    else:
        output.print_blocks(script_diff.blocks, output_format)
    output.print_notice(
        f"Saved in {script_diff.path}. Open report.html there for the learning curves."
    )
    sys.exit({"same": 0, "differ": EXIT_FAILURE, "unsure": EXIT_INCONCLUSIVE}[script_diff.verdict])


@main.command("list")
def list_catalog() -> None:
    """List the backends, data sets and suites."""
    from bench.commands.list import build_backend_and_dataset_listing

    output.print_blocks(build_backend_and_dataset_listing())


@add_option_flags(*TABLE_OPTIONS)
@main.command()
@click.option("--html", metavar="FILE", help="Also write an HTML page with figures.")
def describe(html: str | None, **options: Any) -> None:
    """Show each column's type, statistics and encoding."""
    from bench.commands.describe import describe

    output.print_blocks(describe(options, html).blocks)


@main.command()
@click.argument("run_directory", metavar="DIR")
@click.option(
    "--figures", type=click.Choice(["png", "svg", "pdf"]), help="Also save each figure as a file."
)
@add_format_flag("csv", "json")
def report(run_directory: str, figures: str | None, output_format: str) -> None:
    """Regenerate a run's tables and HTML report.

    DIR is the run's directory. Nothing is trained or timed.
    """
    from bench.commands.report import report

    output.print_run_results(stored_run := report(run_directory, figures), output_format)
    output.print_notice(f"Wrote {stored_run.path / 'report.html'}")


@add_option_flags(GateOptions)
@main.command()
@click.argument("old")
@click.argument("new")
@add_format_flag()
def compare(old: str, new: str, output_format: str, **gate_options: Any) -> None:
    """Compare the time, memory and scores of two runs.

    OLD and NEW are run directories. Each backend is compared with itself.
    """
    from bench.commands.compare import compare

    comparison = compare(old, new, **gate_options)
    output.print_blocks(comparison.blocks, output_format)
    if gate_options["fail_above"] is not None:
        sys.exit(GATE_EXIT_STATUSES[comparison.verdict])


@add_option_flags(
    *TABLE_OPTIONS, SplitOptions, *RECIPE_OPTIONS, WorkerOptions, exclude=["folds", "test_size"]
)
@main.command()
@click.option("--test-size", metavar="FRACTION", help="The fraction of rows held out for testing.")
@click.option(
    "--backend",
    default="numpy",
    metavar="NAME",
    help="The backend to train with.",
    show_default=True,
)
@click.option(
    "--out",
    required=True,
    metavar="MODEL",
    help="The model file to write. A name that ends in .onnx selects ONNX.",
)
def fit(backend: str, out: str, **options: Any) -> None:
    """Train one backend and save the model.

    It trains on all rows, unless --test-size or --test-data is given.
    """
    from bench.commands.fit import fit

    output.print_blocks(fit(backend, out, options).blocks)
    output.print_notice(f"Saved in {out}")


@add_option_flags(ReadOptions)
@main.command()
@click.argument("model")
@click.argument("file", required=False)
@click.option(
    "--row",
    multiple=True,
    metavar="COL=VALUE",
    help="Predict a single row instead of FILE. Repeat it for each column.",
)
@click.option("--out", metavar="FILE", help="The CSV file to write. By default, standard output.")
def predict(
    model: str, file: str | None, row: tuple[str, ...], out: str | None, **read_options: Any
) -> None:
    """Predict with a saved model.

    MODEL is a file saved by the fit command. The output is CSV, with one row per row of FILE.
    """
    from bench.commands.predict import check_output_file, predict

    if (file is None) == (not row):
        raise InputError("Give either a FILE or --row COL=VALUE.")
    if out:
        check_output_file(Path(out), input_files=[Path(model), Path(file or model)])
    if malformed := [cell for cell in row if "=" not in cell]:
        raise InputError(f"--row takes COL=VALUE, not {malformed[0]!r}.")
    data = file or dict(cell.split("=", 1) for cell in row)
    content = predict(model, data, output.print_notice, **read_options).to_csv()
    if out:
        write_file_atomically(Path(out), content)
    else:
        output.write_stdout(content)


@add_option_flags(WorkerOptions)
@main.command()
@click.argument("backend")
def check(backend: str, **options: Any) -> None:
    """Check a backend's contract and parity on a range of recipes.

    BACKEND is a built-in name, or module:Name for a plug-in.
    """
    from bench.commands.check import check

    check_report = check(backend, options)
    output.print_blocks(check_report.blocks)
    sys.exit(0 if check_report.ok else EXIT_FAILURE)
