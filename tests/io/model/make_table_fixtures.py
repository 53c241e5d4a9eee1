"""Writes tests/io/model/fixtures/, the models with look-up tables that tables_test.cc reads.

Run it once with TensorFlow 1.14 and once with TensorFlow 2. It prints what each model gives.
"""

import os
import shutil
import tempfile
from pathlib import Path

os.environ.update(TF_CPP_MIN_LOG_LEVEL="3")
import tensorflow as tf  # noqa: E402

WORDS = ["kiln", "wheel", "clay"]


def fresh(name):
    shutil.rmtree(name, ignore_errors=True)
    return name


def vocabulary():
    file = Path(tempfile.mkdtemp()) / "vocabulary.txt"
    file.write_text("clay\nglaze\nkiln\n")
    return str(file)


def write_tensorflow_1():
    """Tables of both versions, read in a branch and a loop, and a main op that sets a variable."""
    from tensorflow.python.ops import gen_lookup_ops as raw

    words = tf.placeholder(tf.string, [None], name="words")
    ids = tf.contrib.lookup.index_table_from_file(vocabulary()).lookup(words)
    counts = tf.contrib.lookup.MutableHashTable(tf.string, tf.int64, 0, name="counts")
    dense = tf.contrib.lookup.MutableDenseHashTable(
        tf.int64, tf.int64, 0, empty_key=-8, deleted_key=-9, initial_num_buckets=8, name="dense")
    old = raw.hash_table(tf.int64, tf.int64, name="old")
    tf.add_to_collection(tf.GraphKeys.TABLE_INITIALIZERS, raw.initialize_table(
        old, tf.constant([0, 2, 5], tf.int64), tf.constant([5, 0, 7], tf.int64)))

    def follow(keys):
        return raw.lookup_table_find(old, keys, tf.constant(9, tf.int64))

    scale = tf.Variable(1, dtype=tf.int64, name="scale")
    outputs = {
        "ids": ids,
        "counts": counts.lookup(words) * scale,
        "dense": dense.lookup(ids),
        "branch": tf.cond(tf.size(words) > 1, lambda: follow(ids), lambda: ids),
        "loop": tf.while_loop(lambda i, _: i < 2, lambda i, keys: (i + 1, follow(keys)), (0, ids),
                              shape_invariants=(tf.TensorShape([]), tf.TensorShape(None)))[1],
    }
    main_op = tf.group(tf.tables_initializer(), scale.assign(10))
    with tf.Session() as session:
        session.run([scale.initializer,
                     counts.insert(["kiln", "clay"], tf.constant([3, 4], tf.int64)),
                     dense.insert(tf.constant([2, 10], tf.int64),
                                  tf.constant([20, 100], tf.int64))])
        builder = tf.saved_model.Builder(fresh("tables_1"))
        signature = tf.saved_model.predict_signature_def({"words": words}, outputs)
        builder.add_meta_graph_and_variables(
            session, ["serve"], {"serving_default": signature}, main_op=main_op, clear_devices=True,
            assets_collection=tf.get_collection(tf.GraphKeys.ASSET_FILEPATHS))
        builder.save()
        session.run(main_op)
        print(session.run(outputs, {words: WORDS}))


class Encoder(tf.Module):
    def __init__(self):
        super().__init__()
        lines = tf.lookup.TextFileInitializer(vocabulary(), tf.string, -2, tf.int64, -1)
        self.ids = tf.lookup.StaticHashTable(lines, -1)
        pairs = tf.lookup.KeyValueTensorInitializer(tf.constant([0, 2], tf.int64), ["soft", "hot"])
        self.labels = tf.lookup.StaticHashTable(pairs, "?")
        self.counts = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, 0)
        self.counts.insert(["kiln", "clay"], tf.constant([3, 4], tf.int64))
        self.scale = tf.Variable(10, dtype=tf.int64)
        self.shift = tf.constant([1], tf.int64)

    def encode(self, words, training=False):
        def count(i):
            self.counts.insert(words, self.counts.lookup(words) + 1)
            return [i + 1]

        ids = self.ids.lookup(words)
        if training:
            tf.while_loop(lambda i: i < 2, count, [0])
        return {"ids": ids + self.shift,
                "counts": self.counts.lookup(words) * self.scale,
                "labels": tf.cond(tf.size(words) > 1, lambda: self.labels.lookup(ids),
                                  lambda: words)}


def write_tensorflow_2():
    from tensorflow.python.saved_model import fingerprinting_utils

    fingerprinting_utils.write_fingerprint = lambda *_: None  # It crashes in conda-forge's build.
    spec = tf.TensorSpec([None], tf.string, name="words")
    encoder = Encoder()
    call = tf.function(encoder.encode, autograph=False)
    traces = {"train": call.get_concrete_function(spec, True),
              "serving_default": call.get_concrete_function(spec, False)}
    tf.saved_model.save(encoder, fresh("tables_2"), signatures=traces)
    encoder.__call__ = call
    tf.saved_model.save(encoder, fresh("callable"), signatures={})
    print(tf.saved_model.load("callable")(tf.constant(WORDS)))
    print(call(tf.constant(WORDS), True))


def write_list_constant():
    """A Const that holds a tensor list, in the form that constant folding gives it."""
    items = tf.raw_ops.TensorListReserve(element_shape=[2], num_elements=3,
                                         element_dtype=tf.float32)
    items = tf.raw_ops.TensorListSetItem(input_handle=items, index=1, item=[4.0, 5.0])
    value = tf.io.serialize_tensor(items).numpy()
    with tf.Graph().as_default() as graph:
        items = tf.raw_ops.TensorListPushBack(
            input_handle=tf.compat.v1.placeholder(tf.variant, [], name="list"),
            tensor=tf.compat.v1.placeholder(tf.float32, [2], name="x"))
        tf.raw_ops.TensorListStack(input_handle=items, element_shape=[2], element_dtype=tf.float32,
                                   name="y")
    graph_def = graph.as_graph_def()
    constant = graph_def.node[0]
    constant.op = "Const"
    del constant.attr["shape"]
    constant.attr["value"].tensor.ParseFromString(value)
    Path("folded_list.pb").write_bytes(graph_def.SerializeToString())


if __name__ == "__main__":
    folder = Path(__file__).resolve().parent / "fixtures"
    folder.mkdir(exist_ok=True)
    os.chdir(folder)
    if tf.__version__.startswith("1."):
        write_tensorflow_1()
    else:
        write_tensorflow_2()
        write_list_constant()
