"""Deserialize a model's encoding from JSON, validating every value in case the file is corrupt."""

import math
from typing import Any, get_args

from bench.data.cells.column import ColumnKind
from bench.data.encoding import Encoding, EncodingOptions
from bench.data.feature import PARTS_BY_KIND, Feature
from bench.data.scaling import Scaling
from bench.data.schema import SourceColumns


def deserialize_encoding(saved: dict[str, Any]) -> Encoding:
    source = saved["source"]
    encoding = Encoding(
        features=tuple(_deserialize_feature(feature) for feature in saved["features"]),
        source=SourceColumns(
            _require_strings(source["names"]),
            _require_strings(source["missing"]),
            source.get("first_year"),
            source.get("separator"),
            bool(source["truncates_durations"]),
        ),
        target=_require_strings([saved["target"]])[0],
        labels=_require_strings(saved["labels"]),
        target_offset=_require_finite(saved["target_offset"]),
        target_scale=_require_finite(saved["target_scale"], above=0),
        textual_labels=bool(saved.get("textual_labels")),
        options=EncodingOptions(**saved.get("options", {})),
    )
    names = {encoding.target, *(feature.name for feature in encoding.features)}
    if len(names) <= max(len(encoding.features), 1) or names - set(encoding.source.names):
        raise ValueError("its feature and target names do not match its source columns")
    return encoding


def _deserialize_feature(saved: dict[str, Any]) -> Feature:
    name, kind, unit = _require_strings([saved["name"], saved["kind"], saved["unit"]])
    [spelling] = _require_strings([saved["spelling"] or ""])
    scalings = tuple(map(_deserialize_scaling, saved["scalings"]))
    levels, frequencies = (
        _require_strings(saved["levels"]),
        tuple(map(_require_finite, saved["level_frequencies"])),
    )
    value_range = tuple(map(_require_finite, saved["value_range"]))
    is_consistent = len(frequencies) in (0, len(levels)) and len(value_range) in (0, 2)
    is_consistent &= all(scaling.part in PARTS_BY_KIND.get(kind, ()) for scaling in scalings)
    if (
        kind not in get_args(ColumnKind)
        or not is_consistent
        or bool(levels) != (kind == "category")
    ):
        raise ValueError(f"the encoding of {name!r} is inconsistent")
    if not levels and not scalings:
        raise ValueError(f"the encoding of {name!r} is empty")
    return Feature(
        name,
        saved["kind"],
        spelling=spelling or None,
        unit=unit,
        na_like_categories=_require_strings(saved.get("na_like_categories", [])),
        magnitude=_require_finite(saved.get("magnitude", 0)),
        percent_is_fraction=bool(saved["percent_is_fraction"]),
        scalings=scalings,
        levels=levels,
        level_frequencies=frequencies,
        value_range=value_range,
        is_complete=bool(saved["is_complete"]),
    )


def _deserialize_scaling(saved: dict[str, Any]) -> Scaling:
    quantiles, scores, bounds = (
        tuple(map(_require_finite, saved.get(key, ())))
        for key in ("quantiles", "normal_scores", "bounds")
    )
    if len(quantiles) != len(scores) or len(bounds) not in (0, 2):
        raise ValueError("a scaling has the wrong number of quantiles or bounds")
    fill, offset, scale = (
        _require_finite(saved["fill"]),
        _require_finite(saved["offset"]),
        _require_finite(saved["scale"], 0),
    )
    return Scaling(saved["part"], fill, offset, scale, quantiles, scores, bounds)


def _require_strings(value: Any) -> tuple[str, ...]:
    if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
        raise TypeError(f"expected a list of strings, not {value!r:.60}")
    return tuple(value)


def _require_finite(value: Any, above: float = -math.inf) -> float:
    if not above < value < math.inf:
        raise ValueError(f"expected a finite number above {above}, not {value!r}")
    return float(value)
