"""What a case stores besides its records: plot data and predictions."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from bench.measure import plots
from bench.measure.learning_curve import LearningCurve, compute_learning_curve
from bench.measure.trial import Trial
from bench.measure.workload import Workload
from bench.results.plot_data import PlotData
from bench.results.store import Predictions


def make_learning_curve(workload: Workload) -> LearningCurve | None:
    """Return the reference's learning curve, if a figure or `--reach` needs it."""
    case = workload.case
    if case.measures_prediction or not (case.has_figures or case.options.reach is not None):
        return None
    try:
        return compute_learning_curve(case, workload.verifier.recipe, workload.split)
    except MemoryError:  # the records matter more than their figure
        return None


def collect_plot_data(
    workload: Workload, trials: Sequence[Trial], curve: LearningCurve | None
) -> PlotData:
    split, task = workload.split, workload.case.task
    arrays = plots.build_prediction_plot_data(
        split, task, {trial.label: trial.trained for trial in trials}
    )
    for trial in trials:
        if not (trial.follows_recipe and workload.planned_recipe.layers):
            arrays |= plots.build_coefficient_plot_data(
                trial.label, trial.trained.weights, trial.split
            )
    if curve:
        with suppress(MemoryError):  # as for the curve itself
            arrays |= plots.build_curve_plot_data(split, task, curve)
    return arrays


def iter_backend_predictions(workload: Workload, trials: Sequence[Trial]) -> Iterator[Predictions]:
    """Yield each trial's predictions for the test rows, or else for the training rows."""
    case, split = workload.case, workload.split
    for trial in trials:
        if len(split.X_test):
            rows, truth, encoded = split.test_rows, split.truth_test, trial.trained.test_predictions
        else:
            rows, truth, encoded = (
                split.train_rows,
                split.truth_train,
                trial.trained.train_predictions,
            )
        name = f"{case.name}-{case.id[:8]}-{trial.label}"
        yield Predictions(
            name, split.encoding.labels, rows, truth, split.encoding.unscale_predictions(encoded)
        )
