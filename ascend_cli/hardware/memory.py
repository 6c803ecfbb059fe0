"""Waiting between two starts until the chips have given their memory back.

A killed worker can hold it for minutes, and the next start would then fail in a way that looks new.
"""

import time
from collections.abc import Callable, Iterable, Mapping

from ascend_cli.durations import format_duration
from ascend_cli.errors import CannotTell
from ascend_cli.hardware.inventory import Chip, Inventory

DEADLINE = 600.0

_POLL = 2.0
_SLACK = 0.02


def memory_in_use(chips: Iterable[Chip]) -> dict[str, int]:
    return {chip.label: chip.memory_used_mb for chip in chips if chip.memory_used_mb is not None}


def wait_until_free(
    idle: Mapping[str, int],
    look: Callable[[], Inventory],
    show: Callable[[str], None],
    sleep: Callable[[float], None] = time.sleep,
    clock: Callable[[], float] = time.monotonic,
) -> None:
    """`idle` is what `memory_in_use` gave before the first start."""
    end = clock() + DEADLINE
    while idle and (problem := _problem(idle, look())):
        if clock() > end:
            raise CannotTell(
                f"After {format_duration(DEADLINE)}, {problem}.",
                "`ascend doctor` shows who holds the memory. Once it is free, rerun (bisect: --resume).",
            )
        show(f"waiting: {problem}")
        sleep(_POLL)


def _problem(idle: Mapping[str, int], inventory: Inventory) -> str | None:
    chips = {chip.label: chip for chip in (*inventory.chips, *inventory.hidden)}
    for label, before in idle.items():
        chip = chips.get(label)
        if chip is None or chip.memory_used_mb is None:
            return f"npu-smi does not show {label}"
        if (held := chip.memory_used_mb - before) > _SLACK * (chip.memory_total_mb or 0):
            return f"{label} still holds {held} MB more than before the first start"
    return None
