"""Writes keras.txt: what Keras 3 makes of the problems in keras_layers_test.cc and updates_test.cc.

Usage: python tests/ops/train/make_keras_fixture.py
"""

import pathlib

import keras
import numpy as np
import tensorflow as tf
from keras import layers

LENGTHS = [4, 0, 2]


def wave(name, shape):
    """Numbers that depend on a tensor's name, as wave() in helpers.h gives them."""
    angles = sum(name.encode()) + 0.37 * np.arange(np.prod(shape)) ** 2
    return tf.constant(np.sin(angles).reshape(shape), tf.float32)


def line(problem, name, values):
    return " ".join([problem, name, *(f"{value:.7g}" for value in np.ravel(values))])


def differentiate(problem, layer, shapes, call):
    """Yields the results of `call`, and the gradients of their weighted sum."""
    inputs = {name: wave(name, shape) for name, shape in shapes.items()}
    call(layer, **inputs)
    for weight in layer.weights:
        weight.assign(wave(weight.path, weight.shape))
    sources = inputs | {weight.path: weight.value for weight in layer.weights}
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        results = tf.nest.flatten(call(layer, **inputs))
        named = {f"result{i}": result for i, result in enumerate(results)}
        loss = sum(tf.reduce_sum(y * wave(name, y.shape)) for name, y in named.items())
    for name, value in (named | tape.gradient(loss, sources)).items():
        yield line(problem, name, value)
        yield line(problem, name + ":shape", value.shape)


def plain(layer, x):
    return layer(x)


def compiled(layer, x):
    """TensorFlow's CPU kernels lack the gradient of a dilated convolution, but XLA has it."""
    return tf.function(layer, jit_compile=True)(x)


def with_lengths(layer, x, **state):
    initial_state = list(state.values()) or None
    return layer(x, mask=tf.sequence_mask(LENGTHS, 4), initial_state=initial_state)


def in_input_order(layer, x, **state):
    outputs, *final_state = with_lengths(layer, x, **state)
    return [outputs[:, ::-1], *final_state]


def self_attention(layer, x):
    return layer(x, x, use_causal_mask=True)


def cross_attention(layer, query, key, value):
    # The second query of the first example may see nothing.
    mask = np.array([[[1, 0, 1], [0, 0, 0]], [[0, 1, 1], [1, 1, 1]]], bool)
    return layer(query, value, key, attention_mask=mask, return_attention_scores=True)[0]


def padded_attention(layer, x):
    return layer(x, x, attention_mask=tf.sequence_mask([[3], [2]], 3), use_causal_mask=True)


def recurrent_problems(kind, make, state_size):
    def cell(**options):
        return make(2, return_sequences=True, return_state=True, name=kind, **options)

    def shapes(states):
        return {"x": (3, 4, 3)} | {f"state{i}": (3, 2) for i in range(states)}

    yield kind, cell(), shapes(0), plain
    no_bias = cell(use_bias=False, zero_output_for_mask=True)
    yield f"{kind}_no_bias", no_bias, shapes(0), with_lengths
    backward = cell(go_backwards=True, zero_output_for_mask=True)
    yield f"{kind}_backward", backward, shapes(state_size), in_input_order
    both = layers.Bidirectional(cell(), name="bidirectional")
    yield f"{kind}_both", both, shapes(2 * state_size), with_lengths


def layer_problems():
    def norm(**options):
        return layers.LayerNormalization(name="layer_normalization", **options)

    def attention(*sizes, **options):
        return layers.MultiHeadAttention(*sizes, name="multi_head_attention", **options)

    def depthwise(*sizes, **options):
        return layers.DepthwiseConv2D(*sizes, name="depthwise_conv2d", **options)

    def transposed(*sizes, **options):
        return layers.Conv2DTranspose(*sizes, name="conv2d_transpose", **options)

    sequence = {"x": (2, 3, 4)}
    image = {"x": (1, 3, 4, 2)}
    cross = {"query": (2, 2, 4), "key": (2, 3, 2), "value": (2, 3, 3)}
    yield "norm", norm(), sequence, plain
    yield "norm_axes", norm(axis=[1, 3], epsilon=0.1, center=False), image, plain
    yield "self_attention", attention(2, 3), sequence, self_attention
    yield "cross_attention", attention(2, 3, value_dim=2, output_shape=5), cross, cross_attention
    yield "padded_attention", attention(2, 2, use_bias=False), sequence, padded_attention
    yield "depthwise", depthwise((2, 3), 2, "same", depth_multiplier=2), image, plain
    yield "depthwise_dilated", depthwise(2, dilation_rate=2), image, compiled
    yield "transposed", transposed(3, (3, 1), (2, 2)), image, plain
    yield "transposed_same", transposed(1, 3, (2, 1), "same"), image, plain
    yield "transposed_dilated", transposed(1, 2, dilation_rate=2), image, compiled
    yield from recurrent_problems("lstm", layers.LSTM, 2)
    yield from recurrent_problems("gru", layers.GRU, 1)


def train(problem, optimizer):
    """Yields each variable after four steps. The bias does not decay."""
    shapes = {"table": (4, 2), "kernel": (2, 2), "bias": (2,)}
    variables = [keras.Variable(wave(name, shape), name=name) for name, shape in shapes.items()]
    table, kernel, bias = variables
    optimizer.exclude_from_weight_decay(var_names=["bias"])
    for rows in [0, 2, 0], [1], [2, 2], [0]:
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(tf.square(tf.gather(table, rows) @ kernel + bias - 1))
        # Keras squares the repeats of a row one by one; tf.train and Kiln add them up first.
        gradients = map(tf.convert_to_tensor, tape.gradient(loss, variables))
        optimizer.apply(list(gradients), variables)
    for variable in variables:
        yield line(problem, variable.name, variable.numpy())


def main():
    lines = ["# Keras's results, written by make_keras_fixture.py."]
    for problem in layer_problems():
        lines += differentiate(*problem)
    rate = keras.optimizers.schedules.CosineDecay(0.02, 5, warmup_target=0.1, warmup_steps=2)
    lines.append(line("warm_up", "rates", [rate(step) for step in range(10)]))
    lines += train("adamw", keras.optimizers.AdamW(rate, weight_decay=0.5))
    lines += train("adamw_defaults", keras.optimizers.AdamW(0.1))
    lines += train("sgd", keras.optimizers.SGD(rate, weight_decay=0.5))
    pathlib.Path(__file__).with_name("keras.txt").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
