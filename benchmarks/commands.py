"""Measure each command's time and peak memory against a bare script that does the minimum work.

python -m benchmarks.commands [COMMAND ...]
"""

import pickle
import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from unittest.mock import patch

import numpy as np
import pandas as pd

import bench
from backends.catalog import BUILTIN
from bench.workers.messages import Job
from bench.workers.remote import RemoteModel
from benchmarks.harness import (
    SAMEFIT,
    Cost,
    make_temp_directory,
    measure_command,
    run_samefit_quietly,
)

REPEATS = 3
ENCODE_SOURCE = """
import sys, numpy as np, pandas as pd
from sklearn import compose, impute, linear_model, metrics, model_selection, pipeline, preprocessing
frame = pd.read_csv(sys.argv[1])
y = frame.pop("y").to_numpy()
numbers = pipeline.make_pipeline(impute.SimpleImputer(), preprocessing.StandardScaler())
one_hot = preprocessing.OneHotEncoder(sparse_output=False)
encoder = compose.make_column_transformer((one_hot, ["town", "plan"]), remainder=numbers)
"""
SPLIT_SOURCE = """
train, test, y_train, y_test = model_selection.train_test_split(frame, y, test_size=0.3)
X, X_test = encoder.fit_transform(train), encoder.transform(test)
"""
BARE_SCRIPTS = {
    "run": f"""{ENCODE_SOURCE}{SPLIT_SOURCE}
for _ in range(7):
    model = linear_model.LinearRegression().fit(X, y_train)
metrics.r2_score(y_test, model.predict(X_test)), metrics.r2_score(y_train, model.predict(X))
""",
    "describe": """
import sys, pandas as pd
frame = pd.read_csv(sys.argv[1])
print(frame.describe(include="all"), frame.select_dtypes("number").corrwith(frame.y))
""",
    "fit": f"""{ENCODE_SOURCE}
from backends import Recipe, Task
from backends.numpy_net import NumpyNet
X = encoder.fit_transform(frame)
model = NumpyNet(Task(), Recipe(batch_size=256, epochs=2)).fit(X, y)
metrics.r2_score(y, model.predict(X))
np.savez(sys.argv[1] + ".npz", *model.weights[0])
""",
    "predict": """
import sys, numpy, pyarrow.csv as csv
table = csv.read_csv(sys.argv[1])
X, W, v = (numpy.ones(shape, "float32") for shape in [(table.num_rows, 30), (30, 100), 100])
for start in range(0, len(X), 8192):
    numpy.maximum(X[start : start + 8192] @ W + v, 0) @ v
csv.write_csv(table.select(["y"]), sys.argv[1] + ".out")
""",
    "run --measure predict": f"""{ENCODE_SOURCE}{SPLIT_SOURCE}
from backends import Recipe, Task
from backends.architectures import mlp
from backends.numpy_net import NumpyNet
model = NumpyNet(Task(), Recipe(mlp([100]), batch_size=256, epochs=2)).fit(X, y_train)
metrics.r2_score(y_test, model.predict(X_test)), metrics.r2_score(y_train, model.predict(X))
import time
end = time.perf_counter() + 6 * 0.02
while time.perf_counter() < end:
    model.predict(X_test[:1])
""",
    "scripts": """
import subprocess, sys
for script in sys.argv[1:]:
    subprocess.run([sys.executable, script], check=True)
""",
    "report": """
import sys, pandas as pd, matplotlib.figure
records = pd.read_json(sys.argv[1] + "/records.jsonl", lines=True)
records.to_csv(sys.argv[1] + "/bare.csv")
figure = matplotlib.figure.Figure()
figure.add_subplot().plot(records.timing.str["first_s"])
figure.savefig(sys.argv[1] + "/bare.svg")
""",
    "compare": """
import sys, pandas as pd
old, new = (pd.read_json(f + "/records.jsonl", lines=True) for f in sys.argv[1:])
old, new = (each.timing.str["rounds"].map(sorted).str[3] for each in (old, new))
print(new / old)
""",
    "check": """
import sys, pickle, pkgutil
backend, fits = pickle.load(open(sys.argv[1], "rb"))
for task, recipe, X, y, repeats in fits:
    model = pkgutil.resolve_name(backend)(task, recipe)
    for _ in range(repeats):
        model.fit(X, y)
    if repeats > 1:
        model.predict(X)
""",
    "list": """
import click, rich.console, rich.table, importlib.metadata as m
print([m.version(name) for name in ("numpy", "scikit-learn")], m.entry_points(group="x"))
""",
}
USER_SCRIPT_TEMPLATE = f"""{ENCODE_SOURCE.replace("sys.argv[1]", "{table!r}")}{SPLIT_SOURCE}
from sklearn.neural_network import MLPRegressor
model = MLPRegressor(hidden_layer_sizes=(32,), max_iter=2, learning_rate_init={{rate}})
print(model.fit(X, y_train / 100).score(X_test, y_test / 100))
"""
PYTEST_TEMPLATES = {
    "samefit": """
def test_fit(samefit):
    samefit("sklearn-linear", data={table!r}, target="y", repeats=6)
""",
    "bare": f"""{ENCODE_SOURCE.replace("sys.argv[1]", "{table!r}")}{SPLIT_SOURCE}
def test_fit(benchmark):
    benchmark.pedantic(linear_model.LinearRegression().fit, (X, y_train), rounds=6, warmup_rounds=1)
""",
}

