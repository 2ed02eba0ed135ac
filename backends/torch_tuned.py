"""PyTorch as an expert drives it: tensors on the device, a fused optimizer, and CUDA graphs."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import pairwise
from math import ceil
from typing import NamedTuple

import torch

from backends.layers import Weights
from backends.predictor import Forward
from backends.protocol import Array
from backends.torch_fused import FusedOptimizer
from backends.torch_net import TorchNet

# A chunk is a run of steps whose rows are gathered at once, and on CUDA replayed as one graph.
CHUNK_STEPS = 64
CHUNK_VALUES = 2**18


class Graph(NamedTuple):
    """A recorded chunk, and the tensors that it reads its rows and rates from."""

    graph: "torch.cuda.CUDAGraph"
    rows: torch.Tensor
    rates: torch.Tensor | None


@cache
def _side_stream() -> torch.cuda.Stream:
    """One for the process, since cuBLAS keeps a workspace for each stream that it has seen."""
    return torch.cuda.Stream()


def iter_inference_functions(model: torch.nn.Sequential) -> Iterator[Callable]:
    """Yield a function for each module of `model` that does anything in evaluation mode."""
    for module in model:
        match module:
            case torch.nn.Linear(bias=torch.Tensor() as bias):
                yield partial(torch.addmm, bias, mat2=module.weight.T.contiguous())
            case torch.nn.ReLU():
                yield torch.relu_ if module.inplace else torch.relu
            case torch.nn.Dropout():
                pass
            case _:
                yield module.forward


class TorchTuned(TorchNet):
    @property
    def uses_graphs(self) -> bool:
        return self.device == "cuda"

    def build_model(self) -> None:
        super().build_model()
        for block in self.model.modules():
            for before, layer in pairwise(block.children()):
                if isinstance(before, torch.nn.Linear) and isinstance(layer, torch.nn.ReLU):
                    layer.inplace = True  # a second large tensor would cost fresh pages each time

    def build_once(self) -> None:
        self.build_model()
        self.forwards = [module.forward for module in self.model]  # without the modules' hooks
        self.optimizer = FusedOptimizer(list(self.model.parameters()), self.recipe)
        self.batch_loss = self.compile(self.loss_of)
        self.graphs: dict[int, Graph] = {}

    def train(self, X: Array, y: Array) -> tuple[Weights, int]:
        self.load_data(torch.from_numpy(X), torch.from_numpy(y))
        schedule, batch = self.schedule, self.schedule.batch_size
        orders = torch.from_numpy(schedule.orders).to(self.device)
        rates = None
        if self.recipe.lr_schedule != "constant":
            rates = torch.from_numpy(schedule.rate_cycle).to(self.device, torch.float32)
        chunk = batch * max(1, min(CHUNK_STEPS, CHUNK_VALUES // (batch * X.shape[1])))
        run = self.run
        if self.uses_graphs:
            self.model.train()
            for rows in orders[0].split(chunk):
                self.capture(rows, None if rates is None else rates[: ceil(len(rows) / batch)])
            run = self.replay

        self.restart()
        self.optimizer.restart()
        steps = 0
        for epoch in range(schedule.epochs):
            for rows in orders[epoch % len(orders)].split(chunk):
                first, steps = steps, steps + ceil(len(rows) / batch)
                run(rows, None if rates is None else rates[first:steps])
        return self.finish(), steps

    def serving(self) -> Forward:
        """Call each layer's kernel directly, without module hooks or attribute lookups."""
        functions = [*iter_inference_functions(self.model.requires_grad_(False))]

        def forward(values: torch.Tensor) -> torch.Tensor:
            for function in functions:
                values = function(values)
            return values

        return self.wrap_for_arrays(forward)

    def wrap_for_arrays(self, function: Callable) -> Forward:
        if self.device == "cuda":
            return lambda X: function(torch.from_numpy(X).cuda()).cpu().numpy()
        return lambda X: function(torch.from_numpy(X)).numpy()

    def load_data(self, X: torch.Tensor, y: torch.Tensor) -> None:
        if self.graphs:  # a graph reads the addresses that it was captured with
            self.X.copy_(X)
            self.y.copy_(y)
        else:
            self.X: torch.Tensor = X.to(self.device, copy=self.uses_graphs)
            self.y: torch.Tensor = y.to(self.device, copy=self.uses_graphs)

    def loss_of(self, values: torch.Tensor, truth: torch.Tensor) -> torch.Tensor:
        for forward in self.forwards:
            values = forward(values)
        return self.loss(values, truth)

    def run(self, rows: torch.Tensor, rates: torch.Tensor | None) -> None:
        """Train on a chunk of rows, at these rates or else at the recipe's own."""
        batches = self.X.index_select(0, rows).split(self.schedule.batch_size)
        truths = self.y.index_select(0, rows).split(self.schedule.batch_size)
        lrs = [self.recipe.lr] * len(batches) if rates is None else rates.unbind()
        for values, truth, lr in zip(batches, truths, lrs, strict=True):
            loss = self.batch_loss(values, truth)
            self.optimizer.step(torch.autograd.grad(loss, self.optimizer.parameters), lr)

    def capture(self, rows: torch.Tensor, rates: torch.Tensor | None) -> None:
        """Record a chunk of this length as a graph. That trains, so weights are reset after."""
        if len(rows) not in self.graphs:
            slots = rows.clone(), None if rates is None else rates.clone()
            self.graphs[len(rows)] = Graph(self.record(lambda: self.run(*slots)), *slots)

    def record(self, steps: Callable[[], None]) -> "torch.cuda.CUDAGraph":
        side = _side_stream()  # PyTorch wants a warm-up on a side stream before a capture
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            steps()
        torch.cuda.current_stream().wait_stream(side)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            steps()
        return graph

    def replay(self, rows: torch.Tensor, rates: torch.Tensor | None) -> None:
        recorded = self.graphs[len(rows)]
        recorded.rows.copy_(rows)
        if recorded.rates is not None:
            recorded.rates.copy_(rates)
        recorded.graph.replay()
