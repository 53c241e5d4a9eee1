"""The package's own exceptions. A session raises TensorFlow's instead of Error."""
from __future__ import annotations

import enum

from ._report import Report


class ErrorCode(enum.IntEnum):
    """The kind of an Error. The numbers are TensorFlow's."""

    CANCELLED = 1
    UNKNOWN = 2
    INVALID_ARGUMENT = 3
    DEADLINE_EXCEEDED = 4
    NOT_FOUND = 5
    ALREADY_EXISTS = 6
    PERMISSION_DENIED = 7
    RESOURCE_EXHAUSTED = 8
    FAILED_PRECONDITION = 9
    OUT_OF_RANGE = 11
    UNIMPLEMENTED = 12
    INTERNAL = 13
    DATA_LOSS = 15


class Error(Exception):
    """A failure in Kiln's library. The message names the file or the node, and the cause."""

    def __init__(self, code: ErrorCode, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message


class GraphGrowthError(RuntimeError):
    """A watch that was told to fail found a leak, or a graph passed its budget."""

    def __init__(self, message: str, report: Report) -> None:
        super().__init__(message, report)
        self.report = report

    def __str__(self) -> str:
        return str(self.args[0])
