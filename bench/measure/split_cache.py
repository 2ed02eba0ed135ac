"""Cache the most recent encoded split, which consecutive cases of a sweep usually share."""

from collections.abc import Mapping
from typing import Any

from bench.cases.case import Case
from bench.cases.network import has_embedding
from bench.data.encoding import EncodingOptions
from bench.data.problem import Problem
from bench.data.split import Split, make_split
from bench.options.data import SplitOptions
from bench.options.declare import select_option_group


class SplitCache:
    def __init__(self, problems: Mapping[str, Problem]) -> None:
        self.problems = problems
        self._entry: tuple[Any, Split] | None = None

    @staticmethod
    def make_key(case: Case) -> tuple[str, SplitOptions, int, str, EncodingOptions]:
        options = case.options
        return (
            case.problem,
            select_option_group(options, SplitOptions),
            case.fold,
            options.dtype,
            EncodingOptions(embedded=has_embedding(options), bins=options.bins),
        )

    def get_split(self, case: Case) -> Split:
        problem, options, fold, dtype, encoding = key = self.make_key(case)
        if not self._entry or self._entry[0] != key:
            self._entry = None  # free the old arrays before allocating the new ones
            self._entry = key, make_split(self.problems[problem], options, fold, dtype, encoding)
        return self._entry[1]
