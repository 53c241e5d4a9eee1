"""The ops of a random graph that work on tensors of any rank."""
import numpy as np
import tensorflow as tf2
import tensorflow.compat.v1 as tf

from seeded_graph import dims, size_of


def positive(x):
    return tf.abs(x) + .5


def small(x):
    return tf.tanh(x) * .9


UNARY = [
    tf.tanh, tf.sigmoid, tf.nn.relu, tf.nn.elu, tf.nn.selu, tf.nn.softplus, tf.nn.softsign, tf.sin,
    tf.cos, tf.abs, tf.negative, tf.square, tf.erf, tf.erfc, tf.atan, tf.asinh, tf.identity,
    tf2.nn.gelu, lambda x: -(-x), lambda x: tf.exp(small(x)), lambda x: tf.log(positive(x)),
    lambda x: tf.rsqrt(positive(x)), lambda x: tf.sqrt(positive(x)), lambda x: 1 / positive(x),
    lambda x: tf.log1p(small(x)), lambda x: tf.expm1(small(x)), lambda x: x ** 2.,
    lambda x: x ** 3., lambda x: positive(x) ** small(x), lambda x: x * 1., lambda x: x + 0.,
    lambda x: x * 0. + x, lambda x: tf.clip_by_value(x, -.7, .9), lambda x: x * tf.stop_gradient(x)]
