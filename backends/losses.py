"""What training lowers, and how a network's output becomes a prediction."""

from dataclasses import dataclass

import numpy as np

from backends.protocol import Array, Task

HUBER_DELTA = 1.0


@dataclass(frozen=True)
class Loss:
    """The mean over a batch. With class weights, it is the weighted mean."""

    kind: str
    """`squared`, `absolute` or `huber`; for cross-entropy on logits, `binary` or `multiclass`."""
    class_weights: tuple[float, ...] = ()

    def value(self, output: Array, y: Array) -> float:
        match self.kind:
            case "squared":
                losses = (output - y) ** 2
            case "absolute":
                losses = abs(output - y)
            case "huber":
                near = np.minimum(abs(output - y), HUBER_DELTA)
                losses = near * (abs(output - y) - near / 2)
            case "binary":
                losses = np.logaddexp(0, output) - y * output
            case "multiclass":
                losses = np.logaddexp.reduce(output, axis=1) - output[np.arange(len(y)), y]
        return float(np.sum(losses.reshape(-1, 1) * self._shares(output, y)))

    def gradient(self, output: Array, y: Array) -> Array:
        """How the loss changes with each row's output."""
        match self.kind:
            case "squared":
                slope = 2 * (output - y)
            case "absolute":
                slope = np.sign(output - y)
            case "huber":
                slope = np.clip(output - y, -HUBER_DELTA, HUBER_DELTA)
            case "binary":
                slope = sigmoid(output) - y
            case "multiclass":
                slope = softmax(output)
                slope[np.arange(len(y)), y] -= 1
        return slope * self._shares(output, y)

    def _shares(self, output: Array, y: Array) -> Array | float:
        """How much each row counts."""
        if not self.class_weights:
            return 1 / len(y)
        weights = np.array(self.class_weights, output.dtype)[y.astype(int).reshape(-1, 1)]
        return weights / weights.sum()


def sigmoid(logits: Array) -> Array:
    return np.exp(-np.logaddexp(0, -logits))


def softmax(logits: Array) -> Array:
    shifted = np.exp(logits - logits.max(axis=1, keepdims=True))
    return shifted / shifted.sum(axis=1, keepdims=True)


def link(output: Array, task: Task) -> Array:
    """Turn a network's output into values, or a probability for each class."""
    if task.kind == "regression":
        return output[:, 0]
    if task.kind == "binary":
        return sigmoid(np.hstack([-output, output]))
    return softmax(output)
