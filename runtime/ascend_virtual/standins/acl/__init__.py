"""Stands in for CANN's `acl`. Ray asks it for the chip's name, in a process that never imports torch."""

from functools import partial

from ascend_virtual.chip import CHIP
from ascend_virtual.modules import missing

__getattr__ = partial(missing, __name__)


def get_soc_name() -> str:
    return CHIP.name
