"""PyTorch's forward and backward passes, through a function mode that sees every operation."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from .patching import Origins, guarded
from .trace import DETAILED_STEPS, Call, Line, Step, Trace, current_line

BOOKKEEPING = ("__get__", "__set__", "_has_compatible_shallow_copy_type")
PRODUCTS = ("matmul", "mm", "__matmul__")
SUMS = ("add", "add_", "__add__", "__radd__", "__iadd__")
SIGNATURES = {
    name: inspect.signature(getattr(nn.functional, name))
    for name in ("dropout", "batch_norm", "layer_norm", "embedding")
}
# An export would record the hooks' own operations. PyTorch 2.2 and older cannot tell.
is_exporting = getattr(getattr(torch, "compiler", None), "is_compiling", bool)


def as_array(tensor: Any) -> Any:
    tensor = tensor.detach().cpu()
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy().copy()


def base_of(tensor: Any) -> Any:
    """The tensor of which this is a view, as in `x @ W.T`, or else itself."""
    return tensor if tensor._base is None else tensor._base


def is_parameter(tensor: Any) -> bool:
    base = base_of(tensor)
    return isinstance(base, nn.Parameter) or (base.requires_grad and base.is_leaf)


class PassWatcher(TorchFunctionMode):
    def __init__(self, trace: Trace) -> None:
        super().__init__()
        self.trace, self.origins = trace, Origins(nn.Module, torch.optim.Optimizer)
        self.modules: list[Any] = []
        self.is_paused = False
        self.called_at: Line | None = None
        self.begin_step()

    def begin_step(self) -> None:
        self.passes: list[Step] = []
        """Those that have gone backward. Gradient accumulation has several."""
        self.trained: list[tuple[Any, ...]] = []
        self.is_uncleared = False
        self.begin_pass()

    def begin_pass(self) -> None:
        self.step = Step([], [])
        self.tensors: list[tuple[Any, ...]] = []
        self.between: list[tuple[str, Line | None]] = []
        self.loss_lines: dict[str, Line | None] = {}
        self.has_gone_backward = False
        self.error: Exception | None = None

    @property
    def is_detailed(self) -> bool:
        return len(self.trace.rates) < DETAILED_STEPS

    @property
    def line(self) -> Line | None:
        """Where the running module was made, if it is one of PyTorch's own."""
        if not self.is_detailed:
            return None
        is_stock = self.modules and type(self.modules[-1]).__module__.startswith("torch.")
        return (is_stock and self.origins[self.modules[-1]]) or current_line()

    def __torch_function__(self, function: Any, _: Any, given: Any = (), named: Any = None) -> Any:
        named, name = named or {}, getattr(function, "__name__", "")
        if self.is_paused or name in BOOKKEEPING or is_exporting():
            return function(*given, **named)
        call = None
        with guarded(self.trace), self.defer_errors(name):
            call = self.before_operation(name, given, named)
        result = function(*given, **named)
        with guarded(self.trace), self.defer_errors(name):
            if call and self.is_detailed and isinstance(result, torch.Tensor):
                self.note_output(call, result)
            if name == "backward" and self.is_detailed:
                self.step.gradients = [as_array(g) for g in self.gradients()]
        return result

    @contextmanager
    def defer_errors(self, name: str) -> Iterator[None]:
        """Only a pass that trains must be readable. One under `vmap`, for one, is not."""
        try:
            yield
        except Exception as error:
            self.error = self.error or error
        if self.error and name == "backward":
            raise self.error

    def before_operation(self, name: str, given: Any, named: Any) -> Call | None:
        """The call that this operation begins or completes, if any."""
        if name == "backward":
            self.note_backward()
            return None
        tensors = [each for each in (*given, *named.values()) if isinstance(each, torch.Tensor)]
        if self.has_gone_backward and name not in (*SIGNATURES, *PRODUCTS, "linear", "addmm"):
            return None
        parameters = [each for each in tensors if is_parameter(each)]
        inputs = [each for each in tensors if not is_parameter(each) and each.ndim]
        if name in SIGNATURES and inputs:
            settings = SIGNATURES[name].bind(*given, **named)
            settings.apply_defaults()
            return self.stock_call(name, **settings.arguments)
        if parameters and inputs:
            return self.weighted_call(name, inputs[0], parameters)
        if self.step.calls and any(each.requires_grad for each in inputs):
            self.note_other(name, inputs)
        return None

    def stock_call(self, name: str, input: Any, **given: Any) -> Call | None:
        training = given.get("training")
        if name == "embedding":
            return self.add_call("embed", input, (given["weight"],))
        if name == "dropout":
            if not given["p"]:
                return None
            call = self.add_call("dropout", input, (), rate=given["p"])
        else:
            keys = ("weight", "bias", "running_mean", "running_var")
            weights = tuple(given[key] for key in keys if given.get(key) is not None)
            settings = {
                "epsilon": given["eps"],
                "momentum": given.get("momentum"),
                "unbiased": True,
            }
            call = self.add_call(name.replace("_", "-"), input, weights, **settings)
        if training and self.trace.framework == "torch":
            self.trace.predicts_in_training_mode = True  # until a step shows that it was training
            self.trace.lines["predict"] = self.called_at
        self.step.is_in_eval_mode |= call is not None and training is False
        return call

    def weighted_call(self, name: str, input: Any, parameters: list[Any]) -> Call | None:
        calls = self.step.calls
        if name == "linear":
            return self.add_call("dense", input, (parameters[0].T, *parameters[1:]))
        if name in PRODUCTS or name == "addmm":
            return self.add_call("dense", input, tuple(sorted(parameters, key=lambda p: -p.ndim)))
        is_bias = name in SUMS and parameters[0].numel() == input.shape[-1]
        if is_bias and calls and calls[-1].kind == "dense" and len(self.tensors[-1]) == 1:
            self.tensors[-1] += (parameters[0].view(-1),)
            calls[-1].weights += (as_array(parameters[0].view(-1)),)
            return calls[-1]
        return self.add_call(name, input, tuple(parameters)) if torch.is_grad_enabled() else None

    def add_call(self, kind: str, input: Any, weights: tuple, **settings: Any) -> Call | None:
        if not torch.is_grad_enabled():
            return None
        is_again = weights and any(own and own[0].is_set_to(weights[0]) for own in self.tensors)
        if is_again or self.has_gone_backward:
            self.begin_pass()
        step = self.step
        is_leading = kind == "embed" or all(call.kind == "embed" for call in step.calls)
        values = as_array(input) if self.is_detailed or is_leading else None
        arrays = tuple(map(as_array, weights)) if self.is_detailed else ()
        step.calls.append(Call(kind, self.line, values, None, arrays, settings, self.between))
        self.tensors.append(weights)
        self.between, self.loss_lines, step.constants, self.rows = [], {}, [], len(input)
        return step.calls[-1]

    def note_output(self, call: Call, output: Any) -> None:
        call.output, step = as_array(output), self.step

        def note_delta(delta: Any) -> None:
            if call is step.calls[-1]:
                with guarded(self.trace):
                    step.delta = as_array(delta)

        if output.requires_grad:
            output.register_hook(note_delta)

    def note_other(self, name: str, inputs: list[Any]) -> None:
        constants = [x for x in inputs if not x.requires_grad and len(x) == self.rows]
        self.step.constants += map(as_array, constants)
        if self.is_detailed:
            self.between.append((name.strip("_"), self.line))
            if constants and not self.loss_lines:
                self.loss_lines = {"loss": self.line, "loss call": current_line()}

    def note_backward(self) -> None:
        self.trace.note_line("backward")
        if self.has_gone_backward:
            self.trace.note_obstacle("goes backward twice through one pass")
        elif self.step.calls:
            self.trained, self.has_gone_backward = self.tensors, True
            has_gradients = any(bool(gradient.any()) for gradient in self.gradients()[-2:])
            if not has_gradients:
                self.passes = []  # whatever they left has been cleared
            self.is_uncleared = self.is_uncleared if self.passes else has_gradients
            self.passes.append(self.step)
            self.trace.lines = self.loss_lines | self.trace.lines

    def gradients(self) -> list[Any]:
        def gradient(weight: Any) -> Any:
            if (base := base_of(weight)).grad is None:
                return torch.zeros_like(weight)
            return base.grad.as_strided(weight.shape, weight.stride())

        return [gradient(weight) for own in self.trained for weight in own[:2]]

    def call_module(self, original: Any, module: Any, *given: Any, **named: Any) -> Any:
        if not self.modules:
            if self.error:  # of a pass that never went backward
                self.begin_pass()
            self.called_at = current_line()
            self.trace.lines.setdefault("model call", self.called_at)
        self.modules.append(module)
        try:
            return original(module, *given, **named)
        finally:
            self.modules.pop()
