"""Shows that TensorFlow 1.14 or 2 loads what Kiln writes, and computes the same values.

usage: python tests/io/check_with_tensorflow.py BUILD_FOLDER
"""
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import tensorflow
from google.protobuf import text_format

tf = tensorflow.compat.v1
FIXTURES = Path(__file__).resolve().parent / "fixtures"
CHECKPOINTS = FIXTURES.parent / "tensorflow/checkpoint/fixtures"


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


def expect_served(what, folder, x, want):
    """Runs a SavedModel in TensorFlow 1's loader, and in TensorFlow 2's if this has it."""
    with tf.Graph().as_default(), tf.Session() as session:
        meta = tf.saved_model.loader.load(session, ["serve"], str(folder))
        signature = meta.signature_def["serving_default"]
        (key,), (output,) = signature.inputs, signature.outputs
        got = session.run(signature.outputs[output].name, {signature.inputs[key].name: x})
    expect(f"{what}, as a SavedModel", got, want, atol=1e-6)
    if not tensorflow.__version__.startswith("1."):
        loaded = tensorflow.saved_model.load(str(folder))
        got = loaded.signatures["serving_default"](**{key: tensorflow.constant(x)})
        expect(f"{what}, in tf.saved_model.load", got[output], want, atol=1e-6)


def check_built_in_kiln(build, folder):
    subprocess.run([str(build / "tests/io/write_samples"), str(folder)], check=True)
    values = np.load(str(folder / "values.npz"))
    x = values["x"]
    expect("a graph", from_graph_def(folder / "graph.pbtxt", x, "init"), values["first_y"])
    expect("a frozen graph", from_graph_def(folder / "frozen.pb", x), values["y"])
    expect("a checkpoint", from_checkpoint(folder, x), values["y"])
    expect("a checkpoint's collections", from_checkpoint(folder, x, own_saver=True), values["y"])
    expect_served("a trained graph", folder / "served", x, values["y"])
    for name in ("ranks", "dilations"):
        expect(f"{name} that the export respells", from_graph_def(folder / f"{name}.pb", x),
               np.load(str(folder / f"{name}.npy")), atol=1e-5)


def check_passed_through_kiln(build, folder):
    x = np.ones((1, 4), np.float32)
    for name in ("renamed", "sharded", "partitioned", "v1", "saved_model_1"):
        kiln, model, out = str(build / "kiln"), str(FIXTURES / name), folder / name
        subprocess.run([kiln, "run", model, "--save", str(out / "model")], check=True)
        subprocess.run([kiln, "freeze", model, "--fetch", "y", "-o", str(out / "f.pb")], check=True)
        expect(f"'{name}', saved again", from_checkpoint(out, x), [[22, 36]])
        expect(f"'{name}', frozen", from_graph_def(out / "f.pb", x), [[22, 36]])
        for source in (model, str(out / "f.pb")):
            subprocess.run([kiln, "export", source, "--fetch", "y", "-o", str(out / "served")],
                           check=True, stdout=subprocess.DEVNULL)
            expect_served(f"'{name}'", out / "served", x, [[22, 36]])
    expect("slices", from_checkpoint(folder / "v1", x, "whole:0"), np.arange(420).reshape(3, 140))


# TensorFlow computes all results of an exported branch or loop, as docs/model-files.md says. These
# cases show the difference, and only Kiln runs their exports as it does the originals.
NEED_PRUNING = ("placeholder_behind_another_result", "writes_behind_other_results")


def check_control_flow(build, folder):
    for name in ("control_1", "control_2")[:int(tensorflow.__version__[0])]:
        prefix = str(folder / name / "model")
        subprocess.run([str(build / "kiln"), "run", str(FIXTURES / name), "--save", prefix],
                       check=True)
        expected = dict(np.load(str(FIXTURES / name / "expected.npz")))
        x = expected.pop("x")
        with tf.Graph().as_default(), tf.Session() as session:
            saver = tf.train.import_meta_graph(prefix + ".meta")
            session.run([op for op in session.graph.get_operations()
                         if op.type == "LookupTableImportV2"])
            for key, want in expected.items():
                case, flag = key.split(".")
                if case in NEED_PRUNING:
                    continue
                saver.restore(session, prefix)
                got = session.run(f"out/{case}:0", {"x:0": x, "flag:0": int(flag)})
                expect(f"{name}/{key}", got, want, atol=1e-6)


