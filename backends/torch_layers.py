"""The recipe's layers and losses as PyTorch's modules."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import torch
from torch import nn

from backends import layers
from backends.activations import Activation, LeakyReLU
from backends.losses import HUBER_DELTA, Loss

ACTIVATIONS = {
    "relu": nn.ReLU,
    "gelu": nn.GELU,
    "silu": nn.SiLU,
    "tanh": nn.Tanh,
    "sigmoid": nn.Sigmoid,
    "elu": nn.ELU,
    "selu": nn.SELU,
    "leaky-relu": partial(nn.LeakyReLU, LeakyReLU.leak),
}

LOSSES = {
    "squared": nn.functional.mse_loss,
    "absolute": nn.functional.l1_loss,
    "huber": partial(nn.functional.huber_loss, delta=HUBER_DELTA),
    "binary": nn.functional.binary_cross_entropy_with_logits,
    "multiclass": nn.functional.cross_entropy,
}


class Residual(nn.Sequential):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x + super().forward(x)


class Embedding(nn.Embedding):
    columns: int

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        numbers, codes = x[:, : -self.columns], x[:, -self.columns :]
        return torch.cat([super().forward(codes.long()).flatten(1), numbers], dim=1)


def modules(recipe_layers: Sequence[layers.Layer], inputs: int) -> Iterator[nn.Module]:
    for layer in recipe_layers:
        match layer:
            case layers.Dense(units, bias):
                yield nn.Linear(inputs, units, bias)
            case Activation():
                yield ACTIVATIONS[layer.name]()
            case layers.Dropout(rate):
                yield nn.Dropout(rate)
            case layers.BatchNorm():
                yield nn.BatchNorm1d(inputs, layers.NORM_EPSILON, layers.NORM_MOMENTUM)
            case layers.LayerNorm():
                yield nn.LayerNorm(inputs, layers.NORM_EPSILON)
            case layers.Embedding(width, categories):
                embedding = Embedding(sum(categories), width)
                embedding.columns = len(categories)
                yield embedding
            case layers.Residual(branch):
                yield Residual(*modules(branch, inputs))
            case _:
                raise NotImplementedError(f"does not support {layer.name}")
        inputs = layer.outputs(inputs)


def tensors(model: nn.Module) -> list[list[torch.Tensor]]:
    """Views of the model's weights, laid out like the recipe's."""
    found = []
    for module in model.modules():
        own = [*module.parameters(recurse=False)]
        if isinstance(module, nn.Linear):
            own[0] = own[0].detach().T  # it stores W[outputs, inputs]
        if isinstance(module, nn.BatchNorm1d):
            own += [module.running_mean, module.running_var]
        found += [own] if own else []
    return found


def loss_function(loss: Loss, like: torch.Tensor) -> Callable[..., torch.Tensor]:
    """`like` has the dtype and the device."""
    function = LOSSES[loss.kind]
    if not loss.class_weights:
        return function
    class_weights = like.new_tensor(loss.class_weights)
    if loss.kind == "multiclass":
        return partial(function, weight=class_weights)

    def weighted_mean(output: torch.Tensor, truth: torch.Tensor) -> torch.Tensor:
        weights = class_weights[truth.long()]
        return function(output, truth, weights, reduction="sum") / weights.sum()

    return weighted_mean
