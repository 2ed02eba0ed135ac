"""Encode columns as a model's input matrix, with parameters fitted on the training rows only."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from backends.protocol import Array
from bench.data import limits
from bench.data.cells.column import Column
from bench.data.feature import UNSEEN_INDEX, Feature
from bench.data.parallel import map_in_threads
from bench.data.scaling import Scaling
from bench.data.schema import SourceColumns
from bench.errors import InputError


@dataclass(frozen=True)
class EncodingOptions:
    """A model's input format. The default imputes missing values and one-hot encodes categories."""

    embedded: bool = False
    """Put categorical features last, as row indices into one `backends.layers.Embedding` table."""
    native: bool = False
    """For trees: keep NaN if training had any, and put categories last, as ordinal codes."""
    bins: int = 0


DEFAULT_ENCODING_OPTIONS = EncodingOptions()


@dataclass(frozen=True)
class Encoding:
    features: tuple[Feature, ...]
    source: SourceColumns
    target: str
    labels: tuple[str, ...]
    target_offset: float = 0.0
    target_scale: float = 1.0
    textual_labels: bool = False
    options: EncodingOptions = DEFAULT_ENCODING_OPTIONS

    @cached_property
    def feature_names(self) -> tuple[str, ...]:
        names = (name for f in self.features if not self.is_ordinal_encoded(f) for name in f.names)
        return (*names, *(f.name for f in self.features if self.is_ordinal_encoded(f)))

    @cached_property
    def typed_labels(self) -> tuple[Any, ...]:
        """The class labels, converted back to numbers or booleans unless the source was text."""
        if not self.textual_labels:
            with suppress(ValueError):
                return tuple(json.loads(label.lower()) for label in self.labels)
        return self.labels

    @property
    def category_counts(self) -> tuple[int, ...]:
        """The number of distinct codes of each ordinal-encoded feature."""
        return tuple(f.code_count for f in self.features if self.is_ordinal_encoded(f))

    @property
    def is_affine(self) -> bool:
        """Whether `offset` and `scale` fully describe the feature transformation."""
        return not self.category_counts and all(
            scaling.is_affine for scaling in self._list_scalings()
        )

    def is_ordinal_encoded(self, feature: Feature) -> bool:
        """Return whether `feature` is encoded as one column of integer codes."""
        return (self.options.embedded or self.options.native) and bool(feature.levels)

    def should_keep_nan(self, feature: Feature) -> bool:
        return self.options.native and not feature.is_complete

    @property
    def offset(self) -> Array:
        return np.array([scaling.offset for scaling in self._list_scalings()])

    @property
    def scale(self) -> Array:
        return np.array([scaling.scale for scaling in self._list_scalings()])

    def _list_scalings(self) -> list[Scaling]:
        return [s for f in self.features for s in (*f.scalings, *[Scaling()] * len(f.levels))]

    def unscale_predictions(self, predictions: Array) -> Array:
        """Return `predictions` in the target's original units. Probabilities are unchanged."""
        return np.asarray(predictions, np.float64) * self.target_scale + self.target_offset

    def build_matrix(self, columns: Sequence[Column], rows: Array, dtype: DTypeLike) -> Array:
        """Return the input matrix for the given `rows` of `columns`."""
        width = len(self.feature_names)
        limits.check_table_size("The encoded table", len(rows), width, "Use --features or --drop.")
        X = np.zeros((len(rows), width), dtype)
        # X is row-major but written by column, so work in row blocks that fit the CPU cache.
        block_size = max(2**14, len(rows) // 64)
        blocks = [slice(start, start + block_size) for start in range(0, len(rows), block_size)]

        def write_block(block: slice) -> None:
            for feature, column in zip(self.features, columns, strict=True):
                self.write_feature(feature, column, rows[block], X[block])

        map_in_threads(write_block, blocks, len(rows))
        return X

    def write_feature(self, feature: Feature, column: Column, rows: Array, X: Array) -> None:
        """Encode `rows` of `column` into the columns of `feature` in `X`, which must be zero."""
        span = self.column_slices[feature.name]
        if self.is_ordinal_encoded(feature):
            X[:, span.start] = self.convert_levels_to_codes(
                feature, feature.map_level_indices(column)
            )[column.values[rows]]
            return
        with translate_overflow_errors(feature.name, X.dtype):
            feature.write_encoded_values(column, rows, X, span.start)
        if self.should_keep_nan(feature):
            X[np.isnan(column.values[rows]), span] = np.nan

    def convert_levels_to_codes(self, feature: Feature, level_indices: Array) -> Array:
        """Convert `level_indices`, from `Feature.map_level_indices`, to the model's codes."""
        if self.options.native:
            return np.where(
                level_indices < 0,
                np.argmax(feature.level_frequencies) if feature.is_complete else np.nan,
                level_indices,
            )
        level_indices, first_code = (
            feature.map_missing_values_to_level(level_indices),
            self._first_codes[feature.name],
        )
        unseen_code = (
            UNSEEN_INDEX if feature.level_frequencies else first_code + len(feature.levels)
        )
        return np.where(level_indices == UNSEEN_INDEX, unseen_code, first_code + level_indices)

    @cached_property
    def column_slices(self) -> dict[str, slice]:
        """The slice of matrix columns of each feature, from left to right."""
        ordered = sorted(self.features, key=self.is_ordinal_encoded)
        ends = accumulate(
            (1 if self.is_ordinal_encoded(f) else len(f.names) for f in ordered), initial=0
        )
        return {f.name: slice(*span) for f, span in zip(ordered, pairwise(ends), strict=True)}

    @cached_property
    def _first_codes(self) -> dict[str, int]:
        names = (f.name for f in self.features if self.is_ordinal_encoded(f))
        return dict(zip(names, accumulate(self.category_counts, initial=0), strict=False))


@contextmanager
def translate_overflow_errors(name: str, dtype: DTypeLike) -> Iterator[None]:
    """Raise `InputError` on float overflow, as when an outlier is scaled by training statistics."""
    try:
        with np.errstate(over="raise"):
            yield
    except FloatingPointError:
        raise InputError(
            f"Column {name!r} has a value too large for {dtype}. Correct it, or treat it as "
            "missing with --missing."
        ) from None
