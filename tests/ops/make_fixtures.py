"""Runs op cases in TensorFlow, and writes each NAME_cases.txt beside its NAME_cases.cc.

Usage: python tests/ops/make_fixtures.py PROGRAM...

A PROGRAM is build/tests/ops/NAME_cases for one file, or build/tests/ops/op_test for all of them.
"""

import collections
import os
import pathlib
import subprocess
import sys
import tempfile

import numpy as np

os.environ.update(TF_CPP_MIN_LOG_LEVEL="3", TF_ENABLE_ONEDNN_OPTS="0")
import tensorflow.compat.v1 as tf  # noqa: E402

# These, and digest(), match table/fixtures.cc.
MOST_ELEMENTS_LISTED = 100
DIGEST_SIZE = 31


def read_manifest(path):
    """Yields a dict for each case: from a key to the rest of each line that begins with it."""
    for paragraph in path.read_text().split("\n\n"):
        case = collections.defaultdict(list)
        for line in paragraph.splitlines():
            key, value = line.split(" ", 1)
            case[key].append(value)
        if case:
            yield case


def session_config():
    """One thread and no rewrites, so that each op's own kernel gives the same bits every time."""
    config = tf.ConfigProto(intra_op_parallelism_threads=1, inter_op_parallelism_threads=1)
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.optimizer_options.opt_level = tf.OptimizerOptions.L0
    return config


def read_variable(graph, name):
    node = graph.get_operation_by_name(name)
    if node.type != "VarHandleOp":
        return node.outputs[0]
    return tf.raw_ops.ReadVariableOp(resource=node.outputs[0], dtype=node.get_attr("dtype"))


def read_feed(path):
    return tf.make_ndarray(tf.GraphDef.FromString(path.read_bytes()).node[0].attr["value"].tensor)


def run(case, folder):
    """The case's results, and then its variables' values after the run."""
    with tf.Graph().as_default() as graph:
        graph_def = tf.GraphDef.FromString((folder / case["graph"][0]).read_bytes())
        tf.import_graph_def(graph_def, name="")
        variables = [read_variable(graph, name) for name in case["variable"]]
        tensors = [*map(graph.get_tensor_by_name, case["fetch"]), *variables]
    feeds = {name: read_feed(folder / file) for name, file in map(str.split, case["feed"])}
    with tf.Session(graph=graph, config=session_config()) as session:
        for initializer in case["initializer"]:
            session.run(initializer, feeds)
        results, _ = session.run((case["fetch"], case["target"]), feeds)
        return zip(tensors, results + session.run(variables))


def digest(array):
    elements = np.nan_to_num(array.astype(np.float64).ravel(), nan=77, posinf=99, neginf=-99)
    index = np.arange(elements.size, dtype=np.uint32)
    weights = 1 + (index * np.uint32(2654435761) >> np.uint32(24)) / 256
    return np.bincount(index % DIGEST_SIZE, weights * elements, DIGEST_SIZE)


def quote(text):
    letters = (chr(b) if 32 < b < 127 and chr(b) not in '"\\' else f"\\{b:03o}" for b in text)
    return '"' + "".join(letters) + '"'


def plain_numbers(array, dtype):
    """The elements in a row, in a dtype that prints as a number. A complex one makes two."""
    if dtype.is_complex:
        return np.stack([array.real, array.imag], axis=-1).ravel()
    if dtype.is_quantized:
        return array.view(array.dtype[0]).ravel() if array.dtype.names else array.ravel()
    wider = {"bool": np.uint8, "float16": np.float32, "bfloat16": np.float32}
    return array.astype(wider.get(dtype.name, array.dtype)).ravel()


def format_result(tensor, value):
    dtype = tensor.dtype.base_dtype
    array = np.asarray(value, dtype=object if dtype == tf.string else None)
    if dtype == tf.string:
        words = map(quote, array.ravel())
    elif array.size > MOST_ELEMENTS_LISTED:
        digits = 9 if dtype == tf.float32 else 15
        words = [f"{total:.{digits}g}" for total in digest(plain_numbers(array, dtype))]
    else:
        words = plain_numbers(array, dtype)
    return " ".join(map(str, ["", dtype.name, array.ndim, *array.shape, *words]))


def make_fixtures(program):
    """Returns the number of cases that could not be exported or run."""
    fixtures = collections.defaultdict(list)
    failures = 0
    with tempfile.TemporaryDirectory() as name:
        folder = pathlib.Path(name)
        subprocess.run([program, "--export", folder], check=True)
        for case in read_manifest(folder / "manifest.txt"):
            try:
                if case["error"]:
                    raise ValueError(case["error"][0])
                lines = [format_result(*result) for result in run(case, folder)]
                fixtures[case["fixture"][0]] += [case["name"][0] + ":", *lines]
            except (tf.errors.OpError, ValueError, TypeError) as error:
                failures += 1
                cause = str(error).split("Original stack trace")[0].strip()[-600:]
                print(f"{case['fixture'][0]}: {case['name'][0]}: {cause}\n", file=sys.stderr)
    for path, lines in fixtures.items():
        header = "# TensorFlow's results, written by tests/ops/make_fixtures.py."
        (pathlib.Path(__file__).parent / path).write_text("\n".join([header, *lines, ""]))
    return failures


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    failed = sum(map(make_fixtures, sys.argv[1:]))
    sys.exit(f"{failed} cases were left out." if failed else 0)
