"""The metrics, and the direction in which each improves."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Metric:
    title: str
    is_classification: bool
    sign: int = 1
    """1 if higher is better, else -1."""

    @property
    def is_fraction(self) -> bool:
        """Whether the metric is a fraction from 0 to 1."""
        return self.is_classification and self.sign > 0


METRICS = {
    "r2": Metric("R²", False),
    "rmse": Metric("RMSE", False, -1),
    "mae": Metric("MAE", False, -1),
    "accuracy": Metric("accuracy", True),
    "precision": Metric("precision", True),
    "recall": Metric("recall", True),
    "f1": Metric("F1", True),
    "f2": Metric("F2", True),
    "roc_auc": Metric("ROC AUC", True),
    "average_precision": Metric("avg precision", True),
    "log_loss": Metric("log loss", True, -1),
}
