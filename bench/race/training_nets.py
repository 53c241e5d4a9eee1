"""The training workloads. Each returns the loss that an Adam step is to lower."""
from typing import Callable

import numpy as np
import tensorflow.compat.v1 as tf

import nets
from nets import Value
from tensorflow_net import Net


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


def conv(x: Value, cout: int, name: str, stride: int = 1, window: int = 3) -> Value:
    kernel = tf.get_variable(name, [window, window, x.shape[-1], cout])
    return tf.nn.conv2d(x, kernel, stride, "SAME")


def scale_and_offset(x: Value, name: str) -> tuple[Value, Value]:
    return (tf.get_variable(f"{name}/gamma", [x.shape[-1]], initializer=tf.ones_initializer()),
            tf.get_variable(f"{name}/beta", [x.shape[-1]], initializer=tf.zeros_initializer()))


def train_resnet(net: Net) -> Value:
    """CIFAR's ResNet-20, with batch norm in training mode."""
    def unit(x: Value, cout: int, name: str, stride: int = 1, window: int = 3) -> Value:
        x = conv(x, cout, f"{name}/w", stride, window)
        return tf.nn.fused_batch_norm(x, *scale_and_offset(x, name))[0]

    x = tf.nn.relu(unit(net.input("x", [32, 32, 32, 3]), 16, "stem"))
    for width in (16, 32, 64):
        for block in range(3):
            name, stride = f"b{width}_{block}", 1 if x.shape[-1] == width else 2
            y = unit(tf.nn.relu(unit(x, width, f"{name}a", stride)), width, f"{name}b")
            x = tf.nn.relu(y + (x if stride == 1 else unit(x, width, f"{name}s", stride, 1)))
    return classifier_loss(net, dense(net.global_mean(x), 10, "fc"))


def train_encoder(net: Net, batch: int = 16, length: int = 64, width: int = 128,
                  heads: int = 4) -> Value:
    """A transformer encoder, spelt in the ops that BERT's TensorFlow 1 code uses."""
    def norm(x: Value, name: str) -> Value:
        mean, variance = tf.nn.moments(x, [-1], keep_dims=True)
        scale, offset = scale_and_offset(x, name)
        return tf.nn.batch_normalization(x, mean, variance, offset, scale, 1e-6)

    def by_head(x: Value) -> Value:
        return tf.transpose(tf.reshape(x, [batch, length, heads, -1]), [0, 2, 1, 3])

    x = net.input("x", [batch * length, width])
    for i in range(2):
        query, key, value = (by_head(dense(x, width, f"{part}{i}"))
                             for part in ("query", "key", "value"))
        y = tf.nn.softmax(tf.matmul(query, key, transpose_b=True) / (width // heads) ** 0.5) @ value
        y = tf.reshape(tf.transpose(y, [0, 2, 1, 3]), [-1, width])
        x = norm(x + dense(y, width, f"mix{i}"), f"attention_norm{i}")
        y = dense(x, 4 * width, f"up{i}")
        y *= 0.5 * (1 + tf.tanh(0.7978846 * (y + 0.044715 * tf.pow(y, 3.0))))
        x = norm(x + dense(y, width, f"down{i}"), f"output_norm{i}")
    return classifier_loss(net, dense(tf.reshape(x, [batch, length, width])[:, 0], 10, "fc"))


def train_perceptual(net: Net) -> Value:
    """An image-to-image net trained through VGG19's features, which stay fixed."""
    def features(x: Value) -> Value:
        vgg = Net()  # A new one draws the same weights again.
        for block, (cout, layers) in enumerate([(64, 2), (128, 2), (256, 3)]):
            x = vgg.pool(x, "max", 2, 2) if block else x
            for _ in range(layers):
                x = nets.conv(vgg, x, x.shape[-1], cout, norm=False)
        return x

    x = image = net.input("x", [2, 128, 128, 3])
    for i, width in enumerate([16, 32, 64]):
        x = tf.nn.relu(conv(x, width, f"down{i}", 2 if i else 1))
    for i, width in enumerate([32, 16]):
        x = tf.image.resize_nearest_neighbor(x, [2 * x.shape[1]] * 2)
        x = tf.nn.relu(conv(x, width, f"up{i}"))
    return tf.reduce_mean(tf.square(features(conv(x, 3, "out")) - features(image)))


TRAINING: dict[str, Callable[[Net], Value]] = {
    "train_mlp": train_mlp,
    "train_cnn": train_cnn,
    "train_resnet": train_resnet,
    "train_encoder": train_encoder,
    "train_perceptual": train_perceptual,
    "unrolled_2": lambda net: unrolled_cost(net, 2),
    "unrolled_32": lambda net: unrolled_cost(net, 32),
}
