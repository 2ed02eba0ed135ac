"""From a backend's class, function or instance to a model that is ready to fit."""

import inspect
from collections.abc import Mapping
from copy import deepcopy
from typing import Any

from backends.network import Network
from backends.predictor import Predictor
from backends.protocol import Task
from backends.recipe import Recipe


def follows_recipe(factory: Any) -> bool:
    return inspect.isclass(factory) and issubclass(factory, Predictor)


def trains(factory: Any) -> bool:
    return not follows_recipe(factory) or issubclass(factory, Network)


def uses_recipe(factory: Any) -> bool:
    return follows_recipe(factory) or (
        callable(factory) and "recipe" in inspect.signature(factory).parameters
    )


def build(
    factory: Any,
    task: Task,
    recipe: Recipe,
    device: str,
    params: Mapping[str, Any],
    threads: int = 1,
    code_columns: int = 0,
) -> Any:
    """Call `factory` with `params`, and with whichever other argument, or the seed, it names."""
    is_instance = hasattr(factory, "fit") and not inspect.isclass(factory)
    if hasattr(factory, "get_params"):
        from backends.sklearn_models import users_estimator

        estimator = deepcopy(factory).set_params(**params) if is_instance else factory(**params)
        return users_estimator(estimator, task, recipe.seed, threads)
    if is_instance:
        if isinstance(factory, Network):
            raise TypeError("give the class of a Network, not an instance, so it gets the recipe")
        return deepcopy(factory)
    offered: dict[str, Any] = {"task": task, "recipe": recipe, "device": device}
    if follows_recipe(factory):
        return factory(**offered, **params)
    offered |= {"seed": recipe.seed, "threads": threads, "code_columns": code_columns}
    named = inspect.signature(factory).parameters
    return factory(**{name: offered[name] for name in offered if name in named} | dict(params))
