import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest

import bench
from bench.results.store import RunDirectory


def test_format_1_run_loads_completely(load_stored_run):
    run = load_stored_run().write_tables()
    rows = run.frame().set_index(["dataset", "backend"])
    assert len(rows) == 8
    assert rows.r2["boston", "sklearn-linear"] == pytest.approx(0.673383, abs=1e-6)
    assert rows.parity["pima", "torch"] == "same"
    assert "<svg" in (page := run.write_report().read_text()) or "<img" in page


def test_newer_format_is_rejected_with_its_version(load_stored_run):
    file = load_stored_run().path / "run.json"
    file.write_text(json.dumps({"format": "samefit-run", "version": 99}))
    with pytest.raises(bench.InputError, match="format samefit-run 99"):
        bench.load(file.parent)


def test_truncated_last_record_is_ignored(load_stored_run):
    file = load_stored_run().path / "records.jsonl"
    file.write_bytes(file.read_bytes()[:-40])
    run = bench.load(file.parent)
    assert (len(run.records), run.missing_record_count, run.ok) == (7, 1, False)


def test_concurrent_runs_get_distinct_directories(work_directory):
    with ThreadPoolExecutor(8) as executor:
        assert (
            len(set(executor.map(lambda _: RunDirectory.create_for_run(None, "x").path, range(8))))
            == 8
        )


def test_no_run_overwrites_another(run, load_stored_run):
    with pytest.raises(bench.InputError, match="is not empty"):
        run(backends="baseline", out=load_stored_run().path)


def test_locked_run_directory_rejects_a_second_writer(run, work_directory):
    with (
        RunDirectory(work_directory).acquire_lock(),
        pytest.raises(bench.InputError, match="Another run"),
    ):
        run(backends="baseline", out=work_directory)


def test_unwritable_directory_is_detected_before_any_fit(run, work_directory):
    (work_directory / "file").touch()
    with pytest.raises(bench.InputError, match="Cannot write file/run"):
        run(backends="faulty:Hangs", out="file/run")


def test_full_disk_is_detected_before_any_fit(run, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    with pytest.raises(bench.InputError, match="is full"):
        run(backends="faulty:Hangs")


def test_a_disk_that_fills_up_later_is_a_clear_error(load_stored_run):
    run = load_stored_run()
    (run.path / "records.jsonl").unlink()
    (run.path / "records.jsonl").symlink_to("/dev/full")
    with pytest.raises(bench.InputError, match="No space left"):
        run.directory.append_record(run.records[0])


def test_format_3_run_loads_with_its_original_split_and_scores(work_directory):
    shutil.copytree(Path(__file__).parents[1] / "fixtures/run-format-3", "old")
    run, released = bench.load("old"), pd.read_csv("old/results.csv")
    assert {case.options.duplicates for case in run.manifest.cases} == {"split"}
    for column in ("r2", "fit_s", "parity_error"):
        assert run.frame()[column].tolist() == pytest.approx(released[column].tolist(), nan_ok=True)
    assert "birth-life, lr 0.1" in run.write_report().read_text()
    assert "bench fit" not in repr(run)  # it has no validation score to choose a winner by
