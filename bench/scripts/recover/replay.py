"""The proof of a recovery: take the script's steps again, from its weights, batches and masks."""

import numpy as np

from backends import Array, Weights
from backends.layers import trainable
from bench.scripts.recover.loss import Target
from bench.scripts.recover.network import Inputs
from bench.scripts.recover.obstacle import Obstacle
from bench.scripts.training import Learner, Training, dense_places
from bench.scripts.watch.trace import Line, Step, Trace, leading_inputs

# The scripts' float32, as a share of a step's size.
TOLERANCE = 2e-3
NOISE = 1e-5


def replay(training: Training, trace: Trace, inputs: Inputs, target: Target) -> None:
    """Raises `Obstacle` at the first step that ends elsewhere than the script's did."""
    learner, left = None, None
    for number, step in enumerate(trace.steps[: len(training.factors)], 1):
        before = inputs.weights(step.calls, [call.weights for call in step.calls])
        if left and not all(map(np.array_equal, trainable(left), trainable(before))):
            raise Obstacle("changes its weights between steps", trace.lines.get("optimizer"))
        weights = [tuple(array.copy() for array in arrays) for arrays in before]
        learner = learner or Learner(training, weights)
        gradients = _backward(learner, step, inputs, target, weights)
        progress = (number - 1) / len(training.factors)
        learner.step(weights, progress, ends_epoch=number % training.steps_per_epoch == 0)
        left = inputs.weights(step.calls, step.after)
        if not _lands_alike(before, weights, left, gradients):
            words = f"takes a step {number} that SameFit's reading of it does not reproduce"
            raise Obstacle(words, trace.lines.get("backward") or trace.lines.get("optimizer"))


def hidden_penalty(
    training: Training, step: Step, inputs: Inputs, target: Target, line: Line | None
) -> dict[str, object]:
    """L2 that the script adds to its loss by hand, as settings of a `Descent`."""
    if step.gradients is None or not training.layers or inputs.embedding:
        return {}
    weights = inputs.weights(step.calls, [call.weights for call in step.calls])
    ours = _backward(Learner(training, weights), step, inputs, target, weights)
    shares, largest = [], max(abs(g).max() for g in ours)
    for p, g, theirs in zip(trainable(weights), ours, step.gradients, strict=True):
        share = np.vdot(theirs - g, p) / (np.vdot(p, p) + 1e-300)
        is_clear = np.linalg.norm(theirs - g - share * p) < 0.05 * np.linalg.norm(theirs - g)
        left = abs(theirs - g - share * p * is_clear)
        if np.median(left - 1e-3 * abs(g)) > 0.1 * NOISE * largest:
            raise Obstacle(
                "adds a term to its loss that is no L2 penalty, or freezes a layer", line
            )
        shares.append(float(f"{share:.3g}") if is_clear and p.size > 1 else 0.0)
    dense = dense_places(training.layers)
    if not any(by_layer := tuple(shares[place] for place in dense)):
        return {}
    on_biases = any(share for place, share in enumerate(shares) if place not in dense)
    return {"l2": training.descent.l2 + by_layer[0]} if on_biases else {"l2_by_layer": by_layer}


def _backward(
    learner: Learner, step: Step, inputs: Inputs, target: Target, weights: Weights
) -> list[Array]:
    X = inputs.matrix(leading_inputs(step.calls)).astype(np.float64)
    masks = [(c.output != 0) | (c.input == 0) for c in step.calls if c.kind == "dropout"]
    first = next(call for call in step.calls if call.kind in ("dense", "dropout"))
    if inputs.sources is not None and first.kind == "dropout":
        masks[0] = masks[0][:, inputs.sources]
    y = target.read(step.constants)
    learner.backward(weights, X, y, None if step.is_in_eval_mode else masks)
    return learner.gradients


def _lands_alike(before: Weights, ours: Weights, theirs: Weights, gradients: list[Array]) -> bool:
    """By each array's median, which no tipped ReLU moves. Gradients of noise are left out."""
    largest = max(abs(g).max() for g in gradients)
    is_signal = {
        id(p): abs(g) > NOISE * largest for p, g in zip(trainable(before), gradients, strict=True)
    }
    for arrays in zip(before, ours, theirs, strict=True):
        for start, expected, found in zip(*arrays, strict=True):
            judged = is_signal.get(id(start), np.ones(start.shape, bool))
            rounding = 3 * np.finfo(np.float32).eps * abs(start)
            allowed = TOLERANCE * abs(expected - start) + rounding
            if judged.sum() and np.mean((abs(found - expected) > allowed)[judged]) > 0.5:
                return False
    return True
