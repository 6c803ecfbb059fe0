"""Putting the root cause first, and folding what only follows from it."""

from collections.abc import Sequence

from ascend_cli.diagnosis.logs.lines import written_at
from ascend_cli.diagnosis.logs.matching import NEAR, Claim, Match

# One CANN error, with its explanation and its trace, takes up to about this many lines.
ONE_MESSAGE = 30


def weigh(found: Sequence[Match]) -> list[Match]:
    """The matches that stand on their own, root cause first. The others are in their `folded`."""
    position = _positions(found)
    standing = list(found)

    def fold(follower: Match, into: Match) -> None:
        standing[:] = [match for match in standing if match is not follower]
        if follower.signature.id == into.signature.id:
            into.count += follower.count
        else:
            into.folded += [follower, *follower.folded]
        if follower.claim <= into.claim:
            position[id(into)] = min(position[id(into)], position[id(follower)])

    def stands(match: Match) -> bool:
        return any(match is other for other in standing)

    for match in sorted(found, key=lambda match: (match.claim, position[id(match)])):
        for other in list(standing):
            if stands(match) and other is not match and other.signature.id == match.signature.id:
                fold(other, match)
    for match in found:
        for other in list(standing):
            if stands(match) and other is not match and _accounts_for(match, other):
                fold(other, match)

    standing.sort(key=lambda match: (match.claim, position[id(match)]))
    if standing and standing[0].claim is not Claim.NONE:
        root = standing[0]
        for other in standing[1:]:
            # After one kernel fails, every later call on that device and its peers fails in its own way.
            if other.claim is not Claim.NONE and (other.claim > Claim.FAULT or other.signature.asynchronous):
                fold(other, root)
    return standing


def _accounts_for(match: Match, other: Match) -> bool:
    if match.claim > other.claim:
        return False
    if other.signature.id in match.signature.explains:
        return match.scan is not other.scan or match.is_near(other, 10 * NEAR) or other.claim is Claim.NONE
    if other.bare_code and not match.bare_code:
        return match.is_near(other, ONE_MESSAGE)
    return match.scan is other.scan and other.hits[0] in match.hits and other.claim is not Claim.NONE


def _positions(found: Sequence[Match]) -> dict[int, tuple[int, int]]:
    """Within a file by line. Files go by the time of their first error where all give one, else as given."""
    firsts: dict[int, Match] = {}
    for match in found:
        first = firsts.setdefault(id(match.scan), match)
        if (match.claim, match.line) < (first.claim, first.line):
            firsts[id(match.scan)] = match
    failing = [scan for scan, first in firsts.items() if first.claim is not Claim.NONE]
    times = {scan: time for scan in failing if (time := written_at(firsts[scan].hits[0].text))}
    if len(times) == len(failing):
        failing.sort(key=times.__getitem__)
    rank = {scan: number for number, scan in enumerate(dict.fromkeys([*failing, *firsts]))}
    return {id(match): (rank[id(match.scan)], match.line) for match in found}
