"""Attention, with the usual layouts, scales, masks and dropout."""
import numpy as np
import tensorflow.compat.v1 as tf

from seeded_graph import dims

HEADS_FIRST = [0, 2, 1, 3]


def logits_of(graph, form, query, key):
    """From [batch, length, heads, depth] to [batch, heads, queries, keys]."""
    if form == "einsum":
        return graph.spelled(queries_first=lambda: tf.einsum("bqhd,bkhd->bhqk", query, key),
                             keys_first=lambda: tf.einsum("aecd,abcd->acbe", key, query))
    query = tf.transpose(query, HEADS_FIRST)
    return graph.spelled(
        adjoint=lambda: tf.matmul(query, tf.transpose(key, HEADS_FIRST), transpose_b=True),
        transposed=lambda: tf.matmul(query, tf.transpose(key, [0, 2, 3, 1])),
        keys_first=lambda: tf.linalg.matrix_transpose(
            tf.matmul(tf.transpose(key, HEADS_FIRST), query, transpose_b=True)))


def weigh(graph, form, weights, value):
    if form == "einsum":
        return graph.spelled(weights_first=lambda: tf.einsum("acbe,aecd->abcd", weights, value),
                             values_first=lambda: tf.einsum("bkhd,bhqk->bqhd", value, weights))
    return tf.transpose(tf.matmul(weights, tf.transpose(value, HEADS_FIRST)), HEADS_FIRST)


def masked(graph, logits, heads, queries, keys):
    form = graph.spelling("no_mask", "no_mask", "additive", "boolean", "multiplied", "causal",
                          "position_bias", "select_v1", "capped")
    if form == "no_mask":
        return logits
    if form == "capped":
        return tf.tanh(logits / 5) * 5
    if form == "position_bias":
        return logits + graph.weight(graph.pick([heads, queries, keys], [queries, keys], [keys]))
    if form == "causal":
        ones = tf.ones(tf.shape(logits)[-2:], logits.dtype)
        allowed = tf.linalg.band_part(ones, -1, 0)
        return logits * allowed - 1e10 * (1 - allowed)
    shape = [heads, queries, keys] if form == "select_v1" else graph.pick(
        [1, 1, keys], [1, queries, keys], [heads, queries, keys])
    keep = graph.numbers.random([graph.batch, *shape]) < .7
    keep[..., graph.pick(0, -1)] = True  # A row with no key at all has no defined result.
    keep = graph.batched(keep)
    if form == "select_v1":
        return tf.where(keep, logits, tf.ones_like(logits) * -1e9)
    if form == "boolean":
        return tf.where_v2(keep, logits, tf.constant(graph.pick(-1e9, -np.inf), logits.dtype))
    keep = tf.cast(keep, logits.dtype)
    return graph.either_way(tf.add, logits * keep if form == "multiplied" else logits,
                            (1 - keep) * -1e4)


def dropped(graph, weights, shape):
    form = graph.spelling("no_dropout", "no_dropout", "dropout_product", "dropout_select")
    if form == "no_dropout":
        return weights
    keep = graph.batched(graph.numbers.random([graph.batch, *shape]) < .8)
    if form == "dropout_product":
        return weights / .8 * tf.cast(keep, weights.dtype)
    return tf.where_v2(keep, weights * 1.25, tf.zeros([], weights.dtype))


def operands(graph, heads, queries, keys, depth, value_depth):
    """The query, key and value, each [batch, length, heads, depth]."""
    source = graph.spelling("fed", "projected", "one_tensor")
    if source == "projected":
        x = graph.input(queries, 12, open_axes=[1])
        memory = x if keys == queries else graph.input(keys, 9, open_axes=[1])

        def project(rows, size):
            shape = [tf.shape(rows)[0], tf.shape(rows)[1], heads, size]
            return tf.reshape(graph.dense(rows, heads * size), shape)
        return project(x, depth), project(memory, depth), project(memory, value_depth)
    query = graph.input(queries, heads, depth, open_axes=[1])
    if source == "one_tensor" and keys == queries:
        return query, query, query
    key = graph.input(keys, heads, depth, open_axes=[1])
    value = key if source == "one_tensor" else graph.input(keys, heads, value_depth, open_axes=[1])
    return query, key, value


def without_heads(graph, queries, keys, depth, value_depth):
    query, key, value = (graph.input(*shape, open_axes=[1]) for shape in
                         [(queries, depth), (keys, depth), (keys, value_depth)])
    logits = graph.inner(tf.matmul(query, key, transpose_b=True) * depth ** -.5)
    if graph.spelling("rank_three", "softmax_of_rows") == "rank_three":
        return tf.matmul(graph.inner(tf.nn.softmax(logits)), value)
    return tf.matmul(tf.reshape(tf.nn.softmax(tf.reshape(logits, [-1, keys])), tf.shape(logits)),
                     value)


def heads_in_batch(graph, heads, queries, keys, depth, value_depth):
    """The products have rank 3, and only the mask sees the heads."""
    query, key, value = (
        tf.reshape(tf.transpose(graph.input(length, heads, size), HEADS_FIRST), [-1, length, size])
        for length, size in [(queries, depth), (keys, depth), (keys, value_depth)])
    logits = graph.inner(tf.matmul(query * depth ** -.5, key, transpose_b=True))
    logits = masked(graph, tf.reshape(logits, [-1, heads, queries, keys]), heads, queries, keys)
    weights = graph.inner(tf.nn.softmax(tf.reshape(logits, [-1, queries, keys])))
    y = tf.reshape(tf.matmul(weights, value), [-1, heads, queries, value_depth])
    return tf.transpose(y, HEADS_FIRST)


def attention(graph):
    graph.expect("_Attention", "_AttentionGrad")
    heads, depth = graph.pick(1, 2, 3, 4), graph.pick(1, 4, 7, 16, 24, 33, 64)
    keys = graph.pick(2, 5, 8, 17, 31, 64, 70, 150)
    queries = graph.spelled(square=lambda: keys, cross=lambda: graph.pick(2, 7, 13, 49, 100),
                            one_query=lambda: 1)
    value_depth = graph.pick(depth, depth, 1, 5, 40)
    form = graph.spelling("matmul", "matmul", "matmul", "einsum", "einsum", "no_heads",
                          "heads_in_batch")
    if form == "heads_in_batch":
        return heads_in_batch(graph, heads, queries, keys, depth, value_depth)
    if form == "no_heads":
        return without_heads(graph, queries, keys, depth, value_depth)

    query, key, value = operands(graph, heads, queries, keys, depth, value_depth)
    if form == "matmul" and graph.miss("broadcast"):
        shared = graph.pick(lambda each: each[:1], lambda each: each[:, :, :1])
        key, value = graph.pick((shared(key), value), (key, shared(value)),
                                (shared(key), shared(value)))
    scaling = graph.spelling("scale_before", "scale_after", "divide_after")
    logits = graph.inner(logits_of(
        graph, form, query * depth ** -.5 if scaling == "scale_before" else query, key))
    if scaling != "scale_before":
        logits = logits * depth ** -.5 if scaling == "scale_after" else logits / depth ** .5
    logits = masked(graph, graph.inner(logits), heads, queries, keys)
    weights = graph.inner(tf.nn.softmax(logits, axis=2 if graph.miss("axis") else -1))
    weights = graph.inner(dropped(graph, weights, [heads, queries, keys]))
    y = weigh(graph, form, weights, value)
    if graph.chance(.5):
        return y
    return graph.dense(tf.reshape(y, [-1, queries, heads * dims(value)[-1]]), 10)
