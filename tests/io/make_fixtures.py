"""Writes the files in tests/io/fixtures that come from TensorFlow and NumPy.

Run it once with TensorFlow 1.14 and once with TensorFlow 2: each writes its own formats.
Every model computes y = x @ W + B, with the values below.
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


def linear_model(resource=False, devices=("", "")):
    x = tf.placeholder(tf.float32, [None, 4], name="x")
    with tf.device(devices[0]):
        w = tf.Variable(W, name="w", use_resource=resource)
    with tf.device(devices[1]):
        b = tf.Variable(B, name="b", use_resource=resource, trainable=False)
    return x, w, b, tf.add(tf.matmul(x, w), b, name="y")


def save(folder, saver, **options):
    with tf.Session(config=tf.ConfigProto(device_count={"CPU": 2})) as session:
        session.run(tf.global_variables_initializer())
        saver.save(session, fresh(folder) + "/model", **options)


def write_checkpoints():
    with tf.Graph().as_default():
        _, w, b, y = linear_model()
        tf.add_to_collection("outputs", y)
        tf.add_to_collection("train_op", tf.assign_add(b, [1, 1], name="step").op)
        save("renamed", tf.train.Saver({"weights": w, "bias": b}, save_relative_paths=True),
             global_step=7)
    with tf.Graph().as_default():
        linear_model(resource=True, devices=("/cpu:0", "/cpu:1"))
        save("sharded", tf.train.Saver(sharded=True), write_state=False)
    for folder, version in (("partitioned", 2), ("v1", 1)):
        with tf.Graph().as_default():
            linear_model()
            values = np.arange(420).reshape(3, 140)  # Past 64 columns, a slice's key is longer.
            parts = tf.get_variable("table", initializer=tf.constant(values, tf.int64),
                                    dtype=tf.int64, partitioner=tf.fixed_size_partitioner(2, 1))
            tf.identity(parts, name="whole")
            save(folder, tf.train.Saver(write_version=version), write_state=False)


def write_saved_model_1():
    with tf.Graph().as_default(), tf.Session() as session:
        x, _, _, y = linear_model()
        session.run(tf.global_variables_initializer())
        tf.saved_model.simple_save(session, fresh("saved_model_1"), {"features": x}, {"scores": y})


def write_leak():
    with tf.Graph().as_default():
        x, w, _, _ = linear_model()
        tf.train.export_meta_graph(fresh("leak") + "/early.meta")
        for _ in range(30):
            tf.argmax(tf.matmul(x, w), 1)
        tf.train.Saver()
        tf.train.Saver()
        tf.train.export_meta_graph("leak/late.meta")


def write_saved_model_2():
    from tensorflow.python.saved_model import fingerprinting_utils
    fingerprinting_utils.write_fingerprint = lambda *_: None  # It crashes in conda-forge's build.
    module = tensorflow.Module()
    module.w = tensorflow.Variable(W, name="w")
    module.b = tensorflow.Variable(B, name="b")
    serve = tensorflow.function(lambda features: {"scores": features @ module.w + module.b},
                                input_signature=[tensorflow.TensorSpec([None, 4])],
                                autograph=False)
    tensorflow.saved_model.save(module, fresh("saved_model_2"), signatures=serve)
    shutil.rmtree("saved_model_2/assets")


def write_arrays():
    counting = np.arange(24).reshape(2, 3, 4)
    np.savez_compressed("arrays.npz", **{
        "fortran": np.asfortranarray(counting.astype("f4")),
        "big_endian_fortran": np.asfortranarray(counting.astype(">i8")),
        "int16": counting.astype(">i2") - 5,
        "half": np.array([1.5, -2, 2.0 ** -24, np.inf], "f2"),
        "flag": np.array(True),
        "empty": np.zeros((0, 3), "f8"),
    })


def write_images():
    rows, columns = np.mgrid[:12, :20]
    colours = np.stack([20 * rows, 12 * columns, 255 - 20 * rows], -1).astype(np.uint8)
    files = {"deep.png": tensorflow.io.encode_png(colours.astype(np.uint16) * 256 + 7),
             "progressive.jpg": tensorflow.io.encode_jpeg(colours, progressive=True)}
    for name, contents in files.items():
        Path(name).write_bytes(contents.numpy())
    decoded = tensorflow.io.decode_jpeg(files["progressive.jpg"], dct_method="INTEGER_ACCURATE")
    np.savez_compressed("pixels.npz", deep=colours, progressive=decoded.numpy())


def main():
    folder = Path(__file__).resolve().parent / "fixtures"
    folder.mkdir(exist_ok=True)
    os.chdir(folder)
    if tensorflow.__version__.startswith("1."):
        write_checkpoints()
        write_saved_model_1()
        write_leak()
    else:
        write_saved_model_2()
        write_arrays()
        write_images()


if __name__ == "__main__":
    main()
