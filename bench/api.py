"""The Python API. Keywords are the command line's options, with `_` for `-`.

Invalid input raises `InputError`. Each function imports its command lazily, to start quickly.
"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from bench.errors import InputError
from bench.files import StrPath
from bench.options.keywords import convert_cli_flags_in_errors, warn_with_flags_as_keywords

if TYPE_CHECKING:
    import pandas as pd

    from bench.commands.check import CheckReport
    from bench.commands.diff import ScriptCommand
    from bench.commands.fit import FittedModel
    from bench.model.saved import Model
    from bench.report.comparison import ComparisonReport
    from bench.report.description import Description
    from bench.report.run import Run
    from bench.report.script_diff import ScriptDiff


@convert_cli_flags_in_errors
def run(suite: StrPath | None = None, *, quiet: bool = False, **options: Any) -> "Run":
    """Benchmark backends on `suite`, or on `data`: a data frame, a path or a built-in data set.

    A backend's failure is recorded in its row, not raised: check `Run.ok`. To sweep an option,
    pass `grid={"lr": [0.1, 0.01]}`.
    """
    from bench.cases.request import Request
    from bench.commands.run import run
    from bench.report.progress import Reporter

    if hasattr(suite, "columns"):
        raise InputError("The first argument is a suite. Pass a data frame as data=...")
    return run(Request.from_options(suite, options), Reporter(quiet))


@convert_cli_flags_in_errors
def load(folder: StrPath) -> "Run":
    """Open the run stored in the directory `folder`."""
    from bench.report.run import Run

    return Run(Path(folder))


@convert_cli_flags_in_errors
def describe(data: Any = None, *, html: StrPath | None = None, **options: Any) -> "Description":
    """Profile the columns of `data`. With `html`, also write a page with figures to that path."""
    from bench.commands.describe import describe

    return describe(options | {"data": data}, html)


@convert_cli_flags_in_errors
def compare(
    old: "StrPath | Run",
    new: "StrPath | Run",
    *,
    fail_above: str | None = None,
    score_tolerance: float | str | None = None,
) -> "ComparisonReport":
    """Compare the time, memory and scores of two runs. `verdict` is `pass`, `fail` or `unsure`."""
    from bench.commands.compare import compare

    return compare(old, new, fail_above=fail_above, score_tolerance=score_tolerance)


@convert_cli_flags_in_errors
def diff(
    a: "ScriptCommand",
    b: "ScriptCommand",
    *,
    out: StrPath | None = None,
    timeout: float | None = None,
) -> "ScriptDiff":
    """Trace and compare two training scripts. `verdict` is `same`, `differ` or `unsure`."""
    from bench.commands.diff import diff

    return diff(a, b, out, {"timeout": timeout})


@convert_cli_flags_in_errors
def fit(*, backend: Any = "numpy", out: StrPath | None = None, **options: Any) -> "FittedModel":
    """Train `backend`, on all rows by default, and save the model to `out` if it is given.

    Raises `BackendError` if the backend fails.
    """
    from bench.commands.fit import fit

    return fit(backend, out, options)


@convert_cli_flags_in_errors
def predict(model: "StrPath | Model", data: Any, **read_options: Any) -> "pd.DataFrame":
    """Return one row of predictions per row of `data`: a file, a data frame, or a dict."""
    from bench.commands.predict import predict

    if getattr(data, "ndim", 0) == 1 and hasattr(data, "iloc") and data.index.dtype.kind == "O":
        data = data.to_dict()  # a Series indexed by column names is one row
    result = predict(model, data, warn_with_flags_as_keywords, **read_options)
    return result.to_frame(data.index if hasattr(data, "iloc") else None)


@convert_cli_flags_in_errors
def check(backend: Any, **options: Any) -> "CheckReport":
    """Run the contract and parity checks on `backend`. The result's `ok` is true if it passed."""
    from bench.commands.check import check

    return check(backend, options)
