"""What all generated graphs share: their feeds, and the gradients or training step at their end."""
import random

import numpy as np
import tensorflow.compat.v1 as tf

TRAINING_STEPS = 3


def dims(tensor):
    return tensor.shape.as_list()


def size_of(shape):
    return int(np.prod(shape))


class SeededGraph:
    """A seed gives the same choices for any dtype, and for a model and its references.

    A reference spells NCHW, groups, dilations and batch norm in ops that TensorFlow's CPU kernels
    have for both float types. A subclass sets `mode` and defines `results` and `about`.
    """

    def __init__(self, seed, dtype, is_model):
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.dtype, self.is_model = dtype, is_model
        self.resource_variables, self.control_flow_v2 = self.chance(.5), self.chance(.5)
        self.hides_feed_shapes = False
        self.graph = tf.Graph()
        self.feeds, self.float_feeds = {}, []
        self.outside_loss = []  # Tensors that are only fetched.
        self.wrt, self.gradients = [], []
        self.fusions = []  # What the plan should show, if the planner knows this spelling.

    @property
    def has_steps(self):
        return self.mode in ("train", "state")

    def chance(self, probability):
        return self.random.random() < probability

    def pick(self, *choices):
        return self.random.choice(choices)

    def between(self, least, most):
        return self.random.randint(least, most)

    def values(self, shape, scale=1., positive=False):
        values = self.numbers.standard_normal(shape) * scale
        return np.asarray(abs(values) + .5 if positive else values, "f4").astype(self.dtype)

    def feed(self, value, open_axes=()):
        shape = [None if axis in open_axes else size for axis, size in enumerate(value.shape)]
        with tf.init_scope(), self.graph.as_default(), self.graph.name_scope(None):
            with tf.control_dependencies(None):
                placeholder = tf.placeholder(value.dtype, shape, f"in{len(self.feeds)}")
        self.feeds[placeholder.name] = value
        if value.dtype.kind == "f":
            self.float_feeds.append(placeholder)
        return placeholder

    def variable(self, value):
        return tf.Variable(value, use_resource=self.resource_variables)

    def library_swish(self, x, beta=1.):
        """Its gradient is Python code, which is in no file for Kiln to read."""
        return x * tf.sigmoid(beta * x) if self.mode == "gradient" else tf.nn.silu(x, beta)

    def weighted_sum(self, tensor):
        """Gives each element a gradient of its own."""
        if tensor.shape.is_fully_defined():
            return tf.reduce_sum(tensor * self.values(dims(tensor)))
        places = tf.reshape(tf.range(tf.size(tensor)), tf.shape(tensor))
        return tf.reduce_sum(tensor * tf.gather(self.values([1009]), places % 1009))

    def build(self):
        (tf.enable_control_flow_v2 if self.control_flow_v2 else tf.disable_control_flow_v2)()
        with self.graph.as_default():
            results = self.results()
            loss = tf.identity(tf.add_n([self.weighted_sum(each) for each in results]), "loss")
            if self.mode == "tf_gradient":
                results += self.tensorflow_gradients(loss, self.some_feeds())
            elif self.mode == "gradient":  # Kiln differentiates the model itself.
                self.wrt = self.some_feeds()
                if not self.is_model:
                    self.gradients = self.tensorflow_gradients(loss, self.wrt)
                if self.chance(.5):
                    results = []
            elif self.mode == "train":
                self.add_training_step(loss)
                results += tf.global_variables()
            elif self.mode == "state":
                tf.group(results[0], name="train")
            if self.has_steps:
                self.initializer = tf.global_variables_initializer()
                self.saver = tf.train.Saver(save_relative_paths=True)
            self.outputs = [tf.identity(each, f"out{i}")
                            for i, each in enumerate(results + self.outside_loss)]
        return self

    def some_feeds(self):
        return self.float_feeds[:1] + [each for each in self.float_feeds[1:] if self.chance(.8)]

    @staticmethod
    def tensorflow_gradients(loss, feeds):
        return [tf.zeros_like(feed) if gradient is None else tf.convert_to_tensor(gradient)
                for feed, gradient in zip(feeds, tf.gradients(loss, feeds))]

    def add_training_step(self, loss):
        bias = self.variable(self.values([]))  # The graph may have no other variable.
        optimizer = self.pick(
            tf.train.GradientDescentOptimizer(1e-3),
            tf.train.MomentumOptimizer(1e-3, .9, use_nesterov=self.chance(.5)),
            tf.train.AdamOptimizer(.01, epsilon=.1),
            tf.train.RMSPropOptimizer(.01, epsilon=.1, centered=self.chance(.5)),
            tf.train.AdagradOptimizer(.01))
        pairs = [(tf.convert_to_tensor(gradient), variable)
                 for gradient, variable in optimizer.compute_gradients(loss + bias * bias)
                 if gradient is not None]
        # Otherwise TensorFlow may update a variable that another gradient has yet to read.
        with tf.control_dependencies([gradient for gradient, _ in pairs]):
            tf.group(optimizer.apply_gradients(pairs), name="train")

    def session(self):
        config = tf.ConfigProto(intra_op_parallelism_threads=1, inter_op_parallelism_threads=1)
        config.graph_options.rewrite_options.disable_meta_optimizer = True
        config.graph_options.optimizer_options.opt_level = tf.OptimizerOptions.L0
        return tf.Session(graph=self.graph, config=config)

    def run(self):
        with self.session() as session:
            if self.has_steps:
                session.run(self.initializer)
                for _ in range(TRAINING_STEPS):
                    session.run("train", self.feeds)
            return list(map(np.asarray, session.run(self.outputs + self.gradients, self.feeds)))
