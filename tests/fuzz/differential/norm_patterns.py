"""Layer norm and RMS norm, as libraries and papers spell them."""
import tensorflow.compat.v1 as tf

from seeded_graph import dims


def mean_of(graph, x, axes):
    return graph.inner(tf.reduce_mean(x, axes, keepdims=True))


def moments(graph, x, axes):
    """The mean and the variance."""
    form = graph.spelling("moments", "moments", "square", "product", "pow", "mean_of_squares",
                          "sums", "reduce_variance", "expanded")
    if form == "moments":
        return map(graph.inner, tf.nn.moments(x, axes, keep_dims=True))
    if form == "expanded":
        return (tf.expand_dims(each, axes[0]) for each in tf.nn.moments(x, axes[:1]))
    if form == "sums":
        count = dims(x)[-1]
        mean = tf.reduce_sum(x, axes, keepdims=True) / graph.number(count)
        divisor = count + 1 if graph.miss("divisor") else count
        return mean, tf.reduce_sum(tf.square(x - mean), axes, keepdims=True) / divisor
    mean = mean_of(graph, x, axes)
    if form == "mean_of_squares":
        return mean, mean_of(graph, tf.square(x), axes) - tf.square(mean)
    if form == "reduce_variance":
        return mean, tf.math.reduce_variance(x, axes, keepdims=True)
    centered = graph.inner(x - (tf.stop_gradient(x) * .5 if graph.miss("center") else mean))
    squares = {"square": tf.square, "product": lambda v: v * v, "pow": lambda v: v ** 2}[form]
    return mean, mean_of(graph, squares(centered), axes)


def over_deviation(graph, x, variance, epsilon):
    if graph.miss("epsilon_outside", .15):
        return x / (tf.sqrt(variance) + .1)
    return graph.inner(graph.spelled(
        rsqrt=lambda: x * graph.inner(tf.rsqrt(variance + epsilon)),
        over_sqrt=lambda: x / graph.inner(tf.sqrt(epsilon + variance)),
        reciprocal=lambda: x * tf.reciprocal(tf.sqrt(variance + epsilon)),
        pow_half=lambda: x * (variance + epsilon) ** -.5))


def normalize(graph, x):
    rank, epsilon = len(dims(x)), graph.pick(1e-12, 1e-6, 1e-3, .1)
    axes = [graph.pick(-1, rank - 1)]
    if rank > 2 and graph.miss("axis"):
        axes = graph.pick([rank - 2], [rank - 2, rank - 1])
    shape = graph.pick(dims(x)[-1:], dims(x)[-1:], [1] * (rank - 1) + dims(x)[-1:])
    if graph.miss("scale_shape", .15):
        shape = graph.pick([], dims(x)[1:], dims(x)[1:-1] + [1])
    parts = graph.spelling("scale_offset", "scale_offset", "scale", "offset", "bare")
    scale = graph.weight(shape) if "scale" in parts else None
    offset = graph.weight(shape) if "offset" in parts else None

    form = graph.spelling("batch_normalization", "keras", "centered", "centered", "rms", "rms")
    if form == "rms":
        squares = graph.pick(tf.square, lambda v: v * v)(x)
        y = over_deviation(graph, x, mean_of(graph, squares, axes), epsilon)
    else:
        mean, variance = moments(graph, x, axes)
        if form == "batch_normalization":
            return tf.nn.batch_normalization(x, mean, variance, offset, scale, epsilon)
        if form == "keras":
            inverse = graph.inner(tf.rsqrt(variance + epsilon))
            inverse = inverse if scale is None else inverse * scale
            shift = -mean * inverse
            return x * inverse + (shift if offset is None else shift + offset)
        y = over_deviation(graph, x - mean, variance, epsilon)
    y = y if scale is None else graph.inner(graph.either_way(tf.multiply, y, scale))
    return y if offset is None else graph.either_way(tf.add, y, offset)


def norm(graph):
    graph.expect("_LayerNorm", "_LayerNormGrad")
    width = graph.pick(3, 5, 8, 17, 31, 64, 100, 257)
    # A square input lets a wrong axis go unnoticed by shapes.
    middle = graph.pick([], [graph.between(1, 40)], [min(width, 64)], [2, graph.between(1, 5)])
    x = graph.input(*middle, width, scale=graph.pick(1, 1, 20))
    return graph.spelled(
        alone=lambda: normalize(graph, x),
        of_difference=lambda: normalize(graph, x - graph.input(*middle, width)),
        post_norm=lambda: normalize(graph, x + graph.dense(x, width)),
        pre_norm=lambda: x + graph.dense(normalize(graph, x), width),
        plus_x=lambda: x + normalize(graph, x),
        twice=lambda: normalize(graph, tf.tanh(normalize(graph, x)) + x))
