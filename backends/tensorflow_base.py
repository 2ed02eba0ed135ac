"""What the backends on TensorFlow share: its set-up, and the `tf.data` stream of the batches."""

from collections.abc import Callable

import tensorflow as tf

from backends.frameworks import TENSORFLOW
from backends.keras_base import KerasModel
from backends.protocol import Array, Runtime


class TensorFlowNet(KerasModel):
    jit_compile = False

    @staticmethod
    def configure(threads: int) -> Runtime:
        tf.config.threading.set_intra_op_parallelism_threads(threads)
        tf.config.threading.set_inter_op_parallelism_threads(threads)
        tf.config.experimental.enable_tensor_float_32_execution(False)
        threads = tf.config.threading.get_intra_op_parallelism_threads()
        if gpus := tf.config.list_physical_devices("GPU"):
            gpu = tf.config.experimental.get_device_details(gpus[0]).get("device_name", "GPU")
            return Runtime(threads, gpu, gpu_memory)
        advice = f"pip install {TENSORFLOW.cuda_build}"
        return Runtime(threads, gpu_error=f"it could not load the CUDA libraries: {advice}")

    def build(self) -> None:
        super().build()
        # As one graph: a dozen eager assignments would take a tenth of a short XLA fit.
        self.fresh = [tf.identity(value) for value in self.fresh]
        self.traced_restart = tf.function(super().restart, autograph=False)

    def restart(self) -> None:
        self.traced_restart()

    def compile_like_fit(self, function: Callable) -> Callable:
        """XLA has another generator than the rest of TensorFlow."""
        return tf.function(function, jit_compile=self.jit_compile, autograph=False)

    def stream(self, X: Array, y: Array) -> tf.data.Dataset:
        """Every batch of the fit, as one data set."""
        schedule = self.schedule
        with tf.device("CPU"):
            # tf.data copies a tensor each time that it rewrites its graph, but not a variable.
            inputs, truth, orders = (
                tf.Variable(as_tensor(X)),
                as_tensor(y),
                as_tensor(schedule.orders),
            )

        def batch(step: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            epoch = step // schedule.steps_per_epoch
            first = step % schedule.steps_per_epoch * schedule.batch_size
            rows = orders[epoch % len(schedule.orders), first : first + schedule.batch_size]
            return tf.gather(inputs.value(), rows), tf.gather(truth, rows)

        return tf.data.Dataset.range(schedule.steps).map(batch)


def as_tensor(array: Array) -> tf.Tensor:
    """Without a copy where TensorFlow's alignment allows: `tf.constant` makes two."""
    if array.ctypes.data % 64 or not array.flags.writeable:
        return tf.constant(array)
    return tf.experimental.dlpack.from_dlpack(array.__dlpack__())


def gpu_memory() -> int:
    peak = tf.config.experimental.get_memory_info("GPU:0")["peak"]
    tf.config.experimental.reset_memory_stats("GPU:0")
    return peak
