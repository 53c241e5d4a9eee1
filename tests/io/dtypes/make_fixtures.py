"""Writes fixtures/: the same three elements of every dtype, in each kind of file.

Usage: python tests/io/dtypes/make_fixtures.py, with TensorFlow 2.
"""
from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf
from tensorflow.python.framework import tensor_util

FOLDER = Path(__file__).resolve().parent / "fixtures"
REAL = ("float16 bfloat16 float32 float64 int8 int16 int32 int64 uint8 uint16 uint32 uint64 "
        "qint8 quint8 qint16 quint16 qint32").split()
WORDS = [b"kiln", b"", "na\u00efve \U0001f525".encode()]


def values():
    arrays = {name: np.array([1, 0, 96]).astype(tf.as_dtype(name).as_numpy_dtype) for name in REAL}
    for name in ("complex64", "complex128"):
        arrays[name] = np.array([1, 0, 96 - 2j], name)
    arrays["string"] = np.array(WORDS)
    return arrays


def listed_constant(name, array):
    """A Const whose values are in the field for their dtype, and not in tensor_content."""
    node = tf.NodeDef(name="listed/" + name, op="Const")
    tensor = node.attr["value"].tensor
    for index in range(len(array)):
        one = array[index:index + 1]
        tensor.MergeFrom(tensor_util.make_tensor_proto(
            one.tolist() if name.startswith("q") else one, tf.as_dtype(name)))
    tensor.tensor_shape.CopyFrom(tf.TensorShape(array.shape).as_proto())
    assert not tensor.tensor_content
    node.attr["dtype"].type = tensor.dtype
    return node


def main():
    FOLDER.mkdir(exist_ok=True)
    arrays = values()
    unicode = np.array([word.decode() for word in WORDS])
    np.savez(FOLDER / "arrays.npz", unicode=unicode,
             big_unicode=unicode.astype(unicode.dtype.newbyteorder(">")),
             big_complex=arrays["complex64"].astype(">c8"),
             **{name: array for name, array in arrays.items() if name != "bfloat16"})

    with tf.Graph().as_default() as graph, tf.Session() as session:
        tensors = [tf.constant(array, tf.as_dtype(name), name=name)
                   for name, array in arrays.items()]
        graph_def = graph.as_graph_def()
        graph_def.node.extend(listed_constant(*item) for item in arrays.items())
        (FOLDER / "constants.pb").write_bytes(graph_def.SerializeToString())

        halves = [tf.constant(WORDS[:1]), tf.constant(WORDS[1:])]
        session.run(tf.raw_ops.SaveV2(
            prefix=str(FOLDER / "model"), tensor_names=[*arrays, "sliced", "sliced"],
            shape_and_slices=[""] * len(arrays) + ["3 0,1", "3 1,2"], tensors=tensors + halves))


if __name__ == "__main__":
    main()
