"""`torch-tuned`, with its forward and backward pass compiled by `torch.compile`."""

import os
import shutil
import sys
import sysconfig
from collections.abc import Callable
from pathlib import Path

import torch

from backends.predictor import Forward
from backends.protocol import Runtime
from backends.torch_tuned import TorchTuned


class TorchCompile(TorchTuned):
    @staticmethod
    def configure(threads: int) -> Runtime:
        compiler = os.environ.get("CXX", "clang++" if sys.platform == "darwin" else "g++")
        if not shutil.which(compiler):
            raise NotImplementedError(
                f"torch.compile needs a C++ compiler, and finds no {compiler}"
            )
        if not Path(sysconfig.get_path("include"), "Python.h").exists():
            raise NotImplementedError("torch.compile needs Python's headers, and finds no Python.h")
        # Each recipe compiles the same function anew. Past these limits, PyTorch would give up.
        torch.compiler.config.recompile_limit = sys.maxsize
        torch.compiler.config.accumulated_recompile_limit = sys.maxsize
        return TorchTuned.configure(threads)

    def compile(self, function: Callable) -> Callable:
        return torch.compile(function, fullgraph=True, dynamic=False)

    def serving(self) -> Forward:
        return self.wrap_for_arrays(self.compile(self.model.requires_grad_(False)))
