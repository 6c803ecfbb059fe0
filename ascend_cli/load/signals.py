"""Ctrl-C and SIGTERM as a request to stop, which a loop honours at its next look."""

import contextlib
import signal
import threading
from collections.abc import Iterator

from ascend_cli.engine.signals import termination_as_interrupt


@contextlib.contextmanager
def stop_on_signals() -> Iterator[threading.Event]:
    """The first signal sets the event, and the second raises KeyboardInterrupt."""
    stop = threading.Event()

    def handle(*_: object) -> None:
        if stop.is_set():
            raise KeyboardInterrupt
        stop.set()

    if threading.current_thread() is not threading.main_thread():
        yield stop
        return
    with termination_as_interrupt():
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) is signal.default_int_handler:
                signal.signal(number, handle)
        yield stop
