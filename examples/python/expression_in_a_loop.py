"""Lesson 1: `left + right` computes nothing. It adds a node, which stays for good."""
import argparse

import tensorflow.compat.v1 as tf

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--fix", action="store_true", help="build the sum once, and finalize")
parser.add_argument("--iterations", type=int, default=300)
options = parser.parse_args()
tf.disable_v2_behavior()

left = tf.Variable(tf.truncated_normal([100, 1000], seed=1))
right = tf.Variable(tf.truncated_normal([100, 1000], seed=2))
with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    if options.fix:
        total = left + right
        session.graph.finalize()
    for i in range(options.iterations):
        if options.fix:
            value = session.run(total)
        else:
            value = session.run(left + right)  # leaks
        if i % 100 == 0:
            print(f"iteration {i}: the first sum is {value[0, 0]:.4f}")
