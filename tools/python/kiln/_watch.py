"""A watch: follows every graph of the program, and warns, fails or reports when one leaks."""
from __future__ import annotations

import contextlib
import math
import numbers
import os
import sys
import threading
import time
from pathlib import Path
from typing import Any, Iterable, NoReturn

from . import _chart, _hooks
from ._errors import GraphGrowthError
from ._growth import Site, Tracker, by_site
from ._ledger import Ledger, bytes_of, ledger_of
from ._report import Leak, Report, count, describe, format_bytes
from ._samples import Samples
from ._stack import Stack, place_of

_LARGEST_SITES_SHOWN = 5
_SECONDS_BETWEEN_DRAFTS = 60


def say(message: str) -> None:
    print(f"kiln: {message}", file=sys.stderr, flush=True)


def _output_path(path: str | os.PathLike[str] | None) -> Path | None:
    """Absolute, as the program may change its folder; and checked now rather than hours later."""
    if path is None:
        return None
    absolute = Path(path).absolute()
    if absolute.is_dir():
        raise IsADirectoryError(f"cannot write {path}: it is a folder")
    if not absolute.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {absolute.parent}")
    return absolute


def _largest_first(sites: Iterable[Site]) -> list[Leak]:
    return sorted((site.as_leak() for site in sites), key=lambda leak: -leak.bytes)


