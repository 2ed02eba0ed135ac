"""Record a backend's dropout masks, test them for randomness, and replay them in the reference."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, pairwise
from math import log
from pathlib import Path

import numpy as np

from backends import Array, Recipe, Task
from backends.numpy_net import NumpyNet
from bench.workers.messages import Job
from bench.workers.remote import RemoteModel

COMPARED_STEPS, HASHED_STEPS = 100, 5000
# By the Chernoff bound, a correct generator fails each test with probability below 2 * exp(-this).
MAX_SURPRISAL = 23


class RecordedMasks:
    """The dropout masks of one fit, bit-packed in a file because they may not fit in memory."""

    def __init__(self, model: RemoteModel, job: Job, shape: tuple[int, int], file: str) -> None:
        self.file, self.schedule = Path(file), job.recipe.draw_schedule(shape[0])
        self.dropouts = job.recipe.dropouts(shape[1])
        model.load(job)
        model.write_dropout_masks(file)
        with self.file.open("rb") as content:
            self.digest = hashlib.file_digest(content, "sha256").hexdigest()

    def __iter__(self) -> Iterator[list[Array]]:
        with self.file.open("rb") as content:

            def read_mask(row_count: int, width: int) -> Array:
                packed = np.frombuffer(content.read(-(-row_count * width // 8)), np.uint8)
                bits = np.unpackbits(packed, count=row_count * width)
                return bits.view(bool).reshape(row_count, width)

            for rows in self.schedule:
                yield [read_mask(len(rows), width) for _, width in self.dropouts]

    def check_randomness(self) -> str:
        """Return why the masks are not independent draws at the recipe's rates, or `""`."""
        dropped, drawn = Counter[int](), Counter[int]()
        for masks in self:
            for layer, mask in enumerate(masks):
                dropped[layer] += mask.size - int(np.count_nonzero(mask))
                drawn[layer] += mask.size
        observed_rates = [dropped[layer] / drawn[layer] for layer in drawn]

        both_dropped, compared = Counter[tuple[str, float]](), Counter[tuple[str, float]]()
        for axis, probability, first, second in self._iter_mask_pairs(observed_rates):
            size = min(first.size, second.size)
            either_kept = first.flat[:size] | second.flat[:size]
            both_dropped[axis, probability] += size - int(np.count_nonzero(either_kept))
            compared[axis, probability] += size
        for axis, probability in sorted(compared, key=lambda key: key[0] != "step"):
            if _is_binomial_outlier(
                both_dropped[axis, probability], compared[axis, probability], probability
            ):
                return f"its dropout masks are correlated from {axis} to {axis}"
        if reason := self._check_for_repeated_masks(observed_rates):
            return reason
        for layer, (rate, _) in enumerate(self.dropouts):
            if _is_binomial_outlier(dropped[layer], drawn[layer], rate):
                observed = observed_rates[layer]
                return (
                    f"its dropout layer {layer + 1} drops {observed:.2%} of units, not {rate:.2%}"
                )
        return ""

    def _check_for_repeated_masks(self, rates: list[float]) -> str:
        """Return which step repeats an earlier step's masks, as a replayed graph would, or `""`.

        Masks that are small enough to repeat at random are skipped.
        """
        first_seen: dict[int, int] = {}
        for step, masks in enumerate(islice(self, HASHED_STEPS), 1):
            pairs = zip(rates, masks, strict=True)
            surprisal = -sum(mask.size * log(p**2 + (1 - p) ** 2) for p, mask in pairs)
            if surprisal > MAX_SURPRISAL + 2 * log(HASHED_STEPS):
                earlier = first_seen.setdefault(hash(b"".join(m.tobytes() for m in masks)), step)
                if earlier != step:
                    return f"its dropout masks at step {step:,} repeat those of step {earlier:,}"
        return ""

    def _iter_mask_pairs(self, rates: list[float]) -> Iterator[tuple[str, float, Array, Array]]:
        """Yield `(axis, P(both drop a unit), mask, mask)` for masks that a bug could correlate.

        The pairs of one axis never overlap, so the count of units dropped by both is binomial.
        """
        steps_per_epoch = self.schedule.steps_per_epoch
        next_epoch = islice(self, steps_per_epoch, 2 * steps_per_epoch)
        previous_masks: list[Array] = []
        for step, masks in enumerate(islice(self, COMPARED_STEPS)):
            next_epoch_masks = next(next_epoch, [])
            for layer, (rate, mask) in enumerate(zip(rates, masks, strict=True)):
                if step % 2:
                    yield "step", rate**2, previous_masks[layer], mask
                if next_epoch_masks:
                    yield "epoch", rate**2, mask, next_epoch_masks[layer]
                yield "row", rate**2, mask[:-1:2], mask[1::2]
                yield "unit", rate**2, mask[:, :-1:2], mask[:, 1::2]
            for first, second in list(pairwise(range(len(masks))))[step % 2 :: 2]:
                yield "layer", rates[first] * rates[second], masks[first], masks[second]
            previous_masks = masks


class FixedMaskNet(NumpyNet):
    """A `NumpyNet` that uses `masks` for dropout, or draws its own if `masks` is `None`."""

    def __init__(self, task: Task, recipe: Recipe, masks: Iterable[Sequence[Array]] | None) -> None:
        super().__init__(task, recipe)
        self.masks = masks

    def draw_masks(self) -> Iterator[Sequence[Array]]:
        return iter(self.masks or super().draw_masks())


def _is_binomial_outlier(successes: int, trials: int, probability: float) -> bool:
    """Return whether `successes` in `trials` is implausible at `probability`."""
    outcomes = (successes, probability), (trials - successes, 1 - probability)
    return sum(n * log(n / (trials * p)) for n, p in outcomes if n) > MAX_SURPRISAL
