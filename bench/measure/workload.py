"""What the backends of one case share: the recipe, the arrays and the parity verifier."""

from dataclasses import replace
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from backends import Array, Recipe
from backends.numpy_net import NumpyNet
from bench.cases.case import Case
from bench.cases.recipe import build_recipe, reset_recipe_options
from bench.data.encoding import EncodingOptions
from bench.data.split import Split
from bench.errors import BackendError, InputError, Status
from bench.measure.early_stopping import EarlyStop, find_early_stop
from bench.measure.verification.parity import ParityVerifier
from bench.workers.messages import FitResult, Job
from bench.workers.pool import WorkerPool

# Calls cycle through this many distinct batches, limited by their total number of values.
MIN_BATCHES, MAX_BATCHES, BATCH_VALUES = 2, 256, 2**22
MAX_CALL_VALUES = 2**25

_reference_fits: WeakKeyDictionary[Split, tuple[Recipe, FitResult]] = WeakKeyDictionary()


def make_planned_recipe(case: Case, split: Split) -> Recipe:
    """Return the recipe of `case`, before early stopping."""
    if (values := case.options.predict_rows * split.X_train.shape[1]) > MAX_CALL_VALUES:
        raise InputError(
            f"A call would have {values:,} values; the limit is {MAX_CALL_VALUES:,}. "
            "Lower --predict-rows."
        )
    labels, categories = split.encoding.labels, split.encoding.category_counts
    return build_recipe(case.options, split.X_train, split.y_train, labels, categories)


class Workload:
    """Each part is computed once, when a backend first needs it."""

    def __init__(self, case: Case, split: Split, pool: WorkerPool) -> None:
        self.case, self.split, self.pool = case, split, pool
        self.planned_recipe = make_planned_recipe(case, split)
        self._early_stops: dict[int, EarlyStop] = {}
        self._non_recipe_jobs: dict[EncodingOptions, tuple[Split, Job]] = {}
        self._batches: dict[Split, Array] = {}

    def get_recipe(self, seed: int) -> Recipe:
        """Return the recipe for `seed`, after early stopping."""
        if self.case.options.patience:
            return self.get_early_stop(seed).recipe
        return replace(self.planned_recipe, seed=seed)

    def get_early_stop(self, seed: int) -> EarlyStop:
        if seed not in self._early_stops:
            split, case = self.split, self.case
            datasets = (split.X_train, split.y_train), (split.X_validation, split.y_validation)
            recipe = replace(self.planned_recipe, seed=seed)
            self._early_stops[seed] = find_early_stop(
                case.task, recipe, *datasets, case.options.patience
            )
        return self._early_stops[seed]

    @cached_property
    def verifier(self) -> ParityVerifier:
        return ParityVerifier(
            self._make_training_job(self.split, self.get_recipe(self.planned_recipe.seed)),
            self.pool,
        )

    def get_non_recipe_job(self, encoding_options: EncodingOptions) -> tuple[Split, Job]:
        """Return the split and job of a non-recipe backend, without embeddings or bins."""
        if encoding_options not in self._non_recipe_jobs:
            try:
                split = self.split.with_encoding_options(encoding_options)
            except InputError as error:
                raise BackendError(
                    Status.SKIPPED, f"it needs one-hot encoded categories. {error}"
                ) from None
            job = replace(
                self._make_training_job(split, self.planned_recipe),
                code_columns=len(split.encoding.category_counts),
            )
            self._non_recipe_jobs[encoding_options] = split, self.pool.move_arrays_to_files(job)
        return self._non_recipe_jobs[encoding_options]

    def get_untuned_recipe(self, seed: int) -> Recipe:
        """Return the recipe for a backend like `sklearn-mlp`, which cannot follow a tuned one."""
        if not self.case.is_tuned:
            return self.get_recipe(seed)
        options = reset_recipe_options(self.case.options, len(self.split.X_train), self.case.task)
        return replace(
            make_planned_recipe(replace(self.case, options=options), self.split), seed=seed
        )

    def get_reference_fit(self) -> FitResult:
        """Return the fit whose weights all runtimes use. Cases on the same split share it."""
        split, recipe = self.split, self.get_recipe(self.case.options.seed)
        if _reference_fits.get(split, (None,))[0] != recipe:
            with np.errstate(all="ignore"):
                model = NumpyNet(self.case.task, recipe).fit(split.X_train, split.y_train)
                train, test = model.predict(split.X_train), model.predict(split.X_test)
            _reference_fits[split] = recipe, FitResult(train, test, train[:1], model.weights)
        return _reference_fits[split][1]

    def get_prediction_batches(self, split: Split) -> Array:
        """Return the input of each call: test rows if any are usable, or else training rows."""
        if split not in self._batches:
            X, rows = split.X_test, self.case.options.predict_rows
            if split.encoding.options.embedded:  # embeddings have no row for an unseen category
                X = X[X[:, -len(split.encoding.category_counts) :].min(axis=1) >= 0]
            X = X if len(X) else split.X_train
            batch_count = min(MAX_BATCHES, max(MIN_BATCHES, BATCH_VALUES // (rows * X.shape[1])))
            self._batches[split] = X[
                np.random.default_rng(0).integers(len(X), size=(batch_count, rows))
            ]
        return self._batches[split]

    def _make_training_job(self, split: Split, recipe: Recipe) -> Job:
        job = Job(self.case.task, recipe, split.X_train, split.y_train, split.X_test)
        if self.case.task.classes:
            return job
        scaling = split.encoding.target_offset, split.encoding.target_scale
        return replace(job, y_unscaled=split.truth_train, target_scaling=scaling)
