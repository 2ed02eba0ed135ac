"""Tune the default network's input encoding, activation and weight decay on the training rows.

Each fit is single-threaded, so that the result does not depend on the number of free cores.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from math import ceil
from statistics import fmean
from typing import Any

from backends import Array
from backends.tuning import descend, folds_of, total_error
from bench.cases.case import Case
from bench.cases.recipe import choose_batch_size_and_epochs
from bench.data.encoding import EncodingOptions
from bench.data.split import Split
from bench.errors import BackendError
from bench.measure.sampling import select_spaced_indices
from bench.measure.split_cache import SplitCache
from bench.measure.workload import make_planned_recipe
from bench.options.groups import Options
from bench.workers.messages import Job
from bench.workers.pool import WorkerPool
from bench.workers.remote import RemoteModel

WEIGHT_DECAYS = (0.02, 0.1, 0.4, 1.0, 2.0, 4.0, 8.0)
BIN_COUNT = 16
# Raw numeric inputs suit a smooth target; binned inputs suit one with kinks or discontinuities.
CANDIDATE_NETWORKS: tuple[dict[str, Any], ...] = ({"activation": "silu"}, {"bins": BIN_COUNT})
# Binning multiplies the column count. Above these sizes it is too slow for a default run.
MAX_BINNED_COLUMNS, MAX_BINNED_VALUES = 1000, 2**26
MAX_FIT_ROWS = 50_000
SINGLE_THREAD = Options(threads=1, device="cpu")


def tune_default_networks(
    cases: list[Case], splits: SplitCache, notify: Callable[[str], None] = lambda _: None
) -> list[Case]:
    """Return `cases` with each default network tuned. A stored case is already tuned."""
    untuned = [case for case in cases if case.is_tuned and case.options.weight_decay is None]
    if not untuned:
        return cases
    notify("Tuning the default network on the training rows.")
    tuned_options, tuned_cases = dict[Any, dict[str, Any]](), {}
    with WorkerPool() as pool:
        for case in untuned:
            if (key := splits.make_key(case)) not in tuned_options:
                split = splits.get_split(case)
                # Under --time, later folds have more rows.
                sizes = choose_batch_size_and_epochs(len(split.y_train))
                sized = replace(case, options=replace(case.options, **sizes))
                tuned_options[key] = sizes | _select_network_options(sized, split, pool)
                pool.release_case_memory((), SINGLE_THREAD.timeout)
            tuned_cases[case.id] = replace(
                case, options=replace(case.options, **tuned_options[key])
            )
    return [tuned_cases.get(case.id, case) for case in cases]


def _select_network_options(case: Case, split: Split, pool: WorkerPool) -> dict[str, Any]:
    """Return the network options with the lowest error on the validation folds."""
    row_count, folds = len(split.y_train), split.folds()
    if not folds:
        decay = WEIGHT_DECAYS[_get_initial_decay_index(row_count)]
        return CANDIDATE_NETWORKS[0] | {"weight_decay": decay}
    networks = CANDIDATE_NETWORKS if _is_within_binning_limits(split) else CANDIDATE_NETWORKS[:1]
    candidates = (replace(case, options=replace(case.options, **each)) for each in networks)
    executor = ThreadPoolExecutor(case.options.threads)
    try:
        errors, decays = zip(
            *executor.map(partial(_search_weight_decay, split, pool), candidates), strict=True
        )
    finally:  # after Ctrl-C, closing the worker pool ends the searches
        executor.shutdown(wait=False)
    best_index = errors.index(min(errors))
    # More rows need less decay, and the final fit has more rows than a fold.
    fold_row_count = fmean(min(len(train), MAX_FIT_ROWS) for train, _ in folds)
    decay = decays[best_index] * fold_row_count / row_count
    return networks[best_index] | {"weight_decay": float(f"{decay:.2g}")}


def _search_weight_decay(split: Split, pool: WorkerPool, case: Case) -> tuple[float, float]:
    """Return the lowest validation error and its weight decay.

    Each fold trains for about as many steps as the final fit.
    """
    bins, row_count = case.options.bins, len(split.y_train)
    model, recipe = _start_fastest_backend(pool, f"#{bins}"), make_planned_recipe(case, split)
    fold_rows = [
        (_subsample_rows(train), _subsample_rows(validation)) for train, validation in split.folds()
    ]
    folds = folds_of(
        split.with_encoding_options(EncodingOptions(bins=bins)).X_train, split.y_train, fold_rows
    )

    def compute_validation_error(index: int) -> float:
        total = 0.0
        for X, y, X_validation, y_validation in folds:
            epochs = max(1, round(recipe.steps(row_count) / ceil(len(X) / recipe.batch_size)))
            candidate = replace(recipe, weight_decay=WEIGHT_DECAYS[index], epochs=epochs)
            model.load(pool.move_arrays_to_files(Job(case.task, candidate, X, y)))
            model.fit()
            total += total_error(model.predict(X_validation), y_validation)
        return total

    initial_index = _get_initial_decay_index(row_count) + bool(bins)
    index, error = descend(compute_validation_error, len(WEIGHT_DECAYS), initial_index)
    return error, WEIGHT_DECAYS[index]


def _start_fastest_backend(pool: WorkerPool, label_suffix: str) -> RemoteModel:
    with suppress(BackendError):  # Numba is an optional dependency
        return RemoteModel(pool.get_worker(f"numba{label_suffix}", SINGLE_THREAD), SINGLE_THREAD)
    return RemoteModel(pool.get_worker(f"numpy{label_suffix}", SINGLE_THREAD), SINGLE_THREAD)


def _get_initial_decay_index(row_count: int) -> int:
    """Return the index in `WEIGHT_DECAYS` to search from. More rows need less decay."""
    return 3 if row_count < 5000 else 2


def _is_within_binning_limits(split: Split) -> bool:
    numeric_count = sum(len(feature.scalings) for feature in split.encoding.features)
    value_count = (len(split.X_train) + len(split.X_test)) * numeric_count * BIN_COUNT
    return 0 < numeric_count * BIN_COUNT <= MAX_BINNED_COLUMNS and value_count <= MAX_BINNED_VALUES


def _subsample_rows(rows: Array) -> Array:
    return rows[select_spaced_indices(len(rows), MAX_FIT_ROWS)]
