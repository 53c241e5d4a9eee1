"""Runs a TensorFlow script, unchanged, on one core and for a limited time.

usage: capped.py SECONDS SCRIPT [ARGUMENT...]
"""
import importlib
import os
import runpy
import signal
import sys


def main() -> None:
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    seconds, sys.argv = float(sys.argv[1]), sys.argv[2:]
    # TensorFlow and Kiln both size their thread pools by the cores that the process may use.
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    importlib.import_module("tensorflow.compat.v1")  # It takes seconds, which must not count.
    signal.signal(signal.SIGALRM, lambda number, frame: sys.exit())
    # The alarm repeats, because Python drops an exception that is raised in a destructor.
    signal.setitimer(signal.ITIMER_REAL, seconds, 1)
    try:
        runpy.run_path(sys.argv[0], run_name="__main__")
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


if __name__ == "__main__":
    main()
