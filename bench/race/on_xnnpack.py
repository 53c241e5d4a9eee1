"""Runs a frozen graph in TensorFlow Lite, whose float32 kernels are XNNPACK's."""
from pathlib import Path

import tensorflow.compat.v1 as tf

import check
import fixed_graph
from arrays import load_arrays
from case import Case, Step

FILE = "fixed.tflite"


def convert(folder: Path, case: Case) -> None:
    if not (folder / fixed_graph.FILE).exists():
        fixed_graph.write(folder, case)
    converter = tf.lite.TFLiteConverter.from_frozen_graph(
        str(folder / fixed_graph.FILE), fixed_graph.input_names(case),
        fixed_graph.output_names(case))
    (folder / FILE).write_bytes(converter.convert())


def load(name: str, folder: Path, case: Case, threads: int) -> Step:
    lite = tf.lite.Interpreter(str(folder / FILE), num_threads=threads)
    lite.allocate_tensors()
    index = {each["name"]: each["index"]
             for each in lite.get_input_details() + lite.get_output_details()}
    for node, value in zip(fixed_graph.input_names(case), load_arrays(case.feeds, folder)):
        lite.set_tensor(index[node], value)
    lite.invoke()
    check.compare([lite.get_tensor(index[node]) for node in fixed_graph.output_names(case)],
                  case, folder)
    return lambda: lite._interpreter.Invoke()  # Without the checks that invoke() makes in Python.
