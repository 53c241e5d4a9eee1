"""Lets watches see each node that TensorFlow adds to a graph, and each run of a session.

The hooks go in once and stay, since another tool may have wrapped the same methods since. They rest
on private methods of Graph and BaseSession, which are alike from TensorFlow 1.14 to 2.19.
"""
from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any, Callable

from . import _stack
from ._ledger import find_ledger, ledger_of
from ._patching import when_imported, wrap

if TYPE_CHECKING:
    from ._watch import Watch

SESSION_MODULE = "tensorflow.python.client.session"

_observers: tuple[Watch, ...] = ()  # Replaced whole, so that other threads may be reading it.


def add_observer(watch: Watch) -> None:
    global _observers
    install()
    _observers = (*_observers, watch)


def remove_observer(watch: Watch) -> None:
    global _observers
    _observers = tuple(other for other in _observers if other is not watch)


def note_run(graph: Any, fallback: Watch | None = None) -> None:
    """Tells the watches that a run of `graph` starts; or `fallback`, if there are none."""
    for watch in _observers or ((fallback,) if fallback else ()):
        watch._run_starts(graph)


@functools.lru_cache(maxsize=None)
def install() -> None:
    when_imported(SESSION_MODULE, _hook)


def _hook(sessions: Any) -> None:
    # These two are called so often that wrap()'s extra call would show in a program's time.
    plain_add = sessions.ops.Graph._add_op
    plain_run = sessions.BaseSession._call_tf_sessionrun

    @functools.wraps(plain_add)
    def add_node(graph: Any, node: Any, *rest: Any) -> Any:
        ledger = find_ledger(graph)
        # The graph of a function's body is never run, and ends with its tracing.
        if ledger is None and _observers and not graph.building_function:
            ledger = ledger_of(graph)
        result = plain_add(graph, node, *rest)
        if ledger is not None:
            ledger.add(node, _stack.capture())
            graph._kiln_judged_by = None
            for watch in _observers:
                watch._node_added(ledger)
        return result

    @functools.wraps(plain_run)
    def run(session: Any, *args: Any) -> Any:
        for watch in _observers:
            if session._graph._kiln_judged_by is watch._key:
                watch._runs += 1
            else:
                watch._run_starts(session._graph)
        return plain_run(session, *args)

    # The watch that has seen all of a graph's nodes, and need only count its runs.
    sessions.ops.Graph._kiln_judged_by = None
    sessions.ops.Graph._add_op = add_node
    sessions.BaseSession._call_tf_sessionrun = run

    @wrap(sessions.BaseSession, "_call_tf_sessionprun")
    def run_partly(original: Callable[..., Any], session: Any, *args: Any) -> Any:
        note_run(session._graph)
        return original(session, *args)

    @wrap(sessions.BaseSession._Callable, "__call__")  # Keras runs its sessions this way.
    def call(original: Callable[..., Any], step: Any, *args: Any, **kwargs: Any) -> Any:
        note_run(step._session._graph)
        return original(step, *args, **kwargs)
