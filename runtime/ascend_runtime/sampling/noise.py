"""Random numbers drawn on the host, on behalf of a request's device generator."""

import hashlib
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

# vLLM takes back a draw that it discards, as in a chunked prefill, by moving the offset back this far.
_OFFSET_STEP = 4


def host_generator(generator: torch.Generator) -> torch.Generator:
    """Return a CPU generator for one draw, made only from the device generator's state, which moves on."""
    if generator.device.type == "cpu":
        return generator
    offset = generator.get_offset()
    generator.set_offset(offset + _OFFSET_STEP)
    digest = hashlib.blake2b(f"{generator.initial_seed()}:{offset}".encode(), digest_size=8).digest()
    return torch.Generator().manual_seed(int.from_bytes(digest, "little"))


def uniforms(counts: Sequence[int], generators: Mapping[int, torch.Generator]) -> Tensor:
    """Return a row of float64 numbers in [0, 1) for each request.

    The first `counts[i]` numbers of a seeded request come from its generator, so nothing else in the
    batch changes them. A request that needs none leaves its generator alone.
    """
    numbers = torch.rand((len(counts), max(counts, default=1)), dtype=torch.float64, device="cpu")
    for row, generator in generators.items():
        if counts[row]:
            numbers[row, : counts[row]].uniform_(generator=host_generator(generator))
    return numbers


def split(numbers: Tensor) -> tuple[Tensor, Tensor]:
    """Split each float64 number into two independent float32 ones in [0, 1), as an NPU has no float64."""
    steps = 2.0**24
    high = (numbers * steps).floor()
    low = ((numbers * steps - high) * steps).floor()
    return (high / steps).float(), (low / steps).float()
