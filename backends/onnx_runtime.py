"""ONNX Runtime, which only predicts."""

from typing import Any

import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as NoKernel

from backends.layers import Weights
from backends.predictor import EVERYTHING, Forward, Predictor
from backends.protocol import Runtime

CUDA, CPU = "CUDAExecutionProvider", "CPUExecutionProvider"


class OnnxRuntime(Predictor):
    supports = EVERYTHING
    threads = 0

    @staticmethod
    def configure(threads: int) -> Runtime:
        OnnxRuntime.threads = threads
        return Runtime(threads, "cuda:0" if CUDA in onnxruntime.get_available_providers() else None)

    def serve(self, weights: Weights, rows: int, features: int) -> Forward:
        from backends.onnx_layers import as_onnx

        try:
            session = session_of(as_onnx(self.layers, weights, features), self.threads, self.device)
        except NoKernel:
            raise NotImplementedError(f"lacks one of the layers in {self.recipe.dtype}") from None
        run, wanted = session.run, ["output"]
        return lambda X: run(wanted, {"X": X})[0]


def session_of(model: bytes, threads: int = 0, device: str = "cpu") -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4  # errors are raised
    provider = (CUDA, {"use_tf32": 0}) if device == "cuda" else CPU
    session = onnxruntime.InferenceSession(model, options, [provider], enable_fallback=0)
    if device == "cuda" and CUDA not in session.get_providers():
        raise RuntimeError("ONNX Runtime could not start CUDA. Use --device cpu")
    return session
