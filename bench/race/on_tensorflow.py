"""Writes each workload as TensorFlow files, and runs those files in TensorFlow."""
from pathlib import Path
from typing import Callable

import numpy as np
import tensorflow.compat.v1 as tf
from tensorflow.core.protobuf.config_pb2 import CallableOptions

import nets
from case import Case, Step
from nets import Array, Value

tf.logging.set_verbosity(tf.logging.ERROR)
tf.disable_v2_behavior()
tf.enable_v2_tensorshape()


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


def dense(x: Value, units: int, name: str) -> Value:
    with tf.variable_scope(name, reuse=tf.AUTO_REUSE):
        return x @ tf.get_variable("w", [x.shape[-1], units]) + tf.get_variable("b", [units])


def classifier_loss(net: Net, logits: Value) -> Value:
    net.feeds["y:0"] = np.arange(logits.shape[0], dtype=np.int64) % 10
    labels = tf.placeholder(tf.int64, [logits.shape[0]], "y")
    losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits)
    return tf.reduce_mean(losses)


def train_mlp(net: Net) -> Value:
    x = tf.nn.relu(dense(net.input("x", [128, 784]), 256, "fc1"))
    return classifier_loss(net, dense(tf.nn.relu(dense(x, 128, "fc2")), 10, "fc3"))


def train_cnn(net: Net) -> Value:
    x = net.input("x", [64, 28, 28, 1])
    for i, cout in enumerate([32, 64]):
        x = net.conv(x, tf.get_variable(f"w{i}", [3, 3, x.shape[-1], cout]), 1, 1)
        x = net.pool(tf.nn.relu(net.bias(x, tf.get_variable(f"b{i}", [cout]))), "max", 2, 2)
    x = tf.nn.relu(dense(tf.reshape(x, [64, 7 * 7 * 64]), 128, "fc1"))
    return classifier_loss(net, dense(x, 10, "fc2"))


def unrolled_cost(net: Net, labels: int) -> Value:
    """A cost summed over one branch per label, every branch sharing one network."""
    x = net.input("x", [4096, 64], any_batch=True)
    ys = net.input("ys", [4096, labels], any_batch=True)
    cost = 0.0
    for i in range(labels):
        y = tf.one_hot(tf.cast(ys[:, i] > 0, tf.int32), 2)
        h = tf.nn.relu(dense(tf.concat([x, y], -1), 512, "h1"))
        h = tf.nn.relu(dense(h, 512, "h2"))
        mean, log_sigma = dense(h, 32, "mean"), dense(h, 32, "log_sigma")
        cost += tf.reduce_sum(0.5 * tf.pow(mean, 2.0) + 0.5 * tf.exp(2 * log_sigma) - log_sigma, -1)
    return tf.reduce_mean(cost)


TRAINING: dict[str, Callable[[Net], Value]] = {
    "train_mlp": train_mlp,
    "train_cnn": train_cnn,
    "unrolled_2": lambda net: unrolled_cost(net, 2),
    "unrolled_32": lambda net: unrolled_cost(net, 32),
}


def save_arrays(arrays: dict[str, Array], folder: Path, prefix: str) -> dict[str, str]:
    files = {tensor: f"{prefix}_{i}.npy" for i, tensor in enumerate(arrays)}
    for tensor, file in files.items():
        np.save(folder / file, arrays[tensor])
    return files


def write(name: str, folder: Path) -> None:
    training = name in TRAINING
    with tf.Graph().as_default() as graph:
        net = Net()
        tf.set_random_seed(0)
        outputs = [TRAINING[name](net)] if training else nets.INFERENCE[name](net)
        if training:
            tf.train.AdamOptimizer(1e-4).minimize(outputs[0], name="train")
        fetches = [tf.identity(y, f"out{i}").name for i, y in enumerate(outputs)]
        # After one step, Adam's first moments are in proportion to the gradients.
        moments = [v.value().name for v in tf.global_variables() if v.op.name.endswith("/Adam")]
        with tf.Session() as session:
            session.run(tf.global_variables_initializer())
            if training:
                tf.train.Saver().save(session, str(folder / "model"))
                session.run("train", net.feeds)
            else:
                (folder / "model.pb").write_bytes(graph.as_graph_def().SerializeToString())
            expected = session.run({tensor: tensor for tensor in fetches + moments}, net.feeds)
    Case(model="model.meta" if training else "model.pb",
         feeds=save_arrays(net.feeds, folder, "feed"),
         fetches=fetches,
         targets=["train"] if training else [],
         expected=save_arrays(expected, folder, "expected"),
         # Rounding flips a few choices: of ReLU and pooling in training, and of segment's argmax.
         tolerance=3e-2 if training else 1e-3,
         mismatch_share=1e-3 if name == "segment" else 0).save(folder)


def load(name: str, folder: Path, case: Case, threads: int) -> Step:
    """Returns one step, through TensorFlow's lowest-overhead call path."""
    session = tf.Session(config=tf.ConfigProto(intra_op_parallelism_threads=threads,
                                               inter_op_parallelism_threads=threads))
    if case.targets:
        tf.train.import_meta_graph(str(folder / case.model)).restore(session, str(folder / "model"))
    else:
        tf.import_graph_def(tf.GraphDef.FromString((folder / case.model).read_bytes()), name="")
    call = session._make_callable_from_options(
        CallableOptions(feed=list(case.feeds), fetch=case.fetches, target=case.targets))
    feeds = [np.load(folder / file) for file in case.feeds.values()]
    return lambda: call(*feeds)
