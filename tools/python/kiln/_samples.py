"""The size of the graph and of the process over a program's runs, in bounded memory."""
from __future__ import annotations

import mmap

from ._ledger import Ledger
from ._report import Sample

_MOST_SAMPLES = 1000


def resident_bytes() -> int | None:
    try:
        with open("/proc/self/statm", "rb") as statm:
            return int(statm.read().split()[1]) * mmap.PAGESIZE
    except OSError:
        return None


class Samples:
    """Evenly spaced: when there are too many, every second one goes and the spacing doubles."""

    def __init__(self) -> None:
        self.taken: list[Sample] = []
        self._spacing = 1

    def note_run(self, run: int, seconds: float, ledger: Ledger) -> None:
        if (run - 1) % self._spacing:
            return
        self.taken.append(
            Sample(run, seconds, len(ledger.nodes), ledger.total_bytes(), resident_bytes()))
        if len(self.taken) > _MOST_SAMPLES:
            self.taken = self.taken[::2]
            self._spacing *= 2
