"""The option groups. Each option is a flag, a suite key and a keyword of `bench.run`."""

import json
import re
from dataclasses import dataclass
from typing import Any

from bench.metrics import METRICS
from bench.options.data import ProblemOptions, ReadOptions, SplitOptions
from bench.options.declare import (
    make_choice_parser,
    make_float_parser,
    make_integer_parser,
    make_option_field,
    parse_boolean,
    parse_name_list,
    parse_non_negative,
    parse_positive,
    parse_string_option,
)
from bench.options.recipe import NetworkOptions, TrainingOptions


def _parse_params(value: Any) -> str:
    params = json.loads(value) if isinstance(value, str) else value
    if not isinstance(params, dict) or not all(isinstance(row, dict) for row in params.values()):
        raise ValueError("expected a mapping from each backend's name to its parameters")
    # A JSON string, unlike a dict, keeps `Options` hashable.
    return json.dumps(params, sort_keys=True, default=_convert_numpy_to_builtin)


def _parse_backends(value: Any) -> tuple[str, ...]:
    return parse_name_list(
        [f"{key}={value[key]}" for key in value] if isinstance(value, dict) else value
    )


def _convert_numpy_to_builtin(value: Any) -> Any:
    if not hasattr(value, "tolist"):  # NumPy scalars and arrays
        raise TypeError(f"{value!r} is not a number, a string or a list")
    return value.tolist()


def _parse_percentage(value: Any) -> str:
    if not re.fullmatch(r"(\d+\.?\d*|\.\d+) ?%", parse_string_option(value)):
        raise ValueError("expected a percentage such as 10%")
    return parse_string_option(value)


@dataclass(frozen=True, kw_only=True)
class SourceOptions:
    """Data"""

    data: str | None = make_option_field(
        None, parse_string_option, "NAME|FILE", "A built-in data set, or a file."
    )


@dataclass(frozen=True, kw_only=True)
class WorkerOptions:
    """Backend runtime"""

    params: str = make_option_field(
        "{}",
        _parse_params,
        "JSON",
        'Parameters of boosters and plug-ins: {"BACKEND": {"NAME": VALUE}}.',
    )
    device: str = make_option_field(
        "auto",
        make_choice_parser("auto", "cpu", "cuda"),
        "auto|cpu|cuda",
        "The device to train on. With auto, each backend uses a GPU if it can.",
    )
    threads: int | None = make_option_field(
        None,
        make_integer_parser(1, 1024),
        "N",
        "The thread limit of every backend. By default, the number of idle cores, up to 8.",
    )
    timeout: float = make_option_field(
        300.0, parse_positive, "SECONDS", "The time limit for a single fit."
    )


@dataclass(frozen=True, kw_only=True)
class MeasureOptions:
    """Measurement"""

    backends: tuple[str, ...] = make_option_field(
        (),
        _parse_backends,
        "A,B|all",
        "The backends to run. Use module:Name for a plug-in, NAME@PYTHON for another environment, "
        "and LABEL=NAME to rename a row.",
    )
    measure: str = make_option_field(
        "fit", make_choice_parser("fit", "predict"), "fit|predict", "Time training or prediction."
    )
    predict_rows: int = make_option_field(
        1,
        make_integer_parser(1, 10**6),
        "N",
        "The number of rows per call, with --measure predict.",
    )
    metric: str | None = make_option_field(
        None, make_choice_parser(*METRICS), "NAME", "The primary metric, such as rmse or roc_auc."
    )
    seeds: int = make_option_field(
        1,
        make_integer_parser(1, 1000),
        "N",
        "Report each score's mean and standard deviation over N seeds, on the same split.",
    )
    repeats: int | None = make_option_field(
        None, make_integer_parser(1, 10**4), "N", "Time exactly N warm fits."
    )
    budget: float = make_option_field(
        2.0,
        parse_positive,
        "SECONDS",
        "The approximate time spent on warm fits, per backend and case.",
    )
    prove_whole: bool = make_option_field(
        False,
        parse_boolean,
        "",
        "Verify parity over all steps, even for a very slow built-in backend.",
    )
    reach: float | None = make_option_field(
        None,
        make_float_parser(),
        "SCORE",
        "Report the training time needed to reach this test score.",
    )
    predictions: bool = make_option_field(
        False, parse_boolean, "", "Save each test row's target and prediction."
    )


@dataclass(frozen=True, kw_only=True)
class GateOptions:
    """Slowdown gate"""

    fail_above: str | None = make_option_field(
        None,
        _parse_percentage,
        "10%",
        "Exit with 1 if a backend slows by more than this or scores worse, and 3 if inconclusive.",
    )
    score_tolerance: float | None = make_option_field(
        None, parse_non_negative, "X", "The largest drop in score that passes."
    )

    @property
    def slowdown_limit(self) -> float:
        """`fail_above` as a fraction."""
        return float((self.fail_above or "10%").removesuffix("%")) / 100


@dataclass(frozen=True, kw_only=True)
class Options(
    GateOptions,
    MeasureOptions,
    WorkerOptions,
    TrainingOptions,
    NetworkOptions,
    SplitOptions,
    ProblemOptions,
    ReadOptions,
    SourceOptions,
):
    """All options that can vary per case."""

    aliases: str = make_option_field(
        "{}", parse_string_option, "JSON", "The backend behind each LABEL=NAME in `backends`."
    )


RECIPE_OPTION_NAMES = {*vars(NetworkOptions()), *vars(TrainingOptions()), "validation", "scale"} - {
    "dtype"
}
"""Setting any of these turns off the automatic choice of a recipe."""


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """The run"""

    script: str | None = make_option_field(
        None,
        parse_string_option,
        "FILE",
        "Take the recipe and the data from this training script, and time the script too.",
    )
    only: tuple[str, ...] = make_option_field(
        (), parse_name_list, "CASE", "Run only these cases of the suite."
    )
    against: str | None = make_option_field(
        None,
        parse_string_option,
        "GIT_REF",
        "Also run your plug-in or script as of this commit. "
        "For a script, this can also be another environment's interpreter.",
    )
    out: str | None = make_option_field(
        None, parse_string_option, "DIR", "The run's directory. By default, a new one in ./results."
    )
    resume: str | None = make_option_field(
        None,
        parse_string_option,
        "DIR",
        "Resume this run, measuring only its missing and failed rows.",
    )
    scheduler: str | None = make_option_field(
        None, parse_string_option, "ADDRESS|local", "Distribute the cases over a Dask cluster."
    )
    no_report: bool = make_option_field(False, parse_boolean, "", "Do not write report.html.")
