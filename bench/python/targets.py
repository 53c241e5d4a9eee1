"""Times the Python package against plain TensorFlow, and fails if a figure misses its target.

Run it with a Python that has TensorFlow and the package. Each figure is a ratio within this run.
"""
from __future__ import annotations

import contextlib
import inspect
import statistics
import sys
import time
from typing import Any, Callable, ContextManager, Iterator

import numpy as np
import tensorflow.compat.v1 as tf
from tensorflow.python.client.session import BaseSession

import kiln

Work = Callable[[], object]
# What a watch wraps, as it is before any has.
PLAIN_METHODS = [(owner, name, inspect.getattr_static(owner, name))
                 for owner, name in ((tf.Graph, "_add_op"), (BaseSession, "_call_tf_sessionrun"))]


@contextlib.contextmanager
def without_hooks() -> Iterator[None]:
    """A watch's hooks outlast it, so the plain turns take them out."""
    hooked = [inspect.getattr_static(owner, name) for owner, name, _ in PLAIN_METHODS]
    for owner, name, method in PLAIN_METHODS:
        setattr(owner, name, method)
    yield
    for (owner, name, _), method in zip(PLAIN_METHODS, hooked):
        setattr(owner, name, method)


def seconds_of(work: Work, times: int = 1) -> float:
    start = time.perf_counter()
    for _ in range(times):
        work()
    return time.perf_counter() - start


def cost_of_watching(work: Work, times: int) -> float:
    """The median ratio of many short turns, which a noisy machine disturbs least."""
    def turn(mode: ContextManager[Any]) -> float:
        with mode:
            return seconds_of(work, times)

    return statistics.median(turn(kiln.watch()) / turn(without_hooks()) for _ in range(101))


def dense_net(x: Any) -> Any:
    for units in (128, 128):
        x = tf.nn.relu(tf.matmul(x, tf.Variable(tf.random_normal([int(x.shape[1]), units]) / 20)))
    return x


def conv_net(x: Any) -> Any:
    x = tf.reshape(x, [-1, 28, 28, 1])
    for channels in (32, 64):
        filters = tf.Variable(tf.random_normal([3, 3, int(x.shape[3]), channels]) / 20)
        x = tf.nn.relu(tf.nn.conv2d(x, filters, [1, 1, 1, 1], "SAME"))
        x = tf.nn.max_pool(x, [1, 2, 2, 1], [1, 2, 2, 1], "SAME")
    return dense_net(tf.reshape(x, [-1, 7 * 7 * 64]))


def build(net: Callable[[Any], Any]) -> tuple[Any, Any, Any]:
    with tf.Graph().as_default():
        x = tf.placeholder(tf.float32, [None, 784])
        train = tf.train.AdamOptimizer().minimize(tf.reduce_mean(tf.square(net(x) - 1)))
        return x, train, tf.global_variables_initializer()


def training_step(net: Callable[[Any], Any], session_type: Any) -> Work:
    x, train, initialize = build(net)
    session, feeds = session_type(graph=x.graph), {x: np.random.rand(64, 784).astype("f")}
    session.run(initialize)
    seconds_of(lambda: session.run(train, feeds), 5)
    return lambda: session.run(train, feeds)


def smallest_run() -> Work:
    with tf.Graph().as_default():
        one, session = tf.constant(1), tf.Session()
    return lambda: session.run(one)


def training_speedup(net: Callable[[Any], Any]) -> float:
    theirs, ours = training_step(net, tf.Session), training_step(net, kiln.Session)
    return statistics.median(seconds_of(theirs, 20) / seconds_of(ours, 20) for _ in range(7))


def leaking_loop(mode: ContextManager[Any]) -> float:
    with mode, tf.Graph().as_default():
        left, right = (tf.Variable(tf.truncated_normal([100, 1000])) for _ in range(2))
        with tf.Session() as session:
            session.run(tf.global_variables_initializer())
            return seconds_of(lambda: session.run(left + right), 2000)


def main() -> int:
    tf.disable_v2_behavior()
    missed = []

    def show(figure: str, ratio: float, at_least: float = 0, below: float = np.inf) -> None:
        if not at_least <= ratio < below:
            missed.append(figure)
        print(f"{ratio:8.3f}  {figure}{'  MISSED' * (figure in missed)}", flush=True)

    print(f"TensorFlow {tf.__version__}")
    show("watched over plain: a training step of the dense net",
         cost_of_watching(training_step(dense_net, tf.Session), 10), below=1.05)
    show("watched over plain: fetching one constant", cost_of_watching(smallest_run(), 100),
         below=1.05)
    show("watched over plain: building the dense net",
         cost_of_watching(lambda: build(dense_net), 1), below=1.05)
    show("TensorFlow over Kiln: a training step of the dense net", training_speedup(dense_net), 1)
    show("TensorFlow over Kiln: a training step of the conv net", training_speedup(conv_net), 1)
    show("TensorFlow over Kiln: 2,000 steps of session.run(left + right)",
         leaking_loop(without_hooks()) / leaking_loop(kiln.run_sessions()), 5)
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