Comparison = tuple[str, list[object], list[object]]
"""A name, SameFit's command, and the equivalent bare command."""


def write_synthetic_table(row_count: int) -> Path:
    rng = np.random.default_rng(row_count)
    frame = pd.DataFrame(rng.gamma(2, 30, (row_count, 12)).round(2)).add_prefix("x")
    frame["town"] = rng.choice([f"town {letter}" for letter in "abcdefghijklmno"], row_count)
    frame["plan"] = rng.choice(["basic", "plus", "family"], row_count)
    frame["y"] = (frame.x0 * np.sqrt(frame.x1) + rng.normal(0, 90, row_count)).round(1)
    frame.loc[rng.random(row_count) < 0.03, "x2"] = np.nan
    frame.to_csv(path := make_temp_directory() / "table.csv", index=False)
    return path


def make_bare_command(name: str, *arguments: object) -> list[object]:
    return [sys.executable, "-c", BARE_SCRIPTS[name], *arguments]


def generate_table_comparisons(row_count: int) -> Iterator[Comparison]:
    table = write_synthetic_table(row_count)
    data, model = ["--data", table, "--target", "y"], table.with_name("model")
    bare_run, bare_fit = make_bare_command("run", table), make_bare_command("fit", table)
    run_flags = ["--repeats", 6, "--out", make_temp_directory]
    yield "run", [*SAMEFIT, "run", *data, "--backends", "sklearn-linear", *run_flags], bare_run
    call = f"bench.run(data=pd.read_csv({str(table)!r}), target='y', backends='sklearn-linear',"
    script = f"import sys, bench, pandas as pd; {call} repeats=6, out=sys.argv[1])"
    yield "bench.run", [sys.executable, "-c", script, make_temp_directory], bare_run
    yield "describe", [*SAMEFIT, "describe", *data], make_bare_command("describe", table)
    schedule = ["--batch-size", 256, "--epochs", 2]
    yield "fit", [*SAMEFIT, "fit", *data, *schedule, "--out", model], bare_fit
    predict = [*SAMEFIT, "predict", model, table, "--out", table.with_name("predictions.csv")]
    yield "predict", predict, make_bare_command("predict", table)
    onnx = ["--out", table.with_name("model.onnx")]
    yield "fit, to ONNX", [*SAMEFIT, "fit", *data, *schedule, *onnx], bare_fit
    name, flags = "run --measure predict", [*data, *schedule, "--backends", "numpy", *run_flags]
    yield name, [*SAMEFIT, *name.split(), *flags], make_bare_command(name, table)
    yield from generate_script_comparisons(table)
    test_files = {variant: table.with_name(f"test_{variant}.py") for variant in PYTEST_TEMPLATES}
    for variant, file in test_files.items():
        file.write_text(PYTEST_TEMPLATES[variant].format(table=str(table)))
    pytest = [sys.executable, "-m", "pytest"]
    yield "pytest-benchmark", [*pytest, test_files["samefit"]], [*pytest, test_files["bare"]]


