"""kiln.load(). These need no TensorFlow."""
import gc
import threading
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import kiln

IO = Path(__file__).resolve().parents[1] / "io"
X = np.arange(12, dtype="f").reshape(3, 4)
Y = X @ np.arange(8).reshape(4, 2) + [10, 20]


def graph_file(folder, dtype, op="Identity"):
    path = folder / "model.pbtxt"
    path.write_text(f"""
        node {{ name: "x" op: "Placeholder" attr {{ key: "dtype" value {{ type: {dtype} }} }} }}
        node {{ name: "y" op: "{op}" input: "x" }}""")
    return path


@pytest.mark.parametrize("folder", ["saved_model_1", "saved_model_2"])
def test_a_saved_model_is_called_by_its_signature(folder):
    model = kiln.load(IO / "fixtures" / folder)
    assert model.signatures == ["serving_default"]
    assert (model.inputs["features"].dtype, model.inputs["features"].shape) == ("f", (None, 4))
    for result in (model(X), model(features=X.tolist()), model({"features": X.astype("d")})):
        np.testing.assert_array_equal(result["scores"], Y)


@pytest.mark.parametrize("path", ["v1/model.meta", "renamed", "sharded/model.meta"])
def test_a_checkpoint_is_restored(path):
    model = kiln.load(IO / "fixtures" / path)
    np.testing.assert_array_equal(model.run("y", {"x:0": X}), Y)
    weights = model.run("w/read" if "sharded" not in path else "MatMul/ReadVariableOp")
    weights[:] = 0  # A result is the caller's own.
    np.testing.assert_array_equal(model.run(["y"], {"x": X})[0], Y)


def test_a_graph_without_its_checkpoint_says_so():
    with pytest.raises(kiln.Error, match="give kiln.load.. one as `checkpoint`"):
        kiln.load(IO / "fixtures/leak/early.meta")(X)
    model = kiln.load(IO / "fixtures/leak/early.meta", checkpoint=IO / "fixtures/v1/model")
    np.testing.assert_array_equal(model(X)["y"], Y)


def test_tables_are_filled():
    folder = IO / "model/fixtures/tables_2"
    # The model adds 1 to a word's line.
    assert kiln.load(folder)(words=["clay", b"glaze"])["ids"].tolist() == [1, 2]


@pytest.mark.parametrize("dtype, value", [
    ("DT_HALF", np.float16(1.5)), ("DT_BOOL", np.array([True, False])),
    ("DT_COMPLEX128", np.array([1 + 2j])), ("DT_UINT64", np.array([2**63], "u8")),
    ("DT_FLOAT", np.zeros((0, 3), "f")), ("DT_FLOAT", X.T), ("DT_FLOAT", X[::-1, ::2]),
    ("DT_FLOAT", X.astype(">f4")), ("DT_QINT8", np.array([-3], "i1")),
    ("DT_STRING", b"a\0"), ("DT_STRING", np.array([[b"", b"\xff\0b"]], object))])
def test_values_come_back_as_they_went_in(tmp_path, dtype, value):
    result = kiln.load(graph_file(tmp_path, dtype))(value)["y"]
    assert type(result) is type(value)
    assert np.shape(result) == np.shape(value) and np.all(result == value)


@pytest.mark.parametrize("dtype, value", [
    ("DT_INT32", [1.5]), ("DT_UINT8", [256]), ("DT_FLOAT", ["1"]), ("DT_STRING", [1])])
def test_a_value_that_does_not_fit_is_refused(tmp_path, dtype, value):
    with pytest.raises(kiln.Error, match="'x") as error:
        kiln.load(graph_file(tmp_path, dtype))(value)
    assert error.value.code == kiln.ErrorCode.INVALID_ARGUMENT


