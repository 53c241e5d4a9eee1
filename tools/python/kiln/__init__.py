"""Finds the leak in a TensorFlow 1 program, and runs its sessions and model files on Kiln.

    python -m kiln watch train.py    # names the lines that make the graph grow
    python -m kiln run train.py      # also runs every tf.Session on Kiln
    kiln.load("model.pb")(images)    # needs no TensorFlow

Importing this package imports neither TensorFlow nor NumPy, and loads no compiled code.
"""
from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from ._errors import Error, ErrorCode, GraphGrowthError
from ._report import Leak, Report, Sample
from ._stack import Frame
from ._watch import Watch, watch

if TYPE_CHECKING:
    from ._model import Model, TensorInfo, load
    from ._session import InteractiveSession, Session
    from ._takeover import run_sessions

__version__ = "0.1.0"
__all__ = ["Error", "ErrorCode", "Frame", "GraphGrowthError", "InteractiveSession", "Leak", "Model",
           "Report", "Sample", "Session", "TensorInfo", "Watch", "load", "run_sessions", "watch"]

_IMPORTED_ON_USE = {"Model": "_model", "TensorInfo": "_model", "load": "_model",
                    "InteractiveSession": "_session", "Session": "_session",
                    "run_sessions": "_takeover"}


def __getattr__(name: str) -> Any:
    if name not in _IMPORTED_ON_USE:
        raise AttributeError(f"module 'kiln' has no attribute {name!r}")
    return getattr(importlib.import_module(f".{_IMPORTED_ON_USE[name]}", __name__), name)
