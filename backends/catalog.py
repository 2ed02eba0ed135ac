"""The backends by name: what is known of each without importing it.

A new backend is its adapter and one entry in `BUILTIN`.
"""

from dataclasses import dataclass, replace
from importlib.metadata import entry_points

from backends.frameworks import (
    JAX,
    KERAS,
    KERAS_JAX,
    KERAS_TORCH,
    LIGHTGBM,
    NUMBA,
    NUMPY,
    ONNX_RUNTIME,
    SKLEARN,
    TENSORFLOW,
    TORCH,
    XGBOOST,
    Framework,
)

ENTRY_POINTS = "samefit.backends"


@dataclass(frozen=True)
class Entry:
    target: str
    """`module:Name` of a class or function that builds the backend."""
    summary: str = "plug-in"
    framework: Framework | None = None
    maths: str | None = None
    """`recipe` or `own`. For a plug-in, it is unknown until a worker has imported it."""
    uses_recipe: bool | None = None
    expert: str | None = None
    """For a backend written as tutorials teach, the variant that an expert would write."""
    trains: bool = True
    native_inputs: bool = False
    """Whether it takes gaps as NaN, and each category as a code from 0."""
    pickled: bytes | None = None
    """For a backend that was given as an object, that object."""
    path: tuple[str, ...] = ()
    """Where the modules that it needs were found."""

    @property
    def frameworks(self) -> tuple[Framework, ...]:
        return self.framework.stack if self.framework else ()

    @property
    def cuda(self) -> bool:
        return bool(self.framework and self.frameworks[-1].cuda_build)


def _recipe(target: str, framework: Framework, summary: str, expert: str | None = None) -> Entry:
    return Entry(f"backends.{target}", summary, framework, "recipe", True, expert)


def _own(target: str, framework: Framework, summary: str, uses_recipe: bool = False) -> Entry:
    return Entry(f"backends.{target}", summary, framework, "own", uses_recipe)


def _booster(target: str, framework: Framework) -> Entry:
    return replace(_own(target, framework, "boosted trees, stopped early"), native_inputs=True)


BUILTIN = {
    "numpy": _recipe("numpy_net:NumpyNet", NUMPY, "from scratch; the reference"),
    "numba": _recipe("numba_net:NumbaNet", NUMBA, "from scratch, fused and vectorised"),
    "keras": _recipe("keras_net:KerasNet", KERAS, "compile and fit", "keras-xla"),
    "keras-xla": _recipe("keras_net:KerasXLA", KERAS, "fit with XLA, many steps a call"),
    "keras-jax": _recipe("keras_jax:KerasJax", KERAS_JAX, "compile and fit, on JAX"),
    "keras-torch": _recipe("keras_torch:KerasTorch", KERAS_TORCH, "compile and fit, on PyTorch"),
    "tf-eager": _recipe("tf_net:TFEager", TENSORFLOW, "a GradientTape step in a loop", "tf-xla"),
    "tf-function": _recipe("tf_net:TFFunction", TENSORFLOW, "the step under tf.function", "tf-xla"),
    "tf-xla": _recipe("tf_net:TFXLA", TENSORFLOW, "the whole fit in one XLA loop"),
    "torch": _recipe("torch_net:TorchNet", TORCH, "DataLoader and torch.optim", "torch-tuned"),
    "torch-tuned": _recipe("torch_tuned:TorchTuned", TORCH, "fused optimizer, CUDA graphs"),
    "torch-compile": _recipe("torch_compile:TorchCompile", TORCH, "torch-tuned with torch.compile"),
    "jax": _recipe("jax_net:JaxNet", JAX, "the whole fit in lax.scan"),
    "onnxruntime": replace(
        _recipe("onnx_runtime:OnnxRuntime", ONNX_RUNTIME, "only predicts"), trains=False
    ),
    "sklearn-linear": _own("sklearn_models:linear", SKLEARN, "least squares, or logistic"),
    "sklearn-ridge": _own("sklearn_models:Ridge", SKLEARN, "linear, with a cross-validated L2"),
    "sklearn-gbdt": _own("sklearn_models:gbdt", SKLEARN, "gradient-boosted trees"),
    "sklearn-hist-gbdt": _own("sklearn_models:hist_gbdt", SKLEARN, "histogram-based trees"),
    "sklearn-mlp": _own("sklearn_models:mlp", SKLEARN, "its own MLP, same layers", True),
    "xgboost": _booster("xgboost_trees:XGBoostTrees", XGBOOST),
    "lightgbm": _booster("lightgbm_trees:LightGBMTrees", LIGHTGBM),
    "baseline": _own(
        "baseline:Baseline", replace(NUMPY, colour="#999999"), "the mean or class frequencies"
    ),
}


def frameworks() -> dict[str, Framework]:
    """Those of the built-in backends, by module."""
    found: dict[str, Framework] = {}
    for entry in BUILTIN.values():
        for framework in entry.frameworks:
            found.setdefault(framework.module, framework)
    return found


def available() -> dict[str, Entry]:
    """The built-in backends, and those that installed packages register."""
    registered = {point.name: Entry(point.value) for point in entry_points(group=ENTRY_POINTS)}
    return BUILTIN | {name: entry for name, entry in registered.items() if name not in BUILTIN}
