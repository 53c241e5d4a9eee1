"""A TensorFlow graph's copy in Kiln, which all its sessions share and which takes only new nodes.

A node in Kiln never changes, and a branch or a loop is imported whole. TensorFlow has neither rule:
the gradient of a while loop, for one, adds a counter to the loop. When a program changes what has
been sent, the mirror starts a new graph, and each session moves its state over.
"""
from __future__ import annotations

import threading
from typing import Any, Iterable, Iterator

from tensorflow.core.framework import graph_pb2
from tensorflow.python.ops import control_flow_util

from . import _native
from ._ledger import Ledger, ledger_of

# A constant of this size is sent by itself, so that no GraphDef passes protobuf's limit of 2 GiB.
_LARGE_CONSTANT_BYTES = 1 << 20


def _names_of_callees(node_def: Any) -> Iterator[str]:
    """Whatever in the node may be a function's name."""
    yield node_def.op
    for value in node_def.attr.values():
        kind = value.WhichOneof("value")
        if kind == "func":
            yield value.func.name
        elif kind == "list":
            yield from (function.name for function in value.list.func)


def _called_functions(graph: Any, node_defs: Iterable[Any]) -> list[Any]:
    definitions: dict[str, Any] = {}
    pending = list(node_defs) if graph._functions else []
    while pending:
        for name in _names_of_callees(pending.pop()):
            if name not in definitions and name in graph._functions:
                definitions[name] = graph._functions[name].definition
                pending += definitions[name].node_def
    return list(definitions.values())


class Mirror:
    def __init__(self, graph: Any, ledger: Ledger) -> None:
        self._source, self._ledger = graph, ledger
        self._lock = threading.Lock()
        self._start_again()

    def _start_again(self) -> None:
        self._graph = _native.Graph()
        self._nodes_sent = 0
        self._last_id_sent = -1
        self._inside_control_flow: set[str] = set()  # Names of nodes that have been sent.
        self._is_stale = False

    def note_change(self, node: Any) -> None:
        if node._id <= self._last_id_sent:
            self._is_stale = True

    def up_to_date(self) -> _native.Graph:
        with self._lock:
            if self._is_stale or self._nodes_sent != len(self._ledger.nodes):
                self._catch_up()
            return self._graph

    def _catch_up(self) -> None:
        # The lock keeps out a thread that is half-way through adding nodes.
        with self._source._session_run_lock():
            nodes = self._ledger.nodes[self._nodes_sent:]
            if self._is_stale or self._reach_into_control_flow(nodes):
                self._start_again()
                nodes = self._ledger.nodes[:]
            try:
                self._send(nodes)
            except BaseException:
                self._is_stale = True  # Some of the nodes may have arrived.
                raise
        self._nodes_sent += len(nodes)
        self._last_id_sent = max(node._id for node in nodes)
        self._inside_control_flow.update(
            node.name for node in nodes if control_flow_util.GetOutputContext(node) is not None)

    def _reach_into_control_flow(self, nodes: list[Any]) -> bool:
        return bool(self._inside_control_flow) and any(
            source.name in self._inside_control_flow for node in nodes
            for source in (*(tensor.op for tensor in node.inputs), *node.control_inputs))

    def _send(self, nodes: list[Any]) -> None:
        others = []
        for node in nodes:
            node_def = node.node_def
            if (node_def.op == "Const" and not node_def.input
                    and node_def.ByteSize() >= _LARGE_CONSTANT_BYTES):
                self._send_piece([(node, node_def)])
            else:
                others.append((node, node_def))
        self._send_piece(others)

    def _send_piece(self, nodes: list[tuple[Any, Any]]) -> None:
        piece = graph_pb2.GraphDef(versions=self._source.graph_def_versions)
        piece.node.extend(node_def for _, node_def in nodes)
        piece.library.function.extend(_called_functions(self._source, piece.node))
        if nodes:
            self._graph.extend(piece.SerializeToString(),
                               [(node.name, self._ledger.origin(node).stack) for node, _ in nodes])


def mirror_of(graph: Any) -> Mirror:
    ledger = ledger_of(graph)
    if ledger.mirror is None:
        ledger.mirror = Mirror(graph, ledger)
    mirror: Mirror = ledger.mirror
    return mirror
