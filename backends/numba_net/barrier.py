"""A barrier that spins: waking a sleeping thread would take longer than a whole step."""

from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from backends.numba_net.compiled import compiled, inlined
from backends.protocol import Array

SLOT = 16  # each thread's counter has cache lines of its own
SPINS_BEFORE_YIELD = 4000
LINGERING_SPINS = 400_000  # about a tenth of a millisecond

_sched_yield = types.ExternalFunction("sched_yield", types.int32())


def _counter(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.gep(data, [arguments[1]])


@intrinsic
def _publish(_: Any, counters: Any, at: Any, value: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        counter = _counter(context, builder, signature, arguments)
        builder.store_atomic(arguments[2], counter, "release", 8)

    return types.void(counters, types.int64, types.int64), generate


@intrinsic
def _observe(_: Any, counters: Any, at: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
        return builder.load_atomic(_counter(context, builder, signature, arguments), "acquire", 8)

    return types.int64(counters, types.int64), generate


@intrinsic
def fetch_add(_: Any, counters: Any, at: Any, amount: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
        counter = _counter(context, builder, signature, arguments)
        return builder.atomic_rmw("add", counter, arguments[2], "acq_rel")

    return types.int64(counters, types.int64, types.int64), generate


class Team(NamedTuple):
    counters: Array
    thread: int
    threads: int


@inlined
def share_of(team: Team, count: int) -> tuple[int, int]:
    """Where this thread's part of so many things begins and ends."""
    if team.threads == 1:  # dividing would take a tenth of a very small step
        return 0, count
    return count * team.thread // team.threads, count * (team.thread + 1) // team.threads


@inlined
def wait_for_all(team: Team) -> None:
    """Return once every thread has called this as often, with all their writes visible."""
    counters, thread, threads = team
    if threads > 1:
        arrival = counters[thread * SLOT] + 1
        _publish(counters, thread * SLOT, arrival)
        for other in range(threads):
            wait_until(counters, other * SLOT, arrival)


@compiled
def wait_until(counters: Array, at: int, value: int) -> None:
    spins = 0
    while _observe(counters, at) < value:
        spins += 1
        if spins > SPINS_BEFORE_YIELD:  # the other thread may be waiting for this very core
            _sched_yield()


@compiled
def linger(counters: Array, value: int) -> None:
    """Stay awake for a moment, in case that more work comes."""
    for _ in range(LINGERING_SPINS):
        if _observe(counters, 0) >= value:
            return
