"""Keras on PyTorch, where `fit` runs its step eagerly by default."""

from backends.keras_base import KerasFit
from backends.torch_net import TorchNet


class KerasTorch(KerasFit):
    configure = staticmethod(TorchNet.configure)
