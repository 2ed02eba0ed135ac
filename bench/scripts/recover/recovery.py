"""Put the recovered parts together. What cannot be recovered is admitted, and the rest is kept."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from backends import Array
from bench.scripts.descent import KNOWN, Descent
from bench.scripts.initializers import Sample, rules_of
from bench.scripts.objective import CLASS_KINDS, labels_of
from bench.scripts.recover.batches import batching_of
from bench.scripts.recover.loss import Target, objective_of
from bench.scripts.recover.network import Inputs, inputs_of, layers_of
from bench.scripts.recover.obstacle import Obstacle
from bench.scripts.recover.replay import hidden_penalty, replay
from bench.scripts.training import Training
from bench.scripts.watch.trace import Line, Trace, leading_inputs


@dataclass
class Recovery:
    trace: Trace
    obstacles: list[Obstacle]
    """Without any, the reference has replayed the script's steps."""
    training: Training | None = None
    layer_lines: list[Line | None] = field(default_factory=list)
    starts: dict[str, list[Sample]] = field(default_factory=dict)
    """The initial arrays behind each of the training's rules."""
    has_unseen_class: bool = False
    has_unknown_loss: bool = False
    """Whether its gradient and its targets were seen, and fit no loss that SameFit has."""

    @property
    def doubts(self) -> list[Obstacle]:
        """All that keeps it from being called the same as another."""
        training = self.training
        if line := self.trace.lines.get("restore"):
            words = "goes back to a checkpoint, by a rule that SameFit cannot see"
            return [*self.obstacles, Obstacle(words, line)]
        if self.obstacles or not training:
            return self.obstacles
        if not training.order and training.steps_per_epoch > 1:
            return [Obstacle("trains for under two epochs, so whether it shuffles does not show")]
        if self.has_unseen_class:
            words = "has a class that its first batches lack, so that class's weight does not show"
            return [Obstacle(words, self.trace.lines.get("loss"))]
        return []

    @contextmanager
    def noting_obstacles(self) -> Iterator[None]:
        try:
            yield
        except Obstacle as obstacle:
            self.obstacles.append(obstacle)
        except (ValueError, IndexError) as error:  # arrays of shapes that no recipe has
            self.obstacles.append(Obstacle(f"has a form that SameFit cannot read ({error})"))


def recover(trace: Trace) -> Recovery:
    recovery = Recovery(trace, [Obstacle(*each) for each in trace.obstacles])
    if trace.steps and trace.batches and trace.rates and not trace.hook_error:
        with np.errstate(all="ignore"), recovery.noting_obstacles():
            _recover(recovery, trace)
    return recovery


def _recover(recovery: Recovery, trace: Trace) -> None:
    calls, layers = trace.steps[0].calls, None
    inputs = Inputs(first_codes=(0,) * (len(leading_inputs(calls)) - 1))
    with recovery.noting_obstacles():
        inputs = inputs_of(calls)
        if not all(map(_is_alike, leading_inputs(calls), trace.batches[0].inputs)):
            raise Obstacle("changes its inputs at random before the first layer", calls[0].line)
        layers, recovery.layer_lines = layers_of(calls, inputs)
    # Later steps of a fit that blows up have no digits left to compare.
    steps = [step for step in trace.steps if np.isfinite(step.calls[-1].output).all()]
    objective, target = (objective_of(steps) if steps else None) or (None, None)
    if objective is None:
        recovery.has_unknown_loss = any(s.delta is not None and s.constants for s in steps)
        recovery.obstacles.append(
            Obstacle("has a loss that SameFit does not know", trace.lines.get("loss"))
        )
    descent = Descent(**trace.steps[0].optimizer)
    if descent.name not in KNOWN or descent.others:
        what = " with ".join([descent.name, *descent.others])
        recovery.obstacles.append(
            Obstacle(f"uses {what}, which the reference lacks", trace.lines.get("optimizer"))
        )

    dense = [call.weights for call in calls if call.kind == "dense" and call.weights[0].ndim == 2]
    recovery.starts = {
        "weight_rules": [(W, W.shape) for W, *_ in dense],
        "bias_rules": [(b[0], W.shape) for W, *b in dense if b],
        "embedding_rules": [(c.weights[0], c.weights[0].shape) for c in calls if c.kind == "embed"],
    }
    rules: dict[str, Any] = {name: rules_of(samples) for name, samples in recovery.starts.items()}
    rates = np.array(trace.rates[: trace.restored_step])
    batches = _data(trace, inputs, target, len(rates))
    piles_always = trace.uncleared_steps >= len(trace.rates) - 1
    recovery.training = training = Training(
        layers=layers,
        objective=objective,
        descent=descent,
        lr=float(f"{rates.max():.6g}"),
        factors=rates / (rates.max() or 1),
        momenta=tuple(trace.momenta[: len(rates)]),
        uncleared=("always" if piles_always else "epoch") if trace.uncleared_steps else "",
        eval_share=trace.steps_in_eval_mode / len(trace.rates),
        predicts_in_training_mode=trace.predicts_in_training_mode,
        **rules,
        **batches,
    )
    if objective and target and objective.kind in CLASS_KINDS:
        seen = labels_of(np.vstack([target.read(step.constants) for step in steps]))
        recovery.has_unseen_class = not np.isin(labels_of(batches["y"]), seen).all()
    if not recovery.obstacles and target is not None:
        penalty: dict[str, Any] = hidden_penalty(
            training, steps[0], inputs, target, trace.lines.get("backward")
        )
        recovery.training = replace(training, descent=replace(descent, **penalty))
        replay(recovery.training, replace(trace, steps=steps), inputs, target)


def _is_alike(one: Any, other: Any) -> bool:
    return np.allclose(one, other, 1e-4, 1e-5, equal_nan=True)


def _data(trace: Trace, inputs: Inputs, target: Target | None, steps: int) -> dict[str, Any]:
    """The rows come sorted, so that two scripts' can be set side by side."""
    batches = trace.batches
    try:
        X = np.vstack([inputs.matrix(batch.inputs) for batch in batches])
        y = np.vstack([target.read(batch.constants) for batch in batches]) if target else None
    except (ValueError, IndexError):
        raise Obstacle("has batches of changing form", trace.lines.get("model call")) from None
    values = X if y is None else np.hstack([X, y])
    sizes = [len(batch.inputs[0]) for batch in batches]
    batching = batching_of(values, sizes)
    mixes_targets = y is not None and not batching.repeats and _repeat_apart(X, y, sizes)
    if mixes_targets:
        batching = batching_of(X, sizes)
    rows = batching.rows[np.lexsort(values[batching.rows].T)]
    return {
        "X": X[rows],
        "y": None if y is None else y[rows],
        "epochs": steps / batching.steps_per_epoch,
        "mixes_targets": mixes_targets,
        **{name: getattr(batching, name) for name in ("batch_size", "order", "drops_last")},
    }


def _repeat_apart(X: Array, y: Array, sizes: list[int]) -> bool:
    """Whether each epoch has the same inputs and the same targets, however they are paired."""
    if not (inputs := batching_of(X, sizes)).repeats:
        return False
    first, second = (np.sort(each, axis=0) for each in np.split(y[: 2 * len(inputs.rows)], 2))
    return np.array_equal(first, second)
