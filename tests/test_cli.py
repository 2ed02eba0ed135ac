import csv
import io
import json
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

from bench.machine import get_machine

FAST_FLAGS = "--repeats 1 --epochs 2 --no-report"
FRAMEWORKS = {"torch", "tensorflow", "keras", "jax", "numba"}
DOCUMENTED_COLUMNS = """
    dataset task model backend device status reason n_train n_test n_features steps
    r2 rmse mae train_r2 accuracy precision recall f1 f2 roc_auc average_precision log_loss parity
    parity_error startup_s first_fit_s fit_s fit_s_low fit_s_high epoch_s step_us predict_s
    predict_row_us peak_mb"""


def run_and_list_imports(line):
    command = [sys.executable, "-X", "importtime", "-m", "bench", *line.split()]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    lines = (line for line in process.stderr.splitlines() if line.startswith("import time"))
    return {line.rpartition("|")[2].strip().partition(".")[0] for line in lines}, process.stdout


@pytest.mark.slow
def test_the_quick_suite_has_parity_and_the_main_process_imports_no_framework(work_directory):
    modules, stdout = run_and_list_imports("run --repeats 1 --out run")
    assert "sklearn" in modules and not modules & FRAMEWORKS
    rows = list(csv.DictReader((work_directory / "run/results.csv").open()))
    assert set(DOCUMENTED_COLUMNS.split()) <= rows[0].keys()
    assert [row["status"] for row in rows] == ["ok"] * 18
    assert [row["parity"] for row in rows] == (["same"] * 6 + ["own"] * 3) * 2
    assert all(100 <= int(row["steps"]) <= 200 for row in rows if row["steps"])
    assert max(map(len, stdout.splitlines())) <= 100
    assert "| tf-eager |" in (work_directory / "run/results.md").read_text()
    assert (work_directory / "run/report.html").stat().st_size < 2_000_000


@pytest.mark.parametrize(
    ("line", "first_line"),
    [
        ("--help", "Usage: python -m bench [OPTIONS] COMMAND [ARGS]..."),
        ("run --help", "Usage: python -m bench run [OPTIONS] [SUITE]"),
        ("list", "Backends"),
    ],
)
def test_help_and_list_import_no_heavy_library(line, first_line):
    modules, stdout = run_and_list_imports(line)
    assert stdout.splitlines()[0] == first_line
    assert not modules & {"pandas", "sklearn", "matplotlib", *FRAMEWORKS}


def test_list_shows_the_version_of_each_backends_framework(cli):
    rows = {cells[0]: cells for cells in map(str.split, cli("list").stdout.splitlines()) if cells}
    assert rows["keras"][2] == version("keras") != version("tensorflow") == rows["tf-xla"][2]


def test_windows_is_rejected_with_one_line():
    code = (
        "import sys, runpy; sys.platform = 'win32'; runpy.run_module('bench', run_name='__main__')"
    )
    process = subprocess.run([sys.executable, "-c", code, "run"], capture_output=True, text=True)
    assert process.returncode == 2
    assert process.stderr == "SameFit requires Linux or macOS. On Windows, run it inside WSL.\n"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run --backends troch", "Did you mean 'torch'"),
        ("run --data bostn", "Did you mean 'boston'"),
        ("run --data boston --target MEDW", "Did you mean 'MEDV'"),
        ("run quik", "Did you mean 'quick'"),
        ("run tutorials --only 9z", "Unknown case '9z'"),
        ("run --data boston --init zeros", "hidden layers zero gradients"),
        ("run --data boston --lr fast", "--lr cannot be 'fast'"),
        ("run --data boston --metric f1", "does not apply to boston"),
        ("run --data boston --reach 0.5 --test-size 0", "leaves none"),
        ("run --backends torch@nowhere/python", "no Python interpreter"),
        ("run --resume .", "no run.json"),
    ],
)
def test_invalid_input_exits_with_2_and_writes_nothing(cli, work_directory, line, message):
    process = cli(line, status=2)
    error_line = process.stderr.splitlines()[-1]
    assert error_line.startswith("Error: ") and message in error_line
    assert (process.stdout, list(work_directory.iterdir())) == ("", [])


