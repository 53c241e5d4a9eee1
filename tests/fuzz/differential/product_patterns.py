"""Chains of elementwise ops after a matrix product or a convolution."""
import tensorflow.compat.v1 as tf

from convolution_patterns import convolve, depthwise, image
from seeded_graph import dims


def transposed_convolution(graph):
    channels, out, taps = graph.pick(3, 8, 24), graph.pick(1, 5, 16, 33), graph.pick(2, 3, 4)
    stride, x = graph.pick(1, 2, 2, 3), image(graph, channels, 12)
    shape = [tf.shape(x)[0], *(side * stride for side in dims(x)[1:3]), out]
    kernel = graph.weight([taps, taps, out, channels], channels ** -.5)
    y = tf.nn.conv2d_transpose(x, kernel, shape, [1, stride, stride, 1])
    y.set_shape([None, *shape[1:]])
    return y


def product(graph):
    columns, depth = graph.pick(1, 2, 7, 16, 33, 70), graph.pick(1, 5, 32, 300)
    rows = graph.pick(1, 6, columns, 50)

    def kernel():
        return graph.weight([depth, columns], depth ** -.5)
    return graph.spelled(
        matmul=lambda: tf.matmul(graph.input(depth), kernel()),
        reshaped=lambda: tf.reshape(
            tf.matmul(tf.reshape(graph.input(rows, depth), [-1, depth]), kernel()),
            [-1, rows, columns]),
        flattened=lambda: tf.reshape(tf.matmul(graph.input(rows, depth), kernel()),
                                     [-1, rows * columns]),
        batched=lambda: tf.matmul(graph.input(rows, depth, scale=depth ** -.5),
                                  graph.input(columns, depth), transpose_b=True),
        pointwise=lambda: convolve(graph, image(graph, 24), columns, [1, 1]),
        strided=lambda: convolve(graph, image(graph, 5), columns, [3, 3], 2),
        winograd=lambda: convolve(graph, image(graph, graph.pick(16, 35, 64), least=12),
                                  graph.pick(16, 40, 64), [3, 3]),
        depthwise=lambda: depthwise(graph, image(graph, columns), 3, graph.pick(1, 2)),
        transposed=lambda: transposed_convolution(graph))


def operand(graph, y, is_mask=False):
    inner = dims(y)[1:]
    kind = graph.spelling("column", "column", "row", "scalar", "whole", "whole", "image", "plane")
    shape = {"column": inner[-1:], "scalar": [], "plane": inner,
             "row": [graph.batch, *inner[:-1], 1], "whole": [graph.batch, *inner],
             "image": [graph.batch, *[1] * len(inner[1:]), inner[-1]]}[kind]
    has_batch = kind in ("row", "whole", "image")
    if is_mask:
        mask = graph.values(shape) > -.5
        return graph.batched(mask) if has_batch else graph.feed(mask)
    return graph.input(*shape[1:]) if has_batch else graph.weight(shape)


def link(graph, y, earlier):
    def with_operand(op):
        return lambda: graph.either_way(op, y, operand(graph, y))
    return graph.spelled(
        add=with_operand(tf.add), subtract=with_operand(tf.subtract),
        multiply=with_operand(tf.multiply), maximum=with_operand(tf.maximum),
        squared_difference=with_operand(lambda a, b: tf.squared_difference(a, b) * .2),
        divide=lambda: y / (abs(operand(graph, y)) + .5),
        bias=lambda: tf.nn.bias_add(y, graph.weight(dims(y)[-1:])),
        select=lambda: tf.where_v2(operand(graph, y, is_mask=True), y, operand(graph, y)),
        cast_mask=lambda: y * tf.cast(operand(graph, y, is_mask=True), y.dtype),
        compare=lambda: tf.where_v2(y > operand(graph, y), y * 2, earlier),
        earlier=lambda: graph.either_way(graph.pick(tf.multiply, tf.subtract), tf.tanh(y), earlier),
        rectify=lambda: graph.pick(tf.nn.relu, tf.nn.relu6, tf.nn.leaky_relu, tf.nn.elu)(y),
        smooth=lambda: graph.pick(tf.tanh, tf.sigmoid, tf.erf, graph.library_swish)(y),
        clip=lambda: tf.clip_by_value(y, -.7, .9))


def chain_after_product(graph):
    graph.expect_without_gradient("epilogue=(?!none)")
    links = [graph.inner(product(graph))]
    for _ in range(graph.pick(1, 2, 3, 4, 5, 9)):
        links.append(graph.inner(link(graph, links[-1], graph.pick(*links))))
    return links[-1]
