"""Finding libkiln_c, and calling the functions of kiln/c.h."""
from __future__ import annotations

import ctypes
import functools
import os
import shutil
import sys
from ctypes import POINTER, c_char_p, c_int, c_int32, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any, Iterator

from ._errors import Error, ErrorCode

FILE_NAME = "libkiln_c.so.0"
MAX_RANK = 16


class CShape(ctypes.Structure):
    _fields_ = [("rank", c_int32), ("dims", c_int64 * MAX_RANK)]


class CNodeLine(ctypes.Structure):
    _fields_ = [("node", c_char_p), ("file", c_char_p), ("line", c_int)]


class CStepSpec(ctypes.Structure):
    _fields_ = [("feeds", POINTER(c_char_p)), ("feed_count", c_size_t),
                ("fetches", POINTER(c_char_p)), ("fetch_count", c_size_t),
                ("targets", POINTER(c_char_p)), ("target_count", c_size_t)]


WarningHandler = ctypes.CFUNCTYPE(None, c_void_p, c_char_p)

# A function's result, and then its arguments, as one letter each. "p" is a handle or any other
# pointer. A last "!" is the argument `error`: the function then raises Error instead.
_TYPES: dict[str, Any] = {"-": None, "p": c_void_p, "s": c_char_p, "i": c_int, "l": c_int64,
                          "z": c_size_t, "S": POINTER(CShape), "!": c_void_p}
_QUICK = {
    "free": "-p", "error_code": "ip", "error_message": "sp", "error_destroy": "-p",
    "names_count": "zp", "names_at": "spz", "names_destroy": "-p",
    "tensor_borrow": "pippz!", "tensor_create_strings": "ppppz!", "tensor_destroy": "-p",
    "tensor_dtype": "ip", "tensor_shape": "Sp", "tensor_data": "pp", "tensor_string": "ppzp",
    "tensor_count": "zp", "tensor_mutable_data": "pp!",
    "import_options_create": "p!", "import_options_destroy": "-p",
    "import_options_add_tag": "ips!", "import_options_set_assets_folder": "ips!",
    "session_options_create": "p!", "session_options_destroy": "-p",
    "session_options_set_threads": "-pi", "session_options_set_memory_limit": "-pz",
    "session_options_set_on_growth": "-pi", "session_options_set_allow_file_ops": "-pi",
    "run_options_create": "p!", "run_options_destroy": "-p", "run_options_set_timeout": "-pl",
}
# These may take long or wait for a lock, so they release the GIL. The others keep it, since getting
# it back from a busy thread takes milliseconds.
_SLOW = {
    "graph_create": "p!", "graph_destroy": "-p", "graph_finalize": "ipsi!",
    "graph_set_warning_handler": "ippp!", "graph_extend": "ipszpzsi!",
    "graph_tensor_info": "ipspp!", "graph_missing_ops": "pp!",
    "import_model": "ppspsi!", "model_destroy": "-p", "model_tensor": "pps!",
    "model_signatures": "pp!", "model_inputs": "pps!", "model_outputs": "pps!",
    "model_input": "ppss!", "model_output": "ppss!", "model_likely_inputs": "pp!",
    "model_likely_outputs": "pp!", "model_checkpoint": "pp!", "model_restore": "ipp!",
    "model_run_init_op": "ipp!", "model_saver": "pp!", "saver_restore": "ipps!",
    "saver_destroy": "-p",
    "session_create": "pppsi!", "session_close": "-p", "session_destroy": "-p",
    "session_run": "ippppp!", "session_memory": "ipp!", "session_copy_state": "ipp!",
}


def _likely_paths() -> Iterator[Path]:
    package = Path(__file__).resolve().parent
    yield package / FILE_NAME
    if (package.parent / "pyproject.toml").is_file():  # The package is used from a checkout.
        for build in ("build", "build-python"):
            yield package.parents[2] / build / FILE_NAME
    program = shutil.which("kiln")
    prefixes = [Path(program).resolve().parents[1]] if program else []
    prefixes += map(Path, filter(None, os.environ.get("CMAKE_PREFIX_PATH", "").split(os.pathsep)))
    for prefix in (*prefixes, Path(sys.prefix)):
        for folder in ("lib", "lib64", "lib/*-linux-*"):
            yield from prefix.glob(f"{folder}/{FILE_NAME}")


def find_library() -> str:
    """A path; or else the bare name, for the system's loader to look for."""
    if os.environ.get("KILN_LIBRARY"):
        return os.environ["KILN_LIBRARY"]
    return next((str(path) for path in _likely_paths() if path.is_file()), FILE_NAME)


class Library:
    """Has each function as an attribute, without the "kiln_" before its name."""

    def __init__(self, path: str) -> None:
        try:
            for loaded, functions in ((ctypes.PyDLL(path), _QUICK), (ctypes.CDLL(path), _SLOW)):
                for name, letters in functions.items():
                    function = loaded[f"kiln_{name}"]
                    function.restype = _TYPES[letters[0]]
                    function.argtypes = [_TYPES[letter] for letter in letters[1:]]
                    can_fail = letters.endswith("!")
                    setattr(self, name,
                            functools.partial(self._checked, function) if can_fail else function)
        except OSError as error:
            raise Error(ErrorCode.NOT_FOUND,
                        f"Kiln's library cannot be loaded: {error}\n  Install Kiln and put its "
                        "`kiln` program on the PATH, or set KILN_LIBRARY to the path of "
                        f"{FILE_NAME}.\n  `python -m kiln watch` works without it.") from None
        except AttributeError as error:
            raise Error(ErrorCode.FAILED_PRECONDITION,
                        f"This is not Kiln's library, or it is older than the package: {error}"
                        ) from None

    def __getattr__(self, name: str) -> Any:  # Tells a type checker that there are attributes.
        raise AttributeError(name)

    def _checked(self, function: Any, *args: Any) -> Any:
        error = c_void_p()
        result = function(*args, ctypes.byref(error))
        if not error:
            return result
        code, message = self.error_code(error), self.error_message(error)
        self.error_destroy(error)
        raise Error(ErrorCode(code), decode(message))

    def take_text(self, text: int) -> str:
        """Frees a string that the library returned."""
        value = ctypes.string_at(text)
        self.free(text)
        return os.fsdecode(value)

    def take_names(self, names: int) -> list[str]:
        """Frees a list that the library returned."""
        values = [self.names_at(names, i) for i in range(self.names_count(names))]
        self.names_destroy(names)
        return list(map(decode, values))


def decode(text: bytes) -> str:
    return text.decode(errors="replace")


@functools.lru_cache(maxsize=None)
def library() -> Library:
    return Library(find_library())


class Handle:
    """Owns a `kiln_KIND_t*`. ctypes takes the object where it wants the pointer."""

    _as_parameter_ = c_void_p()

    def __init__(self, kind: str, address: int) -> None:
        self._as_parameter_ = c_void_p(address)
        self._destroy = getattr(library(), f"{kind}_destroy")

    def __del__(self) -> None:
        # In a cycle, another object's __del__ may still use this one. The library refuses NULL.
        address, self._as_parameter_ = self._as_parameter_, type(self)._as_parameter_
        if address:
            self._destroy(address)
