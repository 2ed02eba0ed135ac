"""Run the manual's examples as written. A code block that starts with `# NAME` is saved as NAME."""

import csv
import io
import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.fixture
def example_directory(work_directory):
    """Return a working directory with the manual's example files and `datasets/`."""
    for page in PAGES:
        for block, name in re.findall(r"```\w+\n(# (\w+\.\w+)\n.*?)```", page.read_text(), re.S):
            (work_directory / name).write_text(block)
    (work_directory / "datasets").symlink_to(ROOT / "datasets")
    return work_directory


def run_page_commands(cli, page_name):
    """Run each `python -m bench` line of the page, and return their standard outputs."""
    lines = re.findall(r"^python -m bench (.*)", (ROOT / "docs" / page_name).read_text(), re.M)
    return [cli("", *shlex.split(line, comments=True)).stdout for line in lines]


def run_script(script_name):
    return subprocess.check_output([sys.executable, script_name], text=True)


def parse_csv(text):
    return list(csv.DictReader(io.StringIO(text)))


def list_heading_anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_api_example_prints_two_scores_and_five_predictions(example_directory):
    stdout = run_script("api_example.py")
    scores = re.findall(r"(?m)^\d +(?:numpy|sklearn-linear) +\S+ +(\S+)$", stdout)
    assert len(scores) == 2 and all(0.3 < float(score) < 0.5 for score in scores)
    predictions = re.findall(r"(?m)^\d +(\S+)$", stdout.partition("prediction")[2])
    assert len(predictions) == 5 and all(25 < float(value) < 346 for value in predictions)


def test_estimator_example_scores_above_90_percent_on_five_folds(example_directory):
    scores = run_script("estimator_example.py").strip("[]\n").split()
    assert len(scores) == 5 and min(map(float, scores)) > 0.9


@pytest.mark.parametrize(
    ("page_name", "expected_backends"),
    [
        ("python.md", ["my_backend:MySGD", "my_runtime:MyRuntime", "numpy", "numpy"]),
        ("recipe.md", ["numba", "numba", "numpy", "numpy"]),
    ],
)
def test_example_runs_verify_every_backend(example_directory, cli, page_name, expected_backends):
    run_page_commands(cli, page_name)
    paths = example_directory.glob("results/*/results.csv")
    rows = [row for path in paths for row in parse_csv(path.read_text())]
    assert sorted(row["backend"] for row in rows) == expected_backends
    assert {(row["status"], row["parity"]) for row in rows} == {("ok", "same")}


def test_model_example_predicts_one_row_and_a_file(example_directory, cli):
    _, row_stdout, _ = run_page_commands(cli, "models.md")
    [row] = parse_csv(row_stdout)
    assert 30 < float(row["prediction"]) < 50  # a low LSTAT and seven rooms imply a high price

    predictions = parse_csv((example_directory / "predictions.csv").read_text())
    tracts = parse_csv((ROOT / "datasets" / "boston.csv").read_text())
    absolute_errors = [
        abs(float(row["prediction"]) - float(tract["MEDV"]))
        for row, tract in zip(predictions, tracts, strict=True)
    ]
    assert sum(absolute_errors) / len(absolute_errors) < 4  # predicting the mean gives 6.6


def test_sweep_example_expands_to_every_model_and_batch_size(example_directory, cli):
    stdout = cli("run --dry-run sweep.toml").stdout
    cases = re.findall(r" diamonds +(\S+) +(\d+) +2 +numpy, jax", stdout)
    models, batch_sizes = ("linear", "mlp:16", "mlp:256"), ("1024", "64")
    assert sorted(cases) == [(model, size) for model in models for size in batch_sizes]


def test_ridge_example_expands_to_one_case_with_both_backends(example_directory, cli):
    stdout = cli("run --dry-run ridge.toml").stdout
    backends = re.findall(r"(?m)^ *boston +boston .* \d+ +(.+?) *$", stdout)
    assert backends == ["sklearn.linear_model:Ridge, baseline"]


def test_pytest_benchmark_example_records_worker_timings(example_directory, monkeypatch):
    monkeypatch.delenv("PYTEST_XDIST_WORKER", raising=False)  # it disables pytest-benchmark
    subprocess.run([sys.executable, "-m", "pytest", "--benchmark-json=out.json"], check=True)
    benchmarks = json.loads((example_directory / "out.json").read_text())["benchmarks"]
    assert [each["extra_info"]["parity"] for each in benchmarks] == ["same", "own"]
    assert {(each["group"], each["options"]["timer"]) for each in benchmarks} == {
        ("boston", "worker clock")
    }


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_relative_links_and_anchors_resolve(page):
    targets = re.findall(r"\]\(([^):#]+)[#)]", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
    for target, anchor in re.findall(r"\]\(([^):#]*)#([^)]+)\)", page.read_text()):
        assert anchor in list_heading_anchors(page.parent / (target or page.name))
