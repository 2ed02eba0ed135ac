"""PyTorch's optimizers as direct calls of its kernels, which a CUDA graph can record.

The public `torch.optim.adam.adam` calls the same kernels, but adds 5 % to a small network's step.
"""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import TypeAlias

import torch

from backends.recipe import CLIP_EPSILON, RMSPROP_DECAY, Recipe

Rate: TypeAlias = float | torch.Tensor

# PyTorch 2.11 has the same functions only as `torch._foreach_NAME`.
foreach = getattr(torch, "foreach", None) or SimpleNamespace(
    **{name[9:]: function for name, function in vars(torch).items() if name.startswith("_foreach_")}
)


class FusedOptimizer:
    def __init__(self, parameters: list[torch.Tensor], recipe: Recipe) -> None:
        self.parameters, self.recipe = parameters, recipe
        self.means = [torch.zeros_like(p) for p in parameters]
        self.squares = [torch.zeros_like(p) for p in parameters]
        self.counts = [torch.zeros((), device=p.device) for p in parameters]
        methods = {"sgd": self.sgd, "adam": self.adam, "adamw": self.adam, "rmsprop": self.rmsprop}
        self.update = methods[recipe.optimizer]

    def restart(self) -> None:
        foreach.zero_([*self.means, *self.squares, *self.counts])

    @torch.no_grad()
    def step(self, gradients: Sequence[torch.Tensor], lr: Rate) -> None:
        if clip := self.recipe.clip:
            norm = torch.stack(foreach.norm(gradients)).norm()
            gradients = foreach.mul(gradients, (clip / (norm + CLIP_EPSILON)).clamp(max=1))
        self.update(gradients, lr)

    def adam(self, gradients: Sequence[torch.Tensor], lr: Rate) -> None:
        recipe = self.recipe
        kernel = torch._fused_adamw_ if recipe.optimizer == "adamw" else torch._fused_adam_
        foreach.add_(self.counts, 1)
        kernel(  # what torch.optim.Adam(fused=True) calls
            *(self.parameters, gradients, self.means, self.squares, [], self.counts),
            lr=lr,
            beta1=recipe.betas[0],
            beta2=recipe.betas[1],
            eps=recipe.eps,
            weight_decay=recipe.weight_decay,
            amsgrad=False,
            maximize=False,
        )

    def sgd(self, gradients: Sequence[torch.Tensor], lr: Rate) -> None:
        self._descend(gradients, lr, self.recipe.l2)

    def rmsprop(self, gradients: Sequence[torch.Tensor], lr: Rate) -> None:
        if self.recipe.l2:
            gradients = foreach.add(gradients, self.parameters, alpha=self.recipe.l2)
        foreach.mul_(self.squares, RMSPROP_DECAY)
        foreach.addcmul_(self.squares, gradients, gradients, value=1 - RMSPROP_DECAY)
        roots = foreach.sqrt(self.squares)
        foreach.add_(roots, self.recipe.eps)
        self._descend(foreach.div(gradients, roots), lr, l2=0.0)

    def _descend(self, gradients: Sequence[torch.Tensor], lr: Rate, l2: float) -> None:
        momentum = self.recipe.momentum
        torch._fused_sgd_(
            *(self.parameters, gradients, self.means if momentum else []),
            lr=lr,
            momentum=momentum,
            nesterov=self.recipe.nesterov,
            weight_decay=l2,
            dampening=0.0,
            maximize=False,
            is_first_step=False,
        )
