"""What a watch found, as values, as text and as JSON."""
from __future__ import annotations

import dataclasses
import json
import linecache
import textwrap
from typing import Any, Sequence

from ._stack import Frame, place_of

_OPS_NAMED = 3


@dataclasses.dataclass(frozen=True)
class Leak:
    """A line that keeps adding nodes, when it is reached through these callers."""

    pattern: str
    file: str
    line: int
    function: str
    callers: list[Frame]  # In the user's code, the innermost first.
    library: Frame | None  # The line of an installed package that made the nodes, if one did.
    iterations: int
    nodes: int
    bytes: int  # Their size in a GraphDef. TensorFlow keeps several copies.
    nodes_per_iteration: float
    bytes_per_iteration: float
    ops: dict[str, int]  # How many of each, the most frequent first.
    cure: str


@dataclasses.dataclass(frozen=True)
class Sample:
    """The graph that was about to be run, and the process, at the start of one run."""

    run: int
    seconds: float
    nodes: int
    bytes: int
    resident_bytes: int | None  # None on a system without /proc.


@dataclasses.dataclass(frozen=True)
class Report:
    """All that a watch has found. `str()` gives its text."""

    runs: int
    seconds: float
    leaks: list[Leak]  # The most bytes first.
    # In a program that leaks, the lines that have repeated too, but not yet often enough to tell.
    suspects: list[Leak]
    samples: list[Sample]  # Taken only for a watch that writes JSON or a chart.

    def to_json(self) -> str:
        def leak_as_dict(leak: Leak) -> dict[str, Any]:
            return {**vars(leak), "callers": [caller._asdict() for caller in leak.callers],
                    "library": leak.library._asdict() if leak.library else None}

        return json.dumps({**vars(self), "leaks": list(map(leak_as_dict, self.leaks)),
                           "suspects": list(map(leak_as_dict, self.suspects)),
                           "samples": list(map(vars, self.samples))}, indent=1) + "\n"

    def __str__(self) -> str:
        if not self.leaks:
            return f"No leak in {count(self.runs, 'run')}."
        nodes, size = sum(leak.nodes for leak in self.leaks), sum(leak.bytes for leak in self.leaks)
        text = (f"The graph keeps growing: it gained {count(nodes, 'node')} ({format_bytes(size)}) "
                f"in {count(self.runs, 'run')}.\n{describe(self.leaks)}")
        if self.suspects:
            text += f"\nThese lines may leak too, more slowly:\n{describe(self.suspects)}"
        return text


def count(number: float, noun: str) -> str:
    return f"{number:,.1f}".replace(".0", "") + f" {noun}{'' if number == 1 else 's'}"


def format_bytes(size: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if size < 1024:
            break
        size /= 1024
    else:
        unit = "TiB"
    return f"{size:.0f} B" if unit == "B" else f"{size:.1f} {unit}"


def _with_source(words: str, frame: Frame) -> str:
    source = linecache.getline(frame.file, frame.line).strip()
    return f"{words}\n      {source}" if source else words


def _describe_line(leak: Leak) -> list[str]:
    line = Frame(leak.file, leak.line, leak.function)
    ops = ", ".join(list(leak.ops)[:_OPS_NAMED] + ["..."] * (len(leak.ops) > _OPS_NAMED))
    parts = [_with_source(
        f"  {place_of(line)} adds {count(leak.nodes_per_iteration, 'node')} ({ops}; "
        f"{format_bytes(leak.bytes_per_iteration)}) each time, {leak.iterations:,} times so far",
        line)]
    if leak.library:
        parts.append(f"    inside {leak.library.function}() at {place_of(leak.library)}")
    return parts + [_with_source(f"    called from {place_of(caller)}", caller)
                    for caller in leak.callers]


def describe(leaks: Sequence[Leak]) -> str:
    """The lines in the order given, but with those of one pattern together, above their cure."""
    lines = []
    for cure in dict.fromkeys(leak.cure for leak in leaks):
        lines += [part for leak in leaks if leak.cure == cure for part in _describe_line(leak)]
        lines += textwrap.wrap(cure, 100, initial_indent="  ", subsequent_indent="  ",
                               break_on_hyphens=False)
    return "\n".join(lines)
