"""A traced script does what it does alone, once, and ends when SameFit does."""

import json
import os
import runpy
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import bench

SCRIPTS = runpy.run_path(str(Path(__file__).parents[1] / "fixtures/side_effects.py"))
LIGHT, HEAVY, SKLEARN, TORCH = map(SCRIPTS.get, ("LIGHT", "HEAVY", "SKLEARN", "TORCH"))
SAMEFIT = [sys.executable, "-m", "bench"]
RUN = [*SAMEFIT, "run", "--backends", "numpy", "--threads", "1", "--no-report", "--script"]
# These cannot be replayed, and still run as they do alone.
UNSUPPORTED = {"keras loads, and trains on"}


def read_files(directory):
    """A saved model may hold a date, so each script also writes what it predicts once loaded."""
    files = (file for file in directory.iterdir() if file.is_file())
    return {f.name: f.read_text() if f.suffix == ".txt" else f.stat().st_size > 0 for f in files}


@pytest.mark.parametrize(
    "name", [*LIGHT, *(pytest.param(n, marks=pytest.mark.slow) for n in HEAVY)]
)
def test_a_script_leaves_the_same_files_traced_as_alone(work_directory, name):
    outcomes = {}
    for side, command in {"alone": [sys.executable], "traced": RUN}.items():
        (directory := work_directory / side).mkdir()
        (directory / "train.py").write_text((LIGHT | HEAVY)[name])
        done = subprocess.run(
            [*command, "train.py"], input="5\nrest", capture_output=True, text=True, cwd=directory
        )
        status = 3 if side == "traced" and name in UNSUPPORTED else 0
        assert done.returncode == status, done.stdout + done.stderr
        outcomes[side] = read_files(directory)
    assert outcomes["traced"] == outcomes["alone"] and len(outcomes["alone"]) > 1


@pytest.mark.parametrize("is_pipe", [True, False])
def test_both_sides_of_a_diff_read_all_input_and_draw_their_own_names(work_directory, is_pipe):
    script = f"{SKLEARN}import random; save(f'{{random.getrandbits(60)}}.out', sys.stdin.read())"
    Path("train.py").write_text(script)
    Path("input").write_text("one\ntwo")
    with Path("input").open() as file:
        stdin = {"input": file.read(), "text": True} if is_pipe else {"stdin": file}
        subprocess.run([*SAMEFIT, "diff", "train.py", "train.py"], check=True, **stdin)
    assert [file.read_text() for file in work_directory.glob("*.out")] == ["one\ntwo\n"] * 2


def test_more_runs_are_announced_and_logged_and_the_current_version_is_last(cli, work_directory):
    script = f"{SKLEARN}save('runs.txt', 'VERSION'); print('I am VERSION')"
    Path("train.py").write_text(script.replace("VERSION", "old"))
    git = ["git", "-c", "user.name=x", "-c", "user.email=x@example.org"]
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "Train"]):
        subprocess.run([*git, *words], check=True)
    Path("train.py").write_text(script.replace("VERSION", "new"))
    done = cli("run --script train.py --against HEAD --repeats 2 --backends numpy --out out")
    assert "Running train.py 5 times." in done.stderr
    assert Path("runs.txt").read_text().split() == ["new", "new", "old", "old", "new"]
    logs = {
        log.stem: log.read_text().split()[-1] for log in work_directory.glob("out/logs/script*")
    }
    assert logs == {"script": "new"} | {
        f"script-{v}-{n}": v for v in ("old", "new") for n in (1, 2)
    }


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_a_signal_reaches_the_scripts_handler_and_no_script_outlives_samefit(
    wait_until, work_directory, number
):
    Path("train.py").write_text(
        """
import os, signal, sys, time
for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
    signal.signal(number, lambda number, _: sys.exit(open("handled", "w").write(str(number))))
open("pid.part", "w").write(str(os.getpid())); os.rename("pid.part", "pid")
while True:
    time.sleep(0.01)
"""
    )

    def reset_signals():
        for each in (signal.SIGINT, signal.SIGHUP):
            signal.signal(each, signal.SIG_DFL)

    parent = subprocess.Popen([*RUN, "train.py"], preexec_fn=reset_signals)
    wait_until(Path("pid").exists)
    parent.send_signal(number)
    assert parent.wait() == (130 if number in (signal.SIGINT, signal.SIGTERM) else -number)
    wait_until(lambda: is_gone(int(Path("pid").read_text())))
    if number != signal.SIGKILL:
        assert Path("handled").read_text() == str(int(number))


