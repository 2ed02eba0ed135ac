"""Select and label the backends that a case runs."""

import json
from collections import Counter
from dataclasses import replace
from itertools import chain

from backends.catalog import BUILTIN, available
from backends.frameworks import LIGHTGBM, XGBOOST
from bench.errors import InputError
from bench.options.groups import Options
from bench.workers.backend import (
    COMMIT_SEPARATOR,
    parse_backend_label,
    split_backend_alias,
    strip_copy_suffix,
)

# The exact GBDT grows a tree for each output, at over a second a fit from this many rows.
MAX_EXACT_GBDT_ROWS = 5_000
TREE_BACKENDS = ("sklearn-gbdt", "sklearn-hist-gbdt", "xgboost", "lightgbm")
# These add too much time to a default run for what they show.
OPT_IN_BACKENDS = ("keras-jax", "keras-torch", "torch-compile", "sklearn-mlp")


def assign_backend_labels(options: Options, names: tuple[str, ...]) -> Options:
    """Return `options` with a validated, unique label for each of `names`.

    A backend that is listed twice runs twice, which shows the measurement noise.
    """
    label_counts: Counter[str] = Counter()
    labels, aliases = [], {}
    for spec in chain.from_iterable(
        _list_eligible_backends(options) if each == "all" else [each] for each in names
    ):
        backend, (alias, name) = parse_backend_label(spec), split_backend_alias(spec)
        label = f"{backend.name}@{backend.python}" if backend.python else backend.name
        if backend.commit:
            label += COMMIT_SEPARATOR + backend.commit
        if alias in BUILTIN and alias != label:
            raise InputError(f"{alias} is a built-in backend's name. Give {name} another alias.")
        target, label = label, alias or label + name.removeprefix(strip_copy_suffix(name))
        label_counts[label] += 1
        labels.append(label if label_counts[label] == 1 else f"{label}#{label_counts[label]}")
        if alias:
            aliases[labels[-1]] = target
    return replace(options, backends=tuple(labels), aliases=json.dumps(aliases))


def list_default_backends(options: Options, output_count: int) -> tuple[str, ...]:
    """Return the default built-in backends. `output_count` is training rows times outputs."""
    boosters = [each.module for each in (LIGHTGBM, XGBOOST) if each.installed_version]
    trees = boosters[:1] or ["lightgbm"]  # its skipped row says how to install it
    if output_count <= MAX_EXACT_GBDT_ROWS:
        trees.append("sklearn-gbdt")
    elif not boosters:
        trees.append("sklearn-hist-gbdt")
    excluded = {*TREE_BACKENDS, *OPT_IN_BACKENDS} - {*trees}
    return tuple(
        name
        for name in _list_eligible_backends(options)
        if name in BUILTIN and name not in excluded
    )


def _list_eligible_backends(options: Options) -> list[str]:
    entries = available().items()
    return [name for name, entry in entries if entry.trains or options.measure == "predict"]
