import os
import subprocess
import sys
import time
from dataclasses import is_dataclass, replace
from pathlib import Path

import pytest
from hypothesis import settings

import bench
from bench.measure import learning_curve
from bench.measure.verification import mismatch
from bench.scripts.compare import effects
from bench.workers.pool import WorkerPool

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# These modules stop at a deadline. Freeze their clocks, so that results do not depend on the load.
for module in (learning_curve, effects, mismatch):
    module.perf_counter = lambda: 0.0

# Workers find the tests' own backends, such as `faulty:Crashes`, on this path.
FIXTURES = Path(__file__).with_name("fixtures")
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(FIXTURES), os.getenv("PYTHONPATH")]))


@pytest.fixture
def work_directory(tmp_path, monkeypatch):
    """An empty working directory."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def cli(work_directory):
    """Run the command line in a subprocess, and assert its exit `status`."""

    def run_cli(command_line, *extra_arguments, status=0):
        command = [sys.executable, "-m", "bench", *command_line.split(), *map(str, extra_arguments)]
        process = subprocess.run(command, capture_output=True, text=True, timeout=600)
        assert process.returncode == status, process.stdout + process.stderr
        assert "Traceback" not in process.stderr
        return process

    return run_cli


@pytest.fixture
def run(work_directory):
    """`bench.run`, with defaults that make it fast."""

    def run_benchmark(suite=None, **options):
        defaults = {"quiet": True, "no_report": True, "repeats": 1, "threads": 1}
        if options.get("repeats", 1):  # with fixed repeats, `budget` only truncates slow fits
            defaults["budget"] = 3600
        if suite is None:
            defaults |= {"data": "boston", "epochs": 2}
        return bench.run(suite, **defaults | options)

    return run_benchmark


@pytest.fixture(scope="session")
def edit_record():
    """Return a function that replaces fields of a record, or of its stage results."""

    def replace_fields(record, **changes):
        for name, value in changes.items():
            stages = {key: result for key, result in vars(record).items() if is_dataclass(result)}
            if stage := next((key for key in stages if name in vars(stages[key])), None):
                name, value = stage, replace(stages[stage], **{name: value})
            record = replace(record, **{name: value})
        return record

    return replace_fields


@pytest.fixture(scope="module")
def pool():
    with WorkerPool() as workers:
        yield workers


@pytest.fixture
def wait_until():
    """Poll until a condition holds. The deadline only keeps a broken test from hanging."""

    def wait_until(condition):
        deadline = time.monotonic() + 120
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.01)

    return wait_until
