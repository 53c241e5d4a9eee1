"""A graph of a few ops of any kind, each reading the results of earlier ones."""
import numpy as np
import tensorflow.compat.v1 as tf

from flow_ops import FlowOps, fit
from image_ops import ImageOps
from seeded_graph import SeededGraph, dims, size_of
from tensor_ops import TensorOps

# "special" feeds NaNs and infinities, and "state" writes variables between the ops.
MODES = {"forward": 3, "gradient": 4, "tf_gradient": 2, "train": 2, "special": 2, "state": 2}
OPS = {"conv": 5, "atrous": 1, "depthwise": 2, "deconv": 2, "batch_norm": 1, "pool": 2,
       "matmul": 4, "unary": 4, "binary": 4, "einsum": 1, "reduce": 2, "along": 2, "slice": 2,
       "layout": 3, "resize": 1, "hide": 1, "cond": 1, "while": 1}
MOST_ATTEMPTS = 20


class RandomGraph(SeededGraph, ImageOps, TensorOps, FlowOps):
    def __init__(self, seed, dtype, is_model):
        super().__init__(seed, dtype, is_model)
        self.mode = self.draw(MODES)
        self.shares = dict(OPS, state=20 if self.mode == "state" else 0)
        if self.chance(.3) or self.mode == "state":
            self.shares |= {"cond": 6, "while": 6}
        if self.mode == "state" and self.control_flow_v2:  # Its functions cannot write references.
            self.resource_variables = True
        self.is_big, self.is_empty = self.chance(.3), self.chance(.08)
        self.hides_feed_shapes = self.chance(.4)
        self.tensors, self.ops, self.matrices = [], [], []
        self.depth = 0  # Of branches and loops.

    def about(self):
        traits = " empty" * self.is_empty + " open" * self.hides_feed_shapes
        return f"{self.mode}{traits}: {' '.join(self.ops)}"

    def draw(self, shares):
        return self.random.choices(list(shares), list(shares.values()))[0]

    def shuffled(self, items):
        return self.random.sample(items, len(items))

    def channels(self):
        return self.pick(1, 2, 3, 4, 5, 7, 8, 12, 16, 17, 24, 31, 32, 33,
                         *[48, 64, 65, 70, 96, 130] * self.is_big)

    def weight(self, shape, scale=1., positive=False):
        value = self.values(shape, scale, positive)
        if self.chance(.15) and value.size and not positive and size_of(dims(self.tensors[-1])):
            computed = tf.sin(fit(self.pick(*self.tensors), list(shape)))
            return tf.constant(value) + scale * computed
        if self.mode == "train" and self.depth:
            return self.feed(value) if self.control_flow_v2 else tf.constant(value)
        if self.mode == "train" and self.chance(.8) and not positive:
            return tf.convert_to_tensor(self.variable(value))
        return self.feed(value) if self.chance(.5) else tf.constant(value)

    def like(self, x):
        same = [each for each in self.tensors if dims(each) == dims(x)]
        return self.pick(*same) if same and self.chance(.7) else self.weight(dims(x))

    def source(self):
        sides = self.pair(1, 40 if self.is_big else 12)
        rows = self.pick(1, 2, 3, 6, 7, 50, 1100 if self.is_big else 13)
        shape = [*self.pick(*[[self.between(1, 3), *sides]] * 4, [rows], sides), self.channels()]
        if self.is_empty:
            shape[0] = 0
        value = self.values(shape)
        if self.mode == "special" and value.size:
            for _ in range(self.between(1, 4)):
                special = self.pick(np.nan, np.inf, -np.inf, 0., -0.)
                value.flat[self.random.randrange(value.size)] = special
        return self.feed(value)

    def tail_link(self, y):
        shape, row = dims(y), dims(y)[-1:]
        spread = self.pick(row, row, [], [1], [1] * (len(shape) - 1) + row, shape, [1] + row,
                           shape[:-1] + [1])
        return self.pick(
            lambda: tf.nn.bias_add(y, self.weight(row)) if len(shape) > 1 else y,
            lambda: tf.multiply(*self.shuffled([y, self.weight(spread)])),
            lambda: self.pick(tf.add, tf.subtract)(*self.shuffled([y, self.weight(spread)])),
            lambda: self.pick(tf.nn.relu, tf.nn.relu, tf.nn.relu6,
                              lambda x: tf.nn.leaky_relu(x, self.pick(.2, -.5, 1.5, 0.)))(y),
            lambda: self.pick(tf.add, tf.multiply, lambda a, b: tf.add_n([b, a]))(y, self.like(y)),
            lambda: tf.reshape(y, self.pick([size_of(shape[:-1]), *row], [1, *shape])),
            lambda: self.op_batch_norm(y) if len(shape) == 4 else y,
            lambda: self.pick(lambda: y + y, lambda: y * y * .5,
                              lambda: y / self.weight(spread, positive=True))())()

    def tail(self, y):
        """What an epilogue might take in, in any order, with some links used again."""
        for _ in range(self.between(0, 4)):
            if self.chance(.12) and not self.depth:
                self.tensors.append(y)
            y = self.tail_link(y)
        return y

    def allows(self, op, x):
        if op in ("cond", "while"):
            differentiates = self.mode in ("tf_gradient", "train")
            return self.depth < 2 and not (differentiates and (op == "while" or self.depth))
        return bool(dims(x)) or op not in ("along", "slice", "layout", "hide")

    def is_usable(self, y):
        return (y.shape.is_fully_defined() and len(dims(y)) <= 5
                and size_of(dims(y)) <= (300_000 if self.is_big else 20_000)
                and (self.is_empty or 0 not in dims(y)))

    def grow(self, x):
        for _ in range(MOST_ATTEMPTS):
            op, known = self.draw(self.shares), len(self.tensors)
            if not self.allows(op, x):
                continue
            try:
                y = getattr(self, f"op_{op}")(x)
            except (ValueError, IndexError, ZeroDivisionError):  # The op does not fit this shape.
                if op in ("cond", "while"):  # Half a loop cannot be taken back.
                    raise
                y = None
            if y is not None and self.is_usable(y):
                self.ops.append(op)
                if self.mode != "state":
                    return y
                with tf.control_dependencies([x]):
                    return tf.identity(y)
            del self.tensors[known:]
        return x

    def results(self):
        self.tensors = [self.source() for _ in range(self.between(1, 2))]
        sources = len(self.tensors)
        if self.mode == "state":
            self.matrices = [self.variable(self.values([n, n], n ** -.5)) for n in (3, 20)]
        for _ in range(self.between(2, 9)):
            follows_last = self.chance(.7) or self.mode == "state"
            y = self.grow(self.tensors[-1] if follows_last else self.pick(*self.tensors))
            self.tensors.append(y)
        made = self.tensors[sources:]
        return [made[-1], *self.shuffled(made)[:self.between(0, 3)]]
