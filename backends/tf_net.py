"""One `GradientTape` step, driven three ways: eagerly, as a graph, and inside an XLA loop."""

import tensorflow as tf

from backends.predictor import Forward
from backends.protocol import Array
from backends.tensorflow_base import TensorFlowNet, as_tensor


class TFEager(TensorFlowNet):
    def build(self) -> None:
        super().build()
        self.call = self.model

    def forward(self, X: Array) -> Array:
        with self.placed():
            return self.call(X).numpy()

    def serving(self, rows: int) -> Forward:
        return lambda X: self.call(X).numpy()

    def step(self, inputs: tf.Tensor, truth: tf.Tensor) -> None:
        with tf.GradientTape() as tape:
            loss = self.loss(truth, self.model(inputs, training=True))
        variables = self.model.trainable_variables
        self.optimizer.apply(tape.gradient(loss, variables), variables)

    def run(self, X: Array, y: Array) -> None:
        for inputs, truth in self.stream(X, y):
            self.step(inputs, truth)


class TFFunction(TFEager):
    def build(self) -> None:
        super().build()
        self.traced_step = tf.function(self.step)
        self.call = tf.function(self.model)

    def run(self, X: Array, y: Array) -> None:
        for inputs, truth in self.stream(X, y):
            self.traced_step(inputs, truth)


class TFXLA(TFEager):
    jit_compile = True

    def build(self) -> None:
        super().build()
        self.compiled_epochs = tf.function(self.epochs, jit_compile=True)
        self.call = tf.function(self.model)

    def run(self, X: Array, y: Array) -> None:
        self.compiled_epochs(*map(as_tensor, (X, y, self.schedule.orders)))

    def serving(self, rows: int) -> Forward:
        """Traced ahead for this shape, so that a call has no signature to look up."""
        shape = tf.TensorSpec((rows, self.features), self.recipe.dtype)
        compiled = tf.function(self.model, jit_compile=True).get_concrete_function(shape)
        return lambda X: compiled(tf.constant(X)).numpy()

    def epochs(self, X: tf.Tensor, y: tf.Tensor, orders: tf.Tensor) -> None:
        # XLA needs fixed shapes, so the short last batch is a second copy of the step.
        size = self.schedule.batch_size
        whole, rest = divmod(self.schedule.rows, size)
        for epoch in tf.range(self.schedule.epochs):
            order = orders[epoch % len(self.schedule.orders)]
            for rows in tf.reshape(order[: whole * size], (whole, size)):
                self.step(tf.gather(X, rows), tf.gather(y, rows))
            if rest:
                self.step(tf.gather(X, order[-rest:]), tf.gather(y, order[-rest:]))
