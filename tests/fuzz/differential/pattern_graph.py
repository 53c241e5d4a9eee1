"""A graph of one pattern that the planner fuses, or of a near miss that must keep its meaning."""
import tensorflow.compat.v1 as tf

import activation_patterns
import attention_patterns
import convolution_patterns
import norm_patterns
import product_patterns
from seeded_graph import SeededGraph, dims

PATTERNS = {
    "activation": activation_patterns.activation,
    "norm": norm_patterns.norm,
    "attention": attention_patterns.attention,
    "chain": product_patterns.chain_after_product,
    "parts": convolution_patterns.parts,
    "gate": convolution_patterns.squeeze_excite,
    "block": convolution_patterns.depthwise_block,
    "large_filter": convolution_patterns.large_filter,
    "strides": convolution_patterns.skipped_pixels,
    "average": convolution_patterns.averaged_pixels,
}
# Those with many spellings are drawn more often.
SHARES = {"activation": 4, "norm": 3, "attention": 4, "chain": 3, "parts": 2, "block": 2,
          "large_filter": 2}


class PatternGraph(SeededGraph):
    """A pattern is a function of this graph that returns a tensor whose first axis is the batch."""

    def __init__(self, seed, dtype, is_model, names):
        super().__init__(seed, dtype, is_model)
        self.name, = self.random.choices(names, [SHARES.get(name, 1) for name in names])
        self.mode = self.pick(*["forward"] * 5, *["gradient", "tf_gradient"] * 2, "train")
        self.sizes = self.pick("fixed", "fixed", "open", "open",
                               "looped" if self.mode == "forward" else "fixed")
        self.batch = self.pick(2, 3, 4) if self.sizes == "looped" else self.pick(1, 1, 2, 3)
        self.rows_in_turn = None
        self.wants_miss, self.misses = self.chance(.35), []
        self.words, self.intermediates = [], []

    def about(self):
        misses = "".join(f" miss:{miss}" for miss in self.misses)
        return f"{self.mode} {self.sizes} {self.name}: {' '.join(self.words)}{misses}"

    def spelling(self, *words):
        """Picks one, and notes it for the case's description."""
        self.words.append(self.pick(*words))
        return self.words[-1]

    def spelled(self, **spellings):
        return spellings[self.spelling(*spellings)]()

    def miss(self, kind, probability=.25):
        """Whether to spoil the pattern here. A graph is spoilt at most once."""
        if self.wants_miss and not self.misses and self.chance(probability):
            self.misses.append(kind)
            return True
        return False

    def number(self, value):
        return value * self.pick(1.02, .9, -1) if self.miss("constant", .2) else value

    def inner(self, tensor):
        """Marks a tensor that fusion would do away with."""
        self.intermediates.append(tensor)
        return tensor

    def expect(self, fusion, of_gradient):
        self.fusions += [fusion] if self.mode == "forward" else [fusion, of_gradient]

    def expect_without_gradient(self, fusion):
        """A gradient reads the tensors that this fusion would never store."""
        if self.mode == "forward":
            self.fusions.append(fusion)

    def weighted_sum(self, tensor):
        """A real loss makes its gradient from the result; a linear one leaves only constants."""
        if self.mode == "forward" or self.chance(.75):
            return super().weighted_sum(tf.sin(tensor * .25))
        self.fusions = []  # Folding those constants takes the pattern apart.
        return self.spelled(
            linear_loss=lambda: super(PatternGraph, self).weighted_sum(tensor),
            column_loss=lambda: tf.reduce_sum(tensor * self.values([dims(tensor)[-1] or 1])),
            mean_loss=lambda: tf.reduce_mean(tensor))

    def either_way(self, op, a, b):
        return op(a, b) if self.chance(.5) else op(b, a)

    def batched(self, value, open_axes=()):
        """Feeds an array whose first axis is the batch."""
        if self.sizes == "looped":
            return self.feed(value)[:self.rows_in_turn]
        return self.feed(value, (0, *open_axes) if self.sizes == "open" else ())

    def input(self, *shape, scale=1., open_axes=()):
        x = self.batched(self.values([self.batch, *shape], scale), open_axes)
        # Training differentiates only what lies after a variable.
        return x + self.weight(shape[-1:], .1) if self.mode == "train" else x

    def weight(self, shape, scale=1., positive=False):
        value = self.values(shape, scale, positive)
        if self.mode == "train" and not positive:
            return tf.convert_to_tensor(self.variable(value))
        is_fed = self.chance(.1 if self.mode == "forward" else .7)
        return self.feed(value) if is_fed else tf.constant(value)

    def dense(self, x, units):
        depth = dims(x)[-1]
        kernel = self.weight([depth, units], depth ** -.5)
        product = self.pick(tf.matmul, lambda a, b: tf.tensordot(a, b, 1),
                            lambda a, b: tf.einsum("...i,io->...o", a, b))(x, kernel)
        return self.pick(tf.add, tf.nn.bias_add)(product, self.weight([units], .3))

    def looped(self):
        """Runs the pattern on more rows each turn, so that one run meets several sizes."""
        def turn(rows, done):
            self.rows_in_turn = rows
            return rows + 1, tf.concat([done, tf.reshape(PATTERNS[self.name](self), [-1])], 0)
        return tf.while_loop(lambda rows, _: rows <= self.batch, turn,
                             [tf.constant(1), tf.zeros([0], self.dtype)],
                             [tf.TensorShape([]), tf.TensorShape([None])])[1]

    def results(self):
        if self.sizes == "looped":
            results = [self.looped()]
        else:
            results = [PATTERNS[self.name](self)]
            if self.intermediates and self.miss("fetched", .5):
                self.outside_loss.append(self.pick(*self.intermediates))
            elif self.intermediates and self.miss("reused", 1):
                results.append(tf.sin(self.pick(*self.intermediates)))
        # A loop whose sizes change is planned during the run, so `kiln explain` cannot show it.
        if self.misses or self.sizes == "looped":
            self.fusions = []
        return results
