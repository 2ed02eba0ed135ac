"""Assign a problem's rows to the training, validation and test sets."""

import math
import warnings
from contextlib import suppress
from dataclasses import replace
from itertools import islice

import numpy as np
import pyarrow as pa

from backends.protocol import Array
from bench.data.cells.numbers import parse_numbers
from bench.data.problem import Problem
from bench.errors import InputError
from bench.formatting import format_count
from bench.options.data import SplitOptions

MAX_VALIDATION_FOLDS, MIN_VALIDATION_ROWS = 5, 1000
MAX_BLOCKS, MAX_TIME_BLOCKS = 100, 10


def split_train_test(problem: Problem, options: SplitOptions, fold: int) -> tuple[Array, Array]:
    """Return the training and test row indices of `fold`."""
    rows = np.arange(problem.row_count)
    if problem.test is not None:
        if options.folds:
            raise InputError("--test-data is a fixed split, so it cannot be used with --folds.")
        return rows, np.arange(len(problem.test.y))
    if not options.folds and not options.test_size:
        return rows, rows[:0]
    if problem.times is not None:
        return _split_by_time(problem.times, options, fold)
    if problem.groups is not None:
        return _split_by_group(problem.groups, options, fold)
    if problem.should_group_duplicates and problem.duplicate_ids is not None:
        _, first_rows, unique_indices = np.unique(
            problem.duplicate_ids, return_index=True, return_inverse=True
        )
        train, test = _split_randomly(_select_problem_rows(problem, first_rows), options, fold)
        return rows[np.isin(unique_indices, train)], rows[np.isin(unique_indices, test)]
    return _split_randomly(problem, options, fold)


def split_validation(problem: Problem, options: SplitOptions, train: Array) -> tuple[Array, Array]:
    """Split `train` into training and validation indices, by the same method with `seed + 1`."""
    if not options.validation:
        return train, train[:0]
    validation_options = SplitOptions(test_size=options.validation, seed=(options.seed + 1) % 2**32)
    try:
        remaining, validation = split_train_test(
            _select_problem_rows(problem, train), validation_options, 0
        )
    except InputError:
        unit = "groups" if problem.groups is not None else "times"
        if problem.groups is None and problem.times is None:
            unit = "rows of each class" if problem.labels else "rows"
        raise InputError(
            f"--validation {options.validation:g} cannot split the {len(train):,} training rows: "
            f"one subset would have too few {unit}."
        ) from None
    return train[remaining], train[validation]


def make_validation_folds(problem: Problem, train: Array, seed: int) -> list[tuple[Array, Array]]:
    """Return (training, validation) indices into `train`, for tuning without `--validation`.

    The folds use the test split's method with `seed + 1`. They are generated only until they total
    `MIN_VALIDATION_ROWS` validation rows.
    """
    training, folds = _select_problem_rows(problem, train), list[tuple[Array, Array]]()
    if problem.labels and np.bincount(training.examples.y).min() < 2:
        training = replace(training, labels=())  # too rare a class to stratify by
    for fold_count in range(MAX_VALIDATION_FOLDS, 1, -1):
        options = SplitOptions(folds=fold_count, seed=(seed + 1) % 2**32)
        with suppress(InputError):  # too few rows, groups or times for so many folds
            while (
                len(folds) < fold_count
                and sum(len(validation) for _, validation in folds) < MIN_VALIDATION_ROWS
            ):
                folds.append(split_train_test(training, options, fold_count - 1 - len(folds)))
            break
    return folds


def assign_test_blocks(problem: Problem, test: Array) -> Array:
    """Return a block ID per `test` row. Errors in different blocks are assumed independent."""
    indices = np.arange(len(test))
    groups = problem.duplicate_ids if problem.should_group_duplicates else problem.groups
    if groups is not None:
        return np.unique(groups[test], return_inverse=True)[1] % MAX_BLOCKS
    if problem.times is not None:  # rows are in time order and autocorrelated
        return indices * min(MAX_TIME_BLOCKS, len(test)) // max(1, len(test))
    return indices % MAX_BLOCKS


def _select_problem_rows(problem: Problem, rows: Array) -> Problem:
    """Return `problem` restricted to `rows`, in only the fields that `split_train_test` reads."""
    keys = {name: getattr(problem, name) for name in ("groups", "times", "duplicate_ids")}
    keys = {name: values if values is None else values[rows] for name, values in keys.items()}
    examples = replace(problem.examples, y=problem.examples.y[rows])
    return replace(problem, examples=examples, test=None, **keys)


