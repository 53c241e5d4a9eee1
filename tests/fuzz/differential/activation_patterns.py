"""GELU, swish, hard swish, PReLU and leaky ReLU, as libraries and papers spell them."""
import math

import tensorflow as tf2
import tensorflow.compat.v1 as tf

from seeded_graph import dims


def half_x_times(graph, x, gate):
    half, gate = graph.number(.5), graph.inner(gate)
    return graph.spelled(half_x=lambda: graph.inner(half * x) * gate,
                         half_gate=lambda: x * graph.inner(half * gate),
                         half_last=lambda: graph.inner(x * gate) * half,
                         over_two=lambda: x * gate / (1 / half))


def erf_gelu(graph, x):
    graph.expect("_Gelu", "_GeluGrad")
    form = graph.spelling("erf", "erf", "erfc", "library")
    if form == "library":
        return tf2.nn.gelu(x)
    root = graph.number(math.sqrt(2))
    u = graph.inner(graph.spelled(
        divided=lambda: x / root, multiplied=lambda: x * (1 / root),
        sqrt_op=lambda: x / tf.sqrt(tf.constant(root * root, x.dtype)),
        five_digits=lambda: x / round(root, 4)))
    one = graph.number(1.)
    return half_x_times(graph, x, one + graph.inner(tf.erf(u)) if form == "erf" else tf.erfc(-u))


def tanh_gelu(graph, x):
    graph.expect("_TanhGelu", "_TanhGeluGrad")
    if graph.spelling("written", "written", "written", "library") == "library":
        return tf2.nn.gelu(x, approximate=True)
    scale, cubic = graph.number(math.sqrt(2 / math.pi)), graph.number(.044715)
    u = graph.spelled(pow=lambda: scale * (x + cubic * tf.pow(x, 3)),
                      cube=lambda: scale * (x + cubic * x * x * x),
                      factored=lambda: x * scale * (1 + cubic * x * x),
                      square=lambda: x * (scale + scale * cubic * tf.square(x)),
                      pow_two=lambda: scale * x * (1 + cubic * x ** 2))
    return half_x_times(graph, x, graph.number(1.) + graph.inner(tf.tanh(graph.inner(u))))


def swish(graph, x):
    graph.expect("_Swish", "_SwishGrad")
    beta = graph.pick(1.702, .5, -1.3)
    gated = x + .1 if graph.miss("other_x") else x
    return graph.spelled(
        plain=lambda: graph.either_way(tf.multiply, gated, graph.inner(tf.sigmoid(x))),
        beta=lambda: gated * graph.inner(tf.sigmoid(graph.inner(beta * x))),
        library=lambda: graph.library_swish(x),
        library_beta=lambda: graph.library_swish(x, beta),
        quotient=lambda: gated / (graph.number(1.) + graph.inner(tf.exp(-x))),
        by_tanh=lambda: half_x_times(graph, gated, 1 + tf.tanh(x / 2)))


def hard_swish(graph, x):
    graph.expect_without_gradient("_HardSwish")
    three, six = graph.number(3.), graph.number(6.)
    return graph.spelled(
        relu6=lambda: x * graph.inner(tf.nn.relu6(x + three)) / six,
        gate_first=lambda: graph.inner(tf.nn.relu6(x + three) * (1 / six)) * x,
        five_digits=lambda: x * tf.nn.relu6(x + three) * .16667,
        clip=lambda: x * graph.inner(tf.clip_by_value(x / six + three / 6, 0., 1.)),
        min_max=lambda: x * tf.minimum(graph.inner(tf.maximum(x + three, 0.)), six) / 6)


def rectifier(graph, x, slope):
    relu, zero = tf.nn.relu, .1 if graph.miss("knot") else 0.
    return graph.spelled(
        two_relus=lambda: graph.inner(relu(x)) - slope * graph.inner(relu(zero - x)),
        keras=lambda: relu(x) + graph.inner(-slope * relu(-x)),
        abs=lambda: relu(x) + slope * graph.inner(x - abs(x)) * graph.number(.5),
        min_max=lambda: tf.maximum(x, zero) + slope * graph.inner(tf.minimum(x, 0.)),
        maximum=lambda: graph.either_way(tf.maximum, x, graph.inner(slope * x)),
        halves=lambda: .5 * (1 + slope) * x + graph.number(.5) * (1 - slope) * abs(x),
        where=lambda: tf.where_v2(x > zero, x, graph.inner(slope * x)))


def prelu(graph, x):
    graph.expect_without_gradient("_Prelu|prelu|LeakyRelu")
    channels = dims(x)[-1]
    shape = graph.spelled(per_channel=lambda: [channels], with_ones=lambda: [1, channels],
                          per_element=lambda: dims(x)[1:], one_slope=lambda: [1])
    return rectifier(graph, x, graph.weight(shape, .7))


def leaky_relu(graph, x):
    graph.expect_without_gradient("LeakyRelu|leaky_relu")
    slope = graph.pick(1.5, -.3, 1.) if graph.miss("slope") else graph.pick(.01, .1, .2)
    return rectifier(graph, x, slope)


def activation(graph):
    middle = [graph.between(1, 9) for _ in range(graph.between(0, 2))]
    x = graph.input(*middle, graph.pick(1, 3, 8, 17, 33, 130), scale=graph.pick(1, 3, 3, 12))
    if graph.spelling("fed", "after_dense") == "after_dense":
        x = graph.dense(x, graph.pick(1, 5, 16, 37))
    kinds = {each.__name__: each for each in
             (erf_gelu, tanh_gelu, swish, hard_swish, prelu, leaky_relu)}
    y = kinds[graph.spelling(*kinds)](graph, x)
    return graph.spelled(alone=lambda: y, plus_x=lambda: y + x,
                         then_dense=lambda: graph.dense(y, 7),
                         gated=lambda: y * graph.input(*dims(y)[1:]))
