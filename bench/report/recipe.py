"""Describe a case's split and recipe."""

import re
import shlex
from collections.abc import Container, Iterator, Sequence
from textwrap import shorten

from backends import Recipe
from backends.layers import Dropout
from bench.cases.case import Case
from bench.cases.network import build_layers, format_model_option
from bench.cases.recipe import get_weight_decay
from bench.formatting import format_count, format_list
from bench.options.declare import format_flag, format_option_value
from bench.options.groups import RECIPE_OPTION_NAMES, Options
from bench.report.document import Line
from bench.results.backend_summary import BackendSummary
from bench.results.case_result import CaseResult
from bench.results.record import Record
from bench.results.stage_results import ParityVerdict

OPTIMIZER_TITLES = {"sgd": "SGD", "adam": "Adam", "adamw": "AdamW", "rmsprop": "RMSprop"}
# These options are described only if their value is not the default.
OPTION_TEMPLATES = {
    "bins": "{} bins per numeric feature",
    "lr_schedule": "{} lr schedule",
    "momentum": "momentum {}",
    "nesterov": "Nesterov",
    "betas": "betas {}",
    "eps": "epsilon {}",
    "clip": "gradients clipped at {}",
    "loss": "{} loss",
    "class_weight": "class weights {}",
}


def describe_data_and_recipe(result: CaseResult) -> str:
    """Return one line with a case's row counts, feature count, thread count and recipe."""
    options = result.case.options
    records = [summary.record for summary in result.summaries]
    record = next((each for each in records if each.training.steps), records[0])
    sizes = {
        "training": record.shape.n_train,
        "validation": record.shape.n_validation,
        "test": record.shape.n_test,
    }
    row_counts = [f"{count:,} {split}" for split, count in sizes.items() if count]
    parts = [
        f"{format_list(row_counts)} rows"
        if row_counts[1:]
        else f"All {record.shape.n_train:,} rows used for training"
    ]
    parts[0] += f" in the first of {options.folds} folds" if options.folds else ""
    parts += [f"{format_count(record.shape.n_features, 'feature')} after encoding"]
    parts += ["quantile scaling"] if options.scale == "quantile" else []
    parts += [f"{options.seeds} seeds"] if options.seeds > 1 else []
    parts += (
        [format_count(record.environment.threads, "thread")] if record.environment.threads else []
    )
    text = ", ".join(parts) + "."
    if result.case.measures_prediction:
        rows = format_count(options.predict_rows, "preprocessed row")
        model = _describe_model(options)
        return f"{text} Each call predicts {rows} using {model}, in {options.dtype}."
    if not record.training.steps:
        return text
    label = "Auto-selected recipe" if result.case.is_tuned else "Recipe"
    return f"{text} {label}: {'; '.join(_describe_hyperparameters(options, record))}."


def build_recipe_notes(result: CaseResult) -> Iterator[Line]:
    """Yield the notes on how a case's models were selected, trained and scored."""
    if result.case.is_tuned:
        yield from describe_selected_recipe(result.folds)
    for text in (*_list_method_notes(result), *list_actionable_notes(result)):
        yield Line(text, "quiet")


def list_actionable_notes(result: CaseResult) -> Iterator[str]:
    """Yield the notes that suggest changing an option. The terminal summary shows only these."""
    options = result.case.options
    if without_p99 := [
        each.backend for each in result.finished if each.rows_per_s and not each.p99_us
    ]:
        yield f"{format_list(without_p99)} made too few calls to estimate p99. Raise --budget."
    if (records := _find_validated_records(result)) and not _has_stopped_early(options, records):
        yield describe_best_epoch(options, *records)
    if options.class_weight and any(
        each.record.parity is ParityVerdict.OWN for each in result.summaries
    ):
        yield 'Backends marked "own" ignore --class-weight.'


def format_flags(options: Options, names: Container[str] = RECIPE_OPTION_NAMES) -> str:
    """Return the options in `names` that are not at their default, as command-line flags."""
    arguments = []
    for name, value in vars(options).items():
        if name in names and value != getattr(Options, name):
            arguments += (
                [format_flag(name)]
                if value is True
                else [format_flag(name), format_option_value(value)]
            )
    return shlex.join(arguments)