def test_errors_name_the_file_or_the_choices(tmp_path):
    with pytest.raises(kiln.Error, match="missing.pb") as error:
        kiln.load(tmp_path / "missing.pb")
    assert error.value.code == kiln.ErrorCode.NOT_FOUND
    with pytest.raises(kiln.Error, match="serving_default"):
        kiln.load(IO / "fixtures/saved_model_1", signature="other")
    with kiln.load(IO / "fixtures/saved_model_1") as model:
        with pytest.raises(kiln.Error, match=r"inputs are \['features'\]"):
            model(feature=X)
    with pytest.raises(kiln.Error, match="closed"):
        model(X)


def test_a_model_file_cannot_write(tmp_path):
    model = kiln.load(IO / "fixtures/v1/model.meta")
    with pytest.raises(kiln.Error, match="Save"):
        model.run("save/control_dependency", {"save/Const": str(tmp_path / "model")})
    assert list(tmp_path.iterdir()) == []


def test_a_large_result_is_the_callers_own(tmp_path):
    (tmp_path / "model.pbtxt").write_text("""
        node { name: "y" op: "Const" attr { key: "dtype" value { type: DT_INT32 } }
               attr { key: "value" value { tensor {
                   dtype: DT_INT32 tensor_shape { dim { size: 100000 } } int_val: 7 } } } }""")
    with kiln.load(tmp_path / "model.pbtxt") as model:
        first, twin = model.run(["y", "y"])
        first[:] = 0
        second = model.run("y")
    del model
    assert (first.max(), twin.min(), second.min()) == (0, 7, 7)


def test_a_feed_is_not_copied(tmp_path):
    model = kiln.load(graph_file(tmp_path, "DT_FLOAT", "L2Loss"), memory_limit=1 << 20)
    large = np.ones(1 << 22, "f")
    large.flags.writeable = False
    tracemalloc.start()
    assert model(large)["y"] == 1 << 21
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1 << 20
    tensor, _ = kiln._tensors.lend(large, 1)
    assert kiln._library.library().tensor_data(tensor) == large.ctypes.data
    kiln._library.library().tensor_destroy(tensor)


ENDLESS = """
    node { name: "go" op: "Placeholder" attr { key: "dtype" value { type: DT_BOOL } } }
    node { name: "enter" op: "Enter" input: "go" attr { key: "frame_name" value { s: "loop" } } }
    node { name: "merge" op: "Merge" input: "enter" input: "next" }
    node { name: "cond" op: "LoopCond" input: "merge" }
    node { name: "switch" op: "Switch" input: "merge" input: "cond" }
    node { name: "same" op: "LogicalOr" input: "switch:1" input: "switch:1" }
    node { name: "next" op: "NextIteration" input: "same" }
    node { name: "exit" op: "Exit" input: "switch" }
"""


def test_a_run_releases_the_gil_and_can_be_stopped(tmp_path):
    (tmp_path / "endless.pbtxt").write_text(ENDLESS)
    model = kiln.load(tmp_path / "endless.pbtxt")
    with pytest.raises(kiln.Error) as error:
        model.run("exit", {"go": True}, timeout_in_ms=1)
    assert error.value.code == kiln.ErrorCode.DEADLINE_EXCEEDED
    # The timer's thread can close the model only if the endless run lets it have the GIL.
    threading.Timer(0.2, model.close).start()
    with pytest.raises(kiln.Error, match="cancelled|closed"):
        model.run("exit", {"go": True})


def test_handles_are_freed():
    def handles():
        gc.collect()
        return sum(isinstance(each, kiln._library.Handle) for each in gc.get_objects())

    model = kiln.load(IO / "fixtures/saved_model_1")
    with_model = handles()
    del model
    assert with_model - handles() == 3


def test_loading_imports_no_tensorflow(python):
    done = python("-c", f"import kiln, sys; kiln.load({str(IO / 'fixtures/saved_model_2')!r});"
                  "print('tensorflow' in sys.modules)")
    assert done.stdout == "False\n", done.stderr
