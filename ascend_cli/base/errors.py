"""Exit statuses, and the failures that reach the user as one message."""

from enum import IntEnum


class Exit(IntEnum):
    OK = 0
    PROBLEM = 1
    USAGE = 2
    UNKNOWN = 3


class AscendError(Exception):
    """An expected failure: what happened, and the next step."""

    status = Exit.PROBLEM

    def __init__(self, message: str, fix: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.fix = fix


class UsageError(AscendError):
    """The call or its input is wrong."""

    status = Exit.USAGE


class CannotTell(AscendError):
    """The command ran, but has no answer."""

    status = Exit.UNKNOWN