def generate_script_comparisons(table: Path) -> Iterator[Comparison]:
    a, b = table.with_name("a.py"), table.with_name("b.py")
    for script, rate in [(a, 0.001), (b, 0.01)]:
        script.write_text(USER_SCRIPT_TEMPLATE.format(table=str(table), rate=rate))
    output = ["--out", make_temp_directory]
    yield "diff", [*SAMEFIT, "diff", a, b, *output], make_bare_command("scripts", a, b)
    command = [*SAMEFIT, "run", "--script", a, "--backends", "numba", "--repeats", 6, *output]
    yield "run --script", command, make_bare_command("scripts", *[a] * 6)


def generate_stored_run_comparisons(case_count: int) -> Iterator[Comparison]:
    path = run_samefit_quietly(
        data="breast-cancer",
        model="linear",
        epochs=1,
        repeats=6,
        backends="baseline" if case_count > 100 else "numpy,sklearn-linear,baseline",
        grid={"seed": range(case_count)},
    ).path
    yield "report", [*SAMEFIT, "report", path], make_bare_command("report", path)
    yield "compare", [*SAMEFIT, "compare", path, path], make_bare_command("compare", path, path)


def record_check_fits(backend: str) -> Path:
    """Pickle the fits that `check` runs on `backend`, and return the file's path.

    A timed job counts as two fits, one cold and one warm.
    """
    fits, load = [], RemoteModel.load

    def record_job_and_load(model: RemoteModel, job: Job) -> None:
        X, y = (np.load(each) if isinstance(each, str) else each for each in (job.X, job.y))
        fits.append((job.task, job.recipe, X, y, 1 if job.y_mirror is None else 2))
        load(model, job)

    with patch.object(RemoteModel, "load", record_job_and_load):
        bench.check(backend)
    file = make_temp_directory() / "fits"
    file.write_bytes(pickle.dumps((BUILTIN[backend].target, fits)))
    return file


def is_benchmark_selected(name: str) -> bool:
    return not sys.argv[1:] or name in sys.argv


def compare_command_costs(size: str, name: str, *commands: list[object]) -> None:
    """Run `commands` interleaved, and print their time and peak memory as a Markdown row."""

    def measure_once(command: list[object]) -> Cost:
        # A callable argument gives each repeat a new output directory.
        return measure_command(*(each() if callable(each) else each for each in command))

    if not is_benchmark_selected(name):
        return
    rounds = [[measure_once(command) for command in commands] for _ in range(REPEATS)]
    samefit, bare = (
        Cost(median(c.seconds for c in costs), max(c.peak_mb for c in costs))
        for costs in zip(*rounds, strict=True)
    )
    print(
        f"| `{name}` | {size} | {samefit.seconds:.2f} | {bare.seconds:.2f} | "
        f"{samefit.seconds / bare.seconds:.1f}x | {samefit.peak_mb:.0f} | {bare.peak_mb:.0f} | "
        f"{samefit.peak_mb / bare.peak_mb:.1f}x |",
        flush=True,
    )


if __name__ == "__main__":
    for row_count in (700, 1_000_000):
        for comparison in generate_table_comparisons(row_count):
            compare_command_costs(f"{row_count:,} rows", *comparison)
    for case_count in (
        (2, 1000) if is_benchmark_selected("report") or is_benchmark_selected("compare") else ()
    ):
        for comparison in generate_stored_run_comparisons(case_count):
            compare_command_costs(f"{case_count:,} cases", *comparison)
    for backend in ("numpy", "jax") if is_benchmark_selected("check") else ():
        bare_command = make_bare_command("check", record_check_fits(backend))
        compare_command_costs(backend, "check", [*SAMEFIT, "check", backend], bare_command)
    compare_command_costs("", "list", [*SAMEFIT, "list"], make_bare_command("list"))
