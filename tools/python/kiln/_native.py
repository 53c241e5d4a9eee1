"""Kiln's graphs and sessions, as Python objects that free their handles."""
from __future__ import annotations

import ctypes
import functools
import os
import sys
from ctypes import c_char_p, c_void_p
from typing import Any, Sequence, Tuple

from . import _stack, _tensors
from ._errors import Error
from ._library import CNodeLine, CShape, CStepSpec, Handle, WarningHandler, decode, library

_GROWTH_ALLOW = 2
Feed = Tuple[str, Any, int]  # A tensor's name, its array, and Kiln's number for the dtype.


def _print_warning(context: object, message: bytes) -> None:
    print(f"kiln: warning: {decode(message)}", file=sys.stderr)


_WARNING_HANDLER = WarningHandler(_print_warning)  # A notebook shows only Python's sys.stderr.


def file_and_line(stack: _stack.Stack | None = None) -> tuple[bytes, int]:
    """The C API's arguments `file` and `line`; by default for the user's present line."""
    stack = _stack.capture().stack if stack is None else stack
    return (os.fsencode(stack[0].file), stack[0].line) if stack else (b"", 0)


class Graph(Handle):
    def __init__(self) -> None:
        super().__init__("graph", library().graph_create())
        library().graph_set_warning_handler(self, _WARNING_HANDLER, None)

    def extend(self, graph_def: bytes, lines: Sequence[tuple[str, _stack.Stack]]) -> None:
        table = (CNodeLine * len(lines))(*(CNodeLine(node.encode(), *file_and_line(stack))
                                           for node, stack in lines))
        library().graph_extend(self, graph_def, len(graph_def), table, len(table), None, 0)

    def missing_ops(self) -> list[str]:
        return library().take_names(library().graph_missing_ops(self))

    def describe(self, tensor: str) -> tuple[int, tuple[int | None, ...] | None]:
        """The number of the tensor's dtype, and its shape, with None for what is unknown."""
        dtype, shape = ctypes.c_int32(), CShape()
        library().graph_tensor_info(self, tensor.encode(), ctypes.byref(dtype), ctypes.byref(shape))
        sizes = tuple(size if size >= 0 else None for size in shape.dims[:shape.rank])
        return dtype.value, sizes if shape.rank >= 0 else None


@functools.lru_cache(maxsize=256)
def _step_spec(*lists: tuple[str, ...]) -> Any:
    """For the names of the feeds, the fetches and the targets."""
    fields: list[Any] = []
    for names in lists:
        fields += [(c_char_p * len(names))(*[name.encode() for name in names]), len(names)]
    return ctypes.byref(CStepSpec(*fields))


class Session(Handle):
    def __init__(self, graph: Graph, threads: int, memory_limit: int, allow_file_ops: bool) -> None:
        if memory_limit < 0:
            raise ValueError(f"memory_limit cannot be {memory_limit}")
        kiln = library()
        options = Handle("session_options", kiln.session_options_create())
        kiln.session_options_set_threads(options, threads)
        kiln.session_options_set_memory_limit(options, memory_limit)
        kiln.session_options_set_allow_file_ops(options, allow_file_ops)
        # A watch warns instead, with Python's callers and cures.
        kiln.session_options_set_on_growth(options, _GROWTH_ALLOW)
        super().__init__("session", kiln.session_create(graph, options, *file_and_line()))
        self.graph = graph

    def run(self, feeds: Sequence[Feed], fetches: Sequence[str], targets: Sequence[str] = (),
            timeout_in_ms: int = 0) -> list[Any]:
        kiln = library()
        options = None
        if timeout_in_ms > 0:
            options = Handle("run_options", kiln.run_options_create())
            kiln.run_options_set_timeout(options, timeout_in_ms)
        spec = _step_spec(tuple([feed[0] for feed in feeds]), tuple(fetches), tuple(targets))
        tensors: Any = (c_void_p * len(feeds))()
        results: Any = (c_void_p * len(fetches))()
        lent_arrays = []
        try:
            for index, (name, array, dtype) in enumerate(feeds):
                try:
                    tensors[index], lent = _tensors.lend(array, dtype)
                except Error as error:
                    raise Error(error.code, f"the feed for {name!r}: {error}") from None
                lent_arrays.append(lent)
            kiln.session_run(self, spec, tensors, results, options)
            owned = [Handle("tensor", result) for result in results]
        finally:
            for tensor in tensors:
                kiln.tensor_destroy(tensor)
        return list(map(_tensors.to_numpy, owned))

    def memory(self) -> int:
        size = ctypes.c_size_t()
        library().session_memory(self, ctypes.byref(size))
        return size.value

    def close(self) -> None:
        library().session_close(self)

    def copy_state_from(self, other: Session) -> None:
        """Takes the variables, tables and random streams of the nodes with the same names."""
        library().session_copy_state(other, self)