@pytest.mark.skipif(bool(get_machine().gpu), reason="this machine has a GPU")
def test_cuda_without_a_gpu_is_an_error(cli):
    assert "no CUDA GPU" in cli("run --device cuda", status=2).stderr


def test_json_and_csv_print_only_results_to_standard_output(cli):
    line = f"run --data boston --backends sklearn-linear {FAST_FLAGS} --format"
    [row] = json.loads(cli(line, "json").stdout)
    assert row["r2"] == pytest.approx(0.673383, abs=1e-6)
    [row] = csv.DictReader(io.StringIO(cli(line, "csv", "--categorical", "CHAS,RAD").stdout))
    assert float(row["r2"]) == pytest.approx(0.678974, abs=1e-6)


def test_a_failed_backend_exits_with_1(cli):
    stdout = cli(
        f"run --data boston --backends faulty:Raises {FAST_FLAGS} --out run", status=1
    ).stdout
    [row] = csv.DictReader(Path("run/results.csv").read_text().splitlines())
    assert row["status"] == "failed" and "out of cheese" in row["reason"]
    assert row["reason"] in " ".join(stdout.split())


def test_names_are_escaped_in_every_output_format(cli, work_directory):
    rows = "".join(f"{n % 7},{n % 5},{n * 1.5}\n" for n in range(40))
    (work_directory / "=cmd().csv").write_text("[red]a|b,<b>\x1b[2J,y\n" + rows)
    process = cli(
        f"run --data =cmd().csv --target y --backends sklearn-linear {FAST_FLAGS} --out run"
    )
    assert "[red]a|b" in cli("describe --data =cmd().csv").stdout
    assert "\x1b" not in process.stdout + process.stderr
    assert next(csv.DictReader((work_directory / "run/results.csv").open()))["dataset"].startswith(
        "'=cmd()"
    )
    markdown = (work_directory / "run/results.md").read_text()
    assert r"\[red\]a\|b" in markdown and r"\<b\>" in markdown


def test_describe_shows_each_columns_type_and_statistics(cli, work_directory):
    stdout = cli("describe --data diamonds --html page.html").stdout
    rows = {cells[0]: cells[1:] for cells in map(str.split, stdout.splitlines()) if cells}
    assert rows["53,940"][0] == "rows,"
    assert rows["carat"][1:-1] == ["0", "0.798", "±0.474", "0.2,", "0.7,", "5.01", "0.92"]
    assert (rows["cut"][-2:], rows["price"][-1]) == (["Ideal", "one-hot"], "target")
    assert "carat" in (work_directory / "page.html").read_text()


def test_report_regenerates_its_files_from_the_run_directory(cli, run):
    path = run(backends="numpy").path
    before = (path / "results.csv").read_text()
    (path / "results.csv").unlink()
    cli("report", path)
    assert (path / "results.csv").read_text() == before
    assert (path / "report.html").exists()


def test_json_output_explains_a_failed_run_on_standard_error(cli):
    line = "run --data boston --backends faulty:Raises --no-report --format json"
    process = cli(line, status=1)
    assert [row["status"] for row in json.loads(process.stdout)] == ["failed"]
    assert "faulty:Raises: failed: ZeroDivisionError: out of cheese" in process.stderr.splitlines()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run --only x", "--only selects cases of a suite by name, but no case here has a name."),
        (
            'run --backends numpy --params {"numpy":{"a":1}}',
            "numpy takes no --params: the recipe options configure it.",
        ),
        (
            "run --measure predict --seeds 2",
            "--seeds applies to training, and not to --measure predict.",
        ),
    ],
)
def test_an_inapplicable_option_is_named(cli, arguments, message):
    assert cli(arguments, "--data", "boston", status=2).stderr == f"Error: {message}\n"
