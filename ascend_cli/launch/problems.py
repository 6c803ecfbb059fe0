"""What planning has to say against a launch."""

from collections.abc import Iterable
from dataclasses import dataclass

from ascend_cli.errors import UsageError


@dataclass(frozen=True)
class Problem:
    # Stable, so that `ascend doctor` can use it as a finding's id.
    id: str
    # An error means that the launch cannot work.
    is_error: bool
    message: str
    fix: str = ""


def error(id: str, message: str, fix: str) -> Problem:
    return Problem(id, True, message, fix)


def warning(id: str, message: str, fix: str = "") -> Problem:
    return Problem(id, False, message, fix)


def refuse_errors(problems: Iterable[Problem]) -> None:
    """All errors in one message, so that they are not met one start at a time."""
    if errors := [problem for problem in problems if problem.is_error]:
        more = "".join(f"\nAlso: {problem.message}\n  {problem.fix}" for problem in errors[1:])
        raise UsageError(errors[0].message, errors[0].fix + more)
