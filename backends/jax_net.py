"""JAX as an expert drives it: the whole fit is one compiled `lax.scan`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from importlib.metadata import entry_points
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from backends import jax_layers
from backends.frameworks import JAX
from backends.layers import TRAINED, Weights
from backends.losses import HUBER_DELTA
from backends.network import EVERYTHING, Network
from backends.predictor import Forward
from backends.protocol import Array, Runtime
from backends.recipe import CLIP_EPSILON, RMSPROP_DECAY


class State(NamedTuple):
    parameters: Any
    statistics: Any
    """BatchNorm's running averages, which have no gradient."""
    moments: Any
    steps: jax.Array


class JaxNet(Network):
    supports = EVERYTHING

    @staticmethod
    def configure(threads: int) -> Runtime:
        jax.config.update("jax_default_matmul_precision", "highest")  # a GPU's default is TF32
        try:
            return Runtime(gpu=jax.devices("cuda")[0].device_kind)
        except RuntimeError as error:
            has_cuda = any("cuda" in plugin.name for plugin in entry_points(group="jax_plugins"))
            return Runtime(gpu_error=str(error) if has_cuda else JAX.cpu_build_advice)

    def prepare(self, rows: int, features: int, start: Weights | None = None) -> None:
        super().prepare(rows, features, start)
        self.place = jax.devices(self.device)[0]
        # New functions, so that no fit finds another's compiled code, and the code dies with self.
        self.compiled_fit = jax.jit(lambda *arrays: self.epochs(*arrays))
        self.compiled_predict = jax.jit(lambda *arrays: jax_layers.apply(self.layers, *arrays)[0])

    def train(self, X: Array, y: Array) -> tuple[Weights, int]:
        with self.placed():
            schedule = self.schedule.orders, self.schedule.rate_cycle.astype(X.dtype)
            self.trained, steps = self.compiled_fit(self.start, X, y, *schedule)
        return jax.device_get(self.trained), int(steps)

    def forward(self, X: Array) -> Array:
        with self.placed():
            return np.asarray(self.compiled_predict(self.trained, X))

    def serve(self, weights: Weights, rows: int, features: int) -> Forward:
        """Compiled ahead for this shape, with the weights as constants."""
        self.prepare(rows, features, weights)
        with self.placed():
            traced = jax.jit(lambda X: jax_layers.apply(self.layers, jax.device_put(weights), X)[0])
            compiled = traced.lower(np.zeros((rows, features), self.recipe.dtype)).compile()

        def forward(X: Array) -> Array:
            return np.asarray(compiled(X))

        return self.placed()(forward) if self.recipe.dtype == "float64" else forward

    def draw_masks(self) -> Iterator[Sequence[Array]]:
        draw = jax.jit(self.masks, static_argnums=1)
        for step, rows in enumerate(self.schedule):
            with self.placed():
                masks = draw(np.int32(step), len(rows))
            yield masks

    @contextmanager
    def placed(self) -> Iterator[None]:
        with (
            jax.enable_x64(self.recipe.dtype == "float64"),
            jax.default_device(self.place),
            jax.threefry_partitionable(False),  # on one device, this draws masks faster
        ):
            yield

    def masks(self, step: jax.Array, rows: int) -> list[jax.Array]:
        dropouts = self.recipe.dropouts(self.features)
        key = jax.random.fold_in(jax.random.key(self.recipe.seed), step)
        return [
            jax.random.bernoulli(own_key, 1 - rate, (rows, width))
            for own_key, (rate, width) in zip(
                jax.random.split(key, len(dropouts)), dropouts, strict=True
            )
        ]

    def loss(self, output: jax.Array, truth: jax.Array) -> jax.Array:
        loss = self.recipe.loss_for(self.task)
        match loss.kind:
            case "squared":
                losses = (output - truth) ** 2
            case "absolute":  # at zero, jnp.abs has a slope of 1
                losses = (output - truth) * jnp.sign(output - truth)
            case "huber":
                near = jnp.clip(output - truth, -HUBER_DELTA, HUBER_DELTA)
                losses = near * (output - truth - near / 2)
            case "binary":
                losses = jax.nn.softplus(output) - truth * output
            case "multiclass":
                chosen = jax.nn.one_hot(truth, self.task.classes, dtype=output.dtype)
                losses = -jnp.sum(chosen * jax.nn.log_softmax(output), axis=1)
        if not loss.class_weights:
            return jnp.mean(losses)
        weights = jnp.array(loss.class_weights, output.dtype)[truth.astype(int)]
        return jnp.average(losses, weights=weights)

    def move(self, lr: jax.Array, step: jax.Array, p: jax.Array, g: jax.Array, kept: Any) -> Any:
        """One parameter and its moments after a step. XLA drops moments that nothing reads."""
        recipe, (m, v) = self.recipe, kept
        g = g + recipe.l2 * p if recipe.l2 else g
        p = p * (1 - lr * recipe.decoupled_decay) if recipe.decoupled_decay else p
        if recipe.optimizer in ("adam", "adamw"):
            beta1, beta2 = recipe.betas
            m, v = beta1 * m + (1 - beta1) * g, beta2 * v + (1 - beta2) * g * g
            root = jnp.sqrt(v / (1 - beta2**step))
            return p - lr / (1 - beta1**step) * m / (root + recipe.eps), (m, v)
        if recipe.optimizer == "rmsprop":
            v = RMSPROP_DECAY * v + (1 - RMSPROP_DECAY) * g * g
            g = g / (jnp.sqrt(v) + recipe.eps)
        if recipe.momentum:
            m = recipe.momentum * m + g
            g = g + recipe.momentum * m if recipe.nesterov else m
        return p - lr * g, (m, v)

    def step(self, state: State, inputs: jax.Array, truth: jax.Array, rates: jax.Array) -> State:
        def loss(parameters: Any) -> tuple[jax.Array, Any]:
            weights = [(*p, *s) for p, s in zip(parameters, state.statistics, strict=True)]
            masks = self.masks(state.steps, len(inputs))
            output, weights = jax_layers.apply(self.layers, weights, inputs, masks)
            return self.loss(output, truth), [arrays[TRAINED:] for arrays in weights]

        gradients, statistics = jax.grad(loss, has_aux=True)(state.parameters)
        gradients, tree = jax.tree.flatten(gradients)
        if self.recipe.clip:
            norm = jnp.sqrt(sum(jnp.sum(g * g) for g in gradients))
            factor = jnp.minimum(1, self.recipe.clip / (norm + CLIP_EPSILON))
            gradients = [g * factor for g in gradients]
        lr, steps = rates[state.steps % len(rates)], state.steps + 1
        move = partial(self.move, lr, steps.astype(self.recipe.dtype))
        moved = map(move, jax.tree.leaves(state.parameters), gradients, state.moments)
        parameters, moments = zip(*moved, strict=True)
        return State(tree.unflatten(parameters), statistics, list(moments), steps)

    def epochs(self, start: Any, X: Any, y: Any, orders: Any, rates: Any) -> tuple[Any, Any]:
        # XLA needs fixed shapes, so the short last batch is a second copy of the step.
        size = self.schedule.batch_size
        whole, rest = divmod(self.schedule.rows, size)

        def batch(state: State, rows: jax.Array) -> tuple[State, None]:
            return self.step(state, X[rows], y[rows], rates), None

        def epoch(number: jax.Array, state: State) -> State:
            order = orders[number % len(orders)]
            state, _ = lax.scan(batch, state, order[: whole * size].reshape(whole, size))
            return batch(state, order[-rest:])[0] if rest else state

        parameters, statistics = (
            [each[:TRAINED] for each in start],
            [each[TRAINED:] for each in start],
        )
        moments = [(jnp.zeros_like(p),) * 2 for p in jax.tree.leaves(parameters)]
        state = State(parameters, statistics, moments, jnp.int32(0))
        end = lax.fori_loop(0, self.schedule.epochs, epoch, state)
        return [(*p, *s) for p, s in zip(end.parameters, end.statistics, strict=True)], end.steps
