"""`diff` and `run --script`, as users call them."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

import bench

MANUAL = (Path(__file__).parents[2] / "docs/scripts.md").read_text()
ORIGINAL, PORT = re.findall(r"```python\n(.*?)```", MANUAL, re.S)
SCRIPT_WITH_ARGUMENT = "import sys\n" + ORIGINAL.replace(
    "alpha=0", "learning_rate_init=float(sys.argv[1])"
)
CONVOLUTION_SCRIPT = PORT.replace(
    "nn.Linear(10, 32)", "\n    nn.Unflatten(1, (1, 10)), nn.Conv1d(1, 4, 3), nn.Flatten()"
).replace("- y[rows]", "- y[rows, None]")
# The timing hooks read this fake clock, on which a fit takes 1 / BATCH seconds.
FAKE_CLOCK_SCRIPT = ORIGINAL.replace(
    "X, y = ",
    """import itertools, os, sys
BATCH = 32
if clock := sys.modules.get("_samefit_watch.clock"):
    clock.perf_counter = itertools.count(0, 1 / BATCH).__next__
X, y = """,
).replace("batch_size=32", "batch_size=BATCH, random_state=0")
SLOW_SCRIPT = """
import pandas as pd, torch; torch.manual_seed(0)
torch.autograd.set_detect_anomaly(True)
table = pd.DataFrame(torch.randn(400, 5).numpy())
class Rows(torch.utils.data.Dataset):
    def __len__(self):
        return len(table)
    def __getitem__(self, index):
        row = torch.tensor(table.iloc[index].to_numpy())
        return row[:-1], row[-1:]
model = torch.nn.Sequential(torch.nn.Linear(4, 16), torch.nn.Tanh(), torch.nn.Linear(16, 1))
optimizer = torch.optim.SGD(model.parameters(), 0.02, 0.9)
for epoch in range(20):
    for x, y in torch.utils.data.DataLoader(Rows(), 32, shuffle=True):
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(model(x), y).backward()
        optimizer.step()
