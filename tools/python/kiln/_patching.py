"""Changing the methods of a module that the program may not have imported yet."""
from __future__ import annotations

import functools
import importlib.util
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, Callable


def when_imported(name: str, action: Callable[[Any], None]) -> None:
    """Calls `action(module)` now, or as soon as the program imports the module.

    Importing TensorFlow first would ignore the environment variables that a program sets for it.
    """
    if name in sys.modules:
        action(sys.modules[name])
    else:
        sys.meta_path.insert(0, _Finder(name, action))


class _Finder:
    def __init__(self, name: str, action: Callable[[Any], None]) -> None:
        self._name, self._action = name, action
        self._is_searching = False

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if name != self._name or self._is_searching:
            return None
        self._is_searching = True
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self._is_searching = False
        if spec is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_act(module: ModuleType) -> None:
            execute(module)
            if module.__name__ == name:
                self._action(module)

        spec.loader.exec_module = execute_and_act
        return spec  # type: ignore[no-any-return]


def wrap(owner: type, name: str) -> Callable[[Callable[..., Any]], None]:
    """A decorator: the method `owner.name` now calls the function, with the old method first."""
    def replace(function: Callable[..., Any]) -> None:
        original = getattr(owner, name)

        @functools.wraps(original)
        def method(*args: Any, **kwargs: Any) -> Any:
            return function(original, *args, **kwargs)

        setattr(owner, name, method)

    return replace
