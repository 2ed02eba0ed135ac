"""XGBoost, with its own handling of categories and gaps."""

import json
import warnings
from typing import Any

import numpy as np
import xgboost

from backends.boosting import LEARNING_RATE, MAX_ROUNDS, PATIENCE, BoostedTrees
from backends.frameworks import XGBOOST
from backends.portable import PortableGraph
from backends.protocol import Array, Runtime
from backends.tuning import Fold

OBJECTIVES = {
    "regression": "reg:squarederror",
    "binary": "binary:logistic",
    "multiclass": "multi:softprob",
}


class XGBoostTrees(BoostedTrees):
    @staticmethod
    def configure(threads: int) -> Runtime:
        """Asked for a GPU that it cannot use, XGBoost warns and takes the CPU."""
        if not xgboost.build_info()["USE_CUDA"]:
            return Runtime(gpu_error=XGBOOST.cpu_build_advice)
        probe = xgboost.train({"device": "cuda"}, xgboost.DMatrix(np.eye(2), [0, 1]), 1)
        device = json.loads(probe.save_config())["learner"]["generic_param"]["device"]
        return Runtime(gpu=None if device == "cpu" else device)

    def list_unknown_params(self) -> list[str]:
        with warnings.catch_warnings(record=True, action="always") as caught:
            xgboost.train(self.settings(), xgboost.DMatrix(np.eye(2), [0, 1]), 1)
        unused = " ".join(str(each.message) for each in caught if "not used" in str(each.message))
        return [name for name in self.params if f'"{name}"' in unused]

    def train(self, X: Array, y: Array) -> Any:
        return xgboost.train(self.settings(), self.matrix(X, y), self.rounds)

    def best_round(self, fold: Fold) -> int:
        rows = self.matrix(fold.X, fold.y)
        validation = self.matrix(fold.X_validation, fold.y_validation, ref=rows)
        booster = xgboost.train(
            self.settings(),
            rows,
            MAX_ROUNDS,
            evals=[(validation, "validation")],
            early_stopping_rounds=PATIENCE,
            verbose_eval=False,
        )
        return booster.best_iteration + 1

    def output(self, X: Array) -> Array:
        return self.booster.inplace_predict(X)

    def convert(self, dtype: np.dtype, **options: Any) -> Any:
        from onnxmltools import convert_xgboost

        return convert_xgboost(self.booster, **options)

    def dump(self) -> PortableGraph:
        return PortableGraph(self.task, "xgboost", bytes(self.booster.save_raw("ubj")))

    def read(self, content: bytes) -> Any:
        return xgboost.Booster(model_file=bytearray(content))

    def settings(self) -> dict[str, Any]:
        return {
            "objective": OBJECTIVES[self.task.kind],
            "num_class": self.task.classes if self.task.kind == "multiclass" else 0,
            "eta" if "eta" in self.params else "learning_rate": LEARNING_RATE,
            "random_state" if "random_state" in self.params else "seed": self.seed,
            **{name: value for name, value in self.params.items() if name != "n_jobs"},
            "nthread": self.threads,
            "device": self.device,
        }

    def matrix(self, X: Array, y: Array, ref: Any = None) -> Any:
        kinds = ["q"] * (X.shape[1] - self.code_columns) + ["c"] * self.code_columns
        return xgboost.QuantileDMatrix(
            X,
            y,
            ref=ref,
            max_bin=self.params.get("max_bin"),
            feature_types=kinds,
            enable_categorical=True,
            nthread=self.threads,
        )
