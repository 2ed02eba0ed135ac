"""scikit-learn's usual choices, and any estimator in its style. Each has maths of its own.

Each function imports its own estimator, so that a start-up time includes no other's.
"""

import inspect
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import is_classifier, is_regressor

from backends.activations import Activation, ReLU
from backends.layers import Weights
from backends.portable import Portable
from backends.predictor import check_support
from backends.protocol import Array, Task
from backends.recipe import Recipe
from backends.sklearn_portable import as_graph, as_network
from backends.tuning import Fold, descend, total_error

PENALTIES = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000, 3000, 10**4, 10**5)
SEED_NAMES = ("random_state", "random_seed", "seed")
THREAD_NAMES = {"n_jobs", "thread_count", "num_threads", "nthread"}


class Estimator:
    """A `Regressor` made of a scikit-learn-style estimator."""

    own_units = False
    """Whether it is handed the target as the table has it, and not scaled."""

    def __init__(self, estimator: Any, task: Task, dtype: str | None = None) -> None:
        if is_regressor(estimator) if task.classes else is_classifier(estimator):
            name = type(estimator).__name__
            raise NotImplementedError(f"{name} does not do {task.kind} tasks")
        self.estimator, self.task, self.dtype = estimator, task, dtype
        self.params = estimator.get_params(deep=False)  # `clone` would put this on the clock

    def fit(self, X: Array, y: Array) -> Self:
        self.fitted = type(self.estimator)(**self.params).fit(np.asarray(X, self.dtype), y)
        return self

    def predict(self, X: Array) -> Array:
        X = np.asarray(X, self.dtype)
        if not self.task.classes:
            return np.ravel(self.fitted.predict(X))
        if not hasattr(self.fitted, "predict_proba"):
            return np.eye(self.task.classes)[self.fitted.predict(X)]
        probabilities = np.zeros((len(X), self.task.classes))
        seen = self.fitted.classes_  # a rare class can be missing from the training rows
        probabilities[:, seen] = self.fitted.predict_proba(X)[:, : len(seen)]
        return probabilities

    def portable(self, X: Array) -> Iterator[Portable]:
        network = as_network(self.fitted, self.task, self.linear_weights)
        is_exact = network and np.allclose(network.predict(X), self.predict(X), 1e-4, 1e-5)
        yield network if network and is_exact else as_graph(self.fitted, self.task, X)

    @property
    def linear_weights(self) -> Weights:
        """The coefficients, if the estimator is a linear model with one set for each output."""
        if not hasattr(self.fitted, "coef_"):
            return []
        W, b = np.atleast_2d(self.fitted.coef_).T, np.atleast_1d(self.fitted.intercept_)
        return [(W, b)] if W.shape[1] == len(b) == self.task.outputs else []


class Ridge(Estimator):
    """Least squares or logistic regression, with the L2 penalty that cross-validation favours."""

    def __init__(self, task: Task) -> None:
        from sklearn import linear_model

        model = (
            linear_model.LogisticRegression(max_iter=1000) if task.classes else linear_model.Ridge()
        )
        super().__init__(model, task, dtype="float64")

    def tune(self, folds: Sequence[Fold]) -> dict[str, float]:
        def error_at(place: int) -> float:
            self.penalise(PENALTIES[place])
            return sum(
                total_error(self.fit(X, y).predict(X_validation), y_validation)
                for X, y, X_validation, y_validation in folds
                if len(np.unique(y)) > 1
            )

        best, _ = descend(error_at, len(PENALTIES), start=PENALTIES.index(10))
        self.penalise(PENALTIES[best])
        return {"penalty": PENALTIES[best]}

    def penalise(self, penalty: float) -> None:
        self.params |= {"C": 1 / penalty} if self.task.classes else {"alpha": penalty}


def users_estimator(estimator: Any, task: Task, seed: int, threads: int) -> Estimator:
    """As in the user's notebook, except that it keeps to the run's seed and thread limit."""
    # CatBoost's `get_params` has only what was set, so its constructor tells the rest.
    given = dict.fromkeys(inspect.signature(type(estimator)).parameters) | estimator.get_params()
    owners: dict[str, dict[str, Any]] = defaultdict(dict)
    for key, value in given.items():
        owner, mark, name = key.rpartition("__")
        owners[owner + mark][name] = value
    changes = {}
    for owner, own in owners.items():
        seeds = [name for name in SEED_NAMES if name in own]
        if seeds and all(own[name] is None for name in seeds):
            changes[owner + seeds[0]] = seed
        for name in own.keys() & THREAD_NAMES:
            is_unlimited = own[name] is None and name != "n_jobs"  # there, None means one
            if is_unlimited or not 0 < (own[name] or 1) <= threads:
                changes[owner + name] = threads
    if changes:
        estimator.set_params(**changes)
    adapter = Estimator(estimator, task)
    adapter.own_units = True
    return adapter


def linear(task: Task) -> Estimator:
    from sklearn.linear_model import LinearRegression, LogisticRegression

    # In float32, least squares on a long table can be wrong, not merely rounded.
    model = LogisticRegression(C=np.inf, max_iter=1000) if task.classes else LinearRegression()
    return Estimator(model, task, dtype="float64")


def gbdt(task: Task, seed: int, **params: Any) -> Estimator:
    from sklearn.ensemble import GradientBoostingClassifier, GradientBoostingRegressor

    model = GradientBoostingClassifier if task.classes else GradientBoostingRegressor
    return Estimator(model(**{"random_state": seed} | params), task)


def hist_gbdt(task: Task, seed: int, **params: Any) -> Estimator:
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    # Left alone it stops early above 10,000 rows, and its times would not follow the table's size.
    model = HistGradientBoostingClassifier if task.classes else HistGradientBoostingRegressor
    return Estimator(model(**{"early_stopping": False, "random_state": seed} | params), task)


def mlp(task: Task, recipe: Recipe) -> Estimator:
    from sklearn.neural_network import MLPClassifier, MLPRegressor

    check_support(recipe, {"tanh", "sigmoid", "momentum", "nesterov", "betas", "eps"})
    activation = next((each for each in recipe.layers if isinstance(each, Activation)), ReLU())
    model = (MLPClassifier if task.classes else MLPRegressor)(
        hidden_layer_sizes=recipe.hidden,
        activation="logistic" if activation.name == "sigmoid" else activation.name,
        solver=recipe.optimizer,
        learning_rate_init=recipe.lr,
        batch_size=recipe.batch_size,
        max_iter=recipe.epochs,
        shuffle=recipe.order != "fixed",
        random_state=recipe.seed,
        alpha=0.0,
        momentum=recipe.momentum,
        nesterovs_momentum=recipe.nesterov,
        beta_1=recipe.betas[0],
        beta_2=recipe.betas[1],
        epsilon=recipe.eps,
        n_iter_no_change=recipe.epochs,
    )
    return Estimator(model, task)
