"""Writes tests/io/model/fixtures/log/, a TensorBoard log whose graph grew. Use TensorFlow 1.14."""

import tempfile
from pathlib import Path

import tensorflow.compat.v1 as tf


def main():
    log = Path(__file__).parent / "fixtures" / "log"
    log.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder, tf.Graph().as_default() as graph:
        x = tf.placeholder(tf.float32, [], name="x")
        with tf.summary.FileWriter(folder, graph) as writer:
            for step in range(10):
                tf.square(x)
                writer.add_summary(tf.Summary(value=[{"tag": "loss", "simple_value": step}]), step)
            writer.add_graph(graph)
        written = next(Path(folder).iterdir())
        (log / "events.out.tfevents.1.host").write_bytes(written.read_bytes())


if __name__ == "__main__":
    main()
