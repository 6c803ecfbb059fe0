"""Every operator on its example: in half precision, through the host tier, and as a graph would run it."""

import re

import pytest
import torch

from ascend_runtime.catalogue import CATALOGUE
from ascend_runtime.operators import PORTABLE
from ascend_runtime.operators.examples import example
from ascend_runtime.operators.host import HOST
from ascend_runtime.sampling import REPLACEMENTS
from ascend_runtime.triton_twins import TWINS
from testkit.paths import ROOT
from tests.torch.operators.calls import CALLS, results_of


def test_the_catalogue_lists_exactly_what_is_implemented():
    assert set(CATALOGUE) == {name.partition(".")[0] for name in (*PORTABLE, *TWINS, *REPLACEMENTS)}


def test_the_manual_names_every_entry():
    page = (ROOT / "docs" / "operators.md").read_text()
    assert set(re.findall(r"`(\w+::\w+)`", page)) == set(CATALOGUE)


@pytest.mark.parametrize(("name", "family"), CALLS)
def test_half_precision_stays_within_the_tolerance_of_float32(name, family):
    call = example(name, family)
    reference = results_of(PORTABLE[name], call, float32=True)
    assert reference
    assert all(result.any() for result in reference)
    for actual, expected in zip(results_of(PORTABLE[name], call), reference, strict=True):
        torch.testing.assert_close(actual.float(), expected.float(), atol=call.tolerance, rtol=call.tolerance)


@pytest.mark.parametrize(("name", "family"), CALLS)
def test_the_tolerance_tells_other_inputs_apart(name, family):
    call = example(name, family)
    first, other = (results_of(PORTABLE[name], example(name, family, seed))[0].float() for seed in (0, 1))
    assert not torch.allclose(first, other, atol=call.tolerance, rtol=call.tolerance)


@pytest.mark.parametrize(("name", "family"), CALLS)
def test_only_the_declared_arguments_are_written(name, family):
    call = example(name, family)
    arguments = call.arguments("cpu", float32=True)
    PORTABLE[name](**arguments)
    for key, before in call.arguments("cpu", float32=True).items():
        if key not in (*call.written, "out") and not isinstance(before, str | torch.dtype):
            torch.testing.assert_close(arguments[key], before, atol=0, rtol=0)


@pytest.mark.parametrize(("name", "family"), [call for call in CALLS if call[0] in HOST])
def test_the_host_tier_gives_the_same_bits(name, family):
    call = example(name, family)
    torch.testing.assert_close(results_of(HOST[name], call), results_of(PORTABLE[name], call), atol=0, rtol=0)


@pytest.mark.parametrize(
    ("name", "families"),
    [
        ("npu::npu_moe_gating_top_k", {"a2", "a3"}),
        ("npu::npu_moe_init_routing_v2", {"a2", "a3"}),
        ("npu::npu_gather_pa_kv_cache", {"a2", "a3"}),
        ("npu::npu_top_k_top_p", {"310p"}),
    ],
)
def test_the_catalogue_has_the_chips_on_which_only_newer_releases_call_an_operator(name, families):
    assert families <= CATALOGUE[name].families
