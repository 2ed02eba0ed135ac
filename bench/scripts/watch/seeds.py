"""For `diff`: fixed seeds, so that two scripts which set none still split their rows alike.

Python's own generator is left alone, since scripts draw the names of their files from it.
"""

from __future__ import annotations

import random
import sys
from typing import Any

from .patching import before


class Seeds:
    def __init__(self) -> None:
        self.for_keras: Any = random.Random(0)
        before(random, "seed", self.note_own_seed)

    def note_own_seed(self, *_: Any, **__: Any) -> None:
        self.for_keras = random

    def randint(self, low: int, high: int) -> int:
        """Keras draws each layer's seed from Python's generator, which this stands in for."""
        return self.for_keras.randint(low, high)

    def seed_module(self, name: str, module: Any) -> None:
        if name == "numpy.random":
            module.seed(0)
        elif name == "torch":
            module.default_generator.manual_seed(0)
        elif name == "keras" and (seeds := sys.modules.get("keras.src.random.seed_generator")):
            vars(seeds)["python_random"] = self
