"""PyTorch as its tutorials teach it: `nn.Sequential`, a `DataLoader` and `torch.optim`."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from backends import torch_layers
from backends.frameworks import TORCH
from backends.layers import Weights
from backends.network import EVERYTHING, Network
from backends.predictor import Forward
from backends.protocol import Array, Runtime
from backends.recipe import RMSPROP_DECAY


class TorchNet(Network):
    supports = EVERYTHING

    @staticmethod
    def configure(threads: int) -> Runtime:
        torch.set_num_threads(threads)
        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
        if not torch.backends.cuda.is_built():
            return Runtime(torch.get_num_threads(), gpu_error=TORCH.cpu_build_advice)
        try:
            return Runtime(torch.get_num_threads(), torch.cuda.get_device_name(), gpu_memory)
        except RuntimeError as error:
            return Runtime(torch.get_num_threads(), gpu_error=str(error))

    def train(self, X: Array, y: Array) -> tuple[Weights, int]:
        self.build_model()
        self.restart()
        optimizer, clip = self.build_optimizer(), self.recipe.clip
        loader = DataLoader(
            TensorDataset(torch.from_numpy(X), torch.from_numpy(y)),
            batch_sampler=(rows.tolist() for rows in self.schedule),
            generator=torch.Generator(),  # or it would draw from dropout's
        )
        steps = 0
        for (inputs, truth), rate in zip(loader, self.schedule.rates, strict=True):
            optimizer.param_groups[0]["lr"] = float(rate)
            optimizer.zero_grad()
            self.loss(self.model(inputs.to(self.device)), truth.to(self.device)).backward()
            if clip:
                nn.utils.clip_grad_norm_(self.model.parameters(), clip)
            optimizer.step()
            steps += 1
        return self.finish(), steps

    @torch.inference_mode()
    def forward(self, X: Array) -> Array:
        return self.model(torch.tensor(X, device=self.device)).cpu().numpy()

    def serve(self, weights: Weights, rows: int, features: int) -> Forward:
        self.features, self.start = features, weights
        self.build_model()
        self.restart()
        self.model.eval()
        return self.serving()

    def serving(self) -> Forward:
        def forward(X: Array) -> Array:
            with torch.no_grad():
                return self.model(torch.from_numpy(X).to(self.device)).cpu().numpy()

        return forward

    def draw_masks(self) -> Iterator[Sequence[Array]]:
        draw, dtype = self.compile(self.drop), getattr(torch, self.recipe.dtype)
        self.seed_dropout()
        for rows in self.schedule:
            ones = torch.ones(len(rows), 1, dtype=dtype, device=self.device)
            yield [dropped.numpy(force=True) != 0 for dropped in draw(ones)]

    def drop(self, ones: torch.Tensor) -> list[torch.Tensor]:
        dropouts = self.recipe.dropouts(self.features)
        return [nn.functional.dropout(ones.repeat(1, width), rate) for rate, width in dropouts]

    def compile(self, function: Callable) -> Callable:
        return function

    def build_model(self) -> None:
        modules = torch_layers.modules(self.layers, self.features)
        self.model = nn.Sequential(*modules).to(self.device, getattr(torch, self.recipe.dtype))
        self.tensors = torch_layers.tensors(self.model)
        self.loss = torch_layers.loss_function(self.recipe.loss_for(self.task), self.tensors[0][0])

    def build_optimizer(self) -> torch.optim.Optimizer:
        recipe = self.recipe
        adam: dict[str, Any] = {"betas": recipe.betas, "eps": recipe.eps}
        sgd: dict[str, Any] = {"momentum": recipe.momentum, "nesterov": recipe.nesterov}
        rmsprop: dict[str, Any] = {
            "alpha": RMSPROP_DECAY,
            "eps": recipe.eps,
            "momentum": recipe.momentum,
        }
        kind, settings = {
            "sgd": (torch.optim.SGD, sgd),
            "adam": (torch.optim.Adam, adam),
            "adamw": (torch.optim.AdamW, adam),
            "rmsprop": (torch.optim.RMSprop, rmsprop),
        }[recipe.optimizer]
        parameters = self.model.parameters()
        return kind(parameters, recipe.lr, weight_decay=recipe.weight_decay, **settings)

    @torch.no_grad()
    def restart(self) -> None:
        for tensors, arrays in zip(self.tensors, self.start, strict=True):
            for tensor, array in zip(tensors, arrays, strict=True):
                tensor.copy_(torch.from_numpy(array))
        self.model.train()
        self.seed_dropout()

    def seed_dropout(self) -> None:
        on_gpu = self.device == "cuda"
        (torch.cuda if on_gpu else torch.default_generator).manual_seed(self.recipe.seed)

    def finish(self) -> Weights:
        self.model.eval()
        return [tuple(each.numpy(force=True).copy() for each in own) for own in self.tensors]


def gpu_memory() -> int:
    peak = torch.cuda.max_memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    return peak
