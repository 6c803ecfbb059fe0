"""Asking many hosts or processes at the same time."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from ascend_cli.base.errors import AscendError

T = TypeVar("T")
Item = TypeVar("Item")


def at_once(ask: Callable[[Item], T], items: Iterable[Item]) -> list[T]:
    """Asks about all items in parallel, and raises the first item's error once all have answered."""
    items = list(items)
    if len(items) < 2:
        return list(map(ask, items))
    pool = ThreadPoolExecutor(len(items))
    try:
        return list(pool.map(ask, items))
    except AscendError:
        pool.shutdown()
        raise
    finally:
        # An interrupt must not wait for a node.
        pool.shutdown(wait=False)
