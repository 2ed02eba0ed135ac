"""Time loading a CSV file into encoded arrays, against pandas and scikit-learn.

    python -m benchmarks.reading [--rows 1000000] [--repeats 3]

Both readers load one file of 20 mixed features and a target, split it, impute missing values, scale
it and one-hot encode it to float32. Each run has a new process, and imports are untimed. Peak
memory is the increase in RSS after the imports.
"""

import argparse
import json
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

Reader = Callable[[str], int]  # takes a path, and returns the encoded features' size in bytes


def write_synthetic_table(path: str, row_count: int) -> None:
    import numpy as np
    import pyarrow as pa
    import pyarrow.csv

    rng = np.random.default_rng(0)
    columns = {}
    for i in range(10):
        is_missing = rng.random(row_count) < (0.02 if i < 3 else 0)
        columns[f"amount{i}"] = pa.array(rng.normal(50, 20, row_count).round(4), mask=is_missing)
    for i in range(4):
        columns[f"count{i}"] = pa.array(rng.poisson(5 * 4**i, row_count))
    for i, size in enumerate((2, 3, 5, 8, 12, 20)):
        categories = pa.array([f"kind {chr(97 + level)}" for level in range(size)])
        is_missing = rng.random(row_count) < (0.02 if i < 2 else 0)
        columns[f"category{i}"] = categories.take(
            pa.array(rng.integers(size, size=row_count), mask=is_missing)
        )
    columns["y"] = pa.array(rng.normal(size=row_count).round(4))
    pyarrow.csv.write_csv(pa.table(columns), path, pyarrow.csv.WriteOptions(quoting_style="none"))


def make_samefit_reader() -> Reader:
    # SameFit imports this lazily. Import it here, so that it is untimed for both readers.
    import sklearn.model_selection  # noqa: F401

    from bench.data.problem import extract_features_and_target
    from bench.data.read.load import load_table
    from bench.data.split import make_split
    from bench.options.data import ProblemOptions, ReadOptions, SplitOptions

    def read_and_encode_table(path: str) -> int:
        table = load_table(path, ReadOptions())
        problem = extract_features_and_target(table, ProblemOptions(target="y"))
        arrays = make_split(problem, SplitOptions(), 0, "float32")
        return arrays.X_train.nbytes + arrays.X_test.nbytes

    return read_and_encode_table


def make_pandas_reader() -> Reader:
    import numpy as np
    import pandas as pd
    from sklearn.compose import ColumnTransformer
    from sklearn.impute import SimpleImputer
    from sklearn.model_selection import train_test_split
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    def read_and_encode_table(path: str) -> int:
        frame = pd.read_csv(path).drop(columns="y")
        train, test = train_test_split(frame, test_size=0.3, random_state=0)
        numeric_columns = frame.select_dtypes("number").columns
        one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False, dtype=np.float32)
        encoder = ColumnTransformer(
            [("numbers", make_pipeline(SimpleImputer(), StandardScaler()), numeric_columns)],
            remainder=one_hot,
        )
        X_train = encoder.fit_transform(train).astype(np.float32)
        return X_train.nbytes + encoder.transform(test).astype(np.float32).nbytes

    return read_and_encode_table


def get_peak_rss_bytes() -> int:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else peak * 1024


def measure_table_reader(reader_name: str, path: str) -> None:
    read = {"samefit": make_samefit_reader, "pandas": make_pandas_reader}[reader_name]()
    initial_peak, start_time = get_peak_rss_bytes(), time.perf_counter()
    array_bytes = read(path)
    print(
        json.dumps(
            [time.perf_counter() - start_time, get_peak_rss_bytes() - initial_peak, array_bytes]
        )
    )


def run_in_subprocess(*arguments: str) -> str:
    command = [sys.executable, "-m", "benchmarks.reading", "--child", *arguments]
    return subprocess.check_output(command, cwd=Path(__file__).parents[1], text=True)


def compare_table_readers(row_count: int, repeats: int) -> float:
    """Print both readers' time and memory at `row_count` rows, and return SameFit's median time."""
    runs: dict[str, list[list[float]]] = {"samefit": [], "pandas": []}
    with tempfile.TemporaryDirectory() as directory:
        path = str(Path(directory, "table.csv"))
        # Write in a child process: the readers would inherit this process's peak RSS.
        run_in_subprocess("write", path, "--rows", str(row_count))
        for _ in range(repeats):
            for reader_name, results in runs.items():
                results.append(json.loads(run_in_subprocess(reader_name, path)))
    medians = {}
    for reader_name, results in runs.items():
        seconds, peaks, sizes = zip(*results, strict=True)
        medians[reader_name] = statistics.median(seconds)
        print(
            f"{row_count:>10,} rows  {reader_name:8} {medians[reader_name]:6.2f} s "
            f"({min(seconds):.2f} to {max(seconds):.2f})  peak {max(peaks) / 1e6:6.0f} MB, "
            f"{max(peaks) / sizes[0]:.1f} x the {sizes[0] / 1e6:.0f} MB of arrays"
        )
    print(f"{'':17}samefit takes {medians['samefit'] / medians['pandas']:.2f} of the time")
    return medians["samefit"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.child is None:
        small_seconds, large_seconds = (
            compare_table_readers(row_count, arguments.repeats)
            for row_count in (arguments.rows // 10, arguments.rows)
        )
        print(f"With 10x the rows, samefit takes {large_seconds / small_seconds:.1f}x as long.")
    elif arguments.child[0] == "write":
        write_synthetic_table(arguments.child[1], arguments.rows)
    else:
        measure_table_reader(*arguments.child)


if __name__ == "__main__":
    main()
