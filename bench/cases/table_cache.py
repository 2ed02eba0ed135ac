"""The tables of a run, each read once, and the problems that are made from them."""

from dataclasses import replace
from typing import Any

from bench.cases.case import compute_json_hash
from bench.data.problem import Problem, extract_features_and_target
from bench.data.read.load import load_table
from bench.data.table import ParserConfig, Table
from bench.errors import InputError
from bench.options.data import ProblemOptions, ReadOptions
from bench.options.declare import select_option_group
from bench.options.groups import Options

NO_TABLE = "No table was given: use --data NAME or --data FILE."
FRAME_PREFIX = "<frame"

Frames = dict[str, tuple[Any, Any]]
"""In-memory tables by placeholder name, each with its target array or `None`."""


class TableCache:
    def __init__(self, frames: Frames) -> None:
        self.problems: dict[str, Problem] = {}
        self.source_tables: dict[str, Table] = {}
        """The table that each of `problems` was made from, under the same key."""
        self._frames = frames
        self._tables: dict[tuple[str, ParserConfig], Table] = {}

    def get_table(self, source: str | None, options: Options) -> Table:
        if source is None:
            raise InputError(NO_TABLE)
        if source.startswith(FRAME_PREFIX) and source not in self._frames:
            raise InputError("This run's table was a data frame: pass it to bench.run again.")
        keep_text = bool(options.categorical or options.group or options.task == "classification")
        config = ParserConfig(
            **vars(select_option_group(options, ReadOptions)), keep_strings=keep_text
        )
        if (source, config) not in self._tables:
            data, target = self._frames.get(source, (source, None))
            self._tables[source, config] = load_table(data, config, target)
        return self._tables[source, config]

    def load_problem_and_get_key(self, options: Options) -> str:
        """Make the problem that `options` describe if it is new, and return its key."""
        table = self.get_table(options.data, options)
        test_table = self.get_table(options.test_data, options) if options.test_data else None
        problem_options = select_option_group(options, ProblemOptions)
        # Only the options that are set, so that adding an option does not change stored keys.
        values = vars(replace(problem_options, test_data=None))
        set_options = {name: value for name, value in values.items() if value not in (None, ())}
        key = compute_json_hash(table.digest, test_table and test_table.digest, set_options)
        if key not in self.problems:
            self.problems[key] = extract_features_and_target(table, problem_options, test_table)
            self.source_tables[key] = table
        return key
