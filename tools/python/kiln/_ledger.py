"""The nodes of one TensorFlow graph, in the order they were made, with their origins."""
from __future__ import annotations

import weakref
from typing import Any

from . import _stack


class Ledger:
    """Lives on its graph, so it keeps no graph alive."""

    def __init__(self, graph: Any) -> None:
        self.nodes: list[Any] = graph.get_operations()
        self._origins: dict[int, _stack.Origin] = {}  # By id(node).
        self._measured = 0
        self._bytes = 0
        self.trackers: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()
        self.mirror: Any = None  # The graph's copy in Kiln, once a session needs one.

    def add(self, node: Any, origin: _stack.Origin) -> None:
        self._origins[id(node)] = origin
        self.nodes.append(node)

    def origin(self, node: Any) -> _stack.Origin:
        return self._origins.get(id(node)) or _stack.from_traceback(node.traceback)

    def total_bytes(self) -> int:
        """The size of all nodes. Each is measured once, and only if this is asked for."""
        start, self._measured = self._measured, len(self.nodes)
        self._bytes += sum(map(bytes_of, self.nodes[start:self._measured]))
        return self._bytes


def bytes_of(node: Any) -> int:
    """The size of the node in a GraphDef, with the constant that it holds."""
    return int(node.node_def.ByteSize())


def find_ledger(graph: Any) -> Ledger | None:
    return getattr(graph, "_kiln_ledger", None)


def ledger_of(graph: Any) -> Ledger:
    ledger = find_ledger(graph)
    if ledger is None:
        with graph._lock:
            ledger = graph._kiln_ledger = find_ledger(graph) or Ledger(graph)
    return ledger
