"""A fitted scikit-learn estimator as plain data."""

from copy import deepcopy
from importlib import import_module
from itertools import chain
from types import ModuleType
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from backends.activations import ACTIVATIONS
from backends.architectures import mlp
from backends.layers import Dense, Weights
from backends.portable import PortableGraph, PortableNetwork, as_float32
from backends.protocol import Array, Task

REMOVED_ESTIMATORS = ("PassiveAggressiveClassifier", "PassiveAggressiveRegressor")


def as_network(fitted: Any, task: Task, linear_weights: Weights) -> PortableNetwork | None:
    """If it has the weights of one. It may still predict otherwise, as through a logarithm."""
    output = Dense(task.outputs)
    if linear_weights:
        weights = [tuple(np.asarray(array, np.float64) for array in linear_weights[0])]
        return PortableNetwork(task, (output,), weights)
    if not hasattr(fitted, "coefs_"):
        return None
    weights = [*zip(fitted.coefs_, fitted.intercepts_, strict=True)]
    activation = ACTIVATIONS[fitted.activation.replace("logistic", "sigmoid")]
    return PortableNetwork(
        task, (*mlp([len(b) for _, b in weights[:-1]], activation), output), weights
    )


def as_graph(fitted: Any, task: Task, X: Array) -> PortableGraph:
    from backends.onnx_graph import CONVERTER_OPSETS

    # Only the histogram-based trees have these. The converter rounds the others' down itself.
    for tree in chain(*getattr(fitted := deepcopy(fitted), "_predictors", ())):
        tree.nodes["num_threshold"] = as_float32(tree.nodes["num_threshold"], X.dtype)
    like, options = X[:1].astype(np.float32), {"zipmap": False} if task.classes else None
    model = import_skl2onnx().to_onnx(fitted, like, target_opset=CONVERTER_OPSETS, options=options)
    return PortableGraph(task, "onnx", model.SerializeToString())


def import_skl2onnx() -> ModuleType:
    """Import skl2onnx, whose 1.20 imports estimators that scikit-learn 1.10 has removed."""
    from sklearn import linear_model

    removed = [name for name in REMOVED_ESTIMATORS if not hasattr(linear_model, name)]
    for name in removed:
        setattr(linear_model, name, type(name, (BaseEstimator,), {}))
    try:
        return import_module("skl2onnx")
    finally:
        for name in removed:
            delattr(linear_model, name)