def check_savers(build, folder):
    """TensorFlow restores each fixture as Kiln does, and then what Kiln saved of it."""
    x = np.ones((1, 4), np.float32)
    for name in ("sharded_v1", "reshape", "several_savers", "warm_start", "object_based",
                 "with_strings"):
        source, out = CHECKPOINTS / name, folder / name
        meta = str(next(source.glob("*.meta")))
        with tf.Graph().as_default(), tf.Session() as session:
            saver = tf.train.import_meta_graph(meta, clear_devices=True)
            saver.restore(session, tf.train.latest_checkpoint(str(source)) or str(source / "model"))
            expect(f"'{name}'", session.run("y:0", {"x:0": x}), [[22, 36]])
            subprocess.run([str(build / "kiln"), "run", str(source), "--save", str(out / "model")],
                           check=True)
            saver.restore(session, str(out / "model"))
            expect(f"'{name}', in its own graph", session.run("y:0", {"x:0": x}), [[22, 36]])
        expect(f"'{name}', saved again", from_checkpoint(out, x), [[22, 36]])


def object_graph(prefix):
    return tf.train.load_variable(str(prefix), "_CHECKPOINTABLE_OBJECT_GRAPH")


def check_trained_saved_models(build, folder):
    x = np.ones((1, 4), np.float32)
    for name in ("keras_export", "keras_saved", "module"):
        out, copy = folder / name, folder / f"{name}_copy"
        subprocess.run([str(build / "tests/io/write_samples"), str(out), str(CHECKPOINTS / name)],
                       check=True)
        want = np.load(str(out / "y.npy"))

        def expect_trained(what, loaded):
            got, = loaded.signatures["serving_default"](tensorflow.constant(x)).values()
            expect(f"'{name}', {what}", got, want)

        shutil.copytree(CHECKPOINTS / name, copy)
        for saved in ("own", "all", "again-1"):
            for suffix in (".index", ".data-00000-of-00001"):
                shutil.copy(out / (saved + suffix), copy / f"variables/variables{suffix}")
            expect(f"'{name}', the object graph of {saved}", object_graph(out / saved) ==
                   object_graph(CHECKPOINTS / name / "variables/variables"), True)
            expect_trained(f"loaded with {saved}", tensorflow.saved_model.load(str(copy)))
            loaded = tensorflow.saved_model.load(str(CHECKPOINTS / name))
            tensorflow.train.Checkpoint(loaded).read(str(out / saved)).assert_consumed()
            expect_trained(f"restored from {saved}", loaded)
        with tf.Graph().as_default(), tf.Session() as session:
            prefix = tf.train.latest_checkpoint(str(out))
            tf.train.import_meta_graph(prefix + ".meta").restore(session, prefix)
            expect(f"'{name}', from its .meta", session.run(tf.trainable_variables()[0]).sum(0),
                   want[0] - [10, 20])


def check_fine_tuned_exports(build, folder):
    x = np.ones((1, 4), np.float32)
    for name in ("keras_export", "keras_saved", "module"):
        out = folder / f"{name}_tuned"
        subprocess.run([str(build / "tests/io/write_samples"), str(out), str(CHECKPOINTS / name)],
                       check=True)
        expect_served(f"'{name}', fine-tuned", out / "served", x, np.load(str(out / "y.npy")))


def check_state_file(build, folder):
    """A CheckpointManager goes on deleting its oldest after Kiln has saved in its folder."""
    checkpoint = tensorflow.train.Checkpoint(value=tensorflow.Variable(1.0))

    def save():
        tensorflow.train.CheckpointManager(checkpoint, str(folder), max_to_keep=3).save()

    save()
    save()
    subprocess.run([str(build / "kiln"), "run", str(FIXTURES / "renamed"), "--save",
                    str(folder / "größe")], check=True)
    expect("the latest", tf.train.latest_checkpoint(str(folder)) == str(folder / "größe"), True)
    save()
    expect("the timestamps", [(folder / f"ckpt-{i}.index").exists() for i in (1, 2, 3)], [0, 1, 1])


def main():
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        check_built_in_kiln(Path(sys.argv[1]), Path(folder) / "samples")
        check_passed_through_kiln(Path(sys.argv[1]), Path(folder))
        check_control_flow(Path(sys.argv[1]), Path(folder))
        check_savers(Path(sys.argv[1]), Path(folder))
        check_fine_tuned_exports(Path(sys.argv[1]), Path(folder))
        if not tensorflow.__version__.startswith("1."):
            check_trained_saved_models(Path(sys.argv[1]), Path(folder))
            check_state_file(Path(sys.argv[1]), Path(folder) / "managed")


if __name__ == "__main__":
    main()