def _split_randomly(problem: Problem, options: SplitOptions, fold: int) -> tuple[Array, Array]:
    rows, y = np.arange(problem.row_count), problem.examples.y
    class_sizes = np.bincount(y) if problem.labels else np.array([problem.row_count])
    if problem.labels and class_sizes.min() < 2:
        label = problem.labels[class_sizes.argmin()]
        raise InputError(
            f"The class {label!r} of {problem.target!r} has only one row, so it cannot be in both "
            "the training and test sets. Correct it, drop it with --missing, or train on all rows "
            "with --test-size 0."
        )
    if options.folds:
        from sklearn.model_selection import KFold, StratifiedKFold

        _check_minimum_count(int(class_sizes.max()), "row", options.folds, options)
        splitter = (StratifiedKFold if problem.labels else KFold)(
            options.folds, shuffle=True, random_state=options.seed
        )
        with warnings.catch_warnings(action="ignore"):  # about a class smaller than the folds
            return next(islice(splitter.split(rows, y), fold, None))
    test_count = math.ceil(options.test_size * problem.row_count)
    if min(test_count, problem.row_count - test_count) < len(class_sizes):
        raise InputError(
            f"--test-size {options.test_size:g} leaves too few of the {problem.row_count} rows "
            "in the training or test set. Change it, or train on all rows with --test-size 0."
        )
    if not problem.labels:  # the rows of `train_test_split`, whose import doubles a short fit
        order = np.random.RandomState(options.seed).permutation(problem.row_count)
        return order[test_count:], order[:test_count]

    from sklearn.model_selection import train_test_split

    strata = _get_class_label_sort_ranks(problem)[y]
    return train_test_split(rows, test_size=test_count, random_state=options.seed, stratify=strata)


def _get_class_label_sort_ranks(problem: Problem) -> Array:
    """Return the rank of each label in scikit-learn's sort order.

    Its stratified split depends on that order, but `problem.labels` has the positive class last.
    """
    if problem.above is not None:
        return np.arange(2)
    labels = problem.labels
    values = parse_numbers(pa.array(labels), "point")
    return np.argsort(np.argsort(labels if np.isnan(values).any() else values, kind="stable"))


def _split_by_group(groups: Array, options: SplitOptions, fold: int) -> tuple[Array, Array]:
    from sklearn.model_selection import GroupKFold, GroupShuffleSplit

    group_count = len(np.unique(groups))
    _check_minimum_count(group_count, "group", options.folds or 2, options)
    if options.folds:
        splitter = GroupKFold(options.folds, shuffle=True, random_state=options.seed)
    else:
        test_count = min(math.ceil(options.test_size * group_count), group_count - 1)
        splitter = GroupShuffleSplit(1, test_size=test_count, random_state=options.seed)
    return next(islice(splitter.split(groups, groups=groups), fold, None))


def _split_by_time(times: Array, options: SplitOptions, fold: int) -> tuple[Array, Array]:
    """Test on the latest rows. With folds, test on one period and train on all earlier ones."""
    distinct, ranks = np.unique(times, return_inverse=True)
    period_count = (options.folds or 1) + 1
    _check_minimum_count(len(distinct), "distinct time", period_count, options)
    fractions = [i / period_count for i in range(1, period_count)]
    cuts = _find_time_cut_points(ranks, fractions if options.folds else [1 - options.test_size])
    cuts.append(len(distinct))
    start, stop = cuts[fold : fold + 2]
    order = ranks.argsort(kind="stable")
    ranks = ranks[order]
    return order[ranks < start], order[(ranks >= start) & (ranks < stop)]


def _find_time_cut_points(ranks: Array, fractions: list[float]) -> list[int]:
    """Return, for each of `fractions`, the rank with closest to that fraction of rows below it.

    Rows of equal rank stay together, and no interval between two cut points is empty.
    """
    cumulative = np.bincount(ranks).cumsum() / len(ranks)
    cuts = [0]
    for i, fraction in enumerate(fractions):
        nearest = int(np.abs(cumulative - fraction).argmin()) + 1
        cuts.append(min(max(nearest, cuts[-1] + 1), len(cumulative) - len(fractions) + i))
    return cuts[1:]


def _check_minimum_count(count: int, noun: str, minimum: int, options: SplitOptions) -> None:
    if count < minimum:
        requirement = f"--folds {options.folds}" if options.folds else "a split"
        raise InputError(
            f"Only {format_count(count, noun)} to split, but {requirement} needs {minimum}."
        )
