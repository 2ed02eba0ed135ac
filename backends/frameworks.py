"""What is known of each framework without importing it."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.metadata import PackageNotFoundError, version


@dataclass(frozen=True, eq=False)
class Framework:
    module: str
    distributions: tuple[str, ...]
    """The packages that may provide it, the usual one first."""
    colour: str
    """In every figure. They are from two palettes that colour-blind readers can tell apart."""
    extra: str | None = None
    """The extra of SameFit's that installs it, unless it always is installed."""
    runs_on: "Framework | None" = None
    cuda_build: str | None = None
    """What pip must install for it to use a GPU, if it can use one."""
    max_python: tuple[int, int] | None = None
    """The newest Python that it can be installed on, if that is not the latest."""
    converter: str = ""
    """The package that writes its models as ONNX, if that is not always installed."""
    thread_variables: tuple[str, ...] = ()
    """Environment variables that limit its threads."""
    built_in_environment: Mapping[str, str] = field(default_factory=dict)
    """What our adapters need, and a plug-in may have chosen otherwise."""
    environment: Mapping[str, str] = field(default_factory=dict)
    cpu_environment: Mapping[str, str] = field(default_factory=dict)
    """What keeps it off the GPU."""

    @property
    def stack(self) -> "tuple[Framework, ...]":
        """Itself, and whatever it runs on."""
        return (self, *self.runs_on.stack) if self.runs_on else (self,)

    @property
    def installed_version(self) -> str | None:
        for distribution in self.distributions:
            try:
                return version(distribution)
            except PackageNotFoundError:
                continue
        return None

    @property
    def required_python(self) -> str | None:
        """`max_python` as text, if this interpreter is newer than that."""
        if self.max_python and sys.version_info[:2] > self.max_python:
            return ".".join(map(str, self.max_python))
        return None

    @property
    def install_advice(self) -> str:
        # SameFit is not on PyPI, so this names the package and not the extra.
        name = self.distributions[0]
        if self.required_python:
            running = f"{sys.version_info.major}.{sys.version_info.minor}"
            remedy = f"install SameFit with Python {self.required_python}"
            return f"{name} is not available for Python {running}: {remedy}"
        return f"{name} is not installed: pip install {name} {self.converter}".rstrip()

    @property
    def cpu_build_advice(self) -> str:
        return f"this build of {self.module} has no CUDA support: pip install {self.cuda_build}"


BLAS_THREADS = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
NUMPY = Framework("numpy", ("numpy",), "#0072b2", thread_variables=BLAS_THREADS)
NUMBA = Framework("numba", ("numba",), "#56b4e9", "numba", thread_variables=("NUMBA_NUM_THREADS",))
SKLEARN = Framework(
    "sklearn",
    ("scikit-learn",),
    "#222222",
    thread_variables=("OMP_NUM_THREADS", "LOKY_MAX_CPU_COUNT"),
)
TENSORFLOW = Framework(
    "tensorflow",
    ("tensorflow", "tensorflow-cpu"),
    "#e69f00",
    "tensorflow",
    cuda_build="'tensorflow[and-cuda]'",
    max_python=(3, 14),
    thread_variables=("TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS"),
    environment={"TF_FORCE_GPU_ALLOW_GROWTH": "true"},  # workers share the GPU's memory
)
TORCH = Framework(
    "torch",
    ("torch",),
    "#cc79a7",
    "torch",
    cuda_build="--force-reinstall torch",
    thread_variables=("OMP_NUM_THREADS",),
)
JAX = Framework(
    "jax",
    ("jax",),
    "#009e73",
    "jax",
    cuda_build="'jax[cuda13]'",
    thread_variables=("PJRT_NPROC", "NPROC"),
    environment={"XLA_PYTHON_CLIENT_PREALLOCATE": "false"},
    cpu_environment={"JAX_PLATFORMS": "cpu"},
)
XGBOOST = Framework(
    "xgboost",
    ("xgboost", "xgboost-cpu"),
    "#882255",
    "xgboost",
    cuda_build="--force-reinstall xgboost",
    converter="onnxmltools",
)
ONNX_RUNTIME = Framework(
    "onnxruntime", ("onnxruntime", "onnxruntime-gpu"), "#44aa99", max_python=(3, 14)
)
LIGHTGBM = Framework("lightgbm", ("lightgbm",), "#332288", "lightgbm", converter="onnxmltools")


def _keras_on(framework: Framework, extra: str) -> Framework:
    # Off TensorFlow, Keras would otherwise compute in float32 whatever it is given.
    settings = {"KERAS_BACKEND": framework.module, "KERAS_X64_MODE": "explicit_x64"}
    return Framework(
        "keras",
        ("keras",),
        "#d55e00",
        extra,
        runs_on=framework,
        max_python=(3, 14),
        built_in_environment=settings,
    )


KERAS = _keras_on(TENSORFLOW, "tensorflow")
KERAS_JAX, KERAS_TORCH = _keras_on(JAX, "keras,jax"), _keras_on(TORCH, "keras,torch")
