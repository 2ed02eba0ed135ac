"""Keras on TensorFlow: `compile`, then one `fit` on the `tf.data` stream of the batches."""

from backends.keras_base import KerasFit
from backends.predictor import Forward
from backends.tensorflow_base import TensorFlowNet


class KerasNet(TensorFlowNet, KerasFit):
    pass


class KerasXLA(KerasNet):
    jit_compile = True
    steps_per_execution = 1024

    def serving(self, rows: int) -> Forward:
        return self.model.predict_on_batch