def describe_selected_recipe(folds: Sequence[Case]) -> Iterator[Line]:
    """Yield the flags that reproduce the auto-selected recipe of each of `folds`."""
    recipes = [format_flags(case.options) for case in folds]
    if len(set(recipes)) == 1:
        text = "SameFit selected this recipe using only the training rows. To reproduce it, pass:"
        recipes = recipes[:1]
    else:
        text = "SameFit selected a recipe per fold, using only its training rows. In fold order:"
    yield Line(text, "quiet")
    yield from (Line(recipe, "command") for recipe in recipes)


def describe_best_epoch(options: Options, *records: Record) -> str:
    """Report the epoch with the lowest validation loss in each of `records`, one per fold."""
    best_epochs = [
        str(record.training.best_epoch) for record in records if record.training.best_epoch
    ]
    subject = "Per fold, the validation loss" if len(best_epochs) > 1 else "The validation loss"
    text = f"{subject} is lowest at epoch {format_list(best_epochs)} of {options.epochs}"
    if _has_stopped_early(options, records):
        return f"{text}, so training stops there."
    if any(record.training.best_epoch == options.epochs for record in records):
        return f"{text}. Raising --epochs may lower it further."
    return f"{text}. To stop training there, add --patience."


def has_dropout(options: Options) -> bool:
    return Recipe(build_layers(options)).has(Dropout)


def _list_method_notes(result: CaseResult) -> Iterator[str]:
    options = result.case.options
    if result.case.is_tuned and any(each.backend == "sklearn-mlp" for each in result.finished):
        yield f"sklearn-mlp does not support that recipe, so it trains a plain {Options.model}."
    if tuned := [
        _format_tuned_settings(each) for each in result.finished if each.record.training.settings
    ]:
        yield f"Hyperparameters tuned on validation rows (tuning is untimed): {'; '.join(tuned)}."
    if (records := _find_validated_records(result)) and _has_stopped_early(options, records):
        yield describe_best_epoch(options, *records)
    if options.seeds > 1:
        samples = "all seeds and folds" if options.folds else f"{options.seeds} seeds"
        yield (
            f"Scores are the mean ± standard deviation over {samples}. "
            "Only the first seed is timed."
        )
    if (
        has_dropout(options)
        and not result.case.measures_prediction
        and sum(summary.has_parity for summary in result.summaries) > 1
    ):
        yield "Each framework samples its own dropout masks, so their scores differ at random."


def _find_validated_records(result: CaseResult) -> Sequence[Record]:
    """Return the per-fold records of the first backend that has a `best_epoch`, or `()`."""
    return next((each.records for each in result.summaries if each.record.training.best_epoch), ())


def _has_stopped_early(options: Options, records: Sequence[Record]) -> bool:
    return bool(options.patience) and all(
        each.training.best_epoch != options.epochs for each in records
    )


def _format_tuned_settings(summary: BackendSummary) -> str:
    """Return a backend's tuned hyperparameters, with one value per fold."""
    values = {
        name: [record.training.settings.get(name, 0) for record in summary.records]
        for name in summary.record.training.settings
    }
    return f"{summary.backend} with " + format_list(
        f"{name} {format_list(map(str, values[name]))}" for name in values
    )


def _describe_model(options: Options) -> str:
    """Return a linear model or plain MLP in words, and any other network in layer notation."""
    notation = format_model_option(options)
    if not re.fullmatch(r"mlp:\d+(,\d+)*", notation):
        return "a linear model" if notation == "linear" else notation
    widths = notation.removeprefix("mlp:").split(",")
    layers = "a hidden layer" if len(widths) == 1 else "hidden layers"
    return f"an MLP with {layers} of {format_list(widths, len(widths))} units"


def _describe_hyperparameters(options: Options, record: Record) -> Iterator[str]:
    yield _describe_model(options)
    yield f"{OPTIMIZER_TITLES[options.optimizer]} with lr {options.lr:g}"
    if decay := get_weight_decay(options):
        yield f"weight decay {decay:g}"
    for name, template in OPTION_TEMPLATES.items():
        if (value := getattr(options, name)) != getattr(Options, name):
            yield template.format(shorten(format_option_value(value), 60, placeholder="custom"))
    yield "full batch" if options.batch_size == "full" else f"batch size {options.batch_size}"
    epochs = record.training.epochs or options.epochs or 0
    scope = " in the first fold" if options.patience and options.folds else ""
    steps = format_count(record.training.steps or 0, "step")
    yield f"{format_count(epochs, 'epoch')} ({steps}){scope}"
    yield options.dtype
