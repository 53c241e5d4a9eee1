"""The layer interface of nets.py, in TensorFlow 1's ops."""
import numpy as np
import tensorflow.compat.v1 as tf

import nets
from nets import Array, Value


class Net(nets.Net):
    def __init__(self) -> None:
        super().__init__()
        self.feeds: dict[str, Array] = {}

    def input(self, name: str, shape: list[int], any_batch: bool = False) -> Value:
        rng = np.random.default_rng(len(self.feeds))
        self.feeds[f"{name}:0"] = rng.standard_normal(shape, np.float32)
        return tf.placeholder(tf.float32, [None, *shape[1:]] if any_batch else shape, name)

    def const(self, value: Array) -> Value:
        return tf.constant(value)

    def unary(self, op: str, x: Value) -> Value:
        return getattr(tf.nn, op)(x)

    def binary(self, op: str, a: Value, b: Value) -> Value:
        return getattr(tf, {"sub": "subtract", "mul": "multiply"}.get(op, op))(a, b)

    def conv(self, x: Value, kernel: Array, stride: int, rate: int) -> Value:
        return tf.nn.conv2d(x, kernel, [1, stride, stride, 1], "SAME", dilations=[1, rate, rate, 1])

    def depthwise(self, x: Value, kernel: Array, stride: int) -> Value:
        return tf.nn.depthwise_conv2d_native(x, kernel, [1, stride, stride, 1], "SAME")

    def bias(self, x: Value, bias: Array) -> Value:
        return tf.nn.bias_add(x, bias)

    def batch_norm(self, x: Value, scale_offset_mean_variance: list[Array]) -> Value:
        return tf.nn.fused_batch_norm(x, *scale_offset_mean_variance, epsilon=1e-3,
                                      is_training=False)[0]

    def pool(self, x: Value, op: str, window: int, stride: int) -> Value:
        return getattr(tf.nn, f"{op}_pool")(x, window, stride, "SAME")

    def split(self, x: Value, count: int) -> Value:
        return tf.split(x, count, 1)

    def concat(self, xs: list[Value]) -> Value:
        return tf.concat(xs, 1)

    def global_mean(self, x: Value) -> Value:
        return tf.reduce_mean(x, [1, 2])

    def resize_and_argmax(self, x: Value, size: int) -> Value:
        return tf.argmax(tf.image.resize_bilinear(x, [size, size], align_corners=True), 3)

    def gram(self, x: Value, channels: int) -> Value:
        rows = tf.reshape(x, [-1, channels])
        return tf.matmul(rows, rows, transpose_a=True)
