"""Convolutions that take in the ops before them, run as one block, or have Winograd methods."""
import tensorflow.compat.v1 as tf

from seeded_graph import dims


def image(graph, channels, most=30, least=1):
    return graph.input(graph.between(least, most), graph.between(least, most), channels)


def padded(graph, x, window):
    """The image, and the padding that its convolution is still to add."""
    form = graph.spelling("SAME", "SAME", "VALID", "explicit", "pad_op")
    if form == "SAME" or any(side < taps for side, taps in zip(dims(x)[1:3], window)):
        return x, "SAME"
    if form == "VALID":
        return x, form
    pads = [[0, 0], *([graph.between(0, taps // 2), taps // 2] for taps in window), [0, 0]]
    return (x, pads) if form == "explicit" and graph.is_model else (tf.pad(x, pads), "VALID")


def convolve(graph, x, out, window, stride=1):
    channels = dims(x)[3]
    kernel = graph.weight([*window, channels, out], (window[0] * window[1] * channels) ** -.5)
    x, padding = (x, "SAME") if window == [1, 1] else padded(graph, x, window)
    return tf.nn.conv2d(x, kernel, [1, stride, stride, 1], padding)


def depthwise(graph, x, taps, stride, multiplier=1):
    kernel = graph.weight([taps, taps, dims(x)[3], multiplier], 1 / taps)
    x, padding = padded(graph, x, [taps, taps])
    return tf.nn.depthwise_conv2d_native(x, kernel, [1, stride, stride, 1], padding)


def batch_norm(graph, x):
    channels = dims(x)[3:]
    scale, offset = graph.weight(channels, .3) + 1, graph.weight(channels, .3)
    mean, variance = graph.values(channels, .3), graph.values(channels, positive=True)
    form = graph.pick("fused", "fused", "spelled", "bias")
    if form == "bias":
        return tf.nn.bias_add(x, offset)
    if form == "fused" and graph.is_model:
        return tf.nn.fused_batch_norm(x, scale, offset, mean, variance, 1e-3, is_training=False)[0]
    return tf.nn.batch_normalization(x, mean, tf.constant(variance), offset, scale, 1e-3)


def activate(graph, x):
    return graph.inner(graph.spelled(
        relu=lambda: tf.nn.relu(x), relu6=lambda: tf.nn.relu6(x * 3), linear=lambda: x,
        swish=lambda: x * tf.sigmoid(x), hard_swish=lambda: x * tf.nn.relu6(x + 3) / 6))


def parts(graph):
    graph.expect_without_gradient("_PartsConv2D")
    sides = [graph.between(1, 24), graph.between(1, 24)]

    def part():
        x = graph.input(*sides, 3 if graph.miss("thin", .1) else graph.pick(8, 9, 16, 19, 32, 45))
        return tf.nn.relu(convolve(graph, x, 24, [1, 1])) if graph.chance(.3) else x
    x = first = part()
    for _ in range(graph.between(1, 3)):
        more = [first if graph.chance(.15) else part() for _ in range(graph.between(1, 2))]
        x = graph.inner(tf.concat(graph.pick([x, *more], [*more, x]), graph.pick(3, -1)))
    if graph.miss("axis"):
        x = tf.concat([x, -x], graph.pick(1, 2))
    if graph.miss("bias_of_rows", .4):  # Only the layout says that it is not one of channels.
        x = graph.input(16, sides[1], 16)
        bias = graph.weight([16])
        x = tf.nn.bias_add(x, bias, "NCHW") if graph.is_model else x + bias[:, None, None]
        return convolve(graph, tf.nn.relu(x), 32, [1, 1])
    form = graph.spelling("dense_layer", "dense_layer", "pointwise", "three_by_three")
    if form == "dense_layer" or graph.miss("padded_prologue"):
        x = graph.inner(graph.pick(tf.nn.relu, tf.nn.relu6)(graph.inner(batch_norm(graph, x))))
    window = [3, 3] if form == "three_by_three" else [1, 1]
    stride = 2 if graph.miss("stride") else 1
    y = convolve(graph, x, graph.pick(16, 17, 32, 50), window, stride)
    return activate(graph, batch_norm(graph, y))


def excited(graph, x):
    channels = dims(x)[3]
    if graph.miss("spatial_gate"):
        return x * tf.sigmoid(tf.reduce_mean(x, 3, keepdims=True))
    if graph.spelling("gate_by_convolutions", "gate_by_dense") == "gate_by_dense":
        squeezed = tf.nn.relu(graph.dense(tf.reduce_mean(x, [1, 2]), 6))
        gate = tf.reshape(graph.dense(squeezed, channels), [-1, 1, 1, channels])
    else:
        squeezed = convolve(graph, tf.reduce_mean(x, [1, 2], keepdims=True), 6, [1, 1])
        gate = convolve(graph, tf.nn.relu(squeezed), channels, [1, 1])
    return graph.inner(graph.either_way(tf.multiply, x, tf.sigmoid(gate * 4)))


def squeeze_excite(graph):
    graph.expect_without_gradient("_PartsConv2D")
    graph.batch = graph.between(2, 5)
    x = image(graph, graph.pick(8, 13, 32, 72, 100), 15)
    if graph.chance(.5):
        x = activate(graph, depthwise(graph, x, 3, 1))
    return batch_norm(graph, convolve(graph, excited(graph, x), graph.pick(5, 16, 40), [1, 1]))


def depthwise_block(graph):
    graph.expect_without_gradient("_DepthwiseBlock")
    x = image(graph, graph.pick(8, 11, 16, 24), 40, least=3)
    for _ in range(graph.between(1, 2)):
        y, channels = x, dims(x)[3]
        stages = graph.spelling("whole", "whole", "no_expansion", "no_projection")
        if stages != "no_expansion":
            y = convolve(graph, y, graph.pick(9, 20, 35, 48, 67, 96, 144), [1, 1])
            y = activate(graph, batch_norm(graph, y))
            if graph.miss("whole_operand", .15):
                y += graph.input(*dims(y)[1:])
        taps, stride = graph.pick(3, 3, 5, 7), graph.pick(1, 1, 2)
        graph.words.append(f"{taps}x{taps}/{stride}")
        y = depthwise(graph, y, taps, stride, 2 if graph.miss("multiplier", .1) else 1)
        y = activate(graph, batch_norm(graph, y))
        if stages != "no_projection":
            y = batch_norm(graph, convolve(graph, y, graph.pick(channels, channels, 7, 33), [1, 1]))
        x = x + y if dims(x)[1:] == dims(y)[1:] else y
    return x


def large_filter(graph):
    window, stride = graph.pick(([5, 5], 1), ([7, 7], 1), ([9, 9], 1), ([1, 7], 1), ([7, 1], 1),
                                ([3, 3], 2), ([3, 3], 2), ([5, 5], 2), ([7, 7], 2))
    channels, out = (graph.pick(8, 12, 16, 23, 32, 48, 64) for _ in range(2))
    graph.words.append(f"{window[0]}x{window[1]}/{stride} {channels}->{out}")
    y = graph.inner(convolve(graph, image(graph, channels, 44, least=4), out, window, stride))
    y = activate(graph, batch_norm(graph, y))
    return y + graph.input(*dims(y)[1:]) if graph.chance(.3) else y


def skipped_pixels(graph):
    x = image(graph, graph.pick(3, 8, 20))
    taps = graph.between(1, 4)
    y = depthwise(graph, x, taps, 1) if graph.chance(.3) else convolve(graph, x, 12, [taps, taps])
    y = activate(graph, batch_norm(graph, y))
    y = batch_norm(graph, convolve(graph, y, dims(x)[3], [1, 1]))
    y = activate(graph, x + y if dims(x)[1:] == dims(y)[1:] else y)
    stride = graph.pick(2, 2, 3)
    return convolve(graph, y, 9, [1, 1], stride) * convolve(graph, y, 9, [1, 1], stride)


def averaged_pixels(graph):
    x = image(graph, graph.pick(3, 8, 20), least=3)
    y = graph.inner(convolve(graph, x, graph.pick(16, 21), [1, 1]))
    y = batch_norm(graph, y) if graph.chance(.6) else y
    y = activate(graph, y) if graph.chance(.2) else y
    return tf.nn.avg_pool(y, graph.pick(2, 3), graph.pick(1, 2, 2, 3), graph.pick("SAME", "VALID"))
