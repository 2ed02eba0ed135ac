"""Compare the default network's test error with that of the better of two scikit-learn models.

    python -m benchmarks.defaults FILE=TARGET ...

Those are cross-validated ridge, and histogram gradient boosting with early stopping.
"""

import sys
import warnings
from statistics import geometric_mean
from typing import Any

import numpy as np
from sklearn import ensemble, linear_model

from backends.baseline import Baseline
from backends.numpy_net import NumpyNet
from backends.sklearn_models import Estimator
from bench.cases.request import Request
from bench.cases.run_plan import resolve_run_plan
from bench.measure.model_selection import tune_default_networks
from bench.measure.scores import compute_scores
from bench.measure.split_cache import SplitCache
from bench.measure.workload import make_planned_recipe

SPLIT_COUNT = 3


def compute_test_errors(data: str, target: str | None, seed: int) -> list[float]:
    """Return the test errors of the network, ridge, boosting and the baseline, in that order."""
    plan = resolve_run_plan(
        Request.from_options(None, {"data": data, "target": target, "seed": seed})
    )
    [case], splits = plan.cases, SplitCache(plan.tables.problems)
    task, default_split, [chosen] = (
        case.task,
        splits.get_split(case),
        tune_default_networks([case], splits),
    )
    boosting_params = {"early_stopping": True, "max_iter": 1000, "random_state": seed}
    if task.classes:
        ridge = linear_model.LogisticRegressionCV(scoring="neg_log_loss", max_iter=200)
        boosting = ensemble.HistGradientBoostingClassifier(**boosting_params)
    else:
        ridge = linear_model.RidgeCV(np.logspace(-3, 4, 15))
        boosting = ensemble.HistGradientBoostingRegressor(**boosting_params)
    network_split = splits.get_split(chosen)
    others = [Estimator(ridge, task, "float64"), Estimator(boosting, task), Baseline(task)]
    models: list[tuple[Any, Any]] = [
        (NumpyNet(task, make_planned_recipe(chosen, network_split)), network_split),
        *((m, default_split) for m in others),
    ]
    metric = "log_loss" if task.classes else "rmse"
    errors = []
    for model, split in models:
        predicted = model.fit(split.X_train, split.y_train).predict(split.X_test)
        errors.append(compute_scores(split.y_test, predicted, task)[metric])
    return errors


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    ratios = []
    for data, _, target in (argument.partition("=") for argument in sys.argv[1:]):
        per_split = [compute_test_errors(data, target or None, seed) for seed in range(SPLIT_COUNT)]
        network, ridge, boosting, baseline = np.mean(per_split, axis=0)
        ratios.append(network / min(ridge, boosting))
        print(f"{data}: {ratios[-1]:.2f}, and {network / baseline:.2f} of the baseline's")
    print(f"geometric mean {geometric_mean(ratios):.3f}, worst {max(ratios):.2f}")
