"""A case is a table, a split and a recipe: the unit of work, with all of its backends."""

import hashlib
import json
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any, Self

from backends import Task
from bench.options.declare import format_option_value
from bench.options.groups import RECIPE_OPTION_NAMES, Options
from bench.redaction import redact_options

FEATURE_OPTIONS = {"features", "drop", "categorical", "max_categories"}
SPLIT_OPTIONS = ("seed", "test_size", "folds")
DETAILED_CASES = 12
"""The number of cases in a run that get their own table and figures."""


@dataclass(frozen=True)
class Case:
    id: str
    """A hash of the data, the split and the options."""
    name: str
    about: str
    sweep: dict[str, Any]
    options: Options
    """Fully resolved: the batch size, epochs, metric and backends all have values."""
    fold: int
    problem: str
    """A hash of the data, target and features. It is the key of the profile in the manifest."""
    dataset: str
    task: Task
    reused_from: dict[str, str]
    """For each non-recipe backend that already ran on this split, the ID of that case."""
    has_figures: bool
    """Whether the run stores plot data for this case."""
    script: str = ""
    """The name of the user's script that the case was recovered from. It has its own record."""
    is_tuned: bool = False
    """Whether SameFit tuned the recipe. It then tunes each fold separately."""
    is_selection_candidate: bool = False
    """Whether other cases share its `selection_key`, so that its models get a validation score."""

    @property
    def backends(self) -> tuple[str, ...]:
        """The backends to run, without those whose records are reused."""
        return tuple(name for name in self.options.backends if name not in self.reused_from)

    @property
    def metric(self) -> str:
        assert self.options.metric is not None
        return self.options.metric

    @property
    def measures_prediction(self) -> bool:
        return self.options.measure == "predict"

    @property
    def timed_operation(self) -> str:
        """`fit` or `call`."""
        return "call" if self.measures_prediction else "fit"

    @property
    def fold_group_key(self) -> object:
        """A key that is equal for the folds of one case, and for no others."""
        parts = RECIPE_OPTION_NAMES if self.is_tuned else ()
        options = (value for name, value in vars(self.options).items() if name not in parts)
        return self.name, self.problem, self.is_tuned, *options

    @property
    def selection_key(self) -> object:
        """A key that is equal for the cases among which one best model is selected."""
        options = self.options
        split = tuple(getattr(options, name) for name in SPLIT_OPTIONS)  # scores depend on it
        if FEATURE_OPTIONS.isdisjoint(self.sweep):
            return self.problem, self.metric, split
        return self.name, options.data, options.target, options.above, self.task, self.metric, split

    @property
    def title(self) -> str:
        return format_case_title(self.name, self.sweep)

    def to_json(self) -> dict[str, Any]:
        options, sweep = map(redact_options, (vars(self.options), self.sweep))
        return vars(self) | {"options": options, "sweep": sweep, "task": asdict(self.task)}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        known = {item.name for item in fields(Options)}
        options = Options(
            **_convert_lists_to_tuples({k: v for k, v in stored["options"].items() if k in known})
        )
        stored = {**stored, "options": options, "sweep": _convert_lists_to_tuples(stored["sweep"])}
        return cls(**{**stored, "task": Task(**stored["task"])})


PendingWork = list[tuple[Case, tuple[str, ...]]]
"""Cases, each with the backends that remain to be measured."""


def _convert_lists_to_tuples(values: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(v) if isinstance(v, list) else v for key, v in values.items()}


def format_case_title(name: str, sweep: dict[str, Any]) -> str:
    """Return `name` followed by the swept values, without a `data` value that repeats it."""
    axes = [axis for axis in sweep if axis != "data" or Path(sweep[axis]).name != name]
    return ", ".join(
        [name, *(f"{axis} {format_option_value(sweep[axis]) or 'none'}" for axis in axes)]
    )


def compute_json_hash(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]
