import pytest

from ascend_cli.launch.kernel_sites import READ, lacks_site, site_table
from ascend_runtime.catalogue.kernels import KERNELS


def test_the_table_has_a_release_for_every_twin_and_sampler():
    assert {name for name, releases in site_table().items() if releases} == {READ, *(k.name for k in KERNELS)}


@pytest.mark.parametrize(
    ("name", "release", "v2_runner", "lacks"),
    [
        ("triton::_compute_slot_mapping_kernel", "0.26.0rc1", False, False),
        ("triton::_compute_slot_mapping_kernel", "0.35.0rc1", True, True),
        ("triton::_build_chunk_counts_kernel", "0.23.0", False, True),
        ("triton::_temperature_kernel", "0.23.0", False, True),
        ("triton::_temperature_kernel", "0.23.0", True, False),
        ("sampler::random_sample", "0.23.0", True, True),
        ("sampler::rejection_sample", "0.35.0rc1", True, False),
        ("triton::_build_chunk_counts_kernel", "0.99.0", False, False),
        ("npu::npu_swiglu", "0.23.0", False, False),
    ],
)
def test_only_a_release_that_was_read_can_lack_a_site(name, release, v2_runner, lacks):
    assert lacks_site(name, release, v2_runner) is lacks


@pytest.mark.parametrize(
    ("name", "engine", "env", "warned"),
    [
        ("triton::_compute_slot_mapping_kernel", "0.35.0rc1", {}, True),
        ("triton::_compute_slot_mapping_kernel", "0.23.0", {}, False),
        ("triton::_compute_slot_mappings_kernel", "0.35.0rc1", {}, False),
        ("sampler::random_sample", "0.35.0rc1", {}, False),
        ("sampler::rejection_sample", "0.35.0rc1", {}, False),
        ("sampler::random_sample", "0.23.0", {"VLLM_USE_V2_MODEL_RUNNER": "1"}, True),
    ],
)
def test_planning_warns_of_a_fallback_that_would_replace_nothing(draft, name, engine, env, warned):
    launch = draft(soc="910b3", engine=engine, env=env, fallbacks=(f"{name}=torch",))
    assert any(f"{name} will have no effect" in said for said in launch.resolution.warnings) is warned
    assert not any(problem.is_error for problem in launch.problems)
