"""One step of the optimizer. Each thread sums and applies all gradients for its share."""

import math
from typing import Any, NamedTuple

import numpy as np

from backends.numba_net.barrier import Team, share_of, wait_for_all
from backends.numba_net.compiled import inlined
from backends.numba_net.layout import Regions
from backends.numba_net.matrices import dot
from backends.numba_net.vectors import VECTOR_BYTES, Memory, Value, lanes_of, operation
from backends.protocol import Array
from backends.recipe import CLIP_EPSILON, RMSPROP_DECAY, Recipe

SGD, RMSPROP, ADAM = range(3)


class Optimizer(NamedTuple):
    method: int
    beta1: float
    """Adam's, or the momentum."""
    beta2: float
    nesterov: bool
    eps: float
    l2: float
    decay: float
    clip: float


def optimizer_of(recipe: Recipe) -> Optimizer:
    if recipe.optimizer in ("adam", "adamw"):
        method, (beta1, beta2) = ADAM, recipe.betas
    else:
        method = RMSPROP if recipe.optimizer == "rmsprop" else SGD
        beta1, beta2 = recipe.momentum, RMSPROP_DECAY
    numbers = map(float, (recipe.eps, recipe.l2, recipe.decoupled_decay, recipe.clip))
    return Optimizer(method, float(beta1), float(beta2), bool(recipe.nesterov), *numbers)


@inlined
def next_power(power: float, beta: float) -> float:
    return power * beta if power > 1e-30 else 0.0  # denormal numbers are slow


@inlined
def update(memory: Array, at: Regions, o: Optimizer, team: Team, powers: Any, lr: float) -> None:
    """`powers` are those of the two betas, to the number of this step."""
    line = 64 // VECTOR_BYTES * lanes_of(memory)
    first_line, end_line = share_of(team, at.parameters // line)
    first, count = first_line * line, (end_line - first_line) * line
    own = at.first_thread + team.thread * at.thread_size + first
    # Adam adds the last thread's part as it goes, so that it works while that part arrives.
    adds_last, last_part = o.method == ADAM and not o.clip and team.threads > 1, own
    for turn in range(1, team.threads):
        last_part = at.first_thread + (team.thread + turn) % team.threads * at.thread_size + first
        if not adds_last or turn < team.threads - 1:
            _combine(memory, (count, own, 1.0, last_part, 1.0))

    factor = 1.0
    if o.clip:
        memory[at.norms + team.thread * line] = dot(memory, (own, own, count))
        wait_for_all(team)
        squared_norm = 0.0
        for other in range(team.threads):
            squared_norm += memory[at.norms + other * line]
        factor = min(1.0, o.clip / (math.sqrt(squared_norm) + CLIP_EPSILON))
    if factor < 1 or o.l2:
        _combine(memory, (count, own, factor, first, o.l2))

    means, squares = at.parameters + first, 2 * at.parameters + first
    if o.method == ADAM:
        root = math.sqrt(1 - powers[1])
        sizes = (
            lr * root / (1 - powers[0]),
            o.eps * root,
            1 - lr * o.decay,
            1 - o.beta1,
            1 - o.beta2,
        )
        places = count, first, own, np.int64(adds_last), last_part, means, squares
        _adam(memory, places + sizes)
        return
    if o.method == RMSPROP:
        _divide_by_root(memory, (count, own, squares, o.eps))
    if o.beta1:
        _add_momentum(memory, (count, own, means, o.beta1, np.int64(o.nesterov)))
    _combine(memory, (count, first, 1.0, own, -lr))


@operation
def _combine(
    m: Memory, count: Value, target: Value, kept: Value, other: Value, added: Value
) -> None:
    for i in m.columns(count):
        m[target + i] = m[target + i] * kept + m[other + i] * added


@operation
def _adam(m: Memory, count: Value, *given: Value) -> None:
    weights, gradient, adds, part, means, squares, rate, eps, kept, new_mean, new_square = given
    for i in m.columns(count):
        g = m[gradient + i] + np.where(m.vector(adds) > 0, m[part + i], 0)
        mean = m[means + i] + (g - m[means + i]) * new_mean
        square = m[squares + i] + (g * g - m[squares + i]) * new_square
        m[means + i], m[squares + i] = _flushed(mean), _flushed(square)
        m[weights + i] = m[weights + i] * kept - mean * rate / (np.sqrt(square) + eps)


@operation
def _divide_by_root(m: Memory, count: Value, gradient: Value, squares: Value, eps: Value) -> None:
    for i in m.columns(count):
        g = m[gradient + i]
        square = m[squares + i] + (1 - RMSPROP_DECAY) * (g * g - m[squares + i])
        m[squares + i], m[gradient + i] = _flushed(square), g / (np.sqrt(square) + eps)


@operation
def _add_momentum(m: Memory, count: Value, *given: Value) -> None:
    gradient, velocities, momentum, nesterov = given
    for i in m.columns(count):
        g = m[gradient + i]
        velocity = m[velocities + i] * momentum + g
        m[velocities + i] = _flushed(velocity)
        m[gradient + i] = np.where(nesterov > 0, g + velocity * momentum, velocity)


def _flushed(moment: Any) -> Any:
    """A dead unit's moments decay to denormal numbers, which are many times slower."""
    return np.where(abs(moment) < 1e-34, 0, moment)
