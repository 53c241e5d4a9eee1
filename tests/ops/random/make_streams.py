"""Writes streams.txt for stream_test.cc: what TensorFlow's random ops give on three runs.

Run it with TensorFlow 1.14, whose rule for an op without a seed of its own Kiln follows.
"""
import pathlib

import numpy as np
import tensorflow.compat.v1 as tf


def build():
    """The ops of stream_test.cc, in its order."""
    tf.set_random_seed(42)
    tensors = []
    for dtype in (tf.float32, tf.float64):
        tensors.append(tf.random_uniform([5], dtype=dtype))
        tensors.append(tf.random_normal([5], dtype=dtype))
        tensors.append(tf.truncated_normal([5], dtype=dtype))
        tensors.append(tf.multinomial(tf.constant([[0, 1, 2], [1, 1, 0]], dtype), 3))
    tensors.append(tf.random_uniform([5], maxval=1000, dtype=tf.int32))
    tensors.append(tf.random_uniform([5], maxval=1000, dtype=tf.int64, seed=-7))
    tensors.append(tf.random_shuffle(tf.constant([0, 1, 2, 3, 4, 5, 6])))
    return tensors


def main():
    with tf.Graph().as_default():
        tensors = build()
        with tf.Session(config=tf.ConfigProto(intra_op_parallelism_threads=1)) as session:
            results = [value for _ in range(3) for value in session.run(tensors)]
    lines = [" ".join(str(number) for number in np.ravel(value)) + "\n" for value in results]
    pathlib.Path(__file__).with_name("streams.txt").write_text("".join(lines))


if __name__ == "__main__":
    main()
