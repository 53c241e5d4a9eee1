"""Writes files that hold gradients of their own, with TensorFlow's results in expected.npz.

TensorFlow 1.14 writes tests/io/fixtures/gradients_1, a GraphDef with overrides and with functions
that have gradients. TensorFlow 2 writes gradients_2, a SavedModel with tf.custom_gradient. Each
case takes `x`, and expected.npz has the gradient of the sum of its square.
"""
import gzip
import shutil
from pathlib import Path

import numpy as np
import tensorflow as tf

X = np.sin(np.arange(6, dtype=np.float32) * 1.7) * 2


def overridden(op, gradient, build):
    def case(x):
        with x.graph.gradient_override_map({op: gradient}):
            return build(x)
    return case


def write_graph_def(folder):
    from tensorflow.python.framework.function import Defun

    @Defun(tf.float32, tf.float32, tf.float32)
    def swapped(a, b, grad):
        return grad * a, grad * tf.tanh(b)

    @Defun(tf.float32, tf.float32, grad_func=swapped)
    def product(a, b):
        return a * b

    @Defun(tf.float32)
    def calls_product(a):
        return product(a, a + 1) * 2

    rounds = overridden("Round", "Identity", tf.round)
    cases = {
        "straight_through": rounds,
        "like_tanh": overridden("Sign", "Tanh", lambda x: tf.sign(x) * 0.5 + tf.sign(x - 1)),
        "like_add": overridden("Mul", "Add", lambda x: x * x),
        "stopped": overridden("Exp", "StopGradient", lambda x: tf.exp(x) + x),
        "in_branch": lambda x: tf.cond(x[1] > 0, lambda: rounds(x) * x, lambda: x),
        "function": lambda x: product(x, x * x),
        "nested_function": calls_product,
    }

    @tf.custom_gradient
    def only_in_python(x):
        return x * 2, lambda grad: grad

    x = tf.placeholder(tf.float32, [6], name="x")
    tf.identity(only_in_python(x), name="only_in_python")
    tf.identity(overridden("Relu", "GuidedRelu", tf.nn.relu)(x), name="guided")
    gradients = {name: tf.gradients(tf.square(tf.identity(case(x), name="out/" + name)), x)[0]
                 for name, case in cases.items()}
    with tf.Session() as session:
        expected = session.run(gradients, {x: X})
    outputs = ["only_in_python", "guided"] + ["out/" + name for name in cases]
    graph = tf.graph_util.extract_sub_graph(x.graph.as_graph_def(), outputs)
    with gzip.GzipFile(str(folder / "model.pb"), "wb", mtime=0) as file:
        file.write(graph.SerializeToString())
    return expected


def write_saved_model(folder):
    from tensorflow.python.saved_model import fingerprinting_utils
    fingerprinting_utils.write_fingerprint = lambda *args: None
    module = tf.Module()
    module.scale = tf.Variable(np.float32(3))
    table = tf.constant(np.linspace(1, 2, 6, dtype=np.float32).repeat(30).reshape(6, 30))

    @tf.custom_gradient
    def rounds(x):
        return tf.round(x), lambda grad: grad

    @tf.custom_gradient
    def clipped(x):
        inside = tf.cast(tf.abs(x) < 1.5, tf.float32)
        return tf.sign(x), lambda grad: grad * inside * x

    @tf.custom_gradient
    def several(a, count, b):
        def gradient(first, second):
            return None, None, tf.cond(count > 1, lambda: first + second * a, lambda: first)
        return (a * b, a + b), gradient

    @tf.custom_gradient
    def scaled(x):
        def gradient(grad, variables):
            return grad * module.scale * module.scale * table[:, 0], [tf.reduce_sum(grad)]
        return x * module.scale * table[:, 1], gradient

    def in_loop(x):
        factor = tf.exp(x)

        @tf.custom_gradient
        def step(v):
            return tf.round(v * factor), lambda grad: grad * factor * 0.5
        return tf.while_loop(lambda i, v: i < 2, lambda i, v: (i + 1, step(v)), (0, x))[1]

    cases = {
        "straight_through": rounds,
        "captures": lambda x: clipped(x * 1.0),
        "several": lambda x: tf.multiply(*several(x * 2, tf.constant(2), x + 1)),
        "variable": scaled,
        "in_branch": lambda x: tf.cond(x[1] > 0, lambda: clipped(x + 0.25), lambda: x),
        "in_loop": in_loop,
    }
    signatures, expected = {}, {}
    for name, case in cases.items():
        function = tf.function(lambda x: {"y": case(x)}, autograph=False)
        signatures[name] = function.get_concrete_function(tf.TensorSpec([6], name="x"))
        x = tf.constant(X)
        with tf.GradientTape() as tape:
            tape.watch(x)
            loss = tf.square(case(x))
        expected[name] = tape.gradient(loss, x).numpy()
    tf.saved_model.save(module, str(folder), signatures)
    return expected


if __name__ == "__main__":
    version = int(tf.__version__[0])
    fixture = Path(__file__).parent / "fixtures" / f"gradients_{version}"
    shutil.rmtree(fixture, ignore_errors=True)
    fixture.mkdir(parents=True)
    results = (write_graph_def if version == 1 else write_saved_model)(fixture)
    np.savez_compressed(str(fixture / "expected.npz"), x=X, **results)