@pytest.mark.parametrize(
    ("ending", "cause"),
    [
        ("os._exit(3)", "it exited with status 3"),
        ("os.abort()", "it was ended by a signal: Abort"),
        ("os.execv('/bin/sh', ['sh', '-c', ':'])", "it ended without running Python's exit"),
    ],
)
def test_a_script_that_ends_badly_is_told_the_cause(work_directory, ending, cause):
    Path("train.py").write_text(SKLEARN + ending)
    with pytest.raises(bench.InputError, match=f"train.py failed: {cause}"):
        bench.run(script="train.py", quiet=True)


def test_a_prompt_shows_on_the_terminal(work_directory):
    Path("train.py").write_text(f"{SKLEARN}save('log.txt', input('epochs? '))")
    terminal, device = os.openpty()
    parent = subprocess.Popen([*RUN, "train.py"], stdin=device)
    assert os.read(terminal, 100) == b"epochs? "
    os.write(terminal, b"5\n")
    assert parent.wait() == 0 and Path("log.txt").read_text() == "5\n"


@pytest.mark.slow
@pytest.mark.parametrize(("epochs", "includes_tracing"), [(2, True), (9, False)])
def test_a_loop_is_traced_for_two_epochs_and_all_of_its_steps_count(cli, epochs, includes_tracing):
    probe = "print(torch.overrides.has_torch_function((X,)), file=open('traced.txt', 'a'))"
    Path("train.py").write_text(f"{TORCH}for _ in train(range({epochs})): {probe}")
    printed = cli("run --script train.py --backends numpy --out out").stdout
    assert Path("traced.txt").read_text().split() == ["True"] + ["False"] * (epochs - 1)
    [numpy, _] = bench.load("out").records
    assert (numpy.training.steps, numpy.shape.n_train, numpy.parity) == (8 * epochs, 128, "same")
    assert ("includes tracing" in " ".join(printed.split())) == includes_tracing


@pytest.mark.slow
def test_waiting_for_a_loader_counts_as_fetching(cli):
    """The script waits twice as long as its imports took, however busy the machine is."""
    Path("train.py").write_text(
        f"""import time; start = time.time()
{TORCH}
pause = time.time() - start
class Rows(torch.utils.data.Dataset):
    def __len__(self): return 128
    def __getitem__(self, index): return time.sleep(pause / 256) or (X[index], y[index])
for epoch in range(4):
    for x, truth in torch.utils.data.DataLoader(Rows(), 16):
        optimizer.zero_grad(); nn.functional.mse_loss(model(x), truth).backward(); optimizer.step()
"""
    )
    cli("run --script train.py --backends numpy --out out")
    phases = json.loads(Path("out/run.json").read_text())["script"]["phases"]
    assert max(phases, key=phases.get) == "fetching batches"


@pytest.mark.slow
@pytest.mark.parametrize("seed", ["", "random.seed(7)"])
def test_diff_fixes_the_seeds_of_keras_unless_the_script_sets_its_own(work_directory, seed):
    Path("train.py").write_text(
        f"""import random; {seed}
import keras, numpy as np
model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])
print(model.get_weights()[0].ravel(), file=open("weights.txt", "a"))
print(random.random(), file=open("draws.txt", "a"))
model.compile("sgd", "mse"); model.fit(np.random.rand(40, 2), np.random.rand(40), epochs=2)
"""
    )
    if seed:
        subprocess.run([sys.executable, "train.py"], check=True)
    assert bench.diff("train.py", "train.py").verdict == "same"
    weights, draws = ({*Path(f"{n}.txt").read_text().splitlines()} for n in ("weights", "draws"))
    assert (len(weights), len(draws)) == (1, 1 if seed else 2)
