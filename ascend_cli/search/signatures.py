"""When two failures are the same failure."""

from collections.abc import Sequence

from ascend_cli.load.outcome import Failure, Stage, Verdict
from ascend_cli.search.logic.strategy import first_failure, with_hindsight
from ascend_cli.search.logic.trials import WRONG_OUTPUT, Trial
from ascend_cli.search.outputs import GARBLED

_AT_START = " at start-up"
_STALLS = ("hang", "timeout")


def signature_of(failure: Failure, suspects: Sequence[str], history: Sequence[Trial]) -> str:
    own = _sort(failure) + _AT_START * (failure.stage is Stage.STARTUP)
    return as_first(own, suspects, history)


def crash(cause: str) -> str:
    """`cause` is the id of the log's diagnosis."""
    return "timeout" if "timeout" in cause else f"crash ({cause})"


def as_first(own: str, suspects: Sequence[str], history: Sequence[Trial]) -> str:
    """The first failure's signature, if this is that failure in another guise.

    A stall ends in a timeout or is called a hang, whichever limit is shorter. And a fault that waits for its
    Nth call strikes during start-up in one graph mode, and under load in another.
    """
    first = first_failure(with_hindsight(history))
    if first is None or first.seen.failure is None:
        return own
    theirs = first.seen.failure
    sorts = {signature.removesuffix(_AT_START) for signature in (own, theirs)}
    same_place = bool(first.seen.suspects and set(suspects) & set(first.seen.suspects[0]))
    same_stage = own.endswith(_AT_START) == theirs.endswith(_AT_START)
    return theirs if (len(sorts) == 1 or sorts <= set(_STALLS)) and (same_stage or same_place) else own


def _sort(failure: Failure) -> str:
    if failure.verdict is Verdict.HANG:
        return "hang"
    if failure.verdict is Verdict.GARBLED:
        return WRONG_OUTPUT if failure.cause == WRONG_OUTPUT else GARBLED
    return crash(failure.cause) if failure.verdict is Verdict.CRASH else f"errors ({failure.cause})"
