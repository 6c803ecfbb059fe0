import pytest
import torch
import torch_npu
from torch.nn import functional

OPERATIONS = {
    "arithmetic": lambda x: (x * 2 + 1) / 3 % 0.25,
    "integer scalars": lambda x: (x * 10).long() & 3,
    "views": lambda x: x.t()[1:, ::2].unfold(0, 2, 1).reshape(-1),
    "write through a view": lambda x: (x[1:3, 2].mul_(5), x)[1],
    "several results": lambda x: torch.cat([part.float() for part in x.sort(-1)]),
    "resized out": lambda x: torch.add(x, 1, out=x.new_empty(0)),
    "resize": lambda x: x.flatten().clone().resize_(100)[:48],
    "mask": lambda x: x[x > 0],
    "host indices": lambda x: x[torch.tensor([2, 0])],
    "half product": lambda x: functional.linear(x.half(), x.half(), x[:, 0].half()).float(),
    "embedding": lambda x: functional.embedding(x.argmax(0), x),
    "attention": lambda x: functional.scaled_dot_product_attention(x[None], x[None], x[None], is_causal=True),
    "convolution": lambda x: functional.conv1d(x[None], x[None, :, :3]),
    "conjugate view": lambda x: torch.fft.hfft(torch.complex(x, x).conj()),
    "item": lambda x: x + x.sum().item(),
}


@pytest.mark.parametrize("name", OPERATIONS)
def test_results_equal_the_cpus(name):
    x = torch.randn(6, 8, generator=torch.Generator().manual_seed(0))
    result = OPERATIONS[name](x.npu())
    assert result.device.type == "npu"
    torch.testing.assert_close(result.cpu(), OPERATIONS[name](x.clone()), atol=1e-2, rtol=1e-3)


def test_a_copy_to_the_device_is_a_copy():
    host = torch.zeros(3, pin_memory=True)
    device = host.to("npu", non_blocking=True)
    host += 1
    assert device.tolist() == [0, 0, 0]


def test_the_default_device_reaches_the_factories():
    with torch.device("npu"):
        assert torch.zeros(1).device.type == torch.tensor([1]).device.type == "npu"


def test_free_memory_follows_allocation():
    before = torch.npu.mem_get_info()[0]
    view = torch.zeros(1 << 24, dtype=torch.uint8, device="npu")[5:]
    assert before - torch.npu.mem_get_info()[0] == 1 << 24
    del view
    assert torch.npu.mem_get_info()[0] == before
    with pytest.raises(torch.OutOfMemoryError, match="NPU out of memory"):
        torch.empty(before + 1, dtype=torch.uint8, device="npu")


def test_a_tensor_carries_its_format():
    plain = torch.ones(16, 16, dtype=torch.half, device="npu")
    cast = torch_npu.npu_format_cast(plain, 29)
    made = torch_npu.empty_with_format((16, 16), dtype=torch.half, device="npu", acl_format=29)
    assert [torch_npu.get_npu_format(t) for t in (plain, cast, cast[1:], made)] == [2, 29, 29, 29]


def test_generators_are_told_apart():
    generator = torch.Generator("npu").manual_seed(7)
    first = torch.rand(4, device="npu", generator=generator).tolist()
    assert torch.rand(4, device="npu", generator=generator).tolist() != first
    generator.set_offset(0)
    assert torch.rand(4, device="npu", generator=generator).tolist() == first
    with pytest.raises(RuntimeError, match="Expected a 'cpu' device type"):
        torch.rand(4, generator=generator)
    with pytest.raises(RuntimeError, match="Expected a 'npu' device type"):
        torch.rand(4, device="npu", generator=torch.Generator())


def test_310p_has_no_bfloat16():
    with pytest.raises(RuntimeError, match="DT_BFLOAT16"):
        torch.ones(2, dtype=torch.bfloat16).npu() + 1


def test_host_and_device_tensors_do_not_mix():
    with pytest.raises(RuntimeError, match="same device"):
        torch.ones(2, device="npu") + torch.ones(2)


def test_an_unknown_call_is_named():
    with pytest.raises(AttributeError, match=r"torch\.npu\.set_option"):
        torch.npu.set_option({})
    with pytest.raises(NotImplementedError, match="npu::npu_dynamic_mx_quant"):
        torch_npu.npu_dynamic_mx_quant(torch.ones(1, 32, device="npu"))


def test_310p_leaves_the_second_result_of_add_and_norm_undefined():
    x = torch.ones(2, 16, device="npu")
    y, rstd, total = torch_npu.npu_add_rms_norm(x, x, x[0], 0)
    assert (y[0, 0].item(), total[0, 0].item()) == (1, 2)
    assert rstd[0].item() != pytest.approx(0.5)


def test_the_composite_exponential_has_the_right_distribution():
    draws = torch.empty(20000, device="npu").exponential_(2, generator=torch.Generator("npu").manual_seed(1))
    assert (draws.mean().item(), draws.std().item()) == pytest.approx((0.5, 0.5), abs=0.02)
    assert draws.min().item() > 0


def test_index_copy_takes_an_int32_index_but_no_float():
    rows, index = torch.tensor([5.0, 7]).npu(), torch.tensor([2, 0], dtype=torch.int32).npu()
    target = torch.zeros(3).npu()
    assert target.index_copy(0, index, rows).tolist() == [7, 0, 5]
    target.index_copy_(0, index, rows)
    assert target.tolist() == [7, 0, 5]
    with pytest.raises(RuntimeError, match="long tensor"):
        target.index_copy_(0, index.float(), rows)
