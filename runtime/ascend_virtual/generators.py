"""Device generators. As on hardware, the state is a seed and an offset, and each draw moves the offset."""

from __future__ import annotations

import ctypes
import secrets
import struct
from typing import Any

import torch
from torch import Tensor

HostGenerator = torch._C.Generator

_STATE = struct.Struct("<QQ")
_OFFSET_STEP = 4
_PRIVATE_USE_1 = 20  # c10::DeviceType


def _wrapper_offset() -> int:
    """Find the offset at which a c10::GeneratorImpl keeps its Python object, by searching a known one."""
    known = HostGenerator().clone_state()
    words = (ctypes.c_size_t * 16).from_address(known._cdata)  # type: ignore[attr-defined]
    offset = list(words).index(id(known)) * ctypes.sizeof(ctypes.c_size_t)
    # The dispatch keys lie before that offset, and the device before them. Here it is the CPU, index -1.
    if ctypes.string_at(known._cdata + offset - 16, 2) != b"\x00\xff":  # type: ignore[attr-defined]
        raise RuntimeError(f"The virtual NPU does not know the generators of torch {torch.__version__}.")
    return offset


_WRAPPER_OFFSET = _wrapper_offset()


class DeviceGenerator(HostGenerator):
    def __init__(self) -> None:
        # torch lets only C++ backends make generators. So relabel a CPU one: CPU kernels then refuse
        # it, and the dispatcher hands this very object to Python kernels.
        wrapper = self._cdata + _WRAPPER_OFFSET  # type: ignore[attr-defined]
        ctypes.c_size_t.from_address(wrapper).value = id(self)
        ctypes.memmove(wrapper - 16, bytes([_PRIVATE_USE_1, 0]), 2)
        self._seed = self._offset = 0

    def manual_seed(self, seed: int) -> DeviceGenerator:
        self._seed, self._offset = seed % 2**64, 0
        return self

    def seed(self) -> int:
        return self.manual_seed(secrets.randbits(63))._seed

    def initial_seed(self) -> int:
        return self._seed

    def get_offset(self) -> int:
        return self._offset

    def set_offset(self, offset: int) -> DeviceGenerator:
        if offset % _OFFSET_STEP:
            raise RuntimeError(f"offset must be a multiple of {_OFFSET_STEP}")
        self._offset = offset % 2**64
        return self

    def get_state(self) -> Tensor:
        return torch.tensor(list(_STATE.pack(self._seed, self._offset)), dtype=torch.uint8, device="cpu")

    def set_state(self, new_state: Tensor) -> DeviceGenerator:
        if new_state.numel() != _STATE.size:
            raise RuntimeError("RNG state is wrong size")
        self._seed, self._offset = _STATE.unpack(bytes(new_state.tolist()))
        return self

    def draw(self) -> HostGenerator:
        """Return the CPU generator for one kernel, and move the offset on."""
        seed = hash((self._seed, self._offset)) % 2**63
        self._offset += _OFFSET_STEP
        return HostGenerator().manual_seed(seed)


default_generator = DeviceGenerator()


def for_kernel(generator: HostGenerator | None) -> HostGenerator:
    if generator is None:
        return default_generator.draw()
    if not isinstance(generator, DeviceGenerator):
        raise RuntimeError("Expected a 'npu' device type for generator but found 'cpu'")
    return generator.draw()


class _AnyGenerator(type(HostGenerator)):  # type: ignore[misc]
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, HostGenerator)

    def __call__(cls, device: Any = "cpu") -> HostGenerator:
        return DeviceGenerator() if torch.device(device).type == "npu" else HostGenerator(device)


class Generator(HostGenerator, metaclass=_AnyGenerator):
    """Replaces `torch.Generator`, which a backend written in Python cannot extend."""
