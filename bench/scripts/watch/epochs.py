"""Tell, while a script trains, when its batches have shown all of its rows and their order."""

from __future__ import annotations

from typing import Any

MIN_BATCHES = 4  # of distinct rows; with fewer, repeats may be a table's own duplicates
MIN_PASSES = 4


class EpochDetector:
    def __init__(self) -> None:
        self.distinct: set[int] = set()
        self.checksums = [0]
        """Of all the rows up to each step, in any order."""
        self.row_count = self.last_new_row = 0
        self.has_two_epochs = False

    def add_batch(self, inputs: list[Any]) -> None:
        rows = [hash(tuple(part.tobytes() for part in row)) for row in zip(*inputs)]
        self.row_count += len(rows)
        if not self.distinct.issuperset(rows):
            self.distinct.update(rows)
            self.last_new_row = self.row_count
        self.checksums.append(self.checksums[-1] + sum(rows))
        half, is_odd = divmod(len(self.checksums) - 1, 2)
        repeats = not is_odd and self.checksums[-1] == 2 * self.checksums[half]
        # Epochs that drop their last batch, or draw with replacement, never repeat exactly.
        is_exhausted = (
            len(self.distinct) >= MIN_BATCHES * len(rows)
            and self.row_count >= MIN_PASSES * len(self.distinct)
            and self.row_count >= 2 * self.last_new_row
        )
        self.has_two_epochs = repeats or is_exhausted
