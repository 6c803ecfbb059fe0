"""Each twin against the real kernel, which runs in Triton's interpreter."""

import functools
import random
import sys
from itertools import accumulate
from types import ModuleType

import pytest
import torch
from torch.testing import assert_close

from ascend_runtime.engine_hooks import Kernel
from ascend_runtime.switchboard.interpreter import interpret
from ascend_runtime.triton_twins import TWINS
from tests.torch.operators.calls import int32
from tests.torch.operators.triton_source import load_functions

VLLM, VLLM_ASCEND = "vllm==0.20.2", "vllm-ascend==0.19.1rc1"


def compare(name, folder, requirement, launches):
    """Every tensor argument must end the same, whichever of the two was launched."""
    twin = TWINS[f"triton::{name}"]
    real = getattr(load_functions(requirement, twin.modules[0], [name], folder), name)
    for grid, args, kwargs in launches:
        ours, theirs = ([arg.clone() if isinstance(arg, torch.Tensor) else arg for arg in args] for _ in "ab")
        Kernel(twin.function)[grid](*ours, **kwargs)
        interpret(real, grid, *theirs, **kwargs)
        assert_close(ours, theirs)


def slot_launch(seed, ranks):
    draw = random.Random(seed)
    counts = [draw.choice([0, 1, 1, 5, 40]) for _ in range(draw.randint(0, 5))]
    positions = [start + step for count in counts for start in [draw.randrange(60)] for step in range(count)]
    # Tokens that pad the batch belong to no request, and their positions are stale.
    positions += [10**6] * draw.choice([0, 3])
    table, slots = torch.randint(1000, (6, 13), dtype=torch.int32), torch.full((220,), 77, dtype=torch.int32)
    starts = int32([0, *accumulate(counts)])
    args = len(positions), 215, starts, torch.tensor(positions, dtype=torch.int64), table, 13, 8, slots
    parallel = {"TOTAL_CP_WORLD_SIZE": ranks, "TOTAL_CP_RANK": seed % ranks, "CP_KV_CACHE_INTERLEAVE_SIZE": 2}
    return (len(counts) + 1,), args, {**parallel, "PAD_ID": -1, "BLOCK_SIZE": 32}


@pytest.mark.parametrize("ranks", [1, 2])
def test_slot_mapping(tmp_path, ranks):
    compare("_compute_slot_mapping_kernel", tmp_path, VLLM, (slot_launch(seed, ranks) for seed in range(12)))


@pytest.mark.parametrize("lengths", [[130, 64], [0, 1, 63, 64, 65, 0, 4000], [7]], ids=str)
def test_gdn_chunk_tables(tmp_path, lengths):
    def launch(*args, **constants):
        return (2,), args, {**constants, "BLOCK_SIZE": 4}

    count, ends, out = len(lengths), int32([0, *accumulate(lengths)]), torch.full((10,), 77)
    compare("_build_chunk_counts_kernel", tmp_path, VLLM_ASCEND, [launch(ends, out, count, 64)])
    offsets = [launch(int32(lengths), out, count, ADD_ONE=extra) for extra in (0, 1)]
    compare("_build_chunk_offsets_kernel", tmp_path, VLLM_ASCEND, offsets)
    compare("_build_final_chunk_indices_kernel", tmp_path, VLLM_ASCEND, [launch(ends, out, count)])


@pytest.mark.parametrize("requirement", [VLLM_ASCEND, "vllm-ascend==0.23.0"])
def test_rope_as_each_release_launches_it(tmp_path, requirement):
    names, prelude = ["_triton_rope", "rope_forward_triton"], "def get_vectorcore_num(): return 2"
    module = load_functions(requirement, "vllm_ascend.ops.triton.rope", names, tmp_path, prelude)
    kernels = functools.partial(interpret, module._triton_rope), TWINS["triton::_triton_rope"].function
    query, key = torch.randn(5, 3, 16), torch.randn(5, 1, 16)
    for neox in (True, False):
        for width in (16, 8):
            cached = {"cos_sin_cache": torch.randn(30, width), "positions": torch.randint(30, (5,))}
            selected = {"cos": torch.randn(5, width), "sin": torch.randn(5, width)}
            for angles in (cached, selected):
                results = []
                for kernel in kernels:
                    module._triton_rope, options = Kernel(kernel), {"rope_dim": width, "is_neox_style": neox}
                    results.append(
                        module.rope_forward_triton(query.clone(), key.clone(), **angles, **options)
                    )
                assert not torch.equal(results[0][0], query)
                assert_close(*results)


def test_attach_rebinds_the_kernel_and_its_copies_and_no_namesake(monkeypatch):
    twin, original, namesake = TWINS["triton::_compute_slot_mapping_kernel"], object(), object()
    assert twin.attach() == []
    kernels = {"vllm.v1.worker.block_table": original, "vllm_ascend.copy": original, "vllm.other": namesake}
    for name, kernel in kernels.items():
        monkeypatch.setitem(sys.modules, name, ModuleType(name))
        sys.modules[name]._compute_slot_mapping_kernel = kernel
    for function in (None, lambda grid, number: (grid, number)):
        assert twin.attach(function) == ["vllm.v1.worker.block_table", "vllm_ascend.copy"]
    assert sys.modules["vllm_ascend.copy"]._compute_slot_mapping_kernel[(3,)](5) == ((3,), 5)
    assert sys.modules["vllm.other"]._compute_slot_mapping_kernel is namesake
