"""Writes fixtures/tuning, on TensorFlow 2: tiny forms of the fine-tuning example's models, with
what two steps of training give, and a module whose __call__ takes `training`, as in Keras 2."""
import shutil
import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

sys.path.insert(0, str(Path(__file__).resolve().parents[3] / "examples"))
from fine_tune_models import export, make_sharpener  # noqa: E402

FOLDER = Path(__file__).resolve().parent / "fixtures/tuning"


def write_keras_models():
    sharpener = make_sharpener(width=4)
    head = sharpener.get_layer("head").kernel
    head.assign(keras.random.normal(head.shape, stddev=0.05, seed=1))
    sharpener.get_layer("stem").trainable = False
    features = keras.Sequential([keras.Input((None, None, 3)),
                                 keras.layers.Conv2D(4, 3, activation="tanh")])
    export(sharpener, FOLDER / "sharpener", for_training=True)
    export(features, FOLDER / "features", for_training=False)

    x, target = np.random.default_rng(1).random((2, 2, 6, 6, 3), np.float32)
    expected = {"x": x, "target": target}
    weights = sharpener.trainable_variables
    for step in range(2):
        with tf.GradientTape() as tape:
            y = sharpener(x, training=True)
            loss = tf.reduce_sum(tf.square(features(y) - features(target)))
        expected[f"{step}/loss"] = loss
        for weight, gradient in zip(weights, tape.gradient(loss, weights)):
            expected[f"{step}/{weight.path}"] = gradient
            weight.assign_sub(0.001 * gradient)
    np.savez(FOLDER / "expected.npz", tuned=sharpener(x), **expected)


class Counter(tf.Module):
    """Adds its count to x. Training first raises the count."""

    def __init__(self):
        self.count = tf.Variable(0.0, trainable=False)

    @tf.function
    def __call__(self, x, negate=False, training=False):
        if training:
            self.count.assign_add(1)
        return (-x if negate else x) + self.count


def write_module():
    module, x = Counter(), tf.TensorSpec([], tf.float32)
    serve = module.__call__.get_concrete_function(x)
    for negate, training in ((True, False), (True, True), (False, True)):
        module.__call__.get_concrete_function(x, negate, training)
    tf.saved_model.save(module, str(FOLDER / "counter"), signatures=serve)


if __name__ == "__main__":
    shutil.rmtree(FOLDER, ignore_errors=True)
    keras.utils.set_random_seed(1)
    write_keras_models()
    write_module()
    for assets in FOLDER.glob("*/assets"):
        assets.rmdir()
