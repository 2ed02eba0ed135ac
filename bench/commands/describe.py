"""`describe`: profile a table's columns."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bench.cases.request import replace_frames_with_placeholders
from bench.cases.table_cache import TableCache
from bench.errors import InputError
from bench.files import StrPath, check_safe_to_overwrite
from bench.measure.profiling import make_table_profile
from bench.options.declare import parse_option_group
from bench.options.groups import Options
from bench.report.description import Description


def describe(raw_options: Mapping[str, Any], html: StrPath | None) -> Description:
    if html is not None and Path(html).suffix.casefold() not in (".html", ".htm"):
        raise InputError(f"--html requires a name that ends in .html, not {str(html)!r}.")
    if html is not None:
        check_safe_to_overwrite(
            Path(html), rb"(?s).{0,4000}SameFit</title>", "a page written by SameFit"
        )
    named_options, frames = replace_frames_with_placeholders(raw_options)
    tables, options = TableCache(frames), parse_option_group(Options, named_options)
    table = tables.get_table(options.data, options)
    has_target = options.target or table.target
    problem = tables.problems[tables.load_problem_and_get_key(options)] if has_target else None
    description = Description(make_table_profile(table, problem, options))
    if html is not None:
        from bench.report.page.write import write_data_page

        write_data_page(description.profile, Path(html))
    return description
