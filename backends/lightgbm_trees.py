"""LightGBM, with its own handling of categories and gaps."""

import re
from typing import Any

import lightgbm
import numpy as np

from backends.boosting import LEARNING_RATE, MAX_ROUNDS, PATIENCE, BoostedTrees
from backends.portable import PortableGraph, as_float32
from backends.protocol import Array, Runtime
from backends.tuning import Fold

LEAF_ROWS = 20  # LightGBM's own least, with which a very short table could not be split at all
# LightGBM ignores an alias if the main name is set too, and an unknown name, both in silence.
_ALIASES = lightgbm.basic._ConfigAliases._get_all_param_aliases()
MAIN_NAMES = {alias: name for name, aliases in _ALIASES.items() for alias in aliases}


class LightGBMTrees(BoostedTrees):
    @staticmethod
    def configure(threads: int) -> Runtime:
        """Only a build from source can use CUDA."""
        try:
            lightgbm.train({"device_type": "cuda"}, lightgbm.Dataset(np.eye(2), [0, 1]), 1)
        except lightgbm.basic.LightGBMError:
            return Runtime()
        return Runtime(gpu="cuda:0")

    def list_unknown_params(self) -> list[str]:
        return [name for name in self.params if name not in MAIN_NAMES]

    def train(self, X: Array, y: Array) -> Any:
        return lightgbm.train(self.settings(len(X)), self.matrix(X, y), self.rounds)

    def best_round(self, fold: Fold) -> int:
        rows = self.matrix(fold.X, fold.y)
        validation = self.matrix(fold.X_validation, fold.y_validation, reference=rows)
        booster = lightgbm.train(
            self.settings(len(fold.X)),
            rows,
            MAX_ROUNDS,
            valid_sets=[validation],
            callbacks=[lightgbm.early_stopping(PATIENCE, verbose=False)],
        )
        return booster.best_iteration

    def output(self, X: Array) -> Array:
        return self.booster.predict(X, num_threads=self.threads)

    def convert(self, dtype: np.dtype, **options: Any) -> Any:
        from onnxmltools import convert_lightgbm

        def rounded(line: re.Match[str]) -> str:
            thresholds = as_float32(np.array(line[0].split(), float), dtype)
            return " ".join(map(repr, thresholds.tolist()))

        # Shorter or longer thresholds would make the trees' stated sizes wrong.
        text = re.sub(r"(?m)^tree_sizes=.*\n", "", self.booster.model_to_string())
        booster = self.read(re.sub(r"(?m)(?<=^threshold=).+", rounded, text).encode())
        return convert_lightgbm(booster, zipmap=False, **options)

    def dump(self) -> PortableGraph:
        return PortableGraph(self.task, "lightgbm", self.booster.model_to_string().encode())

    def read(self, content: bytes) -> Any:
        return lightgbm.Booster(model_str=content.decode())

    def settings(self, rows: int) -> dict[str, Any]:
        return {
            "objective": self.task.kind,
            "num_class": self.task.outputs,
            "learning_rate": LEARNING_RATE,
            "min_data_in_leaf": min(LEAF_ROWS, 1 + rows // 10),
            "seed": self.seed % 2**31,
            "deterministic": True,
            "force_col_wise": True,  # or it would time both ways, and choose by that
            "verbosity": -1,
            **{MAIN_NAMES[name]: value for name, value in self.params.items()},
            "num_threads": self.threads,
            "device_type": self.device,
        }

    def matrix(self, X: Array, y: Array, reference: Any = None) -> Any:
        codes = [*range(X.shape[1] - self.code_columns, X.shape[1])]
        return lightgbm.Dataset(X, y, reference=reference, categorical_feature=codes)
