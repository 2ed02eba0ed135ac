"""Keras's `fit`, whose compiled steps cannot be seen.

Once it has ended, its first steps are taken again from the saved start. Then the state is put back.
"""

from __future__ import annotations

import inspect
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from itertools import islice
from typing import Any

import keras
import numpy as np
from keras import ops
from keras.src.trainers.epoch_iterator import EpochIterator

from .keras_pass import Pass, as_array, optimizer_settings
from .patching import before, guarded, wrap
from .trace import DETAILED_STEPS, MAX_BATCH_BYTES, Batch, Step, Trace, leading_inputs

BLOCK_BATCHES = 256


class Observer(keras.callbacks.Callback):
    """Notes the state before the first step, and the rate of every step."""

    def __init__(self, trace: Trace, build: Callable[[Any], None]) -> None:
        super().__init__()
        self.trace, self.build = trace, build
        self.start: list[Any] = []
        self.rates: dict[int, float] = {}
        self.steps_per_epoch = self.steps = 0

    def on_train_begin(self, logs: Any = None) -> None:
        with guarded(self.trace):
            with restore_random_state():
                self.build(self.model)
            if self.model.built and not self.model.optimizer.built:
                self.model.optimizer.build(self.model.trainable_variables)
            self.start = [as_array(each) for each in state_of(self.model)]

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        with guarded(self.trace):
            optimizer = self.model.optimizer
            self.rates[int(optimizer.iterations)] = float(as_array(optimizer.learning_rate))

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        with guarded(self.trace):
            self.steps = int(self.model.optimizer.iterations)
            self.steps_per_epoch = self.steps_per_epoch or self.steps


class Watcher:
    def __init__(self, trace: Trace) -> None:
        self.trace, self.passes = trace, Pass(trace)
        self.iterators: list[Any] = []
        self.generated: list[Any] = []
        self.is_fitting = False

    def fit(self, original: Any, model: Any, *given: Any, **named: Any) -> Any:
        trace = self.trace
        if trace.framework or self.is_fitting:
            trace.note_obstacle("calls fit more than once")
            return original(model, *given, **named)
        call = inspect.signature(original).bind(model, *given, **named)
        callbacks, observer = (
            list(call.arguments.get("callbacks") or ()),
            Observer(trace, self.build),
        )
        call.arguments["callbacks"] = [*callbacks, observer]
        if inspect.isgenerator(call.arguments.get("x")):
            call.arguments["x"] = self.keeping(call.arguments["x"])
        self.iterators, self.is_fitting = [], True
        trace.note_line("batches")
        try:
            history = original(*call.args, **call.kwargs)
        except BaseException:
            self.is_fitting = False
            trace.note_obstacle("has its fit ended by an exception")
            raise
        with guarded(trace), restore_random_state():
            trace.framework, trace.planned_epochs = "keras", call.arguments.get("epochs", 1)
            trace.lines["optimizer"] = self.passes.origins[model.optimizer]
            for each in callbacks:
                if isinstance(each, keras.callbacks.EarlyStopping):
                    gain = f"gains under {abs(each.min_delta):g} for {each.patience} epochs"
                    back = ", back at the best" if each.restore_best_weights else ""
                    trace.stopping = f"once {each.monitor} {gain}{back}"
                    if each.restore_best_weights and each.best_weights is not None:
                        observer.steps = (each.best_epoch + 1) * observer.steps_per_epoch
            self.look_back(model, observer)
        self.is_fitting = False
        return history

    def keeping(self, generator: Iterator[Any]) -> Iterator[Any]:
        """A generator cannot be read again, so its batches are kept as far as there is room."""
        room = MAX_BATCH_BYTES
        for batch in generator:
            copy = keras.tree.map_structure(as_array, batch)
            if (room := room - sum(each.nbytes for each in keras.tree.flatten(copy))) >= 0:
                self.generated.append(copy)
            yield batch

    def stream(self) -> Iterator[Any]:
        return iter(self.generated or self.iterators[0].data_adapter.get_numpy_iterator())

    def build(self, model: Any) -> None:
        """On TensorFlow, the first step would build a model that has no input layer."""
        if not all(layer.built for layer in model._flatten_layers()):
            x, _, _ = keras.utils.unpack_x_y_sample_weight(next(self.stream()))
            model(as_tensors(x), training=False)

    def look_back(self, model: Any, observer: Observer) -> None:
        rate = 0.0
        self.trace.rates = [rate := observer.rates.get(n, rate) for n in range(observer.steps)]
        adapter, steps = self.iterators[0].data_adapter, observer.steps_per_epoch
        if self.generated or self.iterators[0].steps_per_epoch:  # one stream for all epochs
            batches = list(islice(self.stream(), min(observer.steps, 4 * steps)))
        else:
            batches = []
            for _ in range(2):
                adapter.on_epoch_begin()
                batches += islice(self.stream(), steps)
                adapter.on_epoch_end()
        batches = [keras.utils.unpack_x_y_sample_weight(batch) for batch in batches]
        state = [*state_of(model), *model.metrics_variables]
        end = [as_array(each) for each in state]
        try:
            assign(state, observer.start)
            for first in range(0, len(batches), BLOCK_BATCHES):
                self.note_batches(model, batches[first : first + BLOCK_BATCHES])
            for batch in batches[: min(DETAILED_STEPS, observer.steps)]:
                self.trace.steps.append(self.take_step(model, *batch))
        finally:
            assign(state, end)

    def note_batches(self, model: Any, batches: list[Any]) -> None:
        """Many at once, since only what reaches the first layers is wanted."""
        rows = keras.tree.map_structure(
            lambda *parts: np.concatenate(parts), *(b[0] for b in batches)
        )
        self.passes.begin()
        model(as_tensors(rows), training=False)
        ends = np.cumsum([len(y) for _, y, _ in batches])[:-1]
        inputs = [np.split(each, ends) for each in leading_inputs(self.passes.end())]
        for (_, y, _), *parts in zip(batches, *inputs):
            self.trace.add_batch(Batch(parts, [np.array(y)]))

    def take_step(self, model: Any, x: Any, y: Any, row_weights: Any) -> Step:
        """Eagerly to see the layers, and then as `fit` does, from the same seeds."""
        saved = [as_array(each) for each in model.variables]
        self.passes.begin()
        with restore_random_state():
            output, *_ = keras.tree.flatten(model(as_tensors(x), training=True))
        step = Step(self.passes.end(), [np.array(y)], output=as_array(output))
        step.optimizer = optimizer_settings(model.optimizer, self.passes.layers)
        last = self.passes.layers[-1]
        if isinstance(last, keras.layers.Dense):
            step.delta = as_array(gradient_at_logits(model, last, saved, x, y, row_weights))
        assign(model.variables, saved)
        with suppress(TypeError):  # a LearningRateSchedule cannot be overridden, and need not be
            model.optimizer.learning_rate = self.trace.rates[len(self.trace.steps)]
        model.train_on_batch(x, y, row_weights)
        step.after = self.passes.weights()
        return step


