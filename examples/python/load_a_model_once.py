"""Lesson 2: an import does not open a model. It copies all its nodes into the graph."""
import argparse
import tempfile

import numpy as np
import tensorflow.compat.v1 as tf

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--fix", action="store_true", help="import the model once, and finalize")
parser.add_argument("--iterations", type=int, default=20)
options = parser.parse_args()
tf.disable_v2_behavior()

with tempfile.TemporaryDirectory() as folder:
    model = f"{folder}/model"
    with tf.Graph().as_default(), tf.Session() as session:  # Learns which input is the largest.
        x = tf.placeholder_with_default(tf.random_uniform([64, 8], seed=1), [None, 8], name="x")
        hidden = tf.nn.relu((x - 0.5) @ tf.Variable(tf.random_normal([8, 128], seed=2)))
        logits = tf.matmul(hidden, tf.Variable(tf.zeros([128, 8])), name="logits")
        loss = tf.losses.sparse_softmax_cross_entropy(tf.argmax(x, 1), logits)
        train = tf.train.AdamOptimizer(0.01).minimize(loss)
        session.run(tf.global_variables_initializer())
        for _ in range(5):
            session.run(train)
        tf.train.Saver().save(session, model)

    with tf.Session() as session:
        if options.fix:
            tf.train.import_meta_graph(f"{model}.meta").restore(session, model)
            session.graph.finalize()
        right = 0
        for i in range(options.iterations):
            if not options.fix:
                tf.train.import_meta_graph(f"{model}.meta").restore(session, model)  # leaks
            right += session.run("logits:0", {"x:0": np.eye(8)[[i % 8]]}).argmax() == i % 8
print(f"{right} of {options.iterations} answers were right")
