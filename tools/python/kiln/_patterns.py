"""The kinds of leak, how to tell them from the nodes that a line adds, and the cure for each."""
from __future__ import annotations

from typing import Container, Iterable

# A constant of this size or more is data, rather than an axis, a shape or a rate.
DATA_BYTES = 512

CURES = {
    "import":
        "The model is imported again each time. Import it once, and keep the graph and its "
        "session; or give each import its own `with tf.Graph().as_default():`.",
    "saver":
        "Each tf.train.Saver() adds its save and restore ops. Make one before the loop, and call "
        "its save() or restore() in the loop.",
    "gradient":
        "minimize() and tf.gradients() do not train: they build the backward pass. Build it once, "
        "before the loop, and run the result; feed a rate that changes through a placeholder.",
    "model":
        "Variables are made again each time. Build the model once and feed it. If each pass needs "
        "a new one, call tf.reset_default_graph() or tf.keras.backend.clear_session() first.",
    "initializer":
        "An initializer is a node too. Make it once, before the loop, and run that.",
    "dataset":
        "Each dataset and each get_next() adds nodes. Build them once, and run the iterator's "
        "initializer in the loop.",
    "assign":
        "Each assign is a new node that keeps its value. Call variable.load(value, session), or "
        "build tf.assign(variable, placeholder) once and feed it.",
    "summary":
        "Build the summary op once, before the loop. To log a Python number, write "
        "tf.Summary(value=[tf.Summary.Value(tag=tag, simple_value=number)]), which adds no node.",
    "constant":
        "An array that is passed to an op becomes a constant, which the graph keeps for ever. "
        "Build the op once, on the tensor that the value came from or on a placeholder, or "
        "compute with NumPy.",
    "expression":
        "Build the expression once, before the loop, and run that tensor in the loop. What changes "
        "from one pass to the next becomes a placeholder.",
}


def patterns_of_op(op: str) -> Iterable[str]:
    if op.startswith(("Save", "Restore")):
        yield "saver"
    if op in ("Variable", "VariableV2", "VarHandleOp"):
        yield "model"
    if "Iterator" in op or "Dataset" in op:
        yield "dataset"
    if op.startswith(("Assign", "ResourceScatter")) or op in ("ScatterUpdate", "ScatterAdd"):
        yield "assign"
    if "Summary" in op:
        yield "summary"


def first_of(fitting: Container[str]) -> str:
    """The first pattern in CURES that fits. An import has a saver's ops, a variable an assign."""
    return next((pattern for pattern in CURES if pattern in fitting), "expression")
