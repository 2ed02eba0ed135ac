"""Limits of the terminal, disk or memory produce a message, never a traceback."""

import os
import pty
import resource
import subprocess
import sys
from pathlib import Path

import pytest

import bench
from bench.measure import artifacts
from bench.measure.verification.reference import Reference

MODEL = Path(__file__).parents[1] / "fixtures/model-format-1.npz"
PREDICT = [sys.executable, "-m", "bench", "predict"]


@pytest.mark.parametrize("encoding", ["latin-1", "cp1252", "ascii"])
def test_a_run_prints_and_reports_in_any_encoding(work_directory, encoding):
    (work_directory / "價格.csv").write_text(
        "x,y\n" + "".join(f"{n % 7},{n * 1.5}\n" for n in range(30))
    )
    arguments = "run --data 價格.csv --target y --backends numpy --repeats 1 --out run"
    environment = os.environ | {"PYTHONIOENCODING": encoding}
    command = [sys.executable, "-m", "bench", *arguments.split()]
    stdout = subprocess.check_output(command, env=environment)
    lines = stdout.decode(encoding).splitlines()
    assert lines[0] == r"\u50f9\u683c.csv"
    assert r"\u50f9\u683c.csv' --target y " in lines[-1]  # the fit command
    assert "價格" in (work_directory / "run/report.html").read_text()


def test_predict_reports_a_full_disk_and_leaves_no_partial_file(work_directory):
    with Path("/dev/full").open("w") as full:
        process = subprocess.run([*PREDICT, MODEL, "--row", "LSTAT=2"], stdout=full, stderr=-1)
    assert (process.returncode, process.stderr.count(b"\n")) == (
        2,
        1,
    ) and b"No space" in process.stderr
    process = subprocess.run(
        [*PREDICT, MODEL, "--row", "LSTAT=2", "--out", "out.csv"],
        capture_output=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (8, 8)),
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
    )
    assert process.returncode == 2 and b"Cannot write out.csv" in process.stderr
    assert not list(work_directory.iterdir())


def test_an_escape_byte_in_a_label_never_reaches_the_terminal(work_directory):
    rows = "".join(f"{n % 2},{('ok', 'bad' + chr(27) + '[2J')[n % 2]}\n" for n in range(20))
    (work_directory / "table.csv").write_text(f"x,y\n{rows}")
    bench.fit(data="table.csv", target="y", out="model")
    controller, terminal = pty.openpty()
    subprocess.run([*PREDICT, "model", "--row", "x=1"], stdout=terminal, check=True)
    assert b"bad [2J" in (output := os.read(controller, 9999)) and b"\x1b" not in output


def test_truncated_plot_data_is_reported_and_only_its_figures_are_missing(cli, run):
    path = run(backends="numpy").path
    [file] = path.glob("cases/*.npz")
    file.write_bytes(file.read_bytes()[:200])
    stdout = " ".join(cli("report", path).stdout.split())
    assert f"{file.name} is damaged, so some of its case's figures are missing." in stdout
    assert "Time for one fit" in (path / "report.html").read_text()


def test_a_memory_error_in_the_reference_fails_only_recipe_backends(run, monkeypatch):
    def raise_memory_error(*_):
        raise MemoryError

    monkeypatch.setattr(artifacts, "compute_learning_curve", raise_memory_error)
    monkeypatch.setattr(Reference, "_compute_checkpoint", raise_memory_error)
    numpy, baseline = run(backends="numpy,baseline").records
    assert (numpy.status, baseline.status) == ("failed", "ok")
    assert "out of memory" in numpy.reason
