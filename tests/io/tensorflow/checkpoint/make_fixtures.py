"""Writes the files in tests/io/tensorflow/checkpoint/fixtures.

Run it once with TensorFlow 1.14, and once with TensorFlow 2 and Keras 3: each writes its own.
Every model computes y = x @ W + B, with the values below, and only W is trainable.
"""
import os
import shutil
from pathlib import Path

import numpy as np
import tensorflow

tf = tensorflow.compat.v1

W = np.arange(8, dtype=np.float32).reshape(4, 2)
B = np.array([10, 20], np.float32)


def fresh(name):
    shutil.rmtree(name, ignore_errors=True)
    os.makedirs(name)
    return name


def linear_model(devices=("", ""), partitioner=None):
    x = tf.placeholder(tf.float32, [None, 4], name="x")
    with tf.device(devices[0]):
        w = tf.get_variable("w", initializer=tf.constant(W), partitioner=partitioner)
    with tf.device(devices[1]):
        b = tf.get_variable("b", initializer=B, trainable=False)
    tf.add(tf.matmul(x, w), b, name="y")
    return w, b


def initialized_session():
    session = tf.Session(config=tf.ConfigProto(device_count={"CPU": 2}))
    session.run(tf.global_variables_initializer())
    return session


def save_values(prefix, **values):
    with tf.Graph().as_default():
        saver = tf.train.Saver({key: tf.Variable(value) for key, value in values.items()})
        saver.save(initialized_session(), prefix, write_meta_graph=False, write_state=False)


def write_sharded_v1():
    """Each of the two shards has half of w."""
    def place(op):
        return "/cpu:1" if "part_1" in op.name else "/cpu:0"
    linear_model(devices=(place, "/cpu:0"), partitioner=tf.fixed_size_partitioner(2))
    saver = tf.train.Saver(sharded=True, write_version=1, save_relative_paths=True)
    saver.save(initialized_session(), fresh("sharded_v1") + "/model", global_step=5)


def write_reshaping_saver():
    w, b = linear_model()
    saver = tf.train.Saver({"weights": w, "bias": b}, reshape=True)
    saver.export_meta_graph(fresh("reshape") + "/model.meta")
    save_values("reshape/model", weights=W.ravel(), bias=B[None], w=-W, b=-B)


def write_several_savers():
    """The saver_def is that of the second saver. The keys of the first hold other values."""
    w, b = linear_model()
    tf.train.Saver({"average/w": w, "average/b": b})
    tf.train.Saver().export_meta_graph(fresh("several_savers") + "/model.meta")
    tf.io.write_graph(tf.get_default_graph(), "several_savers", "graph.pb", as_text=False)
    save_values("several_savers/model", w=W, b=B, **{"average/w": -W, "average/b": -B})


def write_warm_start():
    """No saver_def, a partitioned variable, and initializers that read other keys."""
    save_values(fresh("warm_start") + "/model", w=W, b=B, old_w=-W, old_b=-B)
    w, b = linear_model(partitioner=tf.fixed_size_partitioner(2))
    tf.Variable(0, name="unsaved", collections=["other"])
    tf.train.init_from_checkpoint("warm_start/model", {"old_w": list(w), "old_b": b})
    tf.train.export_meta_graph("warm_start/model.meta")
    tf.train.Saver()
    tf.io.write_graph(tf.get_default_graph(), "warm_start", "graph.pb", as_text=False)


def write_object_based():
    w, b = linear_model()
    saver = tf.train.Saver({"weights": w, "bias": b})
    saver.export_meta_graph(fresh("object_based") + "/model.meta")
    checkpoint = tf.train.Checkpoint(layer=tf.train.Checkpoint(kernel=w, offset=b))
    with initialized_session().as_default():
        checkpoint.write("object_based/model")


def write_hub_module():
    """As in a Hub module: no schema version, no saver, and no tags on the graph for inference."""
    from tensorflow.core.protobuf import saved_model_pb2
    model = saved_model_pb2.SavedModel()
    for tags in (["train"], []):
        with tf.Graph().as_default():
            linear_model()
            tf.constant(bool(tags), name="is_training")
            graph = model.meta_graphs.add()
            graph.CopyFrom(tf.train.export_meta_graph())
            graph.meta_info_def.tags.extend(tags)
    Path(fresh("hub_module"), "saved_model.pb").write_bytes(model.SerializeToString())
    os.mkdir("hub_module/variables")
    save_values("hub_module/variables/variables", w=W, b=B)


def write_with_strings():
    linear_model()
    tf.get_variable("labels", initializer=tf.constant(["cat", "dog"]), trainable=False,
                    partitioner=tf.fixed_size_partitioner(2), dtype=tf.string)
    tf.train.Saver().save(initialized_session(), fresh("with_strings") + "/model",
                          write_state=False)


def keras_model():
    import keras
    keras.backend.clear_session()

    class Linear(keras.layers.Layer):
        def build(self, shape):
            self.kernel = self.add_weight(W.shape, name="kernel")
            self.bias = self.add_weight(B.shape, name="bias", trainable=False)

        def call(self, x):
            return x @ self.kernel + self.bias

    dense = Linear(name="dense")
    model = keras.Sequential([keras.Input((4,), name="x"), dense], name="net")
    dense.set_weights([W, B])
    model(np.ones((1, 4)))
    return model


def module_with_table():
    module = tensorflow.Module()
    module.w = tensorflow.Variable(W)  # Both are named "Variable".
    module.b = tensorflow.Variable(B, trainable=False)
    module.title = tensorflow.Variable("linear", name="title")
    module.table = tensorflow.lookup.experimental.MutableHashTable(tf.string, tf.int64, -1)
    module.table.insert(["cat"], tensorflow.constant([7], tf.int64))
    module.serve = tensorflow.function(lambda x: x @ module.w + module.b, autograph=False,
                                       input_signature=[tensorflow.TensorSpec([None, 4])])
    return module


def write_tensorflow_2_models():
    from tensorflow.python.saved_model import fingerprinting_utils
    fingerprinting_utils.write_fingerprint = lambda *_: None  # It crashes in conda-forge's build.
    keras_model().export(fresh("keras_export"), verbose=False)
    tensorflow.saved_model.save(keras_model(), fresh("keras_saved"))
    module = module_with_table()
    tensorflow.saved_model.save(module, fresh("module"), signatures=module.serve)
    for folder in ("keras_export", "keras_saved", "module"):
        shutil.rmtree(folder + "/assets")
    loaded = tensorflow.saved_model.load("keras_export")
    loaded.variables[0].assign(-W)
    tensorflow.train.Checkpoint(loaded).write(fresh("keras_copies_differ") + "/model")


def main():
    folder = Path(__file__).resolve().parent / "fixtures"
    folder.mkdir(exist_ok=True)
    os.chdir(folder)
    if not tensorflow.__version__.startswith("1."):
        write_tensorflow_2_models()
        return
    for write in (write_sharded_v1, write_reshaping_saver, write_several_savers, write_warm_start,
                  write_object_based, write_hub_module, write_with_strings):
        with tf.Graph().as_default():
            write()


if __name__ == "__main__":
    main()
