"""Upgrade the JSON of a run stored in an earlier format. The files themselves are not changed."""

from typing import Any

from bench.formats import rename_keys

# Up to format 4, a record was flat. Each entry is a key, or `old_key:new_key`.
RECORD_SECTIONS = {
    "environment": "host hardware device gpu gpu_unused threads blas versions",
    "shape": "n_train n_test n_validation n_features categories:category_counts",
    "training": "parameters steps epochs best_epoch reach_epoch overfits_from settings",
    "timing": (
        "startup_s first_fit_s:first_s rounds rounds_id calibration handoff:core_latency "
        "calibrated_by cores_used other_load timed_steps predict_s predict_row_us calls p99_us "
        "rows_per_s"
    ),
    "memory": "framework_mb peak_mb gpu_peak_mb",
    "evaluation": (
        "scores:values start_scores:per_seed score_errors:standard_errors influences "
        "validation_score:validation"
    ),
    "verification": (
        "parity:verdict parity_error:error proven_steps stretch_proven:prefix_only loss_rises"
    ),
}
CASE_KEYS = {
    "borrowed": "reused_from",
    "pictured": "has_figures",
    "chosen": "is_tuned",
    "is_candidate": "is_selection_candidate",
}
COLUMN_PROFILE_KEYS = {"fate": "usage", "top": "mode"}


def migrate_manifest(stored: dict[str, Any]) -> dict[str, Any]:
    """Return the content of `run.json` in the current format."""
    cases, profiles = stored["cases"], stored["profiles"]
    if stored["version"] < 4:  # copies of a row could be on both sides of the split
        cases = [case | {"options": {"duplicates": "split"} | case["options"]} for case in cases]
    if stored["version"] < 5:
        cases = [rename_keys(case, CASE_KEYS) for case in cases]
        profiles = {key: _migrate_profile(profile) for key, profile in profiles.items()}
    return stored | {"cases": cases, "profiles": profiles}


def migrate_record(stored: dict[str, Any]) -> dict[str, Any]:
    """Return a line of `records.jsonl` in the current format.

    The layout decides, and not the manifest's version, because `--resume` rewrites only records.
    """
    if "environment" in stored:
        return stored
    record = dict(stored)
    for section, entries in RECORD_SECTIONS.items():
        record[section] = {}
        for old_key, _, new_key in (entry.partition(":") for entry in entries.split()):
            # A flat record has `None` for the fields of the other kind of timing.
            if (value := record.pop(old_key, None)) is not None:
                record[section][new_key or old_key] = value
    if record["verification"]["verdict"] == "differs":
        record["verification"]["reason"] = record.pop("reason")
    return rename_keys(record, {"reason": "failure"})


def _migrate_profile(profile: dict[str, Any]) -> dict[str, Any]:
    columns = [rename_keys(column, COLUMN_PROFILE_KEYS) for column in profile["columns"]]
    return profile | {"columns": columns}
