"""Tells a leak from a model that is built in stages.

A *site* is a line of the user's code with its callers, so a helper that is called from two places
is two sites. A site *grows* the graph when it adds nodes between two runs: a line that adds a
thousand nodes before one run has grown it once. Only a leak grows it again and again.

A loop that loads each of fifty variables grows it fifty times too, but must end, as each pass works
on a node that the site has not used in that way before. A growth with no such use is a *repeat*.
"""
from __future__ import annotations

import contextlib
import re
from collections import Counter
from typing import Any, Iterable, Tuple

from . import _patterns, _stack
from ._ledger import Ledger, bytes_of
from ._report import Leak

GROWTHS_BEFORE_WARNING = 8
# A large leak may fill the memory before its eighth time. So four repeats are enough for a site
# that has added this much; the lower limit is for one that makes constants of arrays.
LARGE_REPEATS, LARGE_BYTES, LARGE_CONSTANT_BYTES = 4, 256 << 20, 16 << 20
# No program means to import the same model under the same names so often.
SAME_IMPORTS = 3

_Use = Tuple[int, str]  # A node's id, and the type of an op that takes it as an input.


def _was_renamed(node: Any) -> bool:
    """Whether TensorFlow gave it a suffix since its name was taken: "x_1", or "import_1/x"."""
    for suffix in re.finditer(r"_\d+(?=/|$)", node.name):
        with contextlib.suppress(KeyError):
            node.graph.get_operation_by_name(node.name[:suffix.start()] + node.name[suffix.end():])
            return True
    return False


def _hash_of_model(nodes: list[Any]) -> int:
    """Tells the members of an ensemble apart, by the weights in their largest constant."""
    largest = max((node for node in nodes if node.type == "Const"), key=bytes_of, default=None)
    return hash((len(nodes), largest and largest.get_attr("value").SerializeToString()))


class Site:
    """What one site has added to one graph. It holds no node, so it may outlive the graph."""

    def __init__(self, stack: _stack.Stack, first_id: int) -> None:
        self.stack = stack
        self.nodes = 0
        self.bytes = 0
        self._first_id = first_id
        self._ops: Counter[str] = Counter()
        self._patterns: Counter[str] = Counter()  # How many growths fit each.
        self._library: _stack.Frame | None = None
        self._uses: set[_Use] = set()  # Of nodes that are older than the site.
        # One call, such as Keras's fit(), may build and run in turns. Each of its runs has its own
        # count, so that the call is one iteration.
        self._growths: Counter[int] = Counter()
        self._repeats: Counter[int] = Counter()
        self._clashing_imports: Counter[int] = Counter()  # By a hash of the model.

    @property
    def iterations(self) -> int:
        return max(self._growths.values())

    @property
    def repeats(self) -> int:
        return max(self._repeats.values())

    @property
    def pattern(self) -> str:
        """Judged by what recurs: a library may build much else on its first call."""
        return _patterns.first_of({pattern for pattern, growths in self._patterns.items()
                                   if 2 * growths >= self.iterations})

    def leaks(self) -> bool:
        keeps_arrays = "constant" in self._patterns and self.pattern in ("constant", "assign")
        large = LARGE_CONSTANT_BYTES if keeps_arrays else LARGE_BYTES
        if self.bytes >= large and self.repeats >= LARGE_REPEATS:
            return True
        if min(self.repeats, 1 + max(self._clashing_imports.values(), default=0)) >= SAME_IMPORTS:
            return True
        return self.iterations >= GROWTHS_BEFORE_WARNING and 3 * self.repeats >= self.iterations

    def count_growth(self, run: int, uses: Iterable[_Use]) -> None:
        self._growths[run] += 1
        self._repeats[run] += not self.note_uses(uses)

    def note_uses(self, uses: Iterable[_Use]) -> bool:
        """Returns whether any is new to the site, and of a node that is older than it."""
        count = len(self._uses)
        self._uses.update((source, op) for source, op in uses if source < self._first_id)
        return len(self._uses) > count

    def tally(self, nodes: list[Any], ledger: Ledger) -> None:
        fitting: set[str] = set()
        for node in nodes:
            size, origin = bytes_of(node), ledger.origin(node)
            self.nodes += 1
            self.bytes += size
            self._ops[node.type] += 1
            self._library = origin.library or self._library
            fitting.update(_patterns.patterns_of_op(node.type))
            if origin.pattern:
                fitting.add(origin.pattern)
            if node.type == "Const" and size >= _patterns.DATA_BYTES:
                fitting.add("constant")
        self._patterns.update(fitting)
        imported = [node for node in nodes if ledger.origin(node).pattern == "import"]
        if imported and _was_renamed(imported[0]):
            self._clashing_imports[_hash_of_model(imported)] += 1

    def as_leak(self) -> Leak:
        line, *callers = self.stack or [_stack.Frame("<unknown>", 0, "")]
        pattern = self.pattern
        return Leak(pattern=pattern, file=line.file, line=line.line, function=line.function,
                    callers=callers, library=self._library, iterations=self.iterations,
                    nodes=self.nodes, bytes=self.bytes,
                    nodes_per_iteration=self.nodes / self.iterations,
                    bytes_per_iteration=self.bytes / self.iterations,
                    ops=dict(self._ops.most_common()), cure=_patterns.CURES[pattern])


def by_site(nodes: Iterable[Any], ledger: Ledger) -> dict[_stack.Stack, list[Any]]:
    groups: dict[_stack.Stack, list[Any]] = {}
    for node in nodes:
        groups.setdefault(ledger.origin(node).stack, []).append(node)
    return groups


def _uses_by(groups: Iterable[list[Any]]) -> set[_Use]:
    return {(source._id, node.type) for nodes in groups for node in nodes
            for source in (*(tensor.op for tensor in node.inputs), *node.control_inputs)}


class Tracker:
    """Follows one graph for one watch."""

    def __init__(self, nodes_seen: int) -> None:
        self.nodes_seen = nodes_seen
        self._sites: dict[_stack.Stack, Site] = {}
        # The nodes of the sites that have grown the graph once. A healthy program has no others,
        # and nothing about them is worked out.
        self._first_growths: dict[_stack.Stack, list[Any]] = {}

    def note_run(self, ledger: Ledger) -> list[Site]:
        """Takes in the nodes that are new since the last run. Returns the sites that grew again."""
        added = ledger.nodes[self.nodes_seen:]
        self.nodes_seen += len(added)
        running, path = _stack.capture().stack, _stack.call_path()
        again = {}
        for stack, nodes in by_site(added, ledger).items():
            if stack in self._sites:
                again[stack] = nodes
                continue
            self._sites[stack] = Site(stack, nodes[0]._id)
            self._sites[stack].count_growth(path if stack == running else 0, ())
            self._first_growths[stack] = nodes

        # Sites are judged together, since one may only make a constant that the next assigns.
        firsts = {stack: self._first_growths.pop(stack) for stack in again
                  if stack in self._first_growths}
        first_uses, uses = _uses_by(firsts.values()), _uses_by(again.values())
        for stack, nodes in again.items():
            site = self._sites[stack]
            if stack in firsts:
                site.tally(firsts[stack], ledger)
                site.note_uses(first_uses)
            site.tally(nodes, ledger)
            site.count_growth(path if stack == running else 0, uses)
        return [self._sites[stack] for stack in again]
