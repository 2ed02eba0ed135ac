"""Upgrade the header of a model that was saved in an earlier format."""

from typing import Any

from bench.formats import rename_keys

FEATURE_KEYS = {
    "shares": "level_frequencies",
    "extremes": "value_range",
    "real_words": "na_like_categories",
    "percent_is_share": "percent_is_fraction",
}


def migrate_encoding(header: dict[str, Any]) -> dict[str, Any]:
    """Return the encoding in a model's `header`, in the current format."""
    encoding = header["encoding"]
    if header["version"] < 4:
        encoding = _upgrade_to_version_4(encoding)
    if header["version"] < 5:
        encoding = _upgrade_to_version_5(encoding)
    return encoding


def _upgrade_to_version_4(encoding: dict[str, Any]) -> dict[str, Any]:
    # `rules` is 1 in a model of version 1 that was saved again as version 3.
    is_version_1 = encoding["source"].get("rules", 1) == 1
    features = [
        feature
        | {"percent_is_share": not is_version_1, "is_complete": False, "extremes": []}
        # ISO dates were stored as `ymd`, which does not determine the order of 15-03-24.
        | ({"spelling": None} if feature["spelling"] == "ymd" else {})
        for feature in encoding["features"]
    ]
    source = encoding["source"] | {"truncates_durations": is_version_1}
    return encoding | {"features": features, "source": source}


def _upgrade_to_version_5(encoding: dict[str, Any]) -> dict[str, Any]:
    features = [
        rename_keys(feature, FEATURE_KEYS)
        | ({"spelling": "boolean"} if feature["spelling"] == "truth" else {})
        for feature in encoding["features"]
    ]
    options = rename_keys(encoding.get("form", {}), {"coded": "embedded"})
    return encoding | {"features": features, "options": options}
