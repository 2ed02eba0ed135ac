"""PyTorch's training steps, through the hooks of its optimizers."""

from __future__ import annotations

import os
from contextlib import ExitStack
from typing import Any

import torch
from torch import nn
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

from .epochs import EpochDetector
from .patching import before, guarded, wrap
from .torch_optimizer import optimizer_settings, sums_of
from .torch_pass import PassWatcher, as_array, base_of
from .trace import DETAILED_STEPS, Batch, Step, Trace, as_one_step, leading_inputs

UNTRAINED_LAYER = "leaves a layer untrained, from the start or from some step on"


class StepWatcher:
    def __init__(self, watcher: PassWatcher) -> None:
        self.watcher, self.trace = watcher, watcher.trace
        self.optimizer: Any = None
        self.step: Step | None = None
        self.sums: tuple[str, ...] = ()
        self.steps_by_sums: dict[tuple[str, ...], int] = {}
        self.clipping: dict[str, Any] = {}
        self.epochs, self.is_tracing = EpochDetector(), True
        self.cleanup = ExitStack()
        """Ends the tracing of passes."""
        self.trained_count = 0

    def before_step(self, optimizer: Any, *_: Any) -> None:
        self.watcher.is_paused = True
        with guarded(self.trace):
            trace = self.trace
            if self.optimizer is None and self.watcher.passes:
                self.optimizer, trace.framework = optimizer, "torch"
                trace.lines["optimizer"] = self.watcher.origins[optimizer]
            if optimizer is self.optimizer and not self.is_tracing:
                self.note_settings(optimizer)
                return
            if optimizer is not self.optimizer or not self.watcher.passes:
                is_second = self.optimizer not in (None, optimizer)
                words = "has a second optimizer" if is_second else "steps without a pass to see"
                trace.note_obstacle(words, self.watcher.origins[optimizer])
                return
            self.step = step = as_one_step(self.watcher.passes)
            step.optimizer = optimizer_settings(optimizer, trace) | self.clipping
            self.check_weights(optimizer)
            trace.add_batch(batch := Batch(leading_inputs(step.calls), step.constants))
            if trace.is_partial:
                self.epochs.add_batch(batch.inputs)
            trace.steps += [step] if self.watcher.is_detailed else []
            self.note_settings(optimizer)
            trace.uncleared_steps += self.watcher.is_uncleared
            trace.steps_in_eval_mode += step.is_in_eval_mode
            trace.predicts_in_training_mode = False

    def note_settings(self, optimizer: Any) -> None:
        """In every step, traced or not."""
        trace, group = self.trace, optimizer.param_groups[0]
        if optimizer_settings(optimizer, trace) | self.clipping != trace.steps[0].optimizer:
            trace.note_obstacle("changes its optimizer's settings as it trains")
        count = sum(p.grad is not None for each in optimizer.param_groups for p in each["params"])
        if count < self.trained_count and not self.is_tracing:
            trace.note_obstacle(UNTRAINED_LAYER)
        self.trained_count = count
        trace.rates.append(float(group["lr"]))
        if "max_momentum" in group:
            trace.momenta.append(group["betas"][0] if "betas" in group else group["momentum"])

    def check_weights(self, optimizer: Any) -> None:
        """In every step, since the replay covers only the first."""
        given = {
            id(p) for group in optimizer.param_groups for p in group["params"] if p.grad is not None
        }
        used = (base_of(w) for own in self.watcher.trained for w in own[:2])
        if not self.trace.rates and not any(each.any() for each in self.watcher.gradients()):
            self.trace.steps_without_gradients = True
            self.trace.note_obstacle("has no gradients left when its optimizer steps")
        elif not self.trace.steps_without_gradients and any(id(w) not in given for w in used):
            self.trace.note_obstacle(UNTRAINED_LAYER)
        if self.sums and self.sums != sums_of(optimizer):
            self.trace.note_obstacle("changes its weights between steps")

    def load(self, original: Any, *given: Any, **named: Any) -> Any:
        """Training counts up to the step whose weights are loaded."""
        result = original(*given, **named)
        if self.optimizer is not None:
            with guarded(self.trace):
                self.trace.note_line("restore")
                self.trace.restored_step = self.steps_by_sums.get(sums_of(self.optimizer))
        return result

    def after_step(self, optimizer: Any, *_: Any) -> None:
        if not self.is_tracing:
            return
        with guarded(self.trace):
            if optimizer is self.optimizer:
                self.sums = sums_of(optimizer)
                self.steps_by_sums[self.sums] = len(self.trace.rates)
            if self.step and len(self.trace.rates) <= DETAILED_STEPS:
                self.step.after = [tuple(map(as_array, own)) for own in self.watcher.trained]
        self.watcher.begin_step()
        self.step, self.watcher.is_paused = None, False
        if self.trace.should_stop(self.epochs.has_two_epochs):
            self.is_tracing, self.watcher.is_paused = False, True
            self.cleanup.close()
            self.trace.clock.restart()

    def defer_compilation(self, *_: Any, **__: Any) -> None:
        """Compiled code would hide its operations, so it runs eagerly while passes are traced."""
        if self.is_tracing and not torch.compiler.is_compiling():
            self.cleanup.enter_context(torch.compiler.set_stance("force_eager"))

    def clip(self, by: str, original: Any, parameters: Any, *given: Any, **named: Any) -> Any:
        limit = given[0] if given else named.get("max_norm") or named["clip_value"]
        if self.watcher.passes:  # before the backward pass, there is nothing to clip
            self.clipping = {"clip": float(limit), "clip_by": by}
            self.trace.note_line("clip")
        return original(parameters, *given, **named)


def install(trace: Trace) -> None:
    steps = StepWatcher(watcher := PassWatcher(trace))
    register_optimizer_step_pre_hook(steps.before_step)
    register_optimizer_step_post_hook(steps.after_step)
    wrap(nn.Module, "load_state_dict", steps.load)
    steps.cleanup.callback(wrap(nn.Module, "__call__", watcher.call_module))
    if hasattr(getattr(torch, "compiler", None), "set_stance"):
        before(torch, "compile", steps.defer_compilation)
    else:  # before PyTorch 2.6
        os.environ["TORCHDYNAMO_DISABLE"] = "1"
    wrap(nn.utils, "clip_grad_norm_", lambda *a, **k: steps.clip("norm", *a, **k))
    wrap(nn.utils, "clip_grad_value_", lambda *a, **k: steps.clip("value", *a, **k))
    before(torch.utils.data.DataLoader, "__init__", lambda *_, **__: trace.note_line("batches"))
    scheduler = torch.optim.lr_scheduler.LRScheduler
    before(scheduler, "__init__", lambda *_, **__: trace.note_line("schedule"))
    before(
        scheduler,
        "step",
        lambda *_, **__: trace.note_line("schedule step") if trace.rates else None,
    )
    before(
        torch.autograd.set_detect_anomaly, "__init__", lambda *_, **__: trace.note_line("anomaly")
    )
    before(torch.autograd.detect_anomaly, "__init__", lambda *_, **__: trace.note_line("anomaly"))
    steps.cleanup.enter_context(watcher)
