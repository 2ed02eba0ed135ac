"""`check`: test a built-in backend or a plug-in against the backend contract."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from itertools import cycle, product
from typing import Any

import numpy as np

from backends.activations import ACTIVATIONS
from backends.predictor import UNSUPPORTED
from bench.errors import BackendError, Status
from bench.measure.single import open_single_backend_trial, plan_single_case
from bench.measure.stages.parity import is_last_fit_reproducible, verify_parity
from bench.measure.stages.timing import time_warm_fit_or_call
from bench.measure.trial import Trial
from bench.options.declare import parse_option_group
from bench.options.groups import Options
from bench.report.document import Block, Displayable, Heading, Line, TextTable
from bench.workers import objects
from bench.workers.backend import split_backend_alias
from bench.workers.pool import WorkerPool

TASK_SUFFIXES = {"regression": "", "binary": ":2", "multiclass": ":3"}
MODELS = ("linear", "mlp:12", "mlp:20,7")
OPTIMIZERS = ("sgd", "adam")
NON_RECIPE = "non-recipe"
ORDERS = ("shuffle", "fixed", "replacement", "shuffle")
MAX_SHOWN_REASONS = 6


@dataclass(frozen=True)
class CheckSize:
    name: str
    row_count: int
    batch_size: int
    epochs: int


SMALL_WORKLOAD = CheckSize("", 77, 32, 2)
# Some bugs appear only after many steps, many epochs or many rows.
STRESS_WORKLOADS = (
    CheckSize("batch size 1", 77, 1, 2),
    CheckSize("many epochs", 45, 32, 120),
    CheckSize("many rows", 70_000, 2048, 1),
)


# One feature per variant, so that a backend is checked on each feature that it supports.
RECIPE_VARIANTS: tuple[dict[str, Any], ...] = (
    *({"activation": name} for name in ACTIVATIONS if name != "relu"),
    {"norm": "batch"},
    {"norm": "layer"},
    {"dropout": 0.25},
    {"embed": 3, "data": "boston", "categorical": "CHAS,RAD"},
    {"model": "resnet:9x2"},
    {"optimizer": "adamw", "weight_decay": 0.1},
    {"optimizer": "rmsprop"},
    {"optimizer": "sgd", "momentum": 0.9},
    {"optimizer": "sgd", "momentum": 0.9, "nesterov": True},
    {"optimizer": "adam", "betas": "0.8,0.95"},
    {"optimizer": "adam", "eps": 1e-4},
    {"weight_decay": 0.1},
    {"clip": 0.1},
    {"lr_schedule": "one-cycle"},
    {"loss": "absolute"},
    {"loss": "huber"},
    {"class_weight": "balanced", "data": "pima"},
)


class CheckOutcome(StrEnum):
    PASSED = "passed"
    SKIPPED = "skipped"
    FAILED = "failed"


@dataclass(frozen=True)
class CheckResult:
    task: str
    recipe: str
    outcome: CheckOutcome
    reason: str = ""
    parity_error: float | None = None


@dataclass(frozen=True, repr=False)
class CheckReport(Displayable):
    backend: str
    checks: tuple[CheckResult, ...]

    @property
    def ok(self) -> bool:
        outcomes = {each.outcome for each in self.checks}
        return CheckOutcome.PASSED in outcomes and CheckOutcome.FAILED not in outcomes

    @property
    def blocks(self) -> list[Block]:
        rows = [_format_contract_check_row(result) for result in self.checks]
        first_by_reason: dict[str, CheckResult] = {}
        for result in self.checks:
            if result.reason:
                first_by_reason.setdefault(result.reason, result)
        warnings = [
            Line(f"{result.task} {result.recipe}".strip() + f": {reason}", "warning")
            for reason, result in first_by_reason.items()
        ]
        verb = "satisfies" if self.ok else "does not satisfy"
        return [
            Heading(self.backend),
            TextTable(["task", "recipe", "outcome", "parity error"], rows, "lllr"),
            *warnings[:MAX_SHOWN_REASONS],
            Line(f"{self.backend} {verb} the backend contract."),
        ]


def _format_contract_check_row(result: CheckResult) -> list[str]:
    error = "" if result.parity_error is None else f"{result.parity_error:.0e}"
    return [result.task, result.recipe, result.outcome, error]


def check(backend: Any, raw_options: Mapping[str, Any]) -> CheckReport:
    options = {name: value for name, value in raw_options.items() if value is not None}
    with WorkerPool() as pool:
        [backend] = objects.replace_objects_with_targets([backend])
        results = tuple(_run_backend_contract_checks(pool, backend, options))
        return CheckReport(split_backend_alias(backend)[0] or backend, results)


def _run_backend_contract_checks(
    pool: WorkerPool, backend: str, options: Mapping[str, Any]
) -> Iterator[CheckResult]:
    """Yield a result for each basic recipe, then each stress workload and recipe variant."""

    def check_recipe(
        task: str, recipe: dict[str, Any], workload: CheckSize, name: str = ""
    ) -> CheckResult:
        data = f"synthetic:{workload.row_count}x5{TASK_SUFFIXES[task]}"
        case = {"data": data, "test_size": 0, **recipe}
        case |= {"batch_size": workload.batch_size, "epochs": workload.epochs, **options}
        name = ", ".join(filter(None, [name or " ".join(recipe.values()), workload.name]))
        try:
            with open_single_backend_trial(pool, plan_single_case(backend, case)) as trial:
                reason, parity_error = _find_contract_violation(trial)
        except BackendError as error:
            if error.status is Status.SKIPPED:
                return CheckResult(task, name, CheckOutcome.SKIPPED, error.reason)
            return CheckResult(task, "", CheckOutcome.FAILED, error.reason)
        name = name if trial.follows_recipe else NON_RECIPE
        outcome = CheckOutcome.FAILED if reason else CheckOutcome.PASSED
        return CheckResult(task, name, outcome, reason, parity_error)

    with suppress(BackendError):  # the first check reports the error
        if not pool.get_worker(backend, parse_option_group(Options, options)).info.can_train:
            options = {**options, "measure": "predict"}
    results: list[CheckResult] = []
    supported: dict[str, tuple[str, dict[str, str]]] = {}
    combinations = product(MODELS, OPTIMIZERS, TASK_SUFFIXES)
    for (model, optimizer, task), order in zip(combinations, cycle(ORDERS)):
        recipe = {"model": model, "optimizer": optimizer, "order": order}
        results.append(check_recipe(task, recipe, SMALL_WORKLOAD))
        yield results[-1]
        if len(results) == len(TASK_SUFFIXES) and any(
            map(_should_skip_remaining_contract_checks, results)
        ):
            return
        if results[-1].outcome is CheckOutcome.PASSED and (
            task == "regression" or optimizer not in supported
        ):
            supported[optimizer] = task, recipe | {"order": "shuffle"}
    for workload, (task, recipe) in product(STRESS_WORKLOADS, supported.values()):
        yield check_recipe(task, recipe, workload)
    for variant in RECIPE_VARIANTS if supported else ():
        task = "binary" if "class_weight" in variant else "regression"
        optimizer = "adam" if "adam" in supported else "sgd"
        recipe = {"model": "mlp:12,7", "optimizer": optimizer} | variant
        result = check_recipe(task, recipe, SMALL_WORKLOAD, _format_recipe_variant(variant))
        if not result.reason.startswith(UNSUPPORTED):
            yield result


def _format_recipe_variant(variant: Mapping[str, Any]) -> str:
    settings = (f"{key} {variant[key]}" for key in variant if key not in ("data", "categorical"))
    return ", ".join(settings).replace("_", "-")


def _should_skip_remaining_contract_checks(result: CheckResult) -> bool:
    """Return whether more recipes would add nothing: the backend ignores them, or it crashed."""
    return result.recipe == NON_RECIPE or (
        result.outcome is CheckOutcome.FAILED and not result.recipe
    )


def _find_contract_violation(trial: Trial) -> tuple[str, float | None]:
    """Return how the backend violates the contract (`""` if it does not), and its parity error.

    The first fit has already checked that its predictions are finite and of the right shape.
    """
    probabilities = trial.trained.train_predictions
    if trial.case.task.classes and not np.allclose(probabilities.sum(axis=1), 1, atol=1e-4):
        return "each row's class probabilities must sum to 1", None
    if trial.case.measures_prediction:
        time_warm_fit_or_call(trial)
    else:
        trial.model.fit()
    if not trial.follows_recipe and not is_last_fit_reproducible(trial):
        reason = "predictions differ between two fits: each fit must reset its state from the seed"
        return reason, None
    parity = verify_parity(trial)
    return parity.reason, parity.error