UNARY_OF_FINITE = [
    tf.log_sigmoid, lambda x: x + tf.floor(x), lambda x: x * tf.sign(x),
    lambda x: tf.asin(small(x)), lambda x: tf.cosh(small(x)), lambda x: tf.tan(small(x)),
    lambda x: x * tf.cast(x > 0.1, x.dtype),
    lambda x: x + tf.cast(tf.cast(small(x) * 5, tf.int32) // 2 % 3, x.dtype),
    lambda x: tf.cast(tf.cast(x, tf.float64) * 2, x.dtype), lambda x: x + tf.zeros_like(x),
    lambda x: x * tf.ones_like(x)]
BINARY = [
    tf.add, tf.add, tf.subtract, tf.multiply, tf.multiply, tf.maximum, tf.minimum,
    tf.squared_difference, lambda a, b: a / (b * b + 1),
    lambda a, b: tf.where_v2(a > b + .1, a * 2, b), lambda a, b: tf.atan2(a, b * b + .3),
    lambda a, b: tf.div_no_nan(a, tf.nn.relu(tf.sign(b))), lambda a, b: tf.math.xlogy(a, b * b + 1)]
REDUCTIONS = [
    tf.reduce_sum, tf.reduce_mean, tf.reduce_mean, tf.reduce_max, tf.reduce_min,
    tf.reduce_logsumexp, tf.math.reduce_variance,
    lambda x, axes, keeps: tf.reduce_prod(1 + .01 * tf.tanh(x), axes, keeps)]


class TensorOps:
    """A part of RandomGraph."""

    def op_matmul(self, x):
        if len(dims(x)) < 2:
            x = tf.reshape(x, self.pick([-1, 1], [1, -1]))
        elif self.chance(.5):
            x = tf.reshape(x, [size_of(dims(x)[:-1]), dims(x)[-1]])
        if self.chance(.25):
            x = tf.linalg.matrix_transpose(x)
        shape, flips_x, flips_weight = dims(x), self.chance(.3), self.chance(.3)
        depth = shape[-2 if flips_x else -1]
        if self.chance(.15):
            return self.tail(tf.matmul(x, x, flips_x, not flips_x)) / max(depth, 1)
        out = self.pick(1, 2, 4, self.channels(), self.channels())
        batch = [self.pick(size, 1) for size in shape[:-2]][self.between(0, len(shape) - 2):]
        weight = self.weight(batch + ([out, depth] if flips_weight else [depth, out]),
                             max(depth, 1) ** -.5)
        if self.chance(.35):
            return self.tail(tf.matmul(weight, x, not flips_weight, not flips_x))
        return self.tail(tf.matmul(x, weight, flips_x, flips_weight))

    def op_einsum(self, x):
        def some(letters, share):
            return "".join(self.shuffled([each for each in letters if self.chance(share)]))
        left = "abcdefg"[:len(dims(x))]
        sizes = dict(zip(left, dims(x)), x=self.between(1, 9), y=self.between(1, 5))
        right = some(left + "xy", .5)
        equation = f"{left},{right}->{some(sorted(set(left + right)), .7)}"
        return self.tail(tf.einsum(equation, x, self.weight([sizes[each] for each in right], .2)))

    def op_unary(self, x):
        more = [] if self.mode == "special" else UNARY_OF_FINITE
        return self.pick(*UNARY, self.library_swish, *more)(x)

    def op_binary(self, x):
        shape = [self.between(1, 4) if size == 1 and self.chance(.3) else
                 size if self.chance(.6) else 1 for size in dims(x)]
        y = self.like(x) if self.chance(.4) else self.weight(shape[self.between(0, len(shape)):])
        if self.chance(.2):
            both = np.broadcast_shapes(tuple(dims(x)), tuple(dims(y)))
            y = tf.broadcast_to(y, np.array(both, np.int32))
        return self.pick(*BINARY)(*self.shuffled([x, y]))

    def op_reduce(self, x):
        rank, reduce = len(dims(x)), self.pick(*REDUCTIONS)
        axes = [axis - self.pick(0, rank) for axis in range(rank) if self.chance(.4)]
        if self.chance(.5):
            return x - reduce(x, axes, True) * .5
        return reduce(x, axes, self.chance(.5))

    def op_along(self, x):
        shape, integers = dims(x), self.numbers.integers
        axis = self.random.randrange(len(shape))
        return self.pick(
            lambda: self.pick(tf.nn.softmax, tf.nn.log_softmax)(x, axis=self.pick(axis, -1)),
            lambda: tf.cumsum(x, axis, self.chance(.5), self.chance(.5)) / (shape[axis] or 1) ** .5,
            lambda: tf.nn.l2_normalize(x, axis, 1e-2),
            lambda: tf.gather(x, integers(0, shape[axis], self.pick([], [5], [2, 3])), axis=axis),
            lambda: tf.reverse(x, [each for each in range(len(shape)) if self.chance(.5)]),
            lambda: tf.unsorted_segment_sum(x, integers(-1, 4, shape[:1]), 4),
            lambda: x if self.mode == "special" else tf.nn.top_k(x, self.between(1, shape[-1]))[0],
            lambda: tf.nn.softmax_cross_entropy_with_logits_v2(tf.nn.softmax(self.like(x)), x),
            lambda: tf.nn.sparse_softmax_cross_entropy_with_logits(
                labels=integers(0, shape[-1], shape[:-1]), logits=x))()

    def index_into(self, size):
        start, stop = (self.pick(None, None, self.between(-size - 1, size + 1)) for _ in range(2))
        return self.pick(slice(None), slice(None), slice(None, None, -1),
                         slice(start, stop, self.pick(1, 1, 2, 3, -1, -2)),
                         self.between(-size, size - 1) if size else slice(None))

    def op_slice(self, x):
        shape = dims(x)
        if self.chance(.3):
            begin = [self.between(0, size - 1) if size and self.chance(.5) else 0 for size in shape]
            return tf.slice(x, begin, [self.pick(-1, self.between(min(1, size), size - start))
                                       for size, start in zip(shape, begin)])
        index = [self.index_into(size) for size in shape]
        if self.chance(.2):
            index.insert(self.between(0, len(shape)), None)
        if self.chance(.2):
            index[:self.between(0, len(shape))] = [...]
        return x[tuple(index)]

    def op_layout(self, x):
        shape = dims(x)
        axis = self.random.randrange(len(shape))

        def transpose():
            return tf.transpose(x, self.shuffled(range(len(shape))))

        def concat():
            other = self.weight(shape[:axis] + [self.between(0, 5)] + shape[axis + 1:])
            parts = self.shuffled([x, self.like(x), tf.tanh(x), other])[:self.between(2, 4)]
            return tf.concat(parts + [x] * self.between(0, 1), axis)

        def swap_parts():
            cut = self.between(0, shape[axis])
            first, second = tf.split(x, [cut, shape[axis] - cut], axis)
            return tf.concat([tf.nn.relu(second), first * 2], axis)

        def restack():
            if not 0 < shape[axis] <= 8:
                return x
            parts = [part * (i + 1.) for i, part in enumerate(tf.unstack(x, axis=axis))]
            return tf.stack(parts[::-1], self.random.randrange(len(shape)))

        return self.pick(
            transpose, transpose, concat, swap_parts, restack,
            lambda: tf.pad(x, [[self.pick(0, 0, 0, 0, 1, 2) for _ in range(2)] for _ in shape],
                           constant_values=self.pick(0, 0, 1.5)),
            lambda: tf.pad(x, [self.pair(0, min(2, size - 1)) for size in shape],
                           self.pick("REFLECT", "SYMMETRIC")),
            lambda: tf.tile(x, [self.pick(1, 1, 2, 3) for _ in shape]),
            lambda: tf.reshape(x, self.shuffled(shape)))()

    def op_hide(self, x):
        """Makes the shape depend on data."""
        if self.chance(.5) and not self.depth:
            return tf.ensure_shape(tf.reshape(x, self.feed(np.array(dims(x), "i4"))), dims(x))
        places = tf.where(tf.tanh(x) > self.pick(.05, 2.))
        return x + tf.scatter_nd(places, tf.sin(tf.gather_nd(x, places)),
                                 tf.shape(x, out_type=tf.int64))
