"""A workload's graph as OpenVINO and TensorFlow Lite want it: frozen, with every shape fixed."""
from pathlib import Path

from case import Case

FILE = "fixed.pb"


def input_names(case: Case) -> list[str]:
    return [f"race_in{i}" for i in range(len(case.feeds))]


def output_names(case: Case) -> list[str]:
    return [f"race_out{i}" for i in range(len(case.fetches))]


def write(folder: Path, case: Case) -> None:
    # A process that times OpenVINO reads the names above, and should not hold TensorFlow.
    import tensorflow.compat.v1 as tf
    from arrays import load_arrays
    from on_tensorflow import open_model

    with tf.Graph().as_default(), tf.Session() as session:
        open_model(session, folder, case)
        frozen = session.graph_def
        if case.variables(folder):
            nodes = [tensor.split(":")[0] for tensor in case.fetches]
            frozen = tf.graph_util.convert_variables_to_constants(session, frozen, nodes)
    with tf.Graph().as_default() as graph:
        inputs = [tf.placeholder(value.dtype, value.shape, name)
                  for name, value in zip(input_names(case), load_arrays(case.feeds, folder))]
        outputs = tf.import_graph_def(frozen, dict(zip(case.feeds, inputs)), case.fetches, "model")
        for output, name in zip(outputs, output_names(case)):
            tf.identity(output, name)
    needed = tf.graph_util.extract_sub_graph(graph.as_graph_def(), output_names(case))
    (folder / FILE).write_bytes(needed.SerializeToString())
