"""Workloads as people export them: built by Keras's own layers, and written as frozen graphs.

Weights are seeded and random. Batch norm takes its statistics from the input, so that values stay
in range.
"""
from pathlib import Path
from typing import Any, Callable, Optional

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from arrays import save_arrays
from case import Case
from nets import Array, Value

ModelAndInput = tuple[Any, Array]


def noise(*shape: int) -> Array:
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def application(name: str, size: int = 224) -> ModelAndInput:
    model = getattr(keras.applications, name)(weights=None, input_shape=(size, size, 3),
                                              classifier_activation=None)
    return model, np.random.default_rng(0).uniform(0, 255, [1, size, size, 3]).astype(np.float32)


def encoder(length: Optional[int], width: int, heads: int = 4, words: int = 8000) -> ModelAndInput:
    """A BERT-style encoder. Without a length, its graph takes any."""
    ids = keras.Input([length], dtype="int32")
    x = layers.LayerNormalization()(layers.Embedding(words, width)(ids))
    for _ in range(4):
        x = layers.LayerNormalization()(x + layers.MultiHeadAttention(heads, width // heads)(x, x))
        x = layers.LayerNormalization()(x + layers.Dense(width)(layers.Dense(4 * width, "gelu")(x)))
    text = np.random.default_rng(0).integers(0, words, [1, length or 24], np.int32)
    return keras.Model(ids, x), text


def unet(size: int = 128) -> ModelAndInput:
    def block(x: Value, width: int) -> Value:
        for _ in range(2):
            x = layers.Conv2D(width, 3, padding="same")(x)
            x = layers.ReLU()(layers.BatchNormalization()(x))
        return x

    x = image = keras.Input([size, size, 3])
    skips = []
    for width in (16, 32, 64):
        skips.append(block(x, width))
        x = layers.MaxPool2D()(skips[-1])
    x = block(x, 128)
    for width in (64, 32, 16):
        x = layers.Conv2DTranspose(width, 2, 2)(x)
        x = block(layers.Concatenate()([x, skips.pop()]), width)
    classes = layers.Conv2D(2, 1, activation="softmax")(x)
    return keras.Model(image, classes), noise(1, size, size, 3)


def bilstm(steps: int = 100) -> ModelAndInput:
    """Its steps are a loop in the graph."""
    x = keras.Input([steps, 64])
    y = layers.Bidirectional(layers.LSTM(128, return_sequences=True))(x)
    return keras.Model(x, layers.Dense(32)(y)), noise(1, steps, 64)


EXPORTED: dict[str, Callable[[], ModelAndInput]] = {
    "efficientnet_b0": lambda: application("EfficientNetB0"),
    "mobilenet_v3": lambda: application("MobileNetV3Small"),
    "densenet121": lambda: application("DenseNet121"),
    "convnext_tiny": lambda: application("ConvNeXtTiny"),
    "inception_v3": lambda: application("InceptionV3", 299),
    "bert_mini": lambda: encoder(128, 256),
    "bert_any_length": lambda: encoder(None, 128),
    "unet": unet,
    "bilstm": bilstm,
}


def calibrate(model: Any, x: Array) -> None:
    norms = [layer for layer in model._flatten_layers()
             if isinstance(layer, layers.BatchNormalization)]
    for norm in norms:
        norm.momentum = 0.0
    model(x, training=True)
    for norm in norms:  # A variance taken over a few pixels is too small to divide by.
        norm.moving_variance.assign(norm.moving_variance + 0.5)


def write(name: str, folder: Path) -> None:
    keras.utils.set_random_seed(0)
    model, x = EXPORTED[name]()
    calibrate(model, x)
    groups = [[variable.numpy() for variable in group]
              for group in (model.trainable_variables, model.non_trainable_variables)]

    def call(x: Value) -> Value:
        constants = [[tf.constant(value) for value in group] for group in groups]
        return tf.identity(model.stateless_call(*constants, x, training=False)[0], "y")

    spec = tf.TensorSpec([len(x), *model.input_shape[1:]], x.dtype)
    frozen = tf.function(call, autograph=False).get_concrete_function(spec)
    (folder / "model.pb").write_bytes(frozen.graph.as_graph_def().SerializeToString())
    fetch = frozen.outputs[0].name
    Case(model="model.pb",
         feeds=save_arrays({frozen.inputs[0].name: x}, folder, "feed"),
         fetches=[fetch],
         targets=[],
         expected=save_arrays({fetch: frozen(tf.constant(x)).numpy()}, folder, "expected"),
         tolerance=2e-3).save(folder)
