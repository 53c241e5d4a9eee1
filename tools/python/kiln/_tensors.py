"""NumPy arrays as Kiln's tensors, and back."""
from __future__ import annotations

import ctypes
import functools
from typing import Any

import numpy as np

from ._errors import Error, ErrorCode
from ._library import MAX_RANK, CShape, Handle, library

STRING = 7
_SHARED_BYTES = 32 << 10  # A smaller result is quicker to copy than to share.
_NAMES = {1: "float32", 2: "float64", 3: "int32", 4: "uint8", 5: "int16", 6: "int8",
          STRING: "object", 8: "complex64", 9: "int64", 10: "bool", 14: "bfloat16", 17: "uint16",
          18: "complex128", 19: "float16", 22: "uint32", 23: "uint64"}
# NumPy has no such types. A result has the plain integers, as in TensorFlow.
_QUANTIZED = {11: "qint8", 12: "quint8", 13: "qint32", 15: "qint16", 16: "quint16"}
_NUMBERS = {name: number for number, name in {**_NAMES, **_QUANTIZED}.items()}


@functools.lru_cache(maxsize=None)
def numpy_dtype(number: int) -> Any:
    if number not in _NAMES and number not in _QUANTIZED:
        raise Error(ErrorCode.UNIMPLEMENTED, f"NumPy has no dtype for TensorFlow's dtype {number}")
    name = _NAMES.get(number) or _QUANTIZED[number][1:]
    try:
        return np.dtype(name)
    except TypeError:
        raise Error(ErrorCode.UNIMPLEMENTED,
                    f"NumPy has no dtype {name}; `import ml_dtypes` adds it") from None


@functools.lru_cache(maxsize=256)
def dtype_number(dtype: Any) -> int:
    """For the dtype of a feed from TensorFlow, where a quantized number is a one-field record."""
    name = dtype.names[0] if dtype.names else "object" if dtype.kind in "SU" else dtype.name
    if name not in _NUMBERS:
        raise Error(ErrorCode.UNIMPLEMENTED, f"Kiln cannot be fed a value of dtype {name}")
    return _NUMBERS[name]


def _as_bytes(element: object) -> bytes:
    if isinstance(element, str):
        return element.encode()
    if isinstance(element, (bytes, bytearray)):
        return bytes(element)
    raise Error(ErrorCode.INVALID_ARGUMENT,
                f"a string tensor holds str or bytes, not {type(element).__name__}")


def lend(array: Any, dtype: int) -> tuple[int, Any]:
    """A new tensor that reads the array's own memory, and what must live as long as it does.

    Strings are copied, and so is an array that is not in row-major order.
    """
    if array.ndim > MAX_RANK:
        raise Error(ErrorCode.INVALID_ARGUMENT,
                    f"an array has {array.ndim} dimensions, and the limit is {MAX_RANK}")
    shape = ctypes.byref(CShape(array.ndim, array.shape))
    if dtype == STRING:
        strings = [_as_bytes(element) for element in array.flat]
        return library().tensor_create_strings(
            shape, (ctypes.c_char_p * len(strings))(*strings),
            (ctypes.c_size_t * len(strings))(*map(len, strings)), len(strings)), None
    array = np.ascontiguousarray(array)
    return library().tensor_borrow(dtype, shape, array.ctypes.data, array.nbytes), array


def _string_at(tensor: Handle, index: int) -> bytes:
    length = ctypes.c_size_t()
    address = library().tensor_string(tensor, index, ctypes.byref(length))
    return ctypes.string_at(address, length.value) if length.value else b""


class _Memory:
    """Shows NumPy a tensor's bytes, and keeps the tensor for as long as an array uses them."""

    def __init__(self, tensor: Handle, size: int) -> None:
        self._tensor = tensor
        self.__array_interface__ = {"version": 3, "shape": (size,), "typestr": "|u1",
                                    "data": (library().tensor_mutable_data(tensor), False)}


def to_numpy(tensor: Handle) -> Any:
    """An array that the caller may write. A scalar is NumPy's, or `bytes`, as in TensorFlow."""
    kiln = library()
    shape, dtype = kiln.tensor_shape(tensor).contents, kiln.tensor_dtype(tensor)
    sizes, element = shape.dims[:shape.rank], numpy_dtype(dtype)
    count = kiln.tensor_count(tensor)
    if dtype == STRING:
        array = np.array([_string_at(tensor, i) for i in range(count)], object).reshape(sizes)
    elif count * element.itemsize >= _SHARED_BYTES:
        array = np.asarray(_Memory(tensor, count * element.itemsize)).view(element).reshape(sizes)
    else:
        array = np.empty(sizes, element)
        ctypes.memmove(array.ctypes.data, kiln.tensor_data(tensor), array.nbytes)
    return array if sizes else array[()]
