"""Writes tensorflow.txt: what tf.train makes of the problems in optimizers_test.cc.

Usage: python tests/ops/train/make_fixture.py
"""

import pathlib

import numpy as np
import tensorflow.compat.v1 as tf

OPTIMIZERS = {
    "sgd": lambda rate: tf.train.GradientDescentOptimizer(rate),
    "momentum": lambda rate: tf.train.MomentumOptimizer(rate, 0.9),
    "nesterov": lambda rate: tf.train.MomentumOptimizer(rate, 0.5, use_nesterov=True),
    "adam": lambda rate: tf.train.AdamOptimizer(rate),
    "rms_prop": lambda rate: tf.train.RMSPropOptimizer(rate),
    "centered": lambda rate: tf.train.RMSPropOptimizer(rate, momentum=0.5, centered=True),
    "adagrad": lambda rate: tf.train.AdagradOptimizer(rate),
}
SCHEDULES = {
    "exponential": lambda step: tf.train.exponential_decay(0.5, step, 4, 0.1),
    "staircase": lambda step: tf.train.exponential_decay(0.5, step, 4, 0.1, staircase=True),
    "inverse_time": lambda step: tf.train.inverse_time_decay(0.5, step, 4, 3.0),
    "polynomial": lambda step: tf.train.polynomial_decay(0.5, step, 4, 0.1, power=2.0),
    "cycle": lambda step: tf.train.polynomial_decay(0.5, step, 4, cycle=True),
    "cosine": lambda step: tf.train.cosine_decay(0.5, step, 4, alpha=0.2),
    "piecewise": lambda step: tf.train.piecewise_constant(step, [2, 5], [0.5, 0.3, 0.1]),
}


def line(problem, name, values):
    return " ".join([problem, name, *map(str, np.ravel(values))])


def train(problem, make_optimizer):
    """Yields a line for each variable after three clipped steps, each with a moving average."""
    table = tf.Variable([[0.5, -1.0], [2.0, 0.25], [-0.75, 1.5], [1.0, 1.0]], name="table")
    weights = tf.Variable([1.5, -0.5], name="w")
    step = tf.train.get_or_create_global_step()
    ids = tf.placeholder(tf.int32, [None])
    loss = tf.reduce_sum(tf.square(tf.gather(table, ids) * weights - 1))
    optimizer = make_optimizer(tf.train.exponential_decay(0.1, step, 2, 0.5))
    gradients, variables = zip(*optimizer.compute_gradients(loss))
    clipped, _ = tf.clip_by_global_norm(gradients, 12.0)
    with tf.control_dependencies([optimizer.apply_gradients(zip(clipped, variables), step)]):
        update = tf.train.ExponentialMovingAverage(0.22, step).apply([weights])
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        for rows in [0, 2, 0], [1], [2, 2]:
            session.run(update, {ids: rows})
        for variable in tf.global_variables():
            yield line(problem, variable.op.name, session.run(variable))


def follow(name, make_schedule):
    step = tf.placeholder(tf.int32, [])
    rate = make_schedule(step)
    with tf.Session() as session:
        return line("schedules", name, [session.run(rate, {step: i}) for i in range(10)])


def main():
    tf.disable_v2_behavior()
    tf.enable_resource_variables()  # Reads of these keep to control dependencies.
    lines = ["# TensorFlow's results, written by make_fixture.py."]
    for problem, make_optimizer in OPTIMIZERS.items():
        with tf.Graph().as_default():
            lines += train(problem, make_optimizer)
    lines += [follow(name, make_schedule) for name, make_schedule in SCHEDULES.items()]
    pathlib.Path(__file__).with_name("tensorflow.txt").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
