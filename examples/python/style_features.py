"""Lesson 4: an op on a fetched array makes a constant of it, and the graph keeps them all."""
import argparse

import numpy as np
import tensorflow.compat.v1 as tf

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--fix", action="store_true", help="call gram() once, and finalize")
parser.add_argument("--iterations", type=int, default=60)
options = parser.parse_args()
tf.disable_v2_behavior()
random = np.random.RandomState(0)


def gram(activations: object) -> tf.Tensor:
    """The mean product of each pair of channels."""
    rows = tf.reshape(activations, [-1, 32])  # leaks
    return tf.matmul(rows, rows, transpose_a=True) / (32 * 32)  # leaks


image = tf.placeholder(tf.float32, [1, 32, 32, 3])
features = tf.nn.relu(tf.nn.conv2d(image, random.randn(3, 3, 3, 32), [1, 1, 1, 1], "SAME"))
if options.fix:
    style = gram(features)
    tf.get_default_graph().finalize()

with tf.Session() as session:
    for i in range(options.iterations):
        feeds = {image: random.rand(1, 32, 32, 3)}
        if options.fix:
            matrix = session.run(style, feeds)
        else:
            matrix = session.run(gram(session.run(features, feeds)))  # leaks
        if i % 20 == 0:
            print(f"image {i}: its Gram matrix has a mean of {matrix.mean():.3f}")
