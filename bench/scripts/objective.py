"""A script's loss: the recipe's own, and the ways in which people scale or spoil it."""

from dataclasses import dataclass

import numpy as np

from backends import Array
from backends.activations import ACTIVATIONS
from backends.losses import sigmoid, softmax

CLASS_KINDS = ("binary", "multiclass", "probability")


@dataclass(frozen=True)
class Objective:
    kind: str
    """`squared`, `root`, `absolute`, `huber`, `binary`, `multiclass`, or `probability`, which is
    minus the true class's output."""
    head: str = ""
    """What the output goes through first, beyond the sigmoid or softmax that cross-entropy has."""
    broadcast: bool = False
    """Whether every row's output is set against every row's target."""
    threshold: float = 1.0
    smoothing: float = 0.0
    class_weights: tuple[float, ...] = ()
    """NaN for a class that the first steps did not have."""
    reduction: str = "mean"
    """`mean`, `sum`, or `weighted`, which divides by the batch's total weight."""
    scale: float = 1.0
    wrong_link: str = ""
    """The `softmax` or `sigmoid` that the model ends in, if its loss trains it for the other."""

    def outputs(self, logits: Array) -> Array:
        if self.head == "softmax":
            return softmax(logits)
        return ACTIVATIONS[self.head].function(logits) if self.head else logits

    def labels(self, logits: Array) -> Array:
        if self.wrong_link == "softmax":
            return labels_of(softmax(logits))
        return labels_of(logits + 0.5 if self.kind in CLASS_KINDS else self.outputs(logits))

    def slopes(self, logits: Array, y: Array) -> Array:
        """The gradient of each row's own loss. For classes, `y` is one-hot."""
        outputs = self.outputs(logits)
        y = y * (1 - self.smoothing) + self.smoothing / max(2, y.shape[1])
        if self.broadcast:
            slopes = self._slopes(outputs, y.T).mean(axis=1, keepdims=True)
        else:
            slopes = self._slopes(outputs, y)
        if self.head == "softmax":
            return outputs * (slopes - (slopes * outputs).sum(axis=1, keepdims=True))
        return slopes * ACTIVATIONS[self.head].slope(logits) if self.head else slopes

    def gradient(self, logits: Array, y: Array) -> Array:
        weights = np.ones((len(y), 1), logits.dtype)
        if self.class_weights:
            known = np.nan_to_num(
                np.array(self.class_weights), nan=float(np.nanmean(self.class_weights))
            )
            weights[:, 0] = known[labels_of(y)]
        total = {"mean": len(y), "sum": 1, "weighted": float(weights.sum())}[self.reduction]
        return self.slopes(logits, y) * weights * (self.scale / total)

    def _slopes(self, outputs: Array, y: Array) -> Array:
        error, columns = outputs - y, outputs.shape[1]
        match self.kind:
            case "squared":
                return 2 * error / columns
            case "root":
                return error / np.sqrt(np.mean(error**2)) / columns
            case "absolute":
                return np.sign(error) / columns
            case "huber":
                return np.clip(error, -self.threshold, self.threshold) / columns
            case "binary":
                return (sigmoid(outputs) - y) / columns
            case "multiclass":
                return softmax(outputs) - y
        return -y


def labels_of(y: Array) -> Array:
    return y.argmax(axis=1) if y.shape[1] > 1 else (y[:, 0] > 0.5).astype(int)
