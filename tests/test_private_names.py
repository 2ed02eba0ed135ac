"""The private names of other libraries that SameFit uses. A failure shows which one was removed.

Each has no public equivalent, or only a slower one.
"""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
MLP = "sklearn.neural_network._multilayer_perceptron"
# For each library: statements that raise if a name is gone.
PRIVATE_NAME_CHECKS = {
    "keras": [
        "from keras.src.backend.common.stateless_scope import in_stateless_scope",
        "from keras.src.trainers.epoch_iterator import EpochIterator",
        "from tensorflow.python.framework.op_callbacks import add_op_callback, remove_op_callback",
        "from keras.src.random.seed_generator import python_random",
        "keras.layers.Layer()._layers",
        "keras.Model._flatten_layers",
        "keras.optimizers.SGD._get_variable_index",
        "keras.optimizers.SGD()._trainable_variables",
    ],
    "lightgbm": [
        "lightgbm.basic.LightGBMError",
        "lightgbm.basic._ConfigAliases._get_all_param_aliases()",
    ],
    "numba": [
        "from numba.core.cgutils import alloca_once_value, for_range, get_or_insert_function",
        "from numba.core.cgutils import get_record_member, unpack_tuple, voidptr_t",
        "from numba.core.codegen import get_host_cpu_features",
        "numba.njit('int64(int64)', _nrt=False, no_cfunc_wrapper=True)(lambda x: x)",
    ],
    "onnxruntime": ["from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented"],
    "sklearn": [
        f"from {MLP} import BaseMultilayerPerceptron as Base; Base._fit, Base._backprop",
        "from sklearn.neural_network._stochastic_optimizers import BaseOptimizer",
        "from sklearn.ensemble import HistGradientBoostingRegressor as Trees",
        "Trees(max_iter=1).fit([[0], [1]], [0, 1])._predictors[0][0].nodes['num_threshold']",
    ],
    "torch": [
        "torch._fused_adam_, torch._fused_adamw_, torch._fused_sgd_",
        "torch.Tensor._base",
        "torch._has_compatible_shallow_copy_type",
    ],
}


@pytest.mark.parametrize("library", PRIVATE_NAME_CHECKS)
def test_each_listed_private_name_exists(library):
    """Uses a subprocess, since TensorFlow and PyTorch can crash when imported together."""
    code = "\n".join([f"import {library}", *PRIVATE_NAME_CHECKS[library]])
    process = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert process.returncode == 0, (
        f"{library} has dropped a private name:\n{process.stderr[-500:]}"
    )


def iter_private_names(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            yield from [*(node.module or "").split("."), *(alias.name for alias in node.names)]
        elif isinstance(node, ast.Attribute) and ast.unparse(node.value) not in ("self", "cls"):
            yield node.attr


def test_every_private_name_in_the_source_is_listed():
    files = [*(ROOT / "backends").rglob("*.py"), *(ROOT / "bench").rglob("*.py")]
    names = {name for file in files for name in iter_private_names(ast.parse(file.read_text()))}
    private = {name for name in names if name.startswith("_") and not name.endswith("__")}
    assert {name for name in private if name not in str(PRIVATE_NAME_CHECKS)} == set()
