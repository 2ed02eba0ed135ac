"""Build the `fit` command that trains a run's best model on all rows and saves it."""

import json
import shlex
from collections.abc import Iterator

from backends.catalog import BUILTIN
from backends.frameworks import ONNX_RUNTIME
from bench.cases.case import SPLIT_OPTIONS
from bench.cases.table_cache import FRAME_PREFIX
from bench.options.data import ProblemOptions, ReadOptions
from bench.options.groups import RECIPE_OPTION_NAMES
from bench.report.best_model import format_model_name
from bench.report.document import Line
from bench.report.recipe import format_flags
from bench.results.backend_summary import BackendSummary
from bench.results.case_result import CaseResult
from bench.results.leaderboard import group_cases_for_model_selection, rank_by_validation_score
from bench.workers.backend import strip_copy_suffix

TABLE_OPTIONS = {"data", *vars(ProblemOptions()), *vars(ReadOptions())}
MAX_TABLES = 3


def build_save_commands(results: list[CaseResult]) -> Iterator[Line]:
    """Yield a `fit` command for each table, or nothing if there are more than `MAX_TABLES`."""
    groups = group_cases_for_model_selection(
        [result for result in results if not result.case.script]
    )
    winners = [winner for group in groups if (winner := _find_best_saveable_model(group))]
    for number, (result, best) in enumerate(winners if len(winners) <= MAX_TABLES else (), 1):
        case = result.case
        table = case.title if {"target", *SPLIT_OPTIONS} & case.sweep.keys() else case.dataset
        rows = f"all rows of {table}" if len(winners) > 1 else "all rows"
        if case.options.validation:
            rows += f" (holding out {case.options.validation:.0%} for validation)"
        purpose = (
            f"To train the top scorer, {format_model_name(result, best)}, on {rows} and save it"
        )
        is_frame = (result.case.options.data or "").startswith(FRAME_PREFIX)
        stem = f"model-{number}" if len(winners) > 1 else "model"  # so that none overwrites another
        suffix = "onnx" if ONNX_RUNTIME.installed_version else "npz"
        arguments = f"{_format_fit_arguments(result, best, is_frame)} --out {stem}.{suffix}"
        if is_frame:
            yield Line(f"{purpose}, call bench.fit with your DataFrame and these options:")
            yield Line(arguments, "command")
        else:
            yield Line(f"{purpose}:")
            yield Line(f"python -m bench fit {arguments}", "command")


def _find_best_saveable_model(group: list[CaseResult]) -> tuple[CaseResult, BackendSummary] | None:
    """Return the best case and backend in `group`, by validation score if it has several cases."""
    if len(group) > 1 and any(not result.case.measures_prediction for result in group):
        winners = ((each.result, each.summary) for each in rank_by_validation_score(group))
        return next((winner for winner in winners if not _lacks_onnx_runtime(winner[1])), None)
    return next(((group[0], each) for each in group[0].models if _can_be_saved(each)), None)


def _can_be_saved(summary: BackendSummary) -> bool:
    """Return whether `fit` is known to save this model. A non-recipe plug-in may not export."""
    is_builtin = strip_copy_suffix(summary.backend) in BUILTIN
    return (summary.has_parity or is_builtin) and not _lacks_onnx_runtime(summary)


def _lacks_onnx_runtime(summary: BackendSummary) -> bool:
    """Return whether this model is saved only as ONNX, and ONNX Runtime is not installed."""
    return summary.name.endswith("gbdt") and not ONNX_RUNTIME.installed_version


def _format_fit_arguments(result: CaseResult, best: BackendSummary, is_frame: bool) -> str:
    case = result.case
    names = TABLE_OPTIONS - {"test_data"} | {"seed", "dtype", "scale", "validation", "duplicates"}
    backend = strip_copy_suffix(json.loads(case.options.aliases).get(best.backend, best.backend))
    has_one_recipe = len({each.options for each in result.folds}) == 1
    if (best.has_parity and has_one_recipe) or (backend == "sklearn-mlp" and not case.is_tuned):
        names |= RECIPE_OPTION_NAMES
    if best.has_parity and not (backend in BUILTIN and BUILTIN[backend].trains):
        backend = "numpy"  # trains the same model, and is always installed
    flags = format_flags(case.options, names - {"data"} if is_frame else names)
    params = json.loads(case.options.params)
    if not best.has_parity and (backend_params := params.get(best.backend, params.get(best.name))):
        flags += f" --params {shlex.quote(json.dumps({best.name: backend_params}))}"
    return f"{flags} --backend {shlex.quote(backend)}".strip()