open("runs", "a").write("x")
"""


@pytest.fixture
def write_scripts(work_directory):
    def write_files(**sources):
        for name, source in sources.items():
            (work_directory / f"{name}.py").write_text(source)

    return write_files


def collapse_whitespace(text):
    return " ".join(text.split())


@pytest.mark.slow
def test_the_manuals_port_ranks_its_broadcast_bug_first_and_matches_once_fixed(
    cli, write_scripts, work_directory
):
    write_scripts(original=ORIGINAL, port=PORT)
    result = json.loads(cli("diff original.py port.py --format json --out d", status=1).stdout)
    first, *others = result["differences"]
    assert (first["about"], first["line"], first["matters"]) == (
        "unintended broadcasting",
        13,
        True,
    )
    assert {each["about"] for each in others} == {"initial weights", "scale of the loss"}
    assert first["effect"] > max(abs(each["effect"]) for each in others)
    assert [note["about"] for note in result["notes"]] == ["where Adam adds epsilon"]
    assert "Both learning curves" in (work_directory / "d/report.html").read_text()

    init_code = "for layer in model[::2]:\n    for p in layer.parameters():\n"
    init_code += "        p.data.uniform_(-1, 1).mul_((6 / sum(layer.weight.shape)) ** 0.5)\n"
    fixed_port = PORT.replace("y[rows]) ** 2)", "y[rows, None]) ** 2 / 2)")
    write_scripts(port=fixed_port.replace("optimizer = ", init_code + "optimizer = "))
    assert "The scripts train the same way" in cli("diff original.py port.py").stdout


def test_scripts_take_arguments_and_an_interpreter(write_scripts):
    write_scripts(train=SCRIPT_WITH_ARGUMENT)
    result = bench.diff("train.py 0.01", [sys.executable, "train.py", "0.00001"])
    [difference] = result.differences
    assert (result.verdict, difference["change"]) == ("differ", "Pass learning_rate_init=0.01.")
    assert difference["effect"] > 0.3 and result.effects.gap_is_closed
    assert "ConvergenceWarning" in repr(result)


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("print(1 / 0)", "bad.py failed: ZeroDivisionError"),
        ("import sys; sys.exit('no data')", "bad.py failed: no data"),
        ("print('hello')", "bad.py trained nothing"),
        ("import time; time.sleep(60)", "bad.py took over 1 s"),
    ],
)
def test_a_script_without_a_trace_exits_with_2(cli, write_scripts, script, message):
    write_scripts(bad=script)
    timeout = 1 if "sleep" in script else 600
    assert message in cli(f"diff bad.py bad.py --timeout {timeout}", status=2).stderr


@pytest.mark.slow
def test_a_convolution_is_reported_as_unsupported_and_never_same(cli, write_scripts):
    write_scripts(
        a=CONVOLUTION_SCRIPT, b=CONVOLUTION_SCRIPT.replace("parameters())", "parameters(), 0.1)")
    )
    assert "a.py, at line 9, uses conv1d" in collapse_whitespace(
        cli("diff a.py a.py", status=3).stdout
    )
    result = json.loads(cli("diff a.py b.py --format json", status=1).stdout)
    assert [(each["about"], each["effect"]) for each in result["differences"]] == [
        ("learning rate", None)
    ]
    stdout = collapse_whitespace(cli("run --script a.py", status=3).stdout)
    assert "uses conv1d" in stdout and "imports and exit" in stdout


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        (
            "        optimizer.step()",
            "        model[0].weight.grad *= -1\n        optimizer.step()",
            "does not reproduce",
        ),
        (
            ".mean().backward()",
            ".mean().add(1e-4 * model[0].weight.abs().sum()).backward()",
            "no L2 penalty",
        ),
        ("range(10)", "range(1)", "whether it shuffles does not show"),
        ("range(10):", "range(10):\n    model[0].requires_grad_(epoch < 2)", "layer untrained"),
        ("range(10):", "range(10):\n    model[0].bias.data /= 2", "weights between steps"),
        ("optim.Adam", "optim.Adagrad", "uses adagrad"),
        ("** 2)", "** 4)", "has a loss that SameFit does not know"),
    ],
)
def test_a_script_that_cannot_be_replayed_is_unsure_with_a_reason(write_scripts, old, new, reason):
    write_scripts(a=PORT.replace(old, new))
    result = bench.diff("a.py", "a.py")
    assert result.verdict == "unsure" and reason in collapse_whitespace(repr(result))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "topic"),
    [
        ("** 2)", "** 4)", "loss function"),
        (
            "optimizer.step()",
            "optimizer.zero_grad(); optimizer.step()",
            "gradients cleared too soon",
        ),
        (
            "optimizer.step()",
            "model.zero_grad(False); optimizer.step()",
            "gradients cleared too soon",
        ),
    ],
)
def test_a_replay_failure_in_only_one_script_is_a_difference(write_scripts, old, new, topic):
    write_scripts(a=PORT, b=PORT.replace(old, new))
    assert [each["about"] for each in bench.diff("a.py", "b.py").differences] == [topic]


@pytest.mark.slow
def test_a_softmax_over_one_unit_is_reported_with_its_effect(write_scripts):
    script = """