def gradient_at_logits(
    model: Any, last: Any, saved: list[Any], x: Any, y: Any, weights: Any
) -> Any:
    """Through the model's own output, since Keras's losses look behind a softmax."""
    x, y, weights = as_tensors((x, y, weights))
    activation = last.activation

    def loss(shift: Any) -> Any:
        last.activation = lambda logits: activation(logits + shift)
        try:
            with keras.StatelessScope(list(zip(model.variables, saved))), restore_random_state():
                return model.compute_loss(x, y, model(x, training=True), weights)
        finally:
            last.activation = activation

    return gradient(loss, ops.zeros((len(y), last.units), last.compute_dtype))


@contextmanager
def restore_random_state() -> Iterator[None]:
    """Undo all draws from the global generators: a shuffle's, or on PyTorch dropout's."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    is_torch = keras.config.backend() == "torch"
    try:
        with sys.modules["torch"].random.fork_rng() if is_torch else nullcontext():
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def gradient(function: Any, at: Any) -> Any:
    if keras.config.backend() == "jax":
        import jax

        return jax.grad(function)(at)
    if keras.config.backend() == "torch":
        import torch

        return torch.autograd.grad(function(at.requires_grad_()), at)[0]
    import tensorflow as tf

    with tf.GradientTape() as tape:
        tape.watch(at)
        value = function(at)
    return tape.gradient(value, at)


def as_tensors(values: Any) -> Any:
    def convert(value: Any) -> Any:
        if value is None:
            return None
        return ops.convert_to_tensor(
            value, keras.config.floatx() if value.dtype.kind == "f" else None
        )

    return keras.tree.map_structure(convert, values)


def state_of(model: Any) -> list[Any]:
    return [*model.trainable_variables, *model.non_trainable_variables, *model.optimizer.variables]


def assign(variables: list[Any], values: list[Any]) -> None:
    for variable, value in zip(variables, values):
        variable.assign(value)


def install(trace: Trace) -> None:
    watcher = Watcher(trace)
    wrap(keras.Model, "fit", watcher.fit)
    before(keras.Model, "compile", lambda *_, **__: trace.note_line("loss"))
    before(EpochIterator, "__init__", lambda self, *_, **__: watcher.iterators.append(self))
    if keras.config.backend() == "tensorflow":
        from .tape_hooks import TapeWatcher

        TapeWatcher(trace, watcher.passes, lambda: watcher.is_fitting)
