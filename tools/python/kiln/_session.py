"""kiln.Session and kiln.InteractiveSession: TensorFlow's classes, running on Kiln."""
from __future__ import annotations

from typing import Any

import tensorflow.compat.v1 as tf

from . import _takeover

_takeover.install()


class _OnKiln:
    _kiln: Any
    graph: Any

    def __init__(self, target: str = "", graph: Any = None, config: Any = None, *,
                 memory_limit: int = 0, on_growth: str = "warn") -> None:
        """Takes tf.Session's arguments, and two of its own.

        memory_limit: the most bytes that the session may hold; 0 means what the machine has.
        on_growth: "warn" names a line that keeps adding nodes between runs; "forbid" finalizes the
            graph now; "allow" says nothing.
        """
        super().__init__(target, graph, config)  # type: ignore[call-arg]
        try:
            if on_growth not in ("warn", "forbid", "allow"):
                raise ValueError(f'on_growth is "warn", "forbid" or "allow", not {on_growth!r}')
            _takeover.give_engine(self, memory_limit, warns=on_growth == "warn")
        except BaseException:
            self.close()  # type: ignore[attr-defined]
            raise
        if on_growth == "forbid":
            self.graph.finalize()

    def memory(self) -> int:
        """The bytes that the session holds: variables, plans and working memory."""
        return int(self._kiln.memory())


class Session(_OnKiln, tf.Session):  # type: ignore[misc]
    """A tf.Session that runs on Kiln."""


class InteractiveSession(_OnKiln, tf.InteractiveSession):  # type: ignore[misc]
    """A tf.InteractiveSession that runs on Kiln."""
