"""Expand a suite file (defaults, named `[[case]]` tables and a `[grid]`) into case specs."""

import json
import tomllib
from collections.abc import Iterator, Mapping, Sized
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

from bench.errors import InputError, make_unknown_name_error
from bench.options.declare import format_flag, parse_option_values
from bench.options.groups import RECIPE_OPTION_NAMES, Options

SUITE_DIRECTORY = Path(__file__).parents[1] / "suites"
MAX_CASES = 20_000


@dataclass(frozen=True)
class CaseSpec:
    """A requested case, before its table is read."""

    name: str | None
    description: str
    options: Options
    sweep: dict[str, Any]
    """The value that this spec takes on each axis of its grid."""
    has_explicit_recipe: bool = True


def list_builtin_suites() -> dict[str, str]:
    """Return each built-in suite's description by name."""
    return {
        path.stem: _read_suite_file(path)["about"]
        for path in sorted(SUITE_DIRECTORY.glob("*.toml"))
    }


def expand_suite(
    suite: str | None, arguments: Mapping[str, Any], only: tuple[str, ...] = ()
) -> list[CaseSpec]:
    """Return the specs of `suite`, or of `arguments` alone. `arguments` override the suite."""
    arguments = {
        key.replace("-", "_"): value for key, value in arguments.items() if value is not None
    }
    argument_grid = _parse_grid(arguments.pop("grid", {}))
    if conflict := next((axis for axis in argument_grid if axis in arguments), None):
        raise InputError(
            f"{format_flag(conflict)} is given both directly and in --grid. Remove one."
        )
    if isinstance(arguments.get("data"), list | tuple):
        argument_grid |= _parse_grid({"data": arguments.pop("data")})
    overrides = parse_option_values(Options, arguments)
    if suite is None and "data" not in overrides | argument_grid:
        suite = "quick"
    path = _find_suite_file(suite) if suite else None
    defaults = _read_suite_file(path) if path else {}
    entries = defaults.pop("case", [{}])
    defaults.pop("about", None)
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise InputError(f"In {suite}, write each case as a [[case]] table.")
    case_names = [str(entry["name"]) for entry in entries if "name" in entry]
    if only and not case_names:
        raise InputError("--only selects cases of a suite by name, but no case here has a name.")
    for name in only:
        if name not in case_names:
            raise make_unknown_name_error("case", name, case_names)

    specs, builtin = list[CaseSpec](), list_builtin_suites() if suite else {}
    for entry in entries:
        name, description = entry.pop("name", None), str(entry.pop("about", ""))
        if only and str(name) not in only:
            continue
        values, grid = _merge_options_and_grids(defaults, entry)
        grid = {axis: grid[axis] for axis in grid if axis not in overrides} | argument_grid
        for grid_point in _iter_grid_points(grid, max_count=MAX_CASES - len(specs)):
            sweep = {axis: grid_point[axis] for axis in grid if len(grid[axis]) > 1}
            point = values | grid_point
            files = _resolve_data_paths(path, point) if path else {}
            options = _build_case_options(point | files | overrides)
            has_explicit_recipe = suite in builtin or not RECIPE_OPTION_NAMES.isdisjoint(
                point | overrides
            )
            title = None if name is None else str(name)
            specs.append(CaseSpec(title, description, options, sweep, has_explicit_recipe))
    return specs


def _find_suite_file(suite: str) -> Path:
    if suite in list_builtin_suites():
        return SUITE_DIRECTORY / f"{suite}.toml"
    if Path(suite).suffix.casefold() == ".toml":
        return Path(suite)
    if Path(suite).is_file():
        raise InputError(f"A suite is a .toml file. If this is a table, use --data {suite!r}.")
    raise make_unknown_name_error("suite", suite, list_builtin_suites())


def _read_suite_file(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the suite {path}: {error}") from None


def _merge_options_and_grids(
    *entries: Mapping[str, Any],
) -> tuple[dict[str, Any], dict[str, list[Any]]]:
    """Return the merged option values and grid axes. Later entries override earlier ones."""
    values: dict[str, Any] = {}
    grid: dict[str, list[Any]] = {}
    for entry in entries:
        fixed = parse_option_values(Options, {key: entry[key] for key in entry if key != "grid"})
        values |= fixed
        grid = {axis: grid[axis] for axis in grid if axis not in fixed}
        grid |= _parse_grid(entry.get("grid", {}))
    return values, grid


def _parse_grid(grid: Any) -> dict[str, list[Any]]:
    if not isinstance(grid, Mapping):
        raise InputError("The grid must map each option to a list of values.")
    axes: dict[str, list[Any]] = {}
    for key, values in grid.items():
        if isinstance(values, Mapping):  # TOML nests a dotted key such as `xgboost.max_depth`
            axes |= _parse_grid({f"{key}.{name}": each for name, each in values.items()})
            continue
        is_list = isinstance(values, Sized) and not isinstance(values, str)
        if not is_list or not len(values) or any(value is None for value in values):
            raise InputError(f"In the grid, {key} needs a list of one value or more.")
        if "." in key:
            axes[key] = list(dict.fromkeys(map(_parse_backend_parameter, values)))
            continue
        axis = key.replace("-", "_")
        try:
            axes[axis] = list(
                dict.fromkeys(parse_option_values(Options, {key: v})[axis] for v in values)
            )
        except InputError as error:
            if any(isinstance(value, str) and "," in value for value in values):
                raise InputError(
                    f"{error} Separate the values of --grid with semicolons."
                ) from None
            raise
    return axes


def _parse_backend_parameter(value: Any) -> Any:
    """Parse `value` as JSON if possible, and otherwise keep it as a string."""
    value = value.tolist() if hasattr(value, "tolist") else value
    with suppress(ValueError, TypeError):
        value = json.loads(value)
    if isinstance(value, Mapping):
        raise InputError("A parameter in a grid takes numbers, strings or lists, not a mapping.")
    return tuple(map(_parse_backend_parameter, value)) if isinstance(value, list | tuple) else value


def _build_case_options(values: dict[str, Any]) -> Options:
    """Build `Options`, moving each key `BACKEND.NAME` into that backend's `params`."""
    params = json.loads(values.get("params", Options.params))
    for key in [key for key in values if "." in key]:
        backend, _, name = key.rpartition(".")
        params.setdefault(backend, {})[name] = values.pop(key)
    return Options(**values | parse_option_values(Options, {"params": params}))


def _iter_grid_points(grid: Mapping[str, list[Any]], max_count: int) -> Iterator[dict[str, Any]]:
    if (size := prod(map(len, grid.values()))) > max_count:
        shape = " x ".join(f"{len(values):,} {axis}" for axis, values in grid.items())
        raise InputError(f"The grid has {size:,} cases ({shape}); the limit is {MAX_CASES:,}.")
    return (dict(zip(grid, point, strict=True)) for point in product(*grid.values()))


def _resolve_data_paths(suite: Path, values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the `data` and `test_data` paths that exist relative to the suite file."""
    files = {key: suite.parent / values[key] for key in ("data", "test_data") if key in values}
    return {key: str(file) for key, file in files.items() if file.is_file()}
