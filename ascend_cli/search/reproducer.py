"""A script that calls one operator alone, with the shapes that the recorder saw."""

import pprint
import re
from collections.abc import Sequence
from pathlib import Path
from string import Template
from typing import Any

from ascend_runtime.recorder.ring import Call

_DISPATCHED = re.compile(r"(?!triton::|sampler::|graph::)\w+::\w+", re.ASCII)


def reproducer(stored_call: Sequence[Any], wrong_output: bool) -> str | None:
    """None for what is no operator of the dispatcher, and where the recorder had to cut the arguments."""
    call = Call.from_json(list(stored_call))
    if not _DISPATCHED.fullmatch(call.operator) or "'...'" in repr((call.args, call.kwargs)):
        return None
    return Template(Path(__file__).with_name("reproducer.py.txt").read_text()).substitute(
        name=call.operator,
        overload=repr(call.overload or "default"),
        args=_literal(list(call.args)),
        kwargs=_literal(dict(call.kwargs)),
        compare=wrong_output,
    )


def _literal(value: Any) -> str:
    return pprint.pformat(value, width=100, sort_dicts=False)
