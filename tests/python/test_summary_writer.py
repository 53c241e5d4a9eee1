"""TensorFlow and TensorBoard read the log that kiln::SummaryWriter wrote for a resumed run."""
import importlib
import subprocess
from pathlib import Path

import pytest

WRITE_SAMPLES = Path(__file__).resolve().parents[2] / "build/tests/io/write_samples"
KILLED = [(step, 1.5) for step in range(5)]
RESUMED = [(step, 0.25) for step in range(3, 6)]


@pytest.fixture
def log(tf, tmp_path):
    if not WRITE_SAMPLES.exists():
        pytest.skip("needs the target write_samples")
    subprocess.run([str(WRITE_SAMPLES), "--log", str(tmp_path)], check=True)
    return tmp_path


def values_in(tf, log):
    return [(event.step, value) for file in sorted(log.iterdir())
            for event in tf.train.summary_iterator(str(file)) for value in event.summary.value]


def accumulated(module, log):
    pytest.importorskip("tensorboard")
    reader = importlib.import_module(f"tensorboard.backend.event_processing.{module}")
    return reader.EventAccumulator(str(log)).Reload()


def test_tensorflow_reads_every_step_of_both_runs(tf, log):
    losses = [(step, value.simple_value) for step, value in values_in(tf, log)
              if value.tag == "loss"]
    assert losses == KILLED + RESUMED


def test_the_values_are_those_of_tensorflows_summary_ops(tf, log):
    summaries = [
        tf.summary.scalar("loss", 1.5),
        tf.summary.histogram("weights", tf.constant([-1.0, 0, 2, 2])),
        tf.summary.image("bytes", tf.constant([[[[1, 2, 3], [4, 5, 6]]]], tf.uint8), 1),
        tf.summary.image("floats", tf.reshape([0.0, 1, -1, 1], [2, 1, 2, 1])),
        tf.summary.scalar("op", 7.0)]
    with tf.Session() as session:
        expected = tf.Summary.FromString(session.run(tf.summary.merge(summaries)))
    assert [value for step, value in values_in(tf, log) if step == 0] == list(expected.value)


def test_a_restart_at_step_0_does_not_hide_the_graph(tf, log):
    if tf.__version__.startswith("1."):
        pytest.skip("TensorBoard 1 keeps the graph apart from the steps")
    assert len(accumulated("plugin_event_accumulator", log).Tensors("__run_graph__")) == 2


def test_tensorboard_shows_repeated_steps_once(log):
    events = accumulated("event_accumulator", log)
    assert [(event.step, event.value) for event in events.Scalars("loss")] == KILLED[:3] + RESUMED
    assert events.Graph().node[-1].name == "summary"

    # This is the reader that TensorBoard's server uses.
    events = accumulated("plugin_event_accumulator", log)
    assert [event.step for event in events.Tensors("loss")] == list(range(6))
    assert {tag: events.SummaryMetadata(tag).plugin_data.plugin_name
            for tag in ("loss", "weights", "bytes/image")} == {
                "loss": "scalars", "weights": "histograms", "bytes/image": "images"}
