"""Shows that TensorFlow 1.14 or 2 loads what Kiln writes, and computes the same values.

usage: python tests/io/check_with_tensorflow.py BUILD_FOLDER
"""
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import tensorflow
from google.protobuf import text_format

tf = tensorflow.compat.v1
FIXTURES = Path(__file__).resolve().parent / "fixtures"


def expect(what, got, want, atol=0):
    np.testing.assert_allclose(got, want, rtol=1e-5, atol=atol, err_msg=what)
    print(f"TensorFlow {tensorflow.__version__} agrees on {what}")


def from_graph_def(file, x, target=None):
    graph_def = tf.GraphDef()
    if file.suffix == ".pbtxt":
        text_format.Parse(file.read_text(), graph_def)
    else:
        graph_def.ParseFromString(file.read_bytes())
    with tf.Graph().as_default(), tf.Session() as session:
        tf.import_graph_def(graph_def, name="")
        if target:
            session.run(target)
        return session.run("y:0", {"x:0": x})


def from_checkpoint(folder, x, fetch="y:0", own_saver=False):
    prefix = tf.train.latest_checkpoint(str(folder))
    with tf.Graph().as_default(), tf.Session() as session:
        saver = tf.train.import_meta_graph(prefix + ".meta")
        (tf.train.Saver() if own_saver else saver).restore(session, prefix)
        saver.save(session, str(folder / "again"))
        return session.run(fetch, {"x:0": x})


def check_built_in_kiln(build, folder):
    subprocess.run([str(build / "tests/io/write_samples"), str(folder)], check=True)
    values = np.load(str(folder / "values.npz"))
    x = values["x"]
    expect("a graph", from_graph_def(folder / "graph.pbtxt", x, "init"), values["first_y"])
    expect("a frozen graph", from_graph_def(folder / "frozen.pb", x), values["y"])
    expect("a checkpoint", from_checkpoint(folder, x), values["y"])
    expect("a checkpoint's collections", from_checkpoint(folder, x, own_saver=True), values["y"])


def check_passed_through_kiln(build, folder):
    x = np.ones((1, 4), np.float32)
    for name in ("renamed", "sharded", "partitioned", "v1", "saved_model_1"):
        kiln, model, out = str(build / "kiln"), str(FIXTURES / name), folder / name
        subprocess.run([kiln, "run", model, "--save", str(out / "model")], check=True)
        subprocess.run([kiln, "freeze", model, "--fetch", "y", "-o", str(out / "f.pb")], check=True)
        expect(f"'{name}', saved again", from_checkpoint(out, x), [[22, 36]])
        expect(f"'{name}', frozen", from_graph_def(out / "f.pb", x), [[22, 36]])
    expect("slices", from_checkpoint(folder / "v1", x, "whole:0"), np.arange(420).reshape(3, 140))


def check_control_flow(build, folder):
    for name in ("control_1", "control_2")[:int(tensorflow.__version__[0])]:
        prefix = str(folder / name / "model")
        subprocess.run([str(build / "kiln"), "run", str(FIXTURES / name), "--save", prefix],
                       check=True)
        expected = dict(np.load(str(FIXTURES / name / "expected.npz")))
        x = expected.pop("x")
        with tf.Graph().as_default(), tf.Session() as session:
            saver = tf.train.import_meta_graph(prefix + ".meta")
            for key, want in expected.items():
                case, flag = key.split(".")
                saver.restore(session, prefix)
                got = session.run(f"out/{case}:0", {"x:0": x, "flag:0": int(flag)})
                expect(f"{name}/{key}", got, want, atol=1e-6)


def main():
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        check_built_in_kiln(Path(sys.argv[1]), Path(folder) / "samples")
        check_passed_through_kiln(Path(sys.argv[1]), Path(folder))
        check_control_flow(Path(sys.argv[1]), Path(folder))


if __name__ == "__main__":
    main()
