"""The training rows, and how they are put into batches, from the batches alone."""

from dataclasses import dataclass

import numpy as np

from backends import Array

# Drawn with replacement, as many rows as there are hold 63 % of them. Shuffled, nearly all.
COVERED = 0.8


@dataclass(frozen=True)
class Batching:
    rows: Array
    """One place, among all that were seen, for each training row."""
    batch_size: int
    order: str | None
    """Unknown if only one epoch was seen."""
    drops_last: bool
    steps_per_epoch: float
    repeats: bool = False
    """Whether every epoch has exactly the same rows."""


def batching_of(values: Array, sizes: list[int]) -> Batching:
    """`values` has each row that was seen, with its target, in order."""
    whole_rows = np.ascontiguousarray(values).view(f"V{values[0].nbytes}").ravel()
    _, firsts, ids, counts = np.unique(whole_rows, True, True, True)
    size, ends = max(sizes), np.cumsum(sizes)
    if steps := _period(ids, ends, len(firsts)):
        rows = int(ends[steps - 1])
        order = _order(ids, ends[: 2 * steps]) if steps > 1 else None
        return Batching(np.arange(rows), size, order, False, steps, repeats=True)
    if len(firsts) > COVERED * len(ids):
        return Batching(np.arange(len(ids)), size, None, False, len(sizes))
    if len(np.unique(ids[: len(firsts)])) < COVERED * len(firsts) and min(sizes) == size:
        return Batching(firsts, size, "replacement", False, -(-len(firsts) // size))
    rows_ = np.repeat(firsts, np.maximum(1, np.round(counts / np.median(counts))).astype(int))
    drops_last = min(sizes) == size and len(rows_) % size > 0
    return Batching(
        rows_, size, "shuffle", drops_last, (len(rows_) + (not drops_last) * (size - 1)) // size
    )


def _period(ids: Array, ends: Array, distinct: int) -> int | None:
    """The fewest steps that hold every row, and after which the same rows come again."""
    marks = np.random.default_rng(0).integers(2**63, size=distinct, dtype=np.uint64)
    totals = np.cumsum(marks[ids])[ends - 1]
    for steps in range(1, len(ends) // 2 + 1):
        repeats = int(totals[2 * steps - 1]) == 2 * int(totals[steps - 1]) % 2**64
        if repeats and len(np.unique(ids[: ends[steps - 1]])) == distinct:
            return steps
    return None


def _order(ids: Array, ends: Array) -> str:
    """From the first two epochs, whose batches have these `ends`."""
    batches = [tuple(np.sort(batch)) for batch in np.split(ids[: ends[-1]], ends[:-1])]
    first, second = batches[: len(ends) // 2], batches[len(ends) // 2 :]
    if first == second:
        return "fixed"
    if sorted(first) == sorted(second) and len(first[0]) > 1:
        return "batches"
    # Rows that occur once, by their place in each epoch. A full shuffle leaves these unrelated.
    epochs = np.split(ids[: ends[-1]], 2)
    once = np.bincount(epochs[0]) == 1
    places = [np.argsort(epoch[once[epoch]]) for epoch in epochs]
    is_local = once.sum() > 40 and np.min(np.corrcoef(np.array(places))) > max(
        0.3, 6 / np.sqrt(once.sum())
    )
    return "buffer" if is_local else "shuffle"
