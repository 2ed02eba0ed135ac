"""Early stopping, decided once in an untimed reference fit. Every backend trains to that epoch."""

from dataclasses import dataclass, replace

import numpy as np

from backends import Array, Recipe, Task
from backends.network import output_of
from backends.numpy_net import NumpyNet


@dataclass(frozen=True)
class EarlyStop:
    recipe: Recipe
    """With `patience`, it ends at `best_epoch` and keeps the planned learning-rate schedule."""
    best_epoch: int | None = None


def find_early_stop(
    task: Task,
    recipe: Recipe,
    train: tuple[Array, Array],
    validation: tuple[Array, Array],
    patience: int | None,
) -> EarlyStop:
    """Return the epoch with the lowest validation loss, and the recipe to train with."""
    if not len(validation[0]):
        return EarlyStop(recipe)
    model, loss = NumpyNet(task, recipe), recipe.loss_for(task)
    model.prepare(*train[0].shape)
    X, y = model.conform(*validation)
    best_epoch, best_loss = 1, np.inf
    with np.errstate(all="ignore"):
        for epoch, (weights, _) in enumerate(model.epochs(*model.conform(*train)), 1):
            if (epoch_loss := loss.value(output_of(model.layers, weights, X), y)) < best_loss:
                best_epoch, best_loss = epoch, epoch_loss
            if patience and epoch - best_epoch >= patience:
                break
    if patience:
        recipe = replace(recipe, epochs=best_epoch, planned_steps=model.schedule.steps)
    return EarlyStop(recipe, best_epoch)
