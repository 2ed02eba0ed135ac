"""Score a trial: on each seed, over all seeds, and on validation rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import sqrt
from statistics import fmean

import numpy as np

from backends import Array
from bench.errors import BackendError
from bench.measure.scores import (
    compute_rare_class_variance,
    compute_scores,
    compute_scores_with_influence,
)
from bench.measure.stages.fitting import check_prediction_shape_and_range, load_untimed_model
from bench.measure.trial import Trial
from bench.results.score_stats import estimate_score_variance
from bench.results.stage_results import Scores
from bench.workers.messages import FitResult


@dataclass(frozen=True)
class SeedScores:
    values: dict[str, float]
    influences: dict[str, Array]
    """For each test score, the influence of each block of test rows."""


def score_first_fit(trial: Trial) -> SeedScores:
    return _score_predictions(trial, trial.trained)


def score_extra_seed(trial: Trial, seed: int) -> SeedScores:
    """Run an untimed fit from `seed`, and score it."""
    try:
        model = load_untimed_model(trial, "extra seed", seed % 2**32)
        model.fit()
        trained = model.collect_fit_result()
        check_prediction_shape_and_range(trial, trained)
    except BackendError as error:  # omitting a failed seed would bias the mean
        raise BackendError(error.status, f"with seed {seed}, {error.reason}") from None
    return _score_predictions(trial, trained)


def aggregate_seed_scores(trial: Trial, seeds: Sequence[SeedScores]) -> Scores:
    """Average the scores of `seeds`. A score that is undefined for any seed is omitted."""
    case, split = trial.case, trial.split
    names = [name for name in seeds[0].values if all(name in seed.values for seed in seeds)]
    scores = Scores(
        values={name: fmean(seed.values[name] for seed in seeds) for name in names},
        per_seed=[seed.values for seed in seeds] if len(seeds) > 1 else [],
    )
    influences = {
        name: np.mean([seed.influences[name] for seed in seeds], axis=0)
        for name in names
        if name in seeds[0].influences
    }
    if case.metric not in influences:
        return scores
    variances = {
        name: estimate_score_variance(blocks)
        + compute_rare_class_variance(name, split.truth_test, case.task)
        for name, blocks in influences.items()
    }
    return replace(
        scores,
        standard_errors={name: sqrt(variance) for name, variance in variances.items()},
        influences=[float(f"{influence:.5g}") for influence in influences[case.metric]],
    )


def compute_validation_score(trial: Trial) -> float | None:
    """Return the primary metric on the validation rows, or else on folds of the training rows."""
    case, split = trial.case, trial.split
    folds = [] if len(split.y_validation) else split.folds()
    y = np.concatenate([split.y_validation, *(split.y_train[held_out] for _, held_out in folds)])
    if not len(y):
        return None
    model = load_untimed_model(trial, "validation", case.options.seed)
    predicted = split.encoding.unscale_predictions(
        model.predict_held_out(folds, split.X_validation)
    )
    truth = y if case.task.classes else split.encoding.unscale_predictions(y)
    return compute_scores(truth, predicted, case.task, [case.metric]).get(case.metric)


def _score_predictions(trial: Trial, trained: FitResult) -> SeedScores:
    split, task = trial.split, trial.case.task
    train = compute_scores(
        split.truth_train, split.encoding.unscale_predictions(trained.train_predictions), task
    )
    test = compute_scores_with_influence(
        split.truth_test, split.encoding.unscale_predictions(trained.test_predictions), task
    )
    values = {name: each.value for name, each in test.items()}
    return SeedScores(
        values | {f"train_{name}": value for name, value in train.items()},
        {name: np.bincount(split.test_blocks, each.influence) for name, each in test.items()},
    )
