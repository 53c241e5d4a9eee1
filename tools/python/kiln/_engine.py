"""Runs what one tf.Session is asked to run, on Kiln, and fails as TensorFlow would."""
from __future__ import annotations

import re
import threading
from typing import Any, Iterable, Sequence

import numpy as np
from tensorflow.python.framework import errors_impl

from . import _hooks, _native, _tensors
from ._errors import Error, ErrorCode
from ._mirror import mirror_of
from ._watch import Watch

_NODE_IN_MESSAGE = re.compile(r"node '([^']+)'")
_session_watch = Watch()  # Warns of leaks when the program has no watch of its own.


def unimplemented(message: str) -> Exception:
    error: Exception = errors_impl.UnimplementedError(
        None, None, f"{message}\n`python -m kiln watch` runs the program on TensorFlow instead.")
    return error


def _with_other_missing_ops(message: str, graph: _native.Graph) -> str:
    """Lists them all now, so that the user need not meet them one run at a time."""
    missing = graph.missing_ops()
    others = [op for op in missing if f"\n  {op}:" not in message]
    if others:
        message += f"\nElsewhere in the graph, Kiln cannot run {', '.join(others)}."
    if "ControlTrigger" in missing:
        message += ("\nTensorFlow 1's gradient of a while loop, such as dynamic_rnn's, is made of "
                    "such ops. Under TensorFlow 2, tf.enable_control_flow_v2() avoids them.")
    return message


class Engine:
    def __init__(self, graph: Any, config: Any, memory_limit: int, warns: bool) -> None:
        _hooks.install()
        self._graph, self._mirror = graph, mirror_of(graph)
        self._threads = max(config.intra_op_parallelism_threads, 0)
        self._timeout_in_ms = config.operation_timeout_in_ms
        self._memory_limit = memory_limit
        self._watch = _session_watch if warns else None
        self._lock = threading.RLock()
        self._session: _native.Session | None = None
        self._is_closed = False

    def _current_session(self) -> _native.Session:
        with self._lock:
            if self._is_closed:
                raise Error(ErrorCode.CANCELLED, "Session has been closed.")
            graph, old = self._mirror.up_to_date(), self._session
            if old is not None and old.graph is graph:
                return old
            # The program may open files itself, so its graph may too.
            session = _native.Session(graph, self._threads, self._memory_limit, allow_file_ops=True)
            if old is not None:
                session.copy_state_from(old)
            self._session = session
            return session

    def run(self, feeds: Iterable[tuple[str, Any]], fetches: Sequence[str], targets: Sequence[str],
            timeout_in_ms: int) -> list[Any]:
        _hooks.note_run(self._graph, self._watch)
        try:
            arrays = [(name, np.asarray(value)) for name, value in feeds]
            return self._current_session().run(
                [(name, array, _tensors.dtype_number(array.dtype)) for name, array in arrays],
                fetches, targets, timeout_in_ms or self._timeout_in_ms)
        except Error as error:
            raise self._as_tensorflow_error(error) from None

    def _as_tensorflow_error(self, error: Error) -> Exception:
        if error.code == ErrorCode.UNIMPLEMENTED and self._session is not None:
            return unimplemented(_with_other_missing_ops(error.message, self._session.graph))
        named = _NODE_IN_MESSAGE.search(error.message)
        node = self._find_node(named[1]) if named else None
        error_type = errors_impl.exception_type_from_error_code(int(error.code))
        result: Exception = error_type(node and node.node_def, node, error.message)
        return result

    def _find_node(self, name: str) -> Any:
        """For a node of a function's body, which Kiln names "call/node", this is the call."""
        while name:
            try:
                return self._graph.get_operation_by_name(name)
            except (KeyError, ValueError):
                name = name.rpartition("/")[0]
        return None

    def memory(self) -> int:
        session = self._session
        return session.memory() if session else 0

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            session, self._session = self._session, None
        if session is not None:
            session.close()
