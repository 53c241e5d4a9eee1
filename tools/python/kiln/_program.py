"""Running a script or a module in this process, as `python` itself would."""
from __future__ import annotations

import os
import runpy
import sys
import threading
from types import TracebackType

_INTERRUPTED = 130  # The shell's status for Ctrl-C.


def _without_own_frames(traceback: TracebackType | None) -> TracebackType | None:
    while traceback and traceback.tb_frame.f_globals.get("__name__") in (__name__, "runpy"):
        traceback = traceback.tb_next
    return traceback


def run_program(target: str, arguments: list[str], is_module: bool) -> int:
    """Returns the exit status. An exception is printed as the interpreter would print it."""
    sys.argv = [target, *arguments]
    try:
        if is_module:
            runpy.run_module(target, run_name="__main__", alter_sys=True)
        else:
            # `python -m` has put the current folder here, where a script expects its own.
            if sys.path[0] in ("", os.getcwd()):
                del sys.path[0]
            sys.path.insert(0, os.path.dirname(os.path.realpath(target)))
            runpy.run_path(target, run_name="__main__")
        return 0
    except SystemExit as stop:
        if stop.code is None or isinstance(stop.code, int):
            return stop.code or 0
        print(stop.code, file=sys.stderr)
        return 1
    except BaseException as error:
        error = error.with_traceback(_without_own_frames(error.__traceback__))
        sys.excepthook(type(error), error, error.__traceback__)
        return _INTERRUPTED if isinstance(error, KeyboardInterrupt) else 1
    finally:
        # The program has not ended until its threads have. The interpreter waits in this way.
        threading._shutdown()  # type: ignore[attr-defined]
