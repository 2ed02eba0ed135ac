"""The recipe that comes nearest to how a script trains, for every backend to follow."""

from dataclasses import replace

import numpy as np

from backends import Recipe, Task
from backends.activations import ACTIVATIONS, Activation
from backends.architectures import Layers, without_idle_biases
from backends.layers import BatchNorm, Layer, LayerNorm, Residual
from backends.recipe import CHOICES
from backends.schedule import RATE_FACTORS
from bench.scripts.descent import Descent
from bench.scripts.initializers import Rule
from bench.scripts.objective import CLASS_KINDS, Objective
from bench.scripts.training import Training

MAX_FACTORS = 2000
INITS = {"glorot": "Glorot", "he": "He", "torch": "PyTorch"}


def task_of(training: Training) -> Task | None:
    """None if it predicts several amounts or several labels at once."""
    assert training.objective and training.y is not None
    y = training.y
    is_classes = training.objective.kind in CLASS_KINDS and np.isin(y, (0, 1)).all()
    if y.shape[1] == 1:
        return Task(2) if is_classes else Task()
    return Task(y.shape[1]) if is_classes and (y.sum(axis=1) == 1).all() else None


def nearest_recipe(training: Training) -> Recipe:
    assert training.layers and training.objective
    descent, objective = training.descent, training.objective
    by = training.weight_rules[0].by
    weights = np.array(objective.class_weights)
    recipe = Recipe(
        layers=without_idle_biases(_stock(training.layers[:-1])),
        init=next((name for name in INITS if INITS[name] == by), "glorot"),
        optimizer="adamw" if descent.name == "adam" and descent.decay else descent.name,
        lr=training.lr,
        batch_size=training.batch_size,
        epochs=max(1, round(training.epochs)),
        order=training.recipe_order,
        weight_decay=descent.decay or descent.l2,
        clip=descent.clip if descent.clip_by == "norm" else 0.0,
        loss=objective.kind if objective.kind in CHOICES["loss"] else "squared",
        class_weights=tuple(np.nan_to_num(weights, nan=1).tolist()),
        **{name: getattr(descent, name) for name in ("betas", "eps", "momentum", "nesterov")},
    )
    return replace(recipe, lr_schedule=_schedule(training, recipe))


def _schedule(training: Training, recipe: Recipe) -> str:
    """By name if one has the script's rates, and else by its factors, as few as will do."""
    factors, epochs = training.factors, recipe.epochs

    def listed(count: int) -> str:
        return ",".join(f"{f:.4g}" for f in factors[np.arange(count) * len(factors) // count])

    def is_alike(schedule: str) -> bool:
        rates = replace(recipe, lr_schedule=schedule).draw_schedule(len(training.X)).rates
        ours = factors[np.arange(len(rates)) * len(factors) // len(rates)]
        return np.allclose(rates / recipe.lr, ours, 1e-3, 1e-4)

    by_epoch = [listed(epochs)] if len(set(listed(epochs).split(","))) > 1 else []
    found = next(filter(is_alike, ["constant", *RATE_FACTORS, *by_epoch]), None)
    return found or listed(min(len(factors), MAX_FACTORS))


def as_training(recipe: Recipe, task: Task, like: Training) -> Training:
    """What the recipe does with the rows of `like`."""
    rule, y = Rule("uniform", INITS[recipe.init]), like.y
    assert y is not None
    shared = {
        name: getattr(recipe, name)
        for name in ("betas", "eps", "momentum", "nesterov", "l2", "clip")
    }
    reduction = "weighted" if recipe.class_weights else "mean"
    return Training(
        X=like.X,
        y=y[:, -task.outputs :],
        layers=recipe.network(task),
        weight_rules=(rule,),
        bias_rules=(rule if recipe.init == "torch" else Rule("constant"),),
        embedding_rules=(Rule("normal", size=1.0),),
        objective=Objective(
            recipe.loss_for(task).kind, class_weights=recipe.class_weights, reduction=reduction
        ),
        descent=Descent(
            recipe.optimizer.replace("adamw", "adam"), decay=recipe.decoupled_decay, **shared
        ),
        lr=recipe.lr,
        factors=recipe.draw_schedule(len(like.X)).rates / recipe.lr,
        batch_size=recipe.batch_size,
        order=recipe.order,
        drops_last=False,
        epochs=recipe.epochs,
    )


def _stock(layers: Layers) -> Layers:
    def stock(layer: Layer) -> Layer:
        match layer:
            case Activation():
                return ACTIVATIONS[layer.name]
            case BatchNorm():
                return BatchNorm()
            case LayerNorm():
                return LayerNorm()
            case Residual(branch):
                return Residual(_stock(branch))
        return layer

    return tuple(map(stock, layers))
