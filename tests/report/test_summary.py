"""The terminal summary has only what a user acts on, and `results.md` has the rest."""

import shutil
from pathlib import Path

import pytest

import bench
from bench.report.diagnostics import CORE_LATENCY_WARNING
from bench.report.document import Heading, Line

STORED_RUN = Path(__file__).parents[1] / "fixtures/run-format-1"


@pytest.fixture
def stored_run(tmp_path, edit_record):
    """A run in which torch is twice as slow as numpy, and latency between cores varied."""
    run = bench.load(shutil.copytree(STORED_RUN, tmp_path / "run"))
    conditions = {"other_load": 0.0, "cores_used": 2.0, "core_latency": [1.0, 1.0, 2.5] * 4}
    records = [
        edit_record(record, rounds=[2.0 if record.backend == "torch" else 1.0] * 12, **conditions)
        for record in run.records
    ]
    run.directory.replace_records(records)
    return bench.load(run.path).write_tables()


def list_lines(run):
    return [block.text for block in run.blocks if isinstance(block, Heading | Line)]


def test_the_summary_names_the_fastest_backend_and_ends_with_a_command(stored_run):
    lines = list_lines(stored_run)
    assert (
        "Fastest backend for the recipe: numpy, at 1.00 s per warm fit. "
        "That is 2.00x as fast as torch (95% CI 2.00x to 2.00x)."
    ) in lines
    commands = [line.split() for line in lines if line.startswith("python -m bench fit ")]
    assert [(tokens[5], tokens[-1]) for tokens in commands] == [
        ("boston", "model-1.onnx"),
        ("pima", "model-2.onnx"),
    ]
    assert lines[-1].split() == commands[-1]


def test_the_summary_describes_the_models_and_baselines_in_words(stored_run):
    lines = list_lines(stored_run)
    recipes = [
        line.partition("Recipe: ")[2].partition(";")[0] for line in lines if "Recipe: " in line
    ]
    assert recipes == ["an MLP with a hidden layer of 100 units", "a linear model"]
    assert [line for line in lines if line.startswith("The baseline always")] == [
        "The baseline always predicts the mean.",
        "The baseline always predicts the most frequent class.",
    ]


def test_the_legend_is_printed_once_per_run(stored_run):
    assert sum(line.startswith("In the maths column") for line in list_lines(stored_run)) == 1


@pytest.mark.parametrize(
    "text",
    ["Fastest cold start", "Maths: the same in both", "The baseline scores", CORE_LATENCY_WARNING],
)
def test_secondary_findings_are_only_in_the_report(stored_run, text):
    assert text not in " ".join(list_lines(stored_run))
    assert text in (stored_run.path / "results.md").read_text()
