"""Kernels that update a cache or a state, and also return results of their own."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from ascend_runtime.catalogue import CATALOGUE
from ascend_virtual.graphs import NPUGraph
from ascend_virtual.kernels import Args, DeviceKernel, Kwargs, tensors_in


class StatefulKernel(DeviceKernel):
    """Capture must not change the state, yet it needs results of the right shapes."""

    def _record(self, graph: NPUGraph, args: Args, kwargs: Kwargs) -> Any:
        targets = self._targets(args, kwargs)
        result = self._rehearse(targets, args, kwargs)
        outputs = [
            (index, tensor)
            for index, tensor in enumerate(tensors_in(result))
            if tensor.numel() and not any(tensor is target for target in targets)
        ]
        graph.add(functools.partial(self._replay, args, kwargs, outputs))
        return result

    def _dropped(self, args: Args, kwargs: Kwargs) -> Any:
        return self._rehearse(self._targets(args, kwargs), args, kwargs)

    def _rehearse(self, targets: list[Tensor], args: Args, kwargs: Kwargs) -> Any:
        try:
            return self._on_stand_ins(
                lambda tensor: tensor.to("meta"), list(tensors_in([args, [*kwargs.values()]])), args, kwargs
            )
        except (NotImplementedError, RuntimeError):  # The kernel reads values, which meta tensors lack.
            return self._on_stand_ins(Tensor.clone, targets, args, kwargs)

    def _on_stand_ins(
        self, make: Callable[[Tensor], Tensor], replaced: list[Tensor], args: Args, kwargs: Kwargs
    ) -> Any:
        stand_ins = {id(tensor): make(tensor) for tensor in replaced}
        originals = {id(stand_ins[id(tensor)]): tensor for tensor in replaced}
        args, kwargs = tree_map_only(Tensor, lambda t: stand_ins.get(id(t), t), (args, kwargs))

        def real(tensor: Tensor) -> Tensor:
            if id(tensor) in originals:
                return originals[id(tensor)]
            return torch.zeros_like(tensor, device="cpu") if tensor.is_meta else tensor

        return tree_map_only(Tensor, real, self.compute(*args, **kwargs))


def with_unmarked_writes(kernel: DeviceKernel, parameters: Sequence[str]) -> DeviceKernel:
    """Adds the writes that only the catalogue knows of. `parameters` are the kernel's, in order."""
    entry = CATALOGUE.get(kernel.name)
    unmarked = {
        (parameters.index(name), name) for name in (entry.also_writes if entry else ()) if name in parameters
    }
    return dataclasses.replace(kernel, written=tuple(sorted({*kernel.written, *unmarked})))


def stateful(kernel: DeviceKernel) -> StatefulKernel:
    return StatefulKernel(**vars(kernel))
