"""scikit-learn: its MLPs hand each batch, and all that they compute from it, through one method."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.neural_network import _multilayer_perceptron, _stochastic_optimizers

from .patching import Origins, guarded, wrap
from .trace import DETAILED_STEPS, Batch, Call, Step, Trace

Perceptron = _multilayer_perceptron.BaseMultilayerPerceptron


class Watcher:
    def __init__(self, trace: Trace) -> None:
        self.trace, self.origins = trace, Origins(Perceptron)
        self.model: Any = None
        self.is_watched = False

    def backprop(self, original: Any, model: Any, X: Any, y: Any, *buffers: Any) -> Any:
        result = original(model, X, y, *buffers)
        with guarded(self.trace):
            if self.model is None:
                self.begin(model)
            self.is_watched = model is self.model
            if not self.is_watched:
                self.trace.note_obstacle("trains more than one model", self.origins[model])
                return result
            self.trace.add_batch(Batch([X.copy()], [y * 1.0]))
            if len(self.trace.steps) < DETAILED_STEPS:
                activations, deltas = buffers[-4:-2]
                delta = deltas[-1] / len(X)
                step = Step(self.calls(activations), [y * 1.0], delta, optimizer=self.settings())
                self.trace.steps.append(step)
        return result

    def update(self, original: Any, optimizer: Any, *given: Any) -> None:
        rate = optimizer.learning_rate_init if hasattr(optimizer, "ms") else optimizer.learning_rate
        original(optimizer, *given)
        with guarded(self.trace):
            if self.is_watched:
                self.trace.rates.append(float(rate))
                step = self.trace.steps[-1]
                step.after = step.after or self.weights()

    def begin(self, model: Any) -> None:
        self.model, trace = model, self.trace
        trace.framework, line = "sklearn", self.origins[model]
        trace.lines = dict.fromkeys(["optimizer", "loss", "batches", "model call"], line)
        trace.planned_epochs = model.max_iter
        if model.n_iter_no_change < model.max_iter:
            watched = "the validation score" if model.early_stopping else "the training loss"
            trace.stopping = (
                f"once {watched} gains under {model.tol:g} for {model.n_iter_no_change} epochs"
            )
        if model.solver == "lbfgs":
            trace.note_obstacle("uses L-BFGS", line)

    def weights(self) -> list[tuple[Any, ...]]:
        return [(W.copy(), b.copy()) for W, b in zip(self.model.coefs_, self.model.intercepts_)]

    def calls(self, activations: list[Any]) -> list[Call]:
        line = self.origins[self.model]
        return [
            Call("dense", line, np.array(x), x @ W + b, (W, b), before=[("activation", line)])
            for x, (W, b) in zip(activations, self.weights())
        ]

    def settings(self) -> dict[str, Any]:
        model = self.model
        settings = {"name": model.solver, "formulas": "sklearn", "l2_per_row": model.alpha}
        if model.solver == "adam":
            return settings | {"betas": (model.beta_1, model.beta_2), "eps": model.epsilon}
        nesterov = bool(model.nesterovs_momentum and model.momentum)
        return settings | {"momentum": model.momentum, "nesterov": nesterov}


def install(trace: Trace) -> None:
    watcher = Watcher(trace)
    wrap(Perceptron, "_backprop", watcher.backprop)
    wrap(_stochastic_optimizers.BaseOptimizer, "update_params", watcher.update)
