"""One blow-up pattern in TensorFlow (1.14 or later), with the shapes of patterns.cc.

usage: on_tensorflow.py PATTERN leaking|finalized ITERATIONS SECONDS MIB

Prints a JSON list with a point for each stretch of iterations, as the blowup program does.
The patterns that a lesson teaches are not here: twins.py runs the lessons' own scripts.
"""
from __future__ import annotations

import itertools
import json
import math
import os
import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Callable

import numpy as np
import tensorflow.compat.v1 as tf

STRETCHES = 40
Body = Callable[[Any], object]  # One iteration, given the session.


def noise(*shape: int) -> Any:
    return np.random.standard_normal(shape).astype(np.float32)


def weights(*shape: int) -> Any:
    return tf.Variable(tf.truncated_normal(shape, stddev=0.1, seed=1))


def fed_input(*shape: int) -> tuple[Any, dict[Any, Any]]:
    x = tf.placeholder(tf.float32, shape)
    return x, {x: noise(*shape)}


def assign(leaking: bool) -> Body:
    x, feeds = fed_input(1, 256)
    w, source = weights(256, 128), noise(256, 128)
    y = x @ w
    value = tf.placeholder(tf.float32, source.shape)
    hoisted = tf.assign(w, value).op

    def body(session: Any) -> object:
        if leaking:
            session.run(tf.assign(w, tf.constant(source.copy())).op)
        else:
            session.run(hoisted, {value: source.copy()})
        return session.run(y, feeds)
    return body


def fetch_sets(leaking: bool) -> Body:
    x, feeds = fed_input(8, 64)
    hidden = tf.nn.relu(x @ weights(64, 64))
    heads = [hidden @ weights(64, 10) for _ in range(32)]
    return lambda session: session.run(
        [hidden] + [head for head in heads if random.random() < 0.25], feeds)


def batch_sizes(leaking: bool) -> Body:
    x = tf.placeholder(tf.float32, [None, 64])
    scores = tf.nn.softmax(tf.nn.relu(x @ weights(64, 64)) @ weights(64, 10))
    return lambda session: session.run(
        scores, {x: np.ones([random.randint(1, 1000), 64], np.float32)})


def folded_masks(leaking: bool) -> Body:
    x = tf.placeholder(tf.float32, [None, 4])
    positions = tf.range(tf.shape(x)[0])
    sums = tf.cast(positions[:, None] >= positions[None, :], tf.float32) @ x
    return lambda session: session.run(sums, {x: np.ones([random.randint(1, 500), 4], np.float32)})


def data_shapes(leaking: bool) -> Body:
    x, feeds = fed_input(4000, 8)
    threshold = tf.placeholder(tf.float32, [])
    passed = tf.boolean_mask(x, tf.reduce_sum(x, 1) > threshold)
    total = tf.reduce_sum(tf.tanh(passed @ weights(8, 8)))
    return lambda session: session.run(total, {**feeds, threshold: random.gauss(0, 3)})


def thread_bursts(leaking: bool) -> Body:
    x, feeds = fed_input(256, 8)
    total = tf.reduce_sum(tf.nn.softmax(tf.matmul(x, x, transpose_b=True) / 8) @ x)
    iterations = itertools.count(1)

    def body(session: Any) -> object:
        if next(iterations) % 200 == 100:
            with ThreadPoolExecutor(16) as burst:
                list(burst.map(session.run, [total] * 16 * 50, itertools.repeat(feeds)))
        return session.run(total, feeds)
    return body


def gradient(leaking: bool) -> Body:
    x, feeds = fed_input(32, 64)
    first, biases, second = weights(64, 64), weights(1, 64), weights(64, 64)
    hidden = tf.nn.relu(x @ first + tf.gather(biases, 0))
    cost = tf.reduce_mean(tf.square(tf.tanh(hidden @ second)))
    if leaking:
        return lambda session: session.run(tf.gradients(cost, first), feeds)
    hoisted = tf.gradients(cost, first)
    return lambda session: session.run(hoisted, feeds)


PATTERNS = {build.__name__: build for build in (
    assign, fetch_sets, batch_sizes, folded_masks, data_shapes, thread_bursts, gradient)}


def resident_mib() -> float:
    with open("/proc/self/statm") as statm:
        return int(statm.read().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def measure(body: Body, session: Any, iterations: int, seconds: float,
            mebibytes: float) -> list[dict[str, float]]:
    body(session)
    stretch = math.ceil(iterations / STRETCHES)
    points: list[dict[str, float]] = []
    start_mib, done, start = resident_mib(), 1, time.perf_counter()
    deadline = start + seconds
    for iteration in range(2, iterations + 1):
        body(session)
        now = time.perf_counter()
        # A leak can slow TensorFlow so much that a stretch must also end by the clock.
        if iteration % stretch and iteration < iterations and now - start < seconds / STRETCHES:
            continue
        resident = resident_mib()
        points.append({"iteration": iteration, "nodes": session.graph.version,
                       "step_us": (now - start) / (iteration - done) * 1e6,
                       "resident_mib": resident, "growth_mib": resident - start_mib})
        if now > deadline or resident - start_mib > mebibytes:
            break
        done, start = iteration, time.perf_counter()
    return points


def main() -> None:
    if len(sys.argv) != 6:
        sys.exit(__doc__)
    pattern, form, iterations, seconds, mebibytes = sys.argv[1:]
    random.seed(0)
    tf.disable_v2_behavior()
    body = PATTERNS[pattern](form == "leaking")
    initializer = tf.global_variables_initializer()
    if form != "leaking":
        tf.get_default_graph().finalize()
    one_thread = tf.ConfigProto(intra_op_parallelism_threads=1, inter_op_parallelism_threads=1)
    with tf.Session(config=one_thread) as session:
        session.run(initializer)
        print(json.dumps(measure(body, session, int(iterations), float(seconds), float(mebibytes))))


if __name__ == "__main__":
    main()
