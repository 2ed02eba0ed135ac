"""What a PyTorch optimizer shows of its settings and its parameters."""

from __future__ import annotations

from typing import Any

from .trace import Trace

# Settings that change no result, or that `optimizer_settings` has read.
READ = {"params", "param_names", "lr", "initial_lr", "max_lr", "min_lr", "betas", "eps", "momentum"}
READ |= {"nesterov", "alpha", "weight_decay", "decoupled_weight_decay", "foreach", "fused"}
READ |= {"capturable", "differentiable", "max_momentum", "base_momentum"}


def sums_of(optimizer: Any) -> tuple[str, ...]:
    """As text, in which NaN equals itself."""
    parameters = (p for group in optimizer.param_groups for p in group["params"])
    return tuple(repr(p.detach().sum().item()) for p in parameters)


def optimizer_settings(optimizer: Any, trace: Trace) -> dict[str, Any]:
    group, *others = optimizer.param_groups
    if any(other[key] != group[key] for other in others for key in group if "param" not in key):
        trace.note_obstacle("gives its groups of parameters different settings")
    if "max_momentum" in group:  # a scheduler sets it, and `Trace.momenta` has each step's
        group = group | {k: v for k, v in optimizer.defaults.items() if k in ("betas", "momentum")}
    name = type(optimizer).__name__.lower()
    decay = "decay" if name == "adamw" or group.get("decoupled_weight_decay") else "l2"
    settings = {"name": name.replace("adamw", "adam"), decay: group.get("weight_decay", 0.0)}
    settings |= {key: group[key] for key in ("eps", "momentum", "nesterov") if key in group}
    settings |= {"betas": tuple(map(float, group["betas"]))} if "betas" in group else {}
    settings |= {"rho": group["alpha"]} if "alpha" in group else {}
    return settings | {"others": tuple(f"{k}={v}" for k, v in group.items() if k not in READ and v)}
