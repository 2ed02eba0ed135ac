"""Time `bench.predict` on one raw row against a scikit-learn pipeline with the same network."""

import csv
import sys
import warnings
from pathlib import Path
from statistics import median
from time import perf_counter

import pandas as pd
from sklearn import compose, impute, neural_network, pipeline, preprocessing

import bench


def compare_single_row_latency(file: str, target: str) -> None:
    frame = pd.read_csv(file, na_values=" ")
    model = bench.fit(data=file, target=target, model="mlp:64,64").model
    X = frame[[feature.name for feature in model.encoding.features]]
    numeric_columns = X.select_dtypes("number").columns
    scaled = pipeline.make_pipeline(impute.SimpleImputer(), preprocessing.StandardScaler())
    one_hot = preprocessing.OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    network = neural_network.MLPClassifier if model.labels else neural_network.MLPRegressor
    columns = compose.make_column_transformer((scaled, numeric_columns), remainder=one_hot)
    sklearn_pipeline = pipeline.make_pipeline(
        columns, network(hidden_layer_sizes=(64, 64), max_iter=2)
    ).fit(X, frame[target])
    predict = sklearn_pipeline.predict_proba if model.labels else sklearn_pipeline.predict

    with Path(file).open() as text:
        text_rows = [*csv.DictReader(text)]
    times: dict[str, list[float]] = {"text": [], "typed": [], "pipeline": []}
    for index in range(0, len(X), len(X) // 500):
        row = X.iloc[[index]]  # building the pipeline's DataFrame is untimed
        calls = {
            "text": (bench.predict, model, text_rows[index]),
            "typed": (bench.predict, model, row.iloc[0].to_dict()),
            "pipeline": (predict, row),
        }
        for name, (function, *arguments) in calls.items():
            function(*arguments)  # warm the CPU caches, which the other calls evicted
            start_time = perf_counter()
            function(*arguments)
            times[name].append(perf_counter() - start_time)
    for name, seconds in times.items():
        ratio = median(times["pipeline"]) / median(seconds)
        print(f"{file}, {name}: {median(seconds) * 1e6:.0f} µs, {ratio:.0f}x")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    compare_single_row_latency(*(sys.argv[1:] or ("datasets/diamonds.csv", "price")))
