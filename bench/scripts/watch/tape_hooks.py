"""A `GradientTape` loop over Keras's layers. While it is traced, `tf.function` runs eagerly."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf
from tensorflow.python.framework import op_callbacks

from .epochs import EpochDetector
from .keras_pass import Pass, as_array, optimizer_settings
from .patching import before, guarded, wrap
from .trace import DETAILED_STEPS, Batch, Step, Trace, current_line, leading_inputs


class TapeWatcher:
    def __init__(self, trace: Trace, passes: Pass, is_fitting: Callable[[], bool]) -> None:
        self.trace, self.passes, self.is_fitting = trace, passes, is_fitting
        self.optimizer: Any = None
        self.earlier_steps = 0
        self.logits: Any = None
        self.step = Step([], [])
        self.derived: dict[int, Any] = {}
        self.epochs, self.is_tracing = EpochDetector(), True
        passes.at_logits = self.note_logits
        wrap(tf.GradientTape, "__enter__", self.enter)
        wrap(tf.GradientTape, "__exit__", self.exit)
        wrap(tf.GradientTape, "gradient", self.gradient)
        wrap(keras.optimizers.Optimizer, "apply", self.apply)
        before(tf.data.Dataset, "batch", lambda *_, **__: trace.note_line("batches"))
        wrap(type(tf.function(lambda: None)), "__call__", self.call_function)

    def call_function(self, original: Any, function: Any, *given: Any, **named: Any) -> Any:
        """The user's own functions run eagerly. Keras's stay compiled."""
        if self.is_fitting() or not is_users(function.python_function) or tf.inside_function():
            return original(function, *given, **named)
        if not self.is_tracing:
            return self.call_untraced(original, function, *given, **named)
        given, named = tf.nest.map_structure(_as_tensor, (given, named))
        return function.python_function(*given, **named)

    def call_untraced(self, function: Any, *given: Any, **named: Any) -> Any:
        """Note only the rate of each step that the call takes."""
        rate, optimizer = 0.0, self.optimizer
        with guarded(self.trace):
            rate = float(as_array(optimizer.learning_rate))
        result = function(*given, **named)
        with guarded(self.trace):
            step_count = int(as_array(optimizer.iterations)) - self.earlier_steps
            self.trace.rates += [rate] * (step_count - len(self.trace.rates))
        return result

    def enter(self, original: Any, tape: Any) -> Any:
        if self.is_tracing and not self.is_fitting() and tf.executing_eagerly():
            self.step, self.derived, self.logits = Step([], []), {}, None
            self.passes.begin()
            op_callbacks.add_op_callback(self.note_operation)
            self.trace.note_line("model call")
        return original(tape)

    def exit(self, original: Any, tape: Any, *error: Any) -> Any:
        if self.passes.is_on and not self.is_fitting():
            op_callbacks.remove_op_callback(self.note_operation)
            self.step.calls, self.step.is_in_eval_mode = (
                self.passes.end(),
                self.passes.is_in_eval_mode,
            )
        return original(tape, *error)

    def note_logits(self, logits: Any) -> Any:
        self.logits, self.derived, self.step.constants = logits, {id(logits): logits}, []
        return logits

    def note_operation(
        self, kind: str, inputs: Any, settings: Any, outputs: Any, *_: Any, **__: Any
    ) -> None:
        if not any(id(each) in self.derived for each in inputs):
            return
        with guarded(self.trace):
            rows = tuple(self.logits.shape[:1])
            constants = [
                x
                for x in inputs
                if id(x) not in self.derived and isinstance(x, tf.Tensor) and x.shape[:1] == rows
            ]
            self.step.constants += [each.numpy() for each in constants]
            self.derived |= {id(each): each for each in outputs}
            if constants and not self.trace.rates:
                self.trace.lines["loss"] = current_line()

    def gradient(
        self, original: Any, tape: Any, loss: Any, sources: Any, *given: Any, **named: Any
    ) -> Any:
        if self.is_fitting() or self.logits is None or len(self.trace.steps) >= DETAILED_STEPS:
            return original(tape, loss, sources, *given, **named)
        gradients, delta = original(tape, loss, [sources, self.logits], *given, **named)
        self.step.delta = None if delta is None else as_array(delta)
        return gradients

    def apply(self, original: Any, optimizer: Any, *given: Any, **named: Any) -> Any:
        if self.is_fitting():
            return original(optimizer, *given, **named)
        if optimizer is self.optimizer and not self.is_tracing:
            if tf.inside_function():
                return original(optimizer, *given, **named)
            return self.call_untraced(original, optimizer, *given, **named)
        trace, step = self.trace, self.step
        if self.optimizer is None and not trace.framework and step.calls:
            self.optimizer, trace.framework = optimizer, "keras"
            trace.lines["optimizer"] = self.passes.origins[optimizer]
        if optimizer is not self.optimizer or not step.calls:
            trace.note_obstacle("takes optimizer steps that belong to no one model and tape")
            return original(optimizer, *given, **named)
        with guarded(trace):
            trace.rates.append(float(as_array(optimizer.learning_rate)))
            trace.add_batch(batch := Batch(leading_inputs(step.calls), step.constants))
            if trace.is_partial:
                self.epochs.add_batch(batch.inputs)
            trace.steps_in_eval_mode += step.is_in_eval_mode
        result = original(optimizer, *given, **named)
        with guarded(trace):
            if len(trace.steps) < DETAILED_STEPS:
                step.optimizer = optimizer_settings(optimizer, self.passes.layers)
                step.after = self.passes.weights()
                trace.steps.append(step)
            if trace.should_stop(self.epochs.has_two_epochs):
                self.earlier_steps = int(as_array(optimizer.iterations)) - len(trace.rates)
                self.is_tracing = False
                trace.clock.restart()
        self.step = Step([], [])
        return result


def is_users(function: Any) -> bool:
    return not getattr(function, "__module__", "keras").startswith(("keras", "tensorflow"))


def _as_tensor(value: Any) -> Any:
    return tf.convert_to_tensor(value) if type(value).__name__ == "ndarray" else value
