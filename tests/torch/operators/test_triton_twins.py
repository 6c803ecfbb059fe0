"""Each twin against the real kernel, which runs in Triton's interpreter."""

import functools
import sys
from itertools import accumulate
from types import ModuleType

import pytest
import torch
from torch.testing import assert_close

from ascend_cli.knowledge.releases import known_release
from ascend_cli.launch.kernel_sites import READ, site_table
from ascend_runtime.engine_hooks import Kernel, jit_function
from ascend_runtime.switchboard.interpreter import interpret
from ascend_runtime.triton_twins import TWINS, twin_of
from scripts.kernel_sites import read
from testkit.wheels import wheel_site
from tests.torch.operators.calls import int32
from tests.torch.operators.launches import LAUNCHES, Maker
from tests.torch.operators.triton_source import load_functions, load_kernel

VLLM_ASCEND = "vllm-ascend==0.19.1rc1"
RELEASES = ("0.35.0rc1", "0.23.0", "0.26.0rc1")


def compare(name, folder, requirement, launches):
    """Every tensor argument must end the same, whichever of the two was launched."""
    twin = TWINS[f"triton::{name}"]
    real = getattr(load_functions(requirement, twin.modules[0], [name], folder), name)
    for grid, args, kwargs in launches:
        ours, theirs = ([arg.clone() if isinstance(arg, torch.Tensor) else arg for arg in args] for _ in "ab")
        Kernel(twin.function)[grid](*ours, **kwargs)
        interpret(real, grid, *theirs, **kwargs)
        assert_close(ours, theirs)


def sites_of(release):
    return wheel_site(f"vllm-ascend=={release}"), wheel_site(f"vllm=={known_release(release).vllm}")


def check(kernel, twin, launch, seed):
    """All memory must end the same, whichever of the two was launched. Returns whether any of it changed."""
    names, results = jit_function(kernel).arg_names, []
    for run in (None, functools.partial(interpret, kernel), twin):
        maker = Maker(seed, "cpu", names)
        grid, given = launch(maker)
        keys = {name: name if name in given else name.lower() for name in names}
        if run:
            run(grid, **{name: given[key] for name, key in keys.items() if key in given}, num_warps=1)
        results.append(maker.made)
    for theirs, ours in zip(*results[1:], strict=True):
        tolerance = maker.tolerance if ours.is_floating_point() else 0
        # The interpreter truncates where it quantises, and a twin rounds.
        is_quantised = ours.dtype == torch.int8 and ours.max() > 1
        assert_close(ours, theirs, atol=1 if is_quantised else tolerance, rtol=tolerance)
    return not all(map(torch.equal, *results[:2]))


def cases():
    """A quick run takes each kernel from the newest of the releases that it fits."""
    for name in dict.fromkeys(name for name, _ in LAUNCHES):
        fitting = [word.partition(":")[0] for word in site_table()[f"triton::{name}"]]
        # The twin counts ranks from 1, as vLLM does, which older releases do not.
        releases = [one for one in RELEASES if one in fitting][: 1 if name == "_ranks_kernel" else None]
        for release in releases:
            yield pytest.param(name, release, marks=[] if release == releases[0] else [pytest.mark.slow])


@pytest.mark.parametrize(("name", "release"), list(cases()))
def test_a_twin_does_what_the_kernel_does(tmp_path, name, release):
    modules = TWINS[f"triton::{name}"].modules
    kernels = {module: load_kernel(sites_of(release), module, name, tmp_path) for module in modules}
    assert any(kernels.values())
    for module, kernel in kernels.items():
        if kernel:
            launch = LAUNCHES[name, module]
            assert sum(check(kernel, twin_of(kernel), launch, seed) for seed in launch.seeds)


@pytest.mark.parametrize(
    "release", [RELEASES[0], *(pytest.param(r, marks=pytest.mark.slow) for r in RELEASES[1:])]
)
def test_the_table_of_sites_agrees_with_the_wheels(release):
    plugin, engine = sites_of(release)
    stored = {
        name: word
        for name, words in site_table().items()
        for word in words
        if word.partition(":")[0] == release
    }
    assert {READ: release, **read(release, [plugin / "vllm_ascend", engine / "vllm"])} == stored


def test_every_twin_is_compared_with_its_kernel():
    apart = ("_triton_rope", "_build_")
    sites = {
        (name, module) for twin in TWINS.values() for module, name in twin.sites if not name.startswith(apart)
    }
    assert sites == set(LAUNCHES)


@pytest.mark.parametrize("lengths", [[130, 64], [0, 1, 63, 64, 65, 0, 4000], [7]], ids=str)
def test_gdn_chunk_tables(tmp_path, lengths):
    def launch(*args, **constants):
        return (2,), args, {**constants, "BLOCK_SIZE": 4}

    count, ends, out = len(lengths), int32([0, *accumulate(lengths)]), torch.full((10,), 77)
    compare("_build_chunk_counts_kernel", tmp_path, VLLM_ASCEND, [launch(ends, out, count, 64)])
    offsets = [launch(int32(lengths), out, count, ADD_ONE=extra) for extra in (0, 1)]
    compare("_build_chunk_offsets_kernel", tmp_path, VLLM_ASCEND, offsets)
    compare("_build_final_chunk_indices_kernel", tmp_path, VLLM_ASCEND, [launch(ends, out, count)])


@pytest.mark.parametrize("requirement", [VLLM_ASCEND, "vllm-ascend==0.23.0", "vllm-ascend==0.35.0rc1"])
def test_rope_as_each_release_launches_it(tmp_path, requirement):
    names, prelude = (
        ["_triton_rope", "rope_forward_triton"],
        "get_vectorcore_num = _compute_rope_block_size_head = lambda *_: 2",
    )
    module = load_functions(requirement, "vllm_ascend.ops.triton.rope", names, tmp_path, prelude)
    kernels = (
        functools.partial(interpret, module._triton_rope),
        TWINS["triton::_triton_rope"].fitted("", module._triton_rope),
    )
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
    twin, original, namesake = TWINS["triton::_compute_slot_mapping_kernel"], lambda: 0, lambda: 1
    assert twin.attach() == []
    kernels = {"vllm.v1.worker.block_table": original, "vllm_ascend.copy": original, "vllm.other": namesake}
    for name, kernel in kernels.items():
        monkeypatch.setitem(sys.modules, name, ModuleType(name))
        sys.modules[name]._compute_slot_mapping_kernel = kernel
    assert twin.attach(lambda grid, number: (grid, number)) == [
        "vllm.v1.worker.block_table",
        "vllm_ascend.copy",
    ]
    assert sys.modules["vllm_ascend.copy"]._compute_slot_mapping_kernel[(3,)](5) == ((3,), 5)
    assert sys.modules["vllm.other"]._compute_slot_mapping_kernel is namesake
