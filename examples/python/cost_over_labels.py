"""Lesson 5: minimize() does not train. It builds the backward pass of every label's branch."""
import argparse

import tensorflow.compat.v1 as tf

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--fix", action="store_true", help="build the training step once, and finalize")
parser.add_argument("--iterations", type=int, default=12)
options = parser.parse_args()
tf.disable_v2_behavior()

images = tf.random.stateless_uniform([32, 64], seed=[1, 1])
encoder = tf.Variable(tf.random_normal([64, 16], stddev=0.1, seed=2))
biases = tf.Variable(tf.random_normal([10, 16], stddev=0.1, seed=3))
decoder = tf.Variable(tf.random_normal([16, 64], stddev=0.1, seed=4))


def training_step() -> object:
    """The cost, summed over a branch for each label, and the op that lowers it."""
    drawn = [tf.tanh(images @ encoder + biases[label]) @ decoder for label in range(10)]  # leaks
    cost = tf.add_n([tf.reduce_mean(tf.square(each - images)) for each in drawn])  # leaks
    return cost, tf.train.GradientDescentOptimizer(0.05).minimize(cost)  # leaks


with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    if options.fix:
        step = training_step()
        session.graph.finalize()
    for i in range(options.iterations):
        if not options.fix:
            step = training_step()  # leaks
        value, _ = session.run(step)
        if i % 4 == 0:
            print(f"step {i}: the cost is {value:.3f}")