import keras, numpy as np
X = np.random.default_rng(0).normal(size=(300, 4))
model = keras.Sequential([keras.layers.Dense(1, "sigmoid")])
model.compile(keras.optimizers.Adam(0.1), "binary_crossentropy")
model.fit(X, X[:, 0] > 0.5, epochs=4)
"""
    write_scripts(a=script, b=script.replace("sigmoid", "softmax"))
    [difference] = bench.diff("a.py", "b.py").differences
    assert difference["change"] == "End the model in a sigmoid." and difference["effect"] > 0.5


@pytest.mark.slow
def test_another_seed_for_the_split_is_within_the_noise(write_scripts):
    sampling_code = "import sys, numpy\n"
    sampling_code += "rows = numpy.random.default_rng(int(sys.argv[1])).permutation(442)[:350]\n"
    write_scripts(
        a=sampling_code
        + ORIGINAL.replace("fit(X, y)", "fit(X[rows], y[rows])").replace("=10", "=30")
    )
    for seed in range(1, 5):
        [difference] = bench.diff("a.py 0", f"a.py {seed}").differences
        assert (difference["about"], difference["matters"]) == ("rows", False)


def test_an_exception_in_a_hook_is_reported(cli, write_scripts):
    write_scripts(a=ORIGINAL.replace("X, y = ", "import newer_version\nX, y = "))
    write_scripts(
        newer_version="import sys\nsys.modules['_samefit_watch.sklearn_hooks'].Step = None"
    )
    assert "broke one of SameFit's hooks: TypeError" in collapse_whitespace(
        cli("diff a.py a.py", status=3).stdout
    )


@pytest.mark.slow
def test_a_slow_script_is_profiled_and_listed_with_the_backends(cli, write_scripts, work_directory):
    write_scripts(slow=SLOW_SCRIPT)
    stdout = collapse_whitespace(
        cli("run --script slow.py --backends numba,torch-tuned --out r").stdout
    )
    assert re.search(r"slow.py, line 9, [^:]*: Batches are fetched row by row", stdout)
    assert re.search(r"slow.py, line 3, [^:]*: Anomaly detection", stdout)
    assert "torch-tuned trains this recipe in" in stdout and "use substitutes" not in stdout
    assert (work_directory / "runs").read_text() == "x"
    frame = bench.load("r").frame().set_index("backend")
    assert frame.parity.to_dict() == {"numba": "same", "torch-tuned": "same", "slow.py": "own"}
    assert frame.steps["numba"] == 260 and frame["rank"].isna()["slow.py"]
    assert "slowest lines" in (work_directory / "r/report.html").read_text()


@pytest.mark.slow
def test_a_script_is_gated_against_a_commit(cli, write_scripts):
    write_scripts(train=FAKE_CLOCK_SCRIPT)
    git = ["git", "-c", "user.name=x", "-c", "user.email=x@example.org"]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "Train"]):
        subprocess.run([*git, *arguments], check=True)
    write_scripts(train=FAKE_CLOCK_SCRIPT.replace("BATCH = 32", "BATCH = 16"))
    line = "run --script train.py --against HEAD --fail-above 10% --backends numba --repeats 6"
    assert "That is over the --fail-above limit" in collapse_whitespace(cli(line, status=1).stdout)


@pytest.mark.slow
def test_a_script_is_gated_against_another_environment(cli, write_scripts, work_directory):
    (python := work_directory / "python").write_text(
        f'#!/bin/sh\nOLD=1 exec {sys.executable} "$@"\n'
    )
    python.chmod(0o755)
    write_scripts(
        train=FAKE_CLOCK_SCRIPT.replace("BATCH = 32", "BATCH = 32 if os.getenv('OLD') else 16")
    )
    line = "run --script train.py --against ./python --fail-above 10% --backends numpy --repeats 6"
    assert "That is over the --fail-above limit" in collapse_whitespace(cli(line, status=1).stdout)


def test_a_repeated_script_flag_is_rejected_and_repeated_lists_are_merged(cli):
    assert "given twice" in cli("run --script a.py --script b.py", status=2).stderr
    lines = cli("describe --data boston --drop B --drop RM").stdout.splitlines()
    assert [line.split()[0] for line in lines if re.match(r" .* in --drop$", line)] == ["RM", "B"]


def test_script_and_data_are_mutually_exclusive(cli, write_scripts):
    write_scripts(train=ORIGINAL)
    assert "remove --data" in cli("run --script train.py --data boston", status=2).stderr
