"""Which lines of the user's code are making a node, as opposed to TensorFlow's own."""
from __future__ import annotations

import os
import sys
import sysconfig
from types import FrameType
from typing import Any, Dict, Iterable, NamedTuple, Optional, Tuple


class Frame(NamedTuple):
    """A line of Python."""

    file: str
    line: int
    function: str


Stack = Tuple[Frame, ...]  # The innermost call first.


class Origin(NamedTuple):
    """Where a node was made."""

    stack: Stack
    library: Optional[Frame]  # The line of an installed package that made it for the user's code.
    pattern: Optional[str]  # Set if the call into TensorFlow shows what kind of leak it would be.


# Whose a file is. HIDDEN is TensorFlow, Python's own library and this package.
_HIDDEN, _INSTALLED, _USER = range(3)
_PATTERN_OF_FUNCTION = {"_add_new_tf_operations": "import", "_GradientsHelper": "gradient",
                        "apply_gradients": "gradient", "variables_initializer": "initializer",
                        "_initialize_variables": "model"}  # Keras calls it only for new variables.
_START_FOLDER = os.getcwd()  # Code has relative paths from here, even after the program moves.


def _is_within(path: str, folder: str) -> bool:
    return path.startswith(os.path.join(os.path.realpath(folder), ""))


def _absolute(file: str) -> str:
    return file if file.startswith("<") else os.path.normpath(os.path.join(_START_FOLDER, file))


class _Owners(Dict[str, int]):
    """Whose each file is, worked out when it is first seen."""

    def __missing__(self, file: str) -> int:
        path = os.path.realpath(_absolute(file))
        packages = (sys.modules.get(name) for name in
                    ("kiln", "tensorflow", "tensorflow_core", "tensorflow_estimator", "wrapt"))
        hidden = [os.path.dirname(getattr(package, "__file__", None) or "") for package in packages]
        if file.startswith("<frozen") or any(_is_within(path, top) for top in hidden if top):
            owner = _HIDDEN
        elif ({"site-packages", "dist-packages"}.intersection(path.split(os.sep))
              or _is_within(path, sysconfig.get_path("scripts"))):
            owner = _INSTALLED
        else:
            owner = _HIDDEN if _is_within(path, sysconfig.get_path("stdlib")) else _USER
        self[file] = owner
        return owner


_owners = _Owners()
_origins: dict[object, Origin] = {}


def capture() -> Origin:
    """The origin of a node that is made now. This runs for every node, so it only walks the frames.

    Equal origins are one object.
    """
    user: list[tuple[str, int, str]] = []
    installed: list[tuple[str, int, str]] = []
    pattern = None
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        code = frame.f_code
        owner = _owners[code.co_filename]
        if owner == _USER:
            user.append((code.co_filename, frame.f_lineno, code.co_name))
        elif user:
            pass
        elif owner == _INSTALLED:
            installed.append((code.co_filename, frame.f_lineno, code.co_name))
        elif code.co_name in _PATTERN_OF_FUNCTION:
            pattern = _PATTERN_OF_FUNCTION[code.co_name]
        frame = frame.f_back
    return _intern(user, installed, pattern)


def from_traceback(traceback: Iterable[Any] | None) -> Origin:
    """The origin of a node that was made before it was watched, from TensorFlow's own record."""
    frames = [(entry[0], entry[1], entry[2]) for entry in traceback or ()][::-1]
    return _intern([frame for frame in frames if _owners[frame[0]] == _USER],
                   [frame for frame in frames if _owners[frame[0]] == _INSTALLED], None)


def _intern(user: list[tuple[str, int, str]], installed: list[tuple[str, int, str]],
            pattern: str | None) -> Origin:
    # A program that is itself installed has no other lines to name.
    library = installed[0] if user and installed else None
    key = (library, pattern, *(user or installed))
    origin = _origins.get(key)
    if origin is None:
        # A line counts once, though a recursion or a comprehension gives it several frames.
        stack = {entry[:2]: entry for entry in user or installed}.values()
        origin = _origins[key] = Origin(tuple(map(_as_frame, stack)),
                                        _as_frame(library) if library else None, pattern)
    return origin


def _as_frame(entry: tuple[str, int, str]) -> Frame:
    return Frame(_absolute(entry[0]), entry[1] or 0, entry[2])


def call_path() -> int:
    """A hash of every call in progress, which tells two runs in one line or library call apart."""
    calls: dict[object, None] = {}
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        calls[frame.f_code.co_filename, frame.f_code.co_firstlineno, frame.f_lasti] = None
        frame = frame.f_back
    return hash(tuple(calls))


def place_of(frame: Frame) -> str:
    """FILE:LINE, from the folder in which the program started if the file lies below it."""
    start = os.path.join(_START_FOLDER, "")
    return f"{frame.file[len(start):] if frame.file.startswith(start) else frame.file}:{frame.line}"
