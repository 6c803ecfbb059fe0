"""From the dispatcher's name for an overload, such as `aten::add.Tensor`, to torch's object for it."""

from typing import Any

import torch


def overload_named(full_name: str) -> Any:
    namespace, _, rest = full_name.partition("::")
    packet, _, overload = rest.partition(".")
    return getattr(getattr(getattr(torch.ops, namespace), packet), overload or "default")
