"""Giving a CPU kernel the int64 index that it wants, where an NPU takes int32 too."""

from collections.abc import Callable
from typing import Any

import torch

# vllm-ascend gives these an int32 index when it stores GDN's states on 310P.
_TAKE_INT32_INDEX = ("aten::index_copy", "aten::index_copy_")


def with_long_index(schema: torch.FunctionSchema, compute: Callable[..., Any]) -> Callable[..., Any]:
    """Any other operator's `compute` is returned as it is."""
    if schema.name not in _TAKE_INT32_INDEX:
        return compute
    position = [argument.name for argument in schema.arguments].index("index")

    def call(*args: Any, **kwargs: Any) -> Any:
        if args[position].dtype == torch.int32:
            args = (*args[:position], args[position].long(), *args[position + 1 :])
        return compute(*args, **kwargs)

    return call
