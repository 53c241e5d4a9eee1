"""The branches, loops and variables of a random graph."""
import numpy as np
import tensorflow.compat.v1 as tf

from seeded_graph import dims, size_of


def fit(x, shape):
    """Repeats or cuts the elements to fill the shape."""
    if dims(x) == shape:
        return x
    wanted, held = size_of(shape), size_of(dims(x)) + 1
    repeated = tf.tile(tf.pad(tf.reshape(x, [-1]), [[0, 1]]), [wanted // held + 1])
    return tf.reshape(repeated[:wanted], shape)


class FlowOps:
    """A part of RandomGraph."""

    def body(self, x):
        """A few ops, brought back to x's shape."""
        outer, y = list(self.tensors), x
        self.depth += 1
        for _ in range(self.between(0, 3)):
            y = self.grow(y)
            self.tensors.append(y)
        self.tensors, self.depth = outer, self.depth - 1
        return fit(y, dims(x))

    def op_state(self, x):
        """Reads and writes a shared matrix, all in one order."""
        matrix = self.pick(*self.matrices)
        rows = fit(x, [4, dims(matrix)[0]])
        for _ in range(self.between(1, 3)):
            with tf.control_dependencies([rows]):
                value = matrix.read_value() if self.resource_variables else matrix._ref() * 1.
            rows = tf.tanh(tf.matmul(rows, value, transpose_b=self.chance(.5)))
            if self.chance(1 / 3):
                continue
            step = tf.matmul(rows, rows, True) * .05
            write = self.pick(lambda: tf.assign(matrix, tf.transpose(value)),
                              lambda: tf.assign_add(matrix, step),
                              lambda: tf.assign(matrix, value * .9 - step),
                              lambda: tf.scatter_add(matrix, [0, 2, 0, 1], rows * .1))()
            with tf.control_dependencies([write, rows]):
                rows = tf.identity(rows)
            if self.chance(.5):
                rows = rows + value[:1]  # The old value outlives the write.
        return x + fit(rows, dims(x))

    def op_cond(self, x):
        is_fed = not self.depth and self.chance(.5)
        test = self.feed(np.array(self.chance(.5))) if is_fed else tf.reduce_sum(x) > .01
        if self.chance(.25) and self.control_flow_v2:
            branch = tf.cast(test, tf.int32) + self.between(-1, 2)
            return tf.switch_case(branch, [lambda: self.body(x)] * 3)
        a, b = tf.cond(test, lambda: (self.body(x), x), lambda: (self.body(x), self.like(x)))
        return a + b if self.chance(.5) else a

    def loop_over_rows(self, x):
        if self.chance(.5):
            return tf.map_fn(self.body, x)
        return tf.scan(lambda state, row: tf.tanh(self.body(state) + row), x, x[0],
                       reverse=self.chance(.5))

    def op_while(self, x):
        if self.chance(.25) and self.mode != "state" and dims(x) and 0 < dims(x)[0] < 9:
            return tf.ensure_shape(self.loop_over_rows(x), dims(x))
        turns = self.between(0, 4)
        if not self.depth and self.chance(.5):
            turns = self.feed(np.array(turns, "i4"))
        steps = [lambda a, b: (tf.tanh(self.body(a)) + b, a),
                 lambda a, b: (tf.tanh(self.body(a * b)), b)]
        if self.mode != "state":  # With these, turns might reach a variable in any order.
            steps += [lambda a, b: (b, a), lambda a, b: (tf.tanh(self.body(a) - b),) * 2,
                      lambda a, b: (x, a + tf.sin(b))]
        step = self.pick(*steps)

        def turn(count, a, b):
            self.tensors += [a, b]
            result = step(a, b)
            del self.tensors[-2:]
            return (count + 1, *result)
        _, a, b = tf.while_loop(lambda count, a, b: count < turns, turn, [0, x, self.like(x)])
        return a - b * .5 if self.chance(.5) else a
