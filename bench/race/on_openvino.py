"""Runs a frozen graph in OpenVINO, in float32, through its C API.

The variable OPENVINO names the folder that holds lib/libopenvino_c.so.
"""
import ctypes
import math
import os
import sys
from pathlib import Path
from typing import Any, Sequence

import numpy as np

import check
import fixed_graph
from arrays import load_arrays
from case import Case, Step
from nets import Array


class Shape(ctypes.Structure):
    _fields_ = [("rank", ctypes.c_int64), ("dims", ctypes.POINTER(ctypes.c_int64))]


class Library:
    def __init__(self) -> None:
        root = os.environ.get("OPENVINO")
        files = sorted(Path(root, "lib").glob("libopenvino_c.so*")) if root else []
        if not files:
            sys.exit("set OPENVINO to the folder that holds lib/libopenvino_c.so")
        self.functions = ctypes.CDLL(str(files[0]))
        self.functions.ov_get_last_err_msg.restype = ctypes.c_char_p

    def call(self, function: str, *arguments: object) -> None:
        if getattr(self.functions, function)(*arguments) != 0:
            message = self.functions.ov_get_last_err_msg() or b""
            sys.exit(f"{function}: {' '.join(message.decode(errors='replace').split())}")

    def make(self, function: str, *arguments: object, properties: Sequence[bytes] = ()) -> Any:
        result = ctypes.c_void_p()
        self.call(function, *arguments, ctypes.byref(result), *properties)
        return result

    def view(self, request: Any, node: str, dtype: Any) -> Array:
        """The request's own buffer for a node's tensor."""
        tensor = self.make("ov_infer_request_get_tensor", request, f"{node}:0".encode())
        shape, size = Shape(), ctypes.c_size_t()
        # The C API refuses to give a scalar's shape, and leaves the rank at 0.
        self.functions.ov_tensor_get_shape(tensor, ctypes.byref(shape))
        self.call("ov_tensor_get_byte_size", tensor, ctypes.byref(size))
        dims = shape.dims[:shape.rank]
        if size.value != math.prod(dims) * dtype.itemsize:
            sys.exit(f"{node} is not {dtype}")
        data = (ctypes.c_char * size.value).from_address(self.make("ov_tensor_data", tensor).value)
        return np.frombuffer(memoryview(data), dtype).reshape(dims)


def convert(folder: Path, case: Case) -> None:
    if not (folder / fixed_graph.FILE).exists():
        fixed_graph.write(folder, case)


def load(name: str, folder: Path, case: Case, threads: int) -> Step:
    library = Library()
    core = library.make("ov_core_create")
    model = library.make("ov_core_read_model", core, bytes(folder / fixed_graph.FILE), None)
    properties = [b"INFERENCE_NUM_THREADS", b"%d" % threads, b"PERFORMANCE_HINT", b"LATENCY",
                  b"INFERENCE_PRECISION_HINT", b"f32"]
    compiled = library.make("ov_core_compile_model", core, model, b"CPU",
                            ctypes.c_size_t(len(properties)), properties=properties)
    request = library.make("ov_compiled_model_create_infer_request", compiled)
    for node, value in zip(fixed_graph.input_names(case), load_arrays(case.feeds, folder)):
        library.view(request, node, value.dtype)[...] = value
    library.call("ov_infer_request_infer", request)
    outputs = zip(fixed_graph.output_names(case), load_arrays(case.expected, folder))
    check.compare([library.view(request, node, want.dtype) for node, want in outputs], case, folder)
    infer = library.functions.ov_infer_request_infer
    return lambda: infer(request)
