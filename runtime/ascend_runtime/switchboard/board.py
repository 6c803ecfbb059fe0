"""The switchboard of one process."""

import functools
from typing import TYPE_CHECKING, Any

import torch

from ascend_runtime.devices import Device, find_device
from ascend_runtime.imports import when_imported
from ascend_runtime.plan import is_pattern
from ascend_runtime.session import Session
from ascend_runtime.switchboard.wiring import Wiring

if TYPE_CHECKING:
    from ascend_runtime.switchboard.dispatcher import Dispatcher
    from ascend_runtime.switchboard.functions import Functions


class Board:
    def __init__(self, session: Session, device: Device | None = None) -> None:
        self.session = session
        self._device = device
        self._parts: tuple[Dispatcher, Functions] | None = None
        self._started = False

    def apply(self) -> None:
        """Switch and record whatever has been registered since the last call."""
        if not self._started and (device := self._device or find_device()):
            self._started = True
            self._start(device)
        for part in self._parts or ():
            part.sweep()

    def refuse_missing(self) -> None:
        """Once start-up is over, a name that nothing answers to is not going to appear."""
        session = self.session
        for name in (*session.plan.fallbacks, *sorted(session.plan.synchronised)):
            if is_pattern(name) or name in session.switched or name in session.synchronised:
                continue
            if self._parts is None:
                session.refuse(name, "this process has neither an npu nor a cuda device")
            elif not self._parts[1].may_appear(name):
                session.refuse(name, "the installed engine has loaded nothing of that name")

    def _start(self, device: Device) -> None:
        wiring = Wiring(self.session, device)
        if not self.session.plan.wraps_operators:
            return
        from ascend_runtime.switchboard.dispatcher import Dispatcher
        from ascend_runtime.switchboard.functions import Functions

        self._parts = Dispatcher(wiring), Functions(wiring)
        # ATB and vllm-ascend register their operators on first use.
        when_imported("vllm_ascend.vllm_ascend_C", lambda _: self.apply())
        load_library = torch.ops.load_library

        def load_and_apply(*args: Any, **kwargs: Any) -> None:
            load_library(*args, **kwargs)
            self.apply()

        torch.ops.load_library = load_and_apply  # type: ignore[method-assign]


@functools.cache
def of(session: Session) -> Board:
    return Board(session)
