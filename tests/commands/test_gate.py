"""`run --fail-above`, on backends with a fake clock."""

import subprocess
from pathlib import Path

import pytest

import bench

GATE_COMMAND = "run --data boston --epochs 2 --budget 1000 --threads 1 --no-report --fail-above 10%"
BACKEND_SOURCE = """
from clocked import Steady
from settings import SLOWDOWN


class Net(Steady):
    def __init__(self, task, recipe, device):
        super().__init__(task, recipe, device, SLOWDOWN + float(open("extra.txt").read()))
"""


def run_git(*arguments):
    identity = "-c", "user.name=Test", "-c", "user.email=test@example.invalid"
    return subprocess.check_output(["git", *identity, *arguments], text=True).strip()


@pytest.fixture
def repository(work_directory):
    run_git("init", "--quiet")
    Path("mine.py").write_text(BACKEND_SOURCE)
    Path("settings.py").write_text("SLOWDOWN = 0.0")
    Path("extra.txt").write_text("0")
    Path(".gitignore").write_text("results\n__pycache__")
    run_git("add", ".")
    run_git("commit", "--quiet", "-m", "Begin")
    return run_git("rev-parse", "--short=12", "HEAD")


@pytest.mark.parametrize(
    ("slowdown", "flags", "status", "expected"),
    [
        (0.05, "", 0, "Pass: no backend slowed by more than 10%"),
        (0.25, "", 1, "| +25% (+25% to +25%) |"),
        (0.25, "--repeats 2", 3, "too few fits"),
    ],
)
def test_a_later_version_is_compared_with_the_first(cli, slowdown, flags, status, expected):
    params = f'{{"clocked:Steady#2": {{"slowdown": {slowdown}}}}}'
    line = f"{GATE_COMMAND} --backends clocked:Steady,clocked:Steady --format md {flags} --params"
    assert expected in cli(line, params, status=status).stdout


@pytest.mark.parametrize(
    ("file", "content", "status", "expected"),
    [
        ("settings.py", "SLOWDOWN = 0.01", 0, "Pass"),
        ("settings.py", "SLOWDOWN = 0.25", 1, "more than 10% slower"),
        ("extra.txt", "0.25", 1, "more than 10% slower"),
        ("mine.py", "from mistaken import RateOff as Net", 1, "lost parity"),
        ("mine.py", "raise ImportError('oops')", 1, "is now failed"),
    ],
)
def test_a_backend_is_compared_with_its_version_at_a_commit(
    cli, repository, file, content, status, expected
):
    Path(file).write_text(content)
    before = run_git("status", "--porcelain"), Path(".git/index").read_bytes()
    stdout = cli(f"{GATE_COMMAND} --backends mine:Net --against HEAD", status=status).stdout
    assert expected in stdout and f"against mine:Net@git:{repository}" in stdout
    assert (Path(".git/index").read_bytes(), Path(file).read_text()) == (before[1], content)
    assert run_git("status", "--porcelain") == before[0]
    [run_directory] = Path("results").iterdir()
    assert bench.load(run_directory).manifest.commit == f"{repository} with uncommitted changes"


def test_a_package_under_src_is_imported_from_the_older_commit(
    cli, repository, monkeypatch, work_directory
):
    Path("src/package").mkdir(parents=True)
    Path("src/package/__init__.py").write_text("from mistaken import RateOff as Net")
    run_git("add", ".")
    run_git("commit", "--quiet", "-m", "Add a package")
    Path("src/package/__init__.py").write_text("from mistaken import Loop as Net")
    monkeypatch.setenv("PYTHONPATH", str(work_directory / "src"), prepend=":")
    stdout = cli(
        f"{GATE_COMMAND} --backends package:Net --against HEAD --repeats 6", status=3
    ).stdout
    assert (
        "fails the parity check in the old version, so there is nothing to compare with"
        in " ".join(stdout.split())
    )


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--backends numpy,baseline", "needs two versions of one backend"),
        ("--backends mine:Net --against nowhere", "no such commit"),
        ("--backends numpy --against HEAD", "none of these is in this repository"),
        ("--backends new:Net --against HEAD", "new is not in commit"),
    ],
)
def test_a_gate_with_nothing_to_compare_is_rejected(cli, repository, flags, message):
    Path("new.py").write_text(BACKEND_SOURCE)
    assert message in cli(f"{GATE_COMMAND} {flags}", status=2).stderr