class Watch:
    """What watch() returns. It watches all threads, from `__enter__` to `__exit__`."""

    def __init__(self, *, fail: bool = False, max_nodes: int | None = None,
                 max_bytes: int | None = None, json: str | os.PathLike[str] | None = None,
                 chart: str | os.PathLike[str] | None = None) -> None:
        for name, budget in (("max_nodes", max_nodes), ("max_bytes", max_bytes)):
            if budget is not None and not isinstance(budget, numbers.Real):
                raise TypeError(f"{name} is a number, not {budget!r}")
        self._fail, self._max_nodes, self._max_bytes = fail, max_nodes, max_bytes
        self._json, self._chart = _output_path(json), _output_path(chart)
        if self._chart and self._chart.suffix.lower() != ".svg":
            raise ValueError(f"the chart is an SVG, so its name must end in .svg: {chart}")
        self._samples = Samples() if json or chart else None
        self._lock = threading.RLock()
        self._key = object()  # Marks a graph as judged, without keeping the watch alive.
        self._start = time.monotonic()
        self._end: float | None = None
        self._process: int | None = None
        self._runs = 0
        self._next_draft = math.inf
        self._leaks: dict[Stack, Site] = {}
        self._suspects: dict[Stack, Site] = {}
        self._failure: str | None = None

    def __enter__(self) -> Watch:
        if self._process is not None:
            raise RuntimeError("a watch can be entered only once; call kiln.watch() again")
        self._process, self._start = os.getpid(), time.monotonic()
        _hooks.add_observer(self)
        return self

    def __exit__(self, error_type: type[BaseException] | None, *details: object) -> None:
        _hooks.remove_observer(self)
        if os.getpid() != self._process:  # A forked child leaves the report to its parent.
            return
        with self._lock:
            self._end = time.monotonic()
            report = self.report()
            if report.leaks and self._failure is None:
                say(f"warning: {report}")
            self._write_files(report)
        if self._failure is not None and error_type is None:  # The program caught the first one.
            self._stop(self._failure)

    @property
    def leaks(self) -> list[Leak]:
        """The leaks so far, the most bytes first."""
        return self.report().leaks

    def report(self) -> Report:
        """What has been found so far."""
        with self._lock:
            suspects = [site for stack, site in self._suspects.items() if stack not in self._leaks]
            return Report(runs=self._runs, seconds=(self._end or time.monotonic()) - self._start,
                          leaks=_largest_first(self._leaks.values()),
                          suspects=_largest_first(suspects) if self._leaks else [],
                          samples=list(self._samples.taken) if self._samples else [])

    def _write_files(self, report: Report) -> None:
        if self._json:
            self._json.write_text(report.to_json(), encoding="utf-8")
        if self._chart:
            self._chart.write_text(_chart.to_svg(report), encoding="utf-8")

    def _write_draft(self) -> None:
        """A leaking program is often killed, and then there is no end at which to write."""
        self._next_draft = time.monotonic() + _SECONDS_BETWEEN_DRAFTS
        paths = filter(None, (self._json, self._chart))
        # A pipe, or /dev/stdout, would get each draft after the last instead of in its place.
        if os.getpid() == self._process and not any(
                path.is_symlink() or path.is_fifo() or path.is_char_device() for path in paths):
            with contextlib.suppress(OSError):  # The write at the end reports it.
                self._write_files(self.report())

    def _node_added(self, ledger: Ledger) -> None:
        if self not in ledger.trackers:
            ledger.trackers[self] = Tracker(len(ledger.nodes) - 1)
        if self._max_nodes is not None and len(ledger.nodes) > self._max_nodes:
            self._pass_budget(ledger, count(self._max_nodes, "node"))
        if self._max_bytes is not None:
            with self._lock:
                if ledger.total_bytes() > self._max_bytes:
                    self._pass_budget(ledger, format_bytes(self._max_bytes))

    def _run_starts(self, graph: Any) -> None:
        ledger = ledger_of(graph)
        with self._lock:
            self._runs += 1
            if self._samples:
                self._samples.note_run(self._runs, time.monotonic() - self._start, ledger)
            else:
                graph._kiln_judged_by = self._key  # First, as a thread may add a node meanwhile.
            tracker = ledger.trackers.get(self)
            if tracker is None:
                ledger.trackers[self] = Tracker(len(ledger.nodes))
            elif tracker.nodes_seen != len(ledger.nodes):
                self._judge(tracker.note_run(ledger))
                if time.monotonic() >= self._next_draft:
                    self._write_draft()
            if self._failure is not None:
                graph._kiln_judged_by = None
                self._stop(self._failure)

    def _judge(self, sites: list[Site]) -> None:
        found = [site for site in sites if site.leaks() and site.stack not in self._leaks]
        for site in sites:
            if site.repeats < 2:
                continue
            # A line may leak in several graphs. It is reported once, with its worst.
            known = self._leaks if site.leaks() else self._suspects
            if site.bytes >= known.get(site.stack, site).bytes:
                known[site.stack] = site
        if not found:
            return
        self._next_draft = -math.inf
        message = f"The graph keeps growing between runs.\n{describe(_largest_first(found))}"
        if self._fail:
            self._failure = self._failure or message
        else:
            say(f"warning: {message}\n  Graph.finalize() before the loop makes this an error.")

    def _pass_budget(self, ledger: Ledger, budget: str) -> NoReturn:
        if self._failure is None:
            sizes = [(sum(map(bytes_of, nodes)), len(nodes), stack)
                     for stack, nodes in by_site(ledger.nodes, ledger).items()]
            by_bytes = self._max_nodes is None or len(ledger.nodes) <= self._max_nodes
            sizes.sort(key=lambda size: size[0] if by_bytes else size[1], reverse=True)
            self._failure = f"The graph has passed its budget of {budget}." + "".join(
                f"\n{format_bytes(size):>12}{count(nodes, 'node'):>15}  "
                f"{', called from '.join(map(place_of, stack)) or 'an unknown line'}"
                for size, nodes, stack in sizes[:_LARGEST_SITES_SHOWN])
        self._stop(self._failure)

    def _stop(self, message: str) -> NoReturn:
        raise GraphGrowthError(message, self.report())


def watch(*, fail: bool = False, max_nodes: int | None = None, max_bytes: int | None = None,
          json: str | os.PathLike[str] | None = None,
          chart: str | os.PathLike[str] | None = None) -> Watch:
    """A context manager that names each line which keeps adding nodes between a session's runs.

    It warns on standard error as it finds one, and reports again at the end. It may be entered
    before TensorFlow is imported.

    fail: raise GraphGrowthError from the run that shows a leak, instead of warning.
    max_nodes, max_bytes: raise it from the line that takes any graph past this size.
    json, chart: the files for the report and for an SVG of nodes and memory. They are written at
        the end and, in case the program is killed, at a leak and each minute while it grows.
    """
    return Watch(fail=fail, max_nodes=max_nodes, max_bytes=max_bytes, json=json, chart=chart)
