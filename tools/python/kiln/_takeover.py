"""Puts Kiln under TensorFlow's own session classes.

TensorFlow's Python code still takes the fetches apart, checks the feeds and builds the results, so
a session accepts exactly what it always did. Only the calls into TensorFlow's runtime are replaced,
and only for a session that has an engine.
"""
from __future__ import annotations

import contextlib
import functools
from typing import Any, Callable, Iterator

from . import _hooks
from ._ledger import find_ledger
from ._library import library
from ._patching import when_imported, wrap

# Whatever changes a node that exists. Each version of TensorFlow has most of these.
_MUTATORS = ("_update_input", "_add_control_input", "_add_control_inputs", "_add_while_inputs",
             "_remove_all_control_inputs", "_set_attr", "_set_attr_with_buf", "_clear_attr")

_memory_limits: list[int] = []  # One for each run_sessions() in progress.


@contextlib.contextmanager
def run_sessions(*, memory_limit: int = 0) -> Iterator[None]:
    """Every tf.Session that is made inside this block runs on Kiln, for as long as it lives.

    That includes those which TensorFlow makes itself, for a monitored session, an Estimator or
    Keras. `memory_limit` is the most bytes that each may hold; 0 means what the machine has.
    """
    install()
    _memory_limits.append(memory_limit)
    try:
        yield
    finally:
        _memory_limits.pop()


@functools.lru_cache(maxsize=None)
def install() -> None:
    library()
    _hooks.install()  # First, so that a run on Kiln does not pass through its hooks as well.
    when_imported(_hooks.SESSION_MODULE, _take_over)


def give_engine(session: Any, memory_limit: int, warns: bool) -> None:
    from ._engine import Engine, unimplemented  # It needs all of TensorFlow to be imported.
    if session._target:
        raise unimplemented(f"Kiln runs in this process, and cannot use the target "
                            f"{session._target.decode()!r}.")
    session._kiln = Engine(session._graph, session._config, memory_limit, warns)


class _Callable:
    """What Keras gets from _make_callable_from_options()."""

    def __init__(self, session: Any, options: Any) -> None:
        self._session, self._options = session, options

    def __call__(self, *values: Any, run_metadata: Any = None) -> Any:
        options, run = self._options, self._session._kiln.run
        timeout = options.run_options.timeout_in_ms
        feeds = list(zip(options.feed, values))
        if options.tensor_connection:  # One tensor of the graph is fed with another.
            links = options.tensor_connection
            sources = run(feeds, [link.from_tensor for link in links], (), timeout)
            feeds += zip((link.to_tensor for link in links), sources)
        return run(feeds, options.fetch, options.target, timeout)


def _take_over(sessions: Any) -> None:
    base, c_api = sessions.BaseSession, sessions.tf_session
    base._kiln = None

    def on_kiln(name: str) -> Callable[[Callable[..., Any]], None]:
        """A decorator: for a session that has an engine, the function replaces this method."""
        def replace(function: Callable[..., Any]) -> None:
            @wrap(base, name)
            def choose(original: Callable[..., Any], self: Any, *args: Any, **kwargs: Any) -> Any:
                return (original if self._kiln is None else function)(self, *args, **kwargs)

        return replace

    @wrap(base, "__init__")
    def create(original: Callable[..., Any], session: Any, *args: Any, **kwargs: Any) -> None:
        original(session, *args, **kwargs)
        if _memory_limits:
            give_engine(session, _memory_limits[-1], warns=True)

    @wrap(base, "close")
    def close(original: Callable[..., Any], session: Any) -> None:
        if session._kiln is not None:
            session._kiln.close()
        original(session)

    def timeout_in(options: Any) -> Any:
        if not options:
            return 0
        return sessions.config_pb2.RunOptions.FromString(c_api.TF_GetBuffer(options)).timeout_in_ms

    @on_kiln("_do_run")
    def run(session: Any, partial_run: Any, targets: Any, fetches: Any, feeds: Any, options: Any,
            metadata: Any) -> Any:
        # Since TensorFlow 2, a tensor that is a key is wrapped in a reference.
        named = [((key.deref() if hasattr(key, "deref") else key).name, value)
                 for key, value in feeds.items()]
        return session._kiln.run(named, [tensor.name for tensor in fetches],
                                 [node.name for node in targets], timeout_in(options))

    @on_kiln("_call_tf_sessionrun")  # Reached only by make_callable(), when there are no feeds.
    def call(session: Any, options: Any, feeds: Any, fetches: Any, targets: Any, _: Any) -> Any:
        name_of = c_api.TF_OperationName
        return session._kiln.run([], [f"{name_of(each.oper)}:{each.index}" for each in fetches],
                                 list(map(name_of, targets)), timeout_in(options))

    @on_kiln("partial_run_setup")
    def refuse_partial_run(*args: Any, **kwargs: Any) -> None:
        from ._engine import unimplemented
        raise unimplemented("Kiln has no partial_run().")

    on_kiln("_extend_graph")(lambda session: None)  # The engine takes new nodes as it runs.
    on_kiln("_make_callable_from_options")(_Callable)
    _report_changes(sessions.ops.Operation)


def _report_changes(operation: type) -> None:
    def change(original: Callable[..., Any], node: Any, *args: Any, **kwargs: Any) -> Any:
        ledger = find_ledger(node.graph)
        if ledger is not None and ledger.mirror is not None:
            ledger.mirror.note_change(node)
        return original(node, *args, **kwargs)

    for name in _MUTATORS:
        if hasattr(operation, name):
            wrap(operation, name)(change)
