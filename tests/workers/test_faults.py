"""Any backend fault becomes one record, and leaves no process behind."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import bench
from bench.options.groups import Options
from bench.report.units import format_number
from bench.workers.pool import WorkerPool

HANGING_COMMAND = "run --data boston --backends faulty:Raises,faulty:Hangs --out run"


def has_exited(pid):
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def start_cli(line):
    command = [sys.executable, "-m", "bench", *line.split()]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


@pytest.mark.parametrize(
    ("backend", "reason"),
    [
        ("faulty:Raises", "ZeroDivisionError: out of cheese"),
        ("faulty:Crashes", "the worker crashed: Segmentation fault"),
        ("faulty:Exits", "the worker exited with status 3: fatal error"),
        ("faulty:Killed", "the worker was killed (SIGKILL), most likely for running out of memory"),
        ("faulty:ExhaustsMemory", "ran out of memory: Unable to allocate"),
        ("faulty:CorruptsChannel", "the worker's reply was unreadable: UnpicklingError"),
    ],
)
def test_a_fault_is_recorded_and_the_worker_restarts(run, backend, reason):
    result = run(data=["boston", "synthetic:80x3"], backends=[backend, "baseline"])
    assert [record.status for record in result.records] == ["failed", "ok", "ok", "ok"]
    assert result.records[0].reason.startswith(reason)
    assert not result.ok


def test_a_skipped_case_keeps_its_worker(run):
    grid = {"seed": [0, 1], "optimizer": ["adam", "sgd"]}
    records = run(backends="faulty:AdamOnly", grid=grid).records
    assert [record.status for record in records] == ["ok", "skipped"] * 2
    assert len({record.timing.startup_s for record in records}) == 1


def test_backend_output_goes_to_its_log(cli, work_directory):
    result = cli(
        "run --data boston --backends faulty:PrintsGarbage --repeats 1 --no-report --out run"
    )
    assert "garbage" not in result.stdout + result.stderr
    assert b"more garbage" in (work_directory / "run/logs/faulty_PrintsGarbage.log").read_bytes()


def test_a_timeout_kills_native_code_and_child_processes(
    run, work_directory, wait_until, monkeypatch
):
    def read_clock():
        """Return 0 until the backend hangs, and then a time past the deadline."""
        return 5.0 * (work_directory / "pids").exists()

    monkeypatch.setattr("bench.workers.worker.perf_counter", read_clock)
    [record] = run(backends="faulty:Hangs", timeout=4).records
    assert (record.status, record.reason) == ("timeout", "a fit took over 4 s; raise --timeout")
    wait_until(lambda: all(map(has_exited, (work_directory / "pids").read_text().split())))


def test_an_infinite_loss_is_diverged_with_advice(run):
    [record] = run(backends="numpy", optimizer="sgd", lr=100, scale="none").records
    assert record.status == "diverged"
    assert "--lr below 100, or use --scale standard" in record.reason


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_prints_the_finished_records(work_directory, signal_number, wait_until):
    parent = start_cli(HANGING_COMMAND)
    wait_until((work_directory / "pids").exists)
    parent.send_signal(signal_number)
    stdout, stderr = parent.communicate(timeout=600)
    assert parent.returncode == 130
    assert "out of cheese" in stdout and "--resume run" in stdout
    assert "Traceback" not in stderr
    wait_until(lambda: all(map(has_exited, (work_directory / "pids").read_text().split())))


def test_an_interrupted_case_keeps_its_partial_records(work_directory, wait_until):
    line = "run --data boston --epochs 2 --backends numpy,baseline --repeats 10000 --out run"
    parent, unfinished_path = start_cli(line), work_directory / "run/unfinished.jsonl"
    wait_until(lambda: unfinished_path.exists() and '"rounds": [0.' in unfinished_path.read_text())
    parent.send_signal(signal.SIGINT)
    stdout, stderr = parent.communicate(timeout=600)
    assert re.search(r"(?m)^boston: numpy: the first fit took .*, R² 0\.\d{3}$", stderr)
    assert "The run is unfinished, with 2 results missing. To finish it:" in stdout.splitlines()
    rows = bench.load("run").frame()
    assert list(rows.status) == ["unfinished"] * 2 and rows[["fit_s", "r2"]].notna().all(axis=None)
    assert rows["rank"].isna().all()
    manifest = work_directory / "run/run.json"
    manifest.write_text(manifest.read_text().replace('"repeats": 10000', '"repeats": 2'))
    resumed = bench.run(resume="run", quiet=True, no_report=True)
    assert [record.status for record in resumed.records] == ["ok", "ok"]
    assert not unfinished_path.exists()


def test_a_worker_imports_no_other_framework_or_optional_dependency(pool: WorkerPool):
    libraries = {"jaxlib", "pandas", "pyarrow", "scipy", "tensorflow", "torch"}
    for backend, expected in [("keras", "tensorflow"), ("sklearn-linear", "scipy")]:
        pid = pool.get_worker(backend, Options(threads=1)).process.pid
        maps = Path(f"/proc/{pid}/maps").read_text()
        loaded = set(re.findall(r"site-packages/(\w+)/", maps))
        assert loaded & libraries == {expected}


def test_no_worker_outlives_a_killed_parent(work_directory, wait_until):
    parent = start_cli(HANGING_COMMAND.replace("faulty:Raises", "baseline"))
    wait_until((work_directory / "pids").exists)
    descendants = [child.pid for child in psutil.Process(parent.pid).children(recursive=True)]
    parent.kill()
    parent.communicate()
    assert len(descendants) == 5  # the reaper, an idle worker, a hung one and its two children
    wait_until(lambda: all(map(has_exited, descendants)))


def test_an_idle_worker_is_stopped_and_has_the_thread_limit(pool: WorkerPool, wait_until):
    worker = pool.get_worker("sklearn-linear", Options(threads=1))
    wait_until(lambda: psutil.Process(worker.process.pid).status() == psutil.STATUS_STOPPED)
    assert worker.info.threads == 1
    assert worker.info.blas


def test_a_leaking_worker_is_replaced(run, work_directory):
    result = run(backends="faulty:Leaks", grid={"seed": [0, 1]})
    assert len(set((work_directory / "pids").read_text().split())) == 2
    assert all(230 < record.memory.peak_mb < 270 for record in result.records)


def test_a_repeatedly_killed_run_resumes_to_one_record_per_case_and_backend(
    run, work_directory, wait_until
):
    options = {"backends": "numpy,baseline", "grid": {"seed": range(30)}, "repeats": 2}
    records = work_directory / "run/records.jsonl"
    seeds = ";".join(map(str, range(30)))
    line = f"run --data boston --epochs 2 --backends numpy,baseline --repeats 2 --grid seed={seeds}"
    for line_count in (3, 14, 27):
        parent = start_cli(f"{line} --out run" if line_count == 3 else "run --resume run")
        wait_until(lambda: records.exists() and records.read_text().count("\n") >= line_count)  # noqa: B023
        parent.kill()
        parent.communicate()
    with records.open("a") as file:
        file.write('{"case": "cut sh')
    resumed = bench.run(resume="run", quiet=True, no_report=True)
    keys = [(row["case"], row["backend"]) for row in map(json.loads, records.open())]
    assert len(keys) == len(set(keys)) == 60
    assert [r.scores for r in resumed.records] == [r.scores for r in run(**options).records]


def test_a_failed_record_is_stored_before_the_next_backend_fits(work_directory, wait_until):
    backends = "baseline,absent:Net,faulty:Raises,faulty:Hangs"
    parent = start_cli(f"run --data boston --backends {backends} --out run")
    wait_until((work_directory / "pids").exists)
    parent.kill()
    parent.communicate()
    records = bench.load("run").directory.read_records()
    assert [(r.backend, r.status) for r in records] == [
        ("absent:Net", "failed"),
        ("faulty:Raises", "failed"),
    ]


def test_a_diverged_record_keeps_the_time_of_its_first_fit(run):
    [row] = run(backends="numpy", optimizer="sgd", lr=100, scale="none").frame().itertuples()
    assert (row.status, row.rounds) == ("diverged", 0) and row.first_fit_s > 0


def test_resume_reruns_only_failed_records(run, work_directory):
    first = run(backends="baseline,later:Model", out="run")
    (work_directory / "later.py").write_text("from backends.baseline import Baseline as Model")
    second = bench.run(resume="run", quiet=True, no_report=True)
    assert [record.status for record in first.records] == ["ok", "failed"]
    assert [record.status for record in second.records] == ["ok", "ok"]
    assert second.records[0] == first.records[0]


@pytest.mark.parametrize(
    ("file", "old", "new", "reason"),
    [
        ("table.csv", "1,2", "1,3", "has changed"),
        ("run/run.json", '"numpy": "', '"numpy": "0.', "numpy was 0."),
        ("run/run.json", '"cpu": "', '"cpu": "older ', "the machine was"),
    ],
)
def test_resume_rejects_changed_data_versions_or_machine(run, file, old, new, reason):
    Path("table.csv").write_text("x,y\n" + "".join(f"{n % 7},{n * 2.5}\n" for n in range(30)))
    run(data="table.csv", target="y", backends="baseline", out="run")
    Path(file).write_text(Path(file).read_text().replace(old, new))
    with pytest.raises(bench.InputError, match=reason):
        bench.run(resume="run")


def test_another_interpreter_needs_only_numpy_and_inherits_no_packages(run, work_directory):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "bare"], check=True)
    packages = next(work_directory.glob("bare/lib/*/site-packages"))
    import numpy

    for directory in Path(numpy.__file__).parents[1].glob("numpy*"):
        os.symlink(directory, packages / directory.name)  # noqa: PTH211
    result = run(backends="numpy,numpy@bare/bin/python,torch@bare/bin/python")
    assert [record.parity for record in result.records] == ["same", "same", ""]
    assert result.records[0].timing.rounds_id == result.records[1].timing.rounds_id
    first, other = (record.timing.rounds[0] for record in result.records[:2])
    assert f"numpy@bare/bin/python takes {format_number(other / first)}x" in " ".join(
        repr(result).split()
    )
    assert result.records[2].reason == "torch is not installed: pip install torch"


def test_resume_rejects_a_new_version_of_a_plug_in(run, work_directory):
    source = "from backends.baseline import Baseline as Model\n__version__ = '{}'"
    (work_directory / "mine.py").write_text(source.format("1"))
    run(backends="mine:Model", out="run")
    (work_directory / "mine.py").write_text(source.format("2.0"))
    with pytest.raises(bench.InputError, match=r"mine was 1, and is now 2\.0"):
        bench.run(resume="run")
