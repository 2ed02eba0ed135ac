"""A problem's training, validation and test rows, encoded as arrays."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from backends.protocol import Array
from bench.data import limits
from bench.data.encoding import (
    DEFAULT_ENCODING_OPTIONS,
    Encoding,
    EncodingOptions,
    translate_overflow_errors,
)
from bench.data.feature import fit_feature_encoding
from bench.data.parallel import map_in_threads
from bench.data.problem import Problem
from bench.data.scaling import Scaling, fit_column_scaling
from bench.data.splitters import (
    assign_test_blocks,
    make_validation_folds,
    split_train_test,
    split_validation,
)
from bench.errors import InputError
from bench.options.data import SplitOptions

DUPLICATE_FRACTION_THRESHOLD = 0.1


@dataclass(frozen=True, kw_only=True, eq=False)
class Split:
    X_train: Array
    y_train: Array
    X_test: Array
    y_test: Array
    X_validation: Array
    y_validation: Array
    truth_train: Array  # in the target's own units, or the labels
    truth_test: Array
    train_rows: Array  # row numbers in the table, or in the test table
    test_rows: Array
    encoding: Encoding
    warnings: tuple[str, ...]
    test_blocks: Array
    folds: Callable[[], list[tuple[Array, Array]]]
    """Return cross-validation folds of the training rows, for tuning without a validation set."""
    _reencode: "Callable[[EncodingOptions], Split]"

    def with_encoding_options(self, encoding_options: EncodingOptions) -> "Split":
        """Return the same split, encoded with `encoding_options`."""
        return (
            self if encoding_options == self.encoding.options else self._reencode(encoding_options)
        )


def make_split(
    problem: Problem,
    options: SplitOptions,
    fold: int,
    dtype: str,
    encoding_options: EncodingOptions = DEFAULT_ENCODING_OPTIONS,
) -> Split:
    """Split `problem`, fit the encoding on the training rows of `fold`, and encode every subset."""
    problem = _group_leaking_duplicates(problem, options)
    train, test = split_train_test(problem, options, fold)
    train, validation = split_validation(problem, options, train)
    train_source, test_source = problem.examples, problem.test or problem.examples
    truth_train, truth_test = train_source.y[train], test_source.y[test]
    _check_training_targets(problem, truth_train)
    if options.scale == "none" and dtype == "float32":
        _check_float32_range(problem)

    features = map_in_threads(
        lambda c: fit_feature_encoding(
            c, train, options.scale, problem.max_categories, encoding_options.bins
        ),
        train_source.features,
        len(train),
    )
    if encoding_options.embedded and not any(feature.levels for feature in features):
        raise InputError(
            f"{problem.name} has no categories to embed. Remove the embedding layer, or list "
            "columns of codes in --categorical."
        )
    method = "standard" if options.scale == "quantile" else options.scale
    target_scaling = Scaling() if problem.labels else fit_column_scaling(truth_train, method)
    encoding = Encoding(
        tuple(features),
        problem.source,
        problem.target,
        problem.labels,
        target_scaling.offset,
        target_scaling.scale,
        problem.textual_labels,
        encoding_options,
    )
    width = len(encoding.feature_names)
    limits.check_table_size(
        f"Encoded, {problem.name}", len(train) + len(test), width, "Use --features or --drop."
    )
    return Split(
        X_train=encoding.build_matrix(train_source.features, train, dtype),
        y_train=_scale_target(problem, truth_train, target_scaling, dtype),
        X_test=encoding.build_matrix(test_source.features, test, dtype),
        y_test=_scale_target(problem, truth_test, target_scaling, dtype),
        X_validation=encoding.build_matrix(train_source.features, validation, dtype),
        y_validation=_scale_target(problem, train_source.y[validation], target_scaling, dtype),
        truth_train=truth_train,
        truth_test=truth_test,
        train_rows=train_source.row_numbers[train],
        test_rows=test_source.row_numbers[test],
        encoding=encoding,
        warnings=problem.warnings + tuple(_iter_split_warnings(problem, train, test)),
        test_blocks=assign_test_blocks(problem, test),
        folds=cache(partial(make_validation_folds, problem, train, options.seed)),
        _reencode=partial(make_split, problem, options, fold, dtype),
    )


def _scale_target(problem: Problem, y: Array, scaling: Scaling, dtype: str) -> Array:
    if problem.labels:
        return y
    with translate_overflow_errors(problem.target, dtype):
        return scaling.transform(y).astype(dtype)


def _check_training_targets(problem: Problem, y: Array) -> None:
    hint = "Change the split, or train on all of them with --test-size 0."
    if problem.labels:
        class_sizes = np.bincount(y, minlength=len(problem.labels))
        if not class_sizes.all():
            label = problem.labels[class_sizes.argmin()]
            raise InputError(f"The training set has no row of the class {label!r}. {hint}")
    elif y.min() == y.max():
        raise InputError(f"The target {problem.target!r} is constant in the training set. {hint}")


def _check_float32_range(problem: Problem) -> None:
    """Raise `InputError` if an unscaled column would lose its variance or overflow in float32."""
    columns = {c.name: c.values for c in problem.examples.features if c.kind == "number"}
    for name, values in (columns | {problem.target: problem.examples.y}).items():
        low, high = np.fmin.reduce(values), np.fmax.reduce(values)
        magnitude = max(abs(low), abs(high))
        if magnitude > 1e18 or 0 < high - low < 1e-5 * magnitude:
            raise InputError(
                f"Column {name!r} ranges from {low:.12g} to {high:.12g}, which needs scaling in "
                "float32. Pass --scale standard or --dtype float64."
            )


def _group_leaking_duplicates(problem: Problem, options: SplitOptions) -> Problem:
    """Return `problem` with duplicates grouped, if they would leak across a random split."""
    is_random = problem.test is None and problem.groups is None and problem.times is None
    if not is_random or problem.duplicate_ids is None or options.duplicates == "split":
        return problem
    probe_options = replace(options, test_size=options.test_size or SplitOptions.test_size)
    with suppress(InputError):  # too few distinct rows to split, so only warn
        if (
            fraction := _compute_duplicate_fraction(
                problem, *split_train_test(problem, probe_options, 0)
            )
        ) >= DUPLICATE_FRACTION_THRESHOLD:
            split_train_test(
                grouped := replace(problem, should_group_duplicates=True), probe_options, 0
            )
            notice = (
                f"In a plain random split, {fraction:.0%} of the test rows would duplicate "
                "training rows, so duplicates are kept in the same subset. To disable this, pass "
                "--duplicates split."
            )
            return replace(grouped, split_warnings=(*problem.split_warnings, notice))
    return problem


def _compute_duplicate_fraction(problem: Problem, train: Array, test: Array) -> float:
    """Return the fraction of the `test` rows that duplicate `train` rows."""
    if (ids := problem.duplicate_ids) is None:
        return 0.0
    test_indices = test if problem.test is None else test + problem.row_count
    return float(np.isin(ids[test_indices], ids[train], kind="table").mean())


def _iter_split_warnings(problem: Problem, train: Array, test: Array) -> Iterator[str]:
    yield from problem.split_warnings if len(test) else ()
    if (
        len(test)
        and (fraction := _compute_duplicate_fraction(problem, train, test))
        >= DUPLICATE_FRACTION_THRESHOLD
    ):
        yield (
            f"{fraction:.0%} of the test rows duplicate training rows, so the score may be "
            "inflated. Remove the duplicate rows."
        )
