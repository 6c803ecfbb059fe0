"""Cache writes and reads against each layout's definition, element by element."""

import pytest
import torch
from torch.testing import assert_close

from ascend_runtime.operators import PORTABLE
from ascend_runtime.operators.host import HOST
from tests.torch.operators.calls import int32

BLOCKS, BLOCK, HEADS, HEAD = 6, 8, 2, 32
SHAPES = {"nd": (BLOCKS, BLOCK, HEADS, HEAD), "nz": (BLOCKS, HEADS * HEAD // 16, BLOCK, 16)}

pytestmark = pytest.mark.parametrize("tier", [PORTABLE, HOST], ids=["torch", "host"])


def place(layout, slot, element):
    if layout == "nz":
        return slot // BLOCK, element // 16, slot % BLOCK, element % 16
    return slot // BLOCK, slot % BLOCK, element // HEAD, element % HEAD


@pytest.mark.parametrize("slots", [[9, 47, 10, 0, 24], [-1, 9, -1, 33, -1], [-1] * 5, []], ids=str)
@pytest.mark.parametrize(
    ("name", "layout", "options"),
    [
        ("atb::_npu_reshape_and_cache", "nd", {}),
        ("atb::_npu_reshape_and_cache", "nz", {}),
        ("npu::npu_scatter_pa_kv_cache", "nd", {"cache_mode": "Norm"}),
        ("npu::npu_scatter_pa_kv_cache", "nz", {}),
    ],
)
def test_strided_rows_land_in_their_slots_and_padding_nowhere(tier, name, layout, options, slots):
    _, key, value = torch.randn(len(slots), 3, HEADS, HEAD).unbind(1)
    caches = torch.randn(2, *SHAPES[layout])
    expected = caches.clone()
    for cache, rows in zip(expected, (key, value), strict=True):
        for slot, row in zip(slots, rows, strict=True):
            for element, number in enumerate(row.flatten() if slot >= 0 else ()):
                cache[place(layout, slot, element)] = number
    tier[name](key, value, *caches, int32(slots), **options)
    assert_close(caches, expected, atol=0, rtol=0)


@pytest.mark.parametrize("layout", ["nd", "nz"])
@pytest.mark.parametrize("cumulative", [False, True])
def test_gather_lays_sequences_end_to_end(tier, layout, cumulative):
    caches, table = torch.randn(2, *SHAPES[layout]), [[4, 1, 0], [0, 0, 0], [2, 5, 3]]
    lengths, offsets = [11, 0, 9], [0, 0, 10]
    slots = [
        blocks[position // BLOCK] * BLOCK + position % BLOCK
        for blocks, length, offset in zip(table, lengths, offsets, strict=True)
        for position in range(offset, offset + length)
    ]
    elements = torch.arange(HEADS * HEAD)
    expected = [torch.stack([cache[place(layout, slot, elements)] for slot in slots]) for cache in caches]
    out = torch.zeros((2, 20, HEADS, HEAD) if layout == "nd" else (2, 20, HEADS * HEAD))
    lengths = int32([0, 11, 11, 20] if cumulative else lengths)
    options = {"seq_offset": int32(offsets), "is_seq_lens_cumsum": cumulative}
    tier["npu::npu_gather_pa_kv_cache"](*caches, int32(table), lengths, *out, **options)
    assert_close(list(out.flatten(2)), expected, atol=0, rtol=0)
