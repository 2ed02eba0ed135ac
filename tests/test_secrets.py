"""A run's directory contains no value of a dropped or identifier column, and no credential."""

import json
import zipfile
from pathlib import Path

import pandas as pd
import pytest

import bench
from bench.redaction import redact_arguments, redact_log, redact_text

SCRIPT = """
import os, sys, warnings, numpy as np
from sklearn.neural_network import MLPRegressor
print(sys.argv, os.environ["HUB_TOKEN"])
warnings.warn(f"Logging in with {sys.argv[2]}")
X = np.random.default_rng(0).normal(size=(64, 3))
password = "zsecret-in-source"; model = MLPRegressor(learning_rate_init=float(sys.argv[3]))
model.set_params(random_state=0).fit(X, X[:, 0])
"""


def read_directory(directory):
    files = [file for file in Path(directory).rglob("*") if file.is_file()]
    archives = [zipfile.ZipFile(file) for file in files if file.suffix == ".npz"]
    members = [each.read(name) for each in archives for name in each.namelist()]
    content = b"".join([*map(Path.read_bytes, files), *members])
    return content.replace(b"\0", b"").decode(errors="replace").lower()


@pytest.mark.parametrize(
    "options",
    [{"drop": "name,notes,card_number,salary"}, {"features": "name,age"}, {"drop": "salary"}],
)
def test_no_value_of_a_dropped_or_identifying_column_is_stored(run, options):
    rows = range(60)
    pd.DataFrame(
        {
            "name": [f"Zsecret{n}" for n in rows],
            "notes": [f"a zsecret note on visit {n}" for n in rows],
            "card_number": [4000987654320000 + 137 * n for n in rows],
            "salary": [987654.25] * 59 + [987654.5],
            "age": [20 + n * 7 % 50 for n in rows],
            "bill": [n * 31 % 97 + 0.5 for n in rows],
        }
    ).to_csv("people.csv", index=False)
    base_options = {"data": "people.csv", "target": "bill", "backends": "numpy,sklearn-linear"}
    stored = read_directory(run(**base_options, no_report=False, predictions=True, **options).path)
    assert "card_number" in stored and "salary" in stored
    assert [
        each for each in ("zsecret", "987654", "4.001e+15", "9.877e+05") if each in stored
    ] == []


@pytest.mark.parametrize(
    ("command_line", "expected"),
    [
        ("--api-key X --epochs 5", "--api-key *** --epochs 5"),
        (
            "--hf_token=X wandb.apiKey=X -password X",
            "--hf_token=*** wandb.apiKey=*** -password ***",
        ),
        ("--db postgres://me:X@host/db", "--db postgres://me:***@host/db"),
        ("--url https://host/?access_token=X&n=1", "--url https://host/?access_token=***&n=1"),
        (
            "--api-keys X X --dbpass X --key2 X -n 1",
            "--api-keys *** *** --dbpass *** --key2 *** -n 1",
        ),
        ("--db Uid=me;Pwd=X;x=1 --opt=api_key=X", "--db Uid=me;Pwd=***;x=1 --opt=api_key=***"),
        ("https://X@host/r pg://me:X@X@host", "https://***@host/r pg://me:***@host"),
        ("--no-auth -e --use-token --max-tokens 5 --tokenizer bert --monkey 1 --passes 3", None),
    ],
)
def test_arguments_are_redacted_by_their_names(command_line, expected):
    assert " ".join(redact_arguments(command_line.split())) == (expected or command_line)


def test_redact_log_removes_secrets_and_keeps_short_values():
    arguments = [
        "--sort-key",
        "loss",
        "--password",
        "a\\long-one",
        "-H",
        "Authorization: Bearer abcdefgh",
    ]
    redacted = redact_log(f"{arguments} loss 0.5 with abcdefgh", arguments)
    assert redacted == f"{redact_arguments(arguments)} loss 0.5 with ***"
    assert redacted.count("***") == 4


def test_redact_text_removes_only_the_secrets_in_source_code():
    line = 'login(api_key="X", name="me"); os.environ["HF_TOKEN"] = \'X\''
    assert redact_text(line) == line.replace("X", "***")


@pytest.mark.parametrize("command", ["run", "diff"])
def test_a_scripts_secrets_are_neither_printed_nor_stored(cli, monkeypatch, command):
    monkeypatch.setenv("HUB_TOKEN", "zsecret-in-environment")
    Path("train.py").write_text(SCRIPT)
    script = "train.py --api-key zsecret-argument"
    if command == "run":
        result = cli("run --backends numpy --repeats 1 --out out --script", f"{script} 0.1")
    else:
        result = cli("diff --out out", f"{script} 0.1", f"{script} 0.01", status=1)
    all_output = read_directory("out") + result.stdout + result.stderr
    assert "--api-key" in all_output and "zsecret" not in all_output


def test_a_secret_parameter_reaches_its_backend_and_is_required_to_resume(run, work_directory):
    Path("mine.py").write_text(
        "from backends.baseline import Baseline\n"
        "def make(task, api_key):\n    assert api_key == 'z' + 'secret'\n    return Baseline(task)"
    )
    params = json.dumps({"mine:make": {"api_key": "zsecret"}})
    result = run(backends="mine:make", params=params, no_report=False)
    assert [record.status for record in result.records] == ["ok"]
    assert "zsecret" not in read_directory(result.path)
    (result.path / "records.jsonl").unlink()
    with pytest.raises(bench.InputError, match="`params`"):
        bench.run(resume=result.path)
    [record] = bench.run(resume=result.path, params=params, quiet=True).records
    assert (record.backend, record.status) == ("mine:make", "ok")
