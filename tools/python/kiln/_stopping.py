"""The watch of `python -m kiln`, which ends the whole program when it fails."""
from __future__ import annotations

import os
import select
import socket
import sys
import threading
import time
from typing import Any, NoReturn

from ._watch import Watch, say

GROWTH_STATUS = 3  # Apart from 1, for a program that fails, and 2, for a wrong command line.
_SECONDS_TO_CLEAN_UP = 5


class ProgramWatch(Watch):
    """Stops with SystemExit, which the program's `except Exception` does not catch.

    That ends only one thread or forked worker, and the others may wait for it for ever. So a
    guard thread ends the process, if it has not ended by itself a few seconds later.
    """

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        # Forked workers share these. Nothing is ever read, so one byte marks the stop for all.
        self._alarm, self._bell = socket.socketpair()
        if self._fail or self._max_nodes is not None or self._max_bytes is not None:
            threading.Thread(target=self._guard, name="kiln", daemon=True).start()

    def has_stopped(self, timeout: float | None = 0) -> bool:
        return bool(select.select([self._bell], [], [], timeout)[0])

    def _stop(self, message: str) -> NoReturn:
        if not self.has_stopped():
            say(f"error: {message}")
            self._alarm.send(b"!")
        raise SystemExit(GROWTH_STATUS)

    def _guard(self) -> None:
        self.has_stopped(timeout=None)
        time.sleep(_SECONDS_TO_CLEAN_UP)
        import multiprocessing  # Not sooner: its import takes note of which module is __main__.
        try:
            with self._lock:
                if self._end is None:
                    self._write_files(self.report())
            for worker in multiprocessing.active_children():
                worker.terminate()
            sys.stdout.flush()
        finally:
            os._exit(GROWTH_STATUS)
