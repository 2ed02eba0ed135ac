"""Runs that a release stored open whole, although keys have since been renamed and nested."""

import io
import json
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest

import bench
from bench.errors import Status
from bench.report.export import format_results_csv
from bench.results.migrations import migrate_manifest
from bench.results.record import Record
from bench.results.stage_results import FitTiming, ParityVerdict, PredictionTiming
from bench.results.store import Manifest

FIXTURES = Path(__file__).parents[1] / "fixtures"
RELEASED_RUNS = ["run-format-1", "run-format-3", "run-format-3-statuses"]


def count_leaf_values(value):
    """Count the non-empty scalars of a JSON value, whatever their keys."""
    if isinstance(value, dict | list):
        children = value.values() if isinstance(value, dict) else value
        return sum(map(count_leaf_values, children), Counter())
    return Counter([value] if value else [])


@pytest.mark.parametrize("name", RELEASED_RUNS)
def test_every_stored_value_survives_and_round_trips(name):
    lines = (FIXTURES / name / "records.jsonl").read_text().splitlines()
    records = bench.load(FIXTURES / name).directory.read_records()
    for line, record in zip(lines, records, strict=True):
        migrated = json.loads(json.dumps(record.to_json()))
        assert count_leaf_values(migrated) == count_leaf_values(json.loads(line))
        assert Record.from_json(migrated) == record


@pytest.mark.parametrize("name", RELEASED_RUNS[1:])
def test_every_released_csv_column_has_the_released_values(name):
    expected = pd.read_csv(FIXTURES / name / "results.csv")
    if name == "run-format-3":  # in a sweep, a score difference is now within each case
        expected = expected.drop(columns=["gap", "gap_low", "gap_high"])
    actual = pd.read_csv(io.StringIO(format_results_csv(bench.load(FIXTURES / name))))
    pd.testing.assert_frame_equal(actual[expected.columns], expected)


def test_statuses_verdicts_and_timings_get_their_types():
    records = bench.load(FIXTURES / "run-format-3-statuses").records
    assert [(r.status, r.parity, type(r.timing)) for r in records] == [
        (Status.OK, ParityVerdict.SAME, FitTiming),
        (Status.OK, ParityVerdict.DIFFERS, FitTiming),
        (Status.FAILED, ParityVerdict.UNVERIFIED, FitTiming),
        (Status.OK, ParityVerdict.OWN, FitTiming),
        (Status.OK, ParityVerdict.SAME, PredictionTiming),
        (Status.OK, ParityVerdict.OWN, PredictionTiming),
    ]
    assert [bool(r.failure) for r in records[1:3]] == [False, True]
    assert records[1].verification.reason.startswith("parts from the reference in epoch 1")


def test_case_and_profile_keys_are_renamed():
    manifest = bench.load(FIXTURES / "run-format-3").manifest
    first, second = manifest.cases
    assert (second.reused_from, second.has_figures) == ({"sklearn-linear": first.id}, True)
    country = manifest.profiles[first.problem]["columns"][0]
    assert (country["usage"], country["mode"]) == ("left out: identifier", "Albania")


def test_format_4_keeps_its_selection_candidates():
    stored = json.loads((FIXTURES / "run-format-3" / "run.json").read_text())
    stored |= {"version": 4, "cases": [case | {"is_candidate": True} for case in stored["cases"]]}
    cases = Manifest.from_json(migrate_manifest(stored)).cases
    assert [case.is_selection_candidate for case in cases] == [True, True]
