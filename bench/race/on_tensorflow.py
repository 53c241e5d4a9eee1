"""Writes workloads as TensorFlow files, and runs those files in TensorFlow."""
import dataclasses
import re
from pathlib import Path
from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.core.protobuf.config_pb2 import CallableOptions

import check
import nets
from arrays import load_arrays, save_arrays
from case import Case, Step
from tensorflow_net import Net
from training_nets import TRAINING

tf.logging.set_verbosity(tf.logging.ERROR)
tf.disable_v2_behavior()
tf.enable_v2_tensorshape()

# A softmax ignores the bias of attention's keys, so that gradient is nothing but rounding.
KEY_BIAS = re.compile(r"key\d+/b/")


def write(name: str, folder: Path) -> None:
    training = name in TRAINING
    with tf.Graph().as_default() as graph:
        net = Net()
        tf.set_random_seed(0)
        outputs = [TRAINING[name](net)] if training else nets.INFERENCE[name](net)
        if training:
            tf.train.AdamOptimizer(1e-4).minimize(outputs[0], name="train")
        fetches = [tf.identity(y, f"out{i}").name for i, y in enumerate(outputs)]
        # After one step, Adam's first moments are in proportion to the gradients.
        moments = [v.value().name for v in tf.global_variables()
                   if v.op.name.endswith("/Adam") and not KEY_BIAS.match(v.op.name)]
        with tf.Session() as session:
            session.run(tf.global_variables_initializer())
            if training:
                tf.train.Saver().save(session, str(folder / "model"))
                session.run("train", net.feeds)
            else:
                (folder / "model.pb").write_bytes(graph.as_graph_def().SerializeToString())
            expected = session.run({tensor: tensor for tensor in fetches + moments}, net.feeds)
    Case(model="model.meta" if training else "model.pb",
         feeds=save_arrays(net.feeds, folder, "feed"),
         fetches=fetches,
         targets=["train"] if training else [],
         expected=save_arrays(expected, folder, "expected"),
         # Rounding flips a few choices: of ReLU and pooling in training, and of segment's argmax.
         tolerance=3e-2 if training else 1e-3,
         mismatch_share=1e-3 if name == "segment" else 0).save(folder)


def open_model(session: Any, folder: Path, case: Case) -> None:
    """Imports the model into the default graph, which must be the session's."""
    if variables := case.variables(folder):
        saver = tf.train.import_meta_graph(str(folder / case.model), clear_devices=True)
        saver.restore(session, str(variables))
    else:
        tf.import_graph_def(tf.GraphDef.FromString((folder / case.model).read_bytes()), name="")


def load(name: str, folder: Path, case: Case, threads: int) -> Step:
    """Returns one step, through TensorFlow's lowest-overhead call path."""
    session = tf.Session(config=tf.ConfigProto(intra_op_parallelism_threads=threads,
                                               inter_op_parallelism_threads=threads))
    open_model(session, folder, case)
    call = session._make_callable_from_options(
        CallableOptions(feed=list(case.feeds), fetch=case.fetches, target=case.targets))
    feeds = load_arrays(case.feeds, folder)
    results = call(*feeds)
    if case.targets:
        results = session.run(case.fetches, dict(zip(case.feeds, feeds)))
    # The gradients are left out: in a deep net, TensorFlow's own threads and compiler move them by
    # more than the tolerance, which would take it out of the race.
    fetched = {tensor: case.expected[tensor] for tensor in case.fetches}
    check.compare(results, dataclasses.replace(case, expected=fetched), folder)
    return lambda: call(*feeds)
