"""Keras on JAX, where `fit` compiles its step by default."""

from collections.abc import Iterator
from contextlib import contextmanager

import jax

from backends.jax_net import JaxNet
from backends.keras_base import KerasFit


class KerasJax(KerasFit):
    configure = staticmethod(JaxNet.configure)
    jit_compile = True

    @contextmanager
    def placed(self) -> Iterator[None]:
        with jax.enable_x64(self.recipe.dtype == "float64"), super().placed():
            yield
