"""Running a script or a module in this process, as `python` itself would."""
from __future__ import annotations

import atexit
import builtins
import contextlib
import os
import pkgutil
import runpy
import sys
import threading
from importlib.machinery import SourceFileLoader, SourcelessFileLoader
from types import ModuleType, TracebackType

_INTERRUPTED = 130  # The shell's status for Ctrl-C.


def _without_own_frames(traceback: TracebackType | None) -> TracebackType | None:
    while traceback and traceback.tb_frame.f_globals.get("__name__") in (__name__, "runpy"):
        traceback = traceback.tb_next
    return traceback


def _run_as_main(target: str, is_module: bool) -> None:
    # runpy's public functions put the old __main__ back when they return, but the program's threads
    # and exit handlers still need theirs: pickle looks classes up in it.
    main = sys.modules["__main__"] = ModuleType("__main__")
    vars(main)["__builtins__"] = builtins
    run_module = runpy._run_module_as_main  # type: ignore[attr-defined]
    if is_module:
        run_module(target)
        return
    # `python -m` has put the current folder here, where a script expects its own.
    if sys.path[0] in ("", os.getcwd()):
        del sys.path[0]
    path = os.path.join(os.getcwd(), target) if sys.version_info >= (3, 9) else target
    if pkgutil.get_importer(path) is not None:  # A folder or a zip file, with a __main__.py.
        sys.path.insert(0, path)
        run_module("__main__", alter_argv=False)
        return
    sys.path.insert(0, os.path.dirname(os.path.realpath(path)))
    is_compiled = path.endswith(".pyc")
    loader = (SourcelessFileLoader if is_compiled else SourceFileLoader)("__main__", path)
    vars(main).update(__file__=path, __cached__=None, __loader__=loader)
    code = (loader.get_code("__main__") if is_compiled
            else compile(loader.get_data(path), path, "exec", dont_inherit=True))
    exec(code or "", vars(main))


def run_program(target: str, arguments: list[str], is_module: bool) -> int:
    """Returns the exit status. An exception is printed as the interpreter would print it."""
    sys.argv = [target, *arguments]
    try:
        _run_as_main(target, is_module)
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
        # The program has not ended until its threads and exit handlers have. These two calls are
        # the interpreter's own last steps.
        threading._shutdown()  # type: ignore[attr-defined]
        with contextlib.suppress(Exception, SystemExit):  # Python 3.7 prints it, then raises it.
            atexit._run_exitfuncs()
