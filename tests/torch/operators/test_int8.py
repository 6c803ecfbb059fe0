"""int8 against torch's own quantised tensors and integer arithmetic."""

import pytest
import torch
from torch.nn.functional import rms_norm, silu
from torch.testing import assert_close

from tests.torch.operators.calls import operator

pytestmark = pytest.mark.filterwarnings("ignore:.*(quantize_per|deprecated)")

COUNTS = torch.tensor([2, 0, 3, 1])
EXPERT_OF_ROW = torch.arange(4).repeat_interleave(COUNTS)


def int8(*shape):
    return torch.randint(-128, 128, shape, dtype=torch.int8)


def by_rows(x):
    scale = x.abs().amax(1).float() / 127
    zeros = torch.zeros(len(x), dtype=torch.int64)
    return torch.quantize_per_channel(x.float(), scale, zeros, 0, torch.qint8).int_repr(), scale


def assert_quantised(actual, x):
    rows, scale = by_rows(x)
    assert_close(actual[1], scale)
    # The reference multiplies by a reciprocal, so a value on a boundary may round the other way.
    assert_close(actual[0], rows, atol=1, rtol=0)
    assert (actual[0] != rows).float().mean() < 0.01


def per_expert(x, weight):
    return torch.einsum("ri,rio->ro", x.long(), weight[EXPERT_OF_ROW].long())


def test_dynamic_quant():
    x, smooth = torch.randn(6, 64), torch.rand(64) + 0.5
    assert_quantised(operator("npu_dynamic_quant")(x, dst_type=torch.int8), x)
    assert_quantised(operator("npu_dynamic_quant")(x, smooth_scales=smooth), x * smooth)


def test_dynamic_quant_of_a_row_of_zeros():
    rows, scale = operator("npu_dynamic_quant")(torch.zeros(1, 8))
    assert (rows.tolist(), scale.tolist()) == ([[0] * 8], [0])


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_quantize_saturates(axis):
    x, scales, zeros = torch.randn(8, 8) * 9, 2.0 ** -torch.arange(8), torch.arange(8) * 2 - 8
    expected = torch.quantize_per_channel(x, scales, zeros, axis % 2, torch.qint8).int_repr()
    assert_close(operator("npu_quantize")(x, scales, zeros, torch.qint8, axis), expected)
    assert_close(operator("npu_quantize")(x, 1 / scales, zeros, 12, axis, False), expected)


def test_quant_matmul_is_exact_beyond_float32():
    x, weight, bias = int8(3, 5000).abs() | 65, int8(5000, 4).abs() | 65, int8(4).int()
    x, weight = x.clamp(min=65), weight.clamp(min=65)
    expected = x.long() @ weight.long() + bias
    assert expected.min() > 2**24
    product = operator("npu_quant_matmul")(x, weight, torch.ones(4), bias=bias, output_dtype=torch.int32)
    assert_close(product, expected.int())


def test_quant_matmul_adds_each_bias_on_its_own_side_of_the_scale():
    x, weight, scale, row_scale = int8(3, 32), int8(32, 4), torch.rand(4) / 100, torch.rand(3)
    product, whole, real = x.long() @ weight.long(), int8(4).int() * 100, torch.randn(4) * 50
    packed = scale.view(torch.int32).long() | 1 << 46
    matmul = operator("npu_quant_matmul")
    assert_close(matmul(x, weight, packed, bias=whole, output_dtype=5), ((product + whole) * scale).half())
    scaled = matmul(x, weight, scale, pertoken_scale=row_scale, bias=real, output_dtype=torch.float32)
    assert_close(scaled, product * scale * row_scale[:, None] + real)


def test_other_operand_types_are_refused():
    with pytest.raises(NotImplementedError, match="dtypes"):
        operator("npu_quant_matmul")(int8(2, 8).int(), int8(8, 2).int(), torch.ones(2))
    with pytest.raises(NotImplementedError, match="dst_type"):
        operator("npu_dynamic_quant")(torch.ones(2, 8), dst_type=torch.float8_e4m3fn)


@pytest.mark.usefixtures("either_path")
class TestExperts:
    @pytest.fixture(autouse=True)
    def _operands(self):
        self.x, self.weight = int8(6, 32), int8(4, 32, 128)
        self.scale, self.row_scale = torch.rand(4, 128) / 1e4, torch.rand(6) + 0.5
        self.product = per_expert(self.x, self.weight)
        self.real = self.product * self.scale[EXPERT_OF_ROW] * self.row_scale[:, None]
        self.gate, self.up = self.real.chunk(2, 1)

    def test_grouped_matmul(self):
        options = {"group_list": COUNTS, "group_list_type": 1, "split_item": 3, "group_type": 0}
        matmul = operator("npu_grouped_matmul")
        assert_close(
            matmul([self.x], [self.weight], output_dtype=torch.int32, **options), [self.product.int()]
        )
        scales = {"scale": [self.scale], "per_token_scale": [self.row_scale]}
        assert_close(matmul([self.x], [self.weight], output_dtype=6, **scales, **options), [self.real])

    def test_quant_grouped_matmul_dequant(self):
        x = torch.randn(6, 32)
        rows, row_scale = by_rows(x)
        expected = per_expert(rows, self.weight) * self.scale[EXPERT_OF_ROW] * row_scale[:, None]
        matmul = operator("npu_quant_grouped_matmul_dequant")
        assert_close(matmul(x, self.weight.transpose(1, 2), self.scale, COUNTS.cumsum(0)), expected)

    def test_product_swiglu_and_quantisation_in_one(self):
        rest = self.row_scale, COUNTS.cumsum(0)
        result = operator("npu_grouped_matmul_swiglu_quant_v2")(self.x, [self.weight], [self.scale], *rest)
        assert_quantised(result, silu(self.gate) * self.up)
        limited = operator("grouped_matmul_swiglu_quant_weight_nz")
        result = limited(self.x, self.weight, self.scale, *rest, swiglu_limit=1.0)
        assert_quantised(result, silu(self.gate.clamp(max=1)) * self.up.clamp(-1, 1))

    @pytest.mark.parametrize("shape", [(-1,), (-1, 1)])
    def test_dequant_swiglu_quant(self, shape):
        row_scale = self.row_scale.view(shape)
        options = {"weight_scale": self.scale, "activation_scale": row_scale, "group_index": COUNTS}
        swiglu, x = operator("npu_dequant_swiglu_quant"), self.product.int()
        assert_quantised(swiglu(x, quant_mode=1, **options), silu(self.gate) * self.up)
        assert_quantised(swiglu(x, quant_mode=1, activate_left=False, **options), silu(self.up) * self.gate)
        result = swiglu(x, quant_mode=1, swiglu_mode=1, clamp_limit=1.0, glu_bias=2.0, **options)
        assert_quantised(result, silu(self.gate.clamp(max=1)) * (self.up.clamp(-1, 1) + 2))


class TestFusedWithANorm:
    @pytest.fixture(autouse=True)
    def _inputs(self):
        self.x1, self.x2 = torch.randn(2, 6, 64)
        self.gamma, self.beta = torch.randn(2, 64)
        self.arguments = self.x1, self.x2, self.gamma
        self.normed = rms_norm(self.x1 + self.x2, [64], self.gamma, 0.1)

    @pytest.mark.parametrize("div_mode", [True, False])
    def test_fixed_scales(self, div_mode):
        scales, zeros = torch.rand(2, 64) * 0.05 + 0.01, torch.randint(-9, 9, (2, 64), dtype=torch.int32)
        given = scales if div_mode else 1 / scales
        *rows, total = operator("npu_add_rms_norm_quant")(
            *self.arguments, given[0], zeros[0], self.beta, given[1], zeros[1], epsilon=0.1, div_mode=div_mode
        )
        assert_close(total, self.x1 + self.x2)
        for actual, scale, zero in zip(rows, scales, zeros, strict=True):
            expected = torch.quantize_per_channel(self.normed + self.beta, scale, zero, 1, torch.qint8)
            assert_close(actual, expected.int_repr(), atol=1, rtol=0)
            assert (actual != expected.int_repr()).float().mean() < 0.01

    def test_a_scale_for_each_token(self):
        fused, smooth = operator("npu_add_rms_norm_dynamic_quant"), torch.rand(2, 64) + 0.5
        rows, unused, total, scale, _ = fused(
            *self.arguments, beta=self.beta, epsilon=0.1, output_mask=[True, False]
        )
        assert_quantised((rows, scale), self.normed + self.beta)
        assert_close(total, self.x1 + self.x2)
        assert unused.shape == (0,)
        both = fused(*self.arguments, smooth_scale1=smooth[0], smooth_scale2=smooth[1], epsilon=0.1)
        assert_quantised((both[0], both[3]), self.normed * smooth[0])
        assert_quantised((both[1], both[4]), self.normed * smooth[1])

    def test_a_cast(self):
        halves = [tensor.half() for tensor in self.arguments]
        wide, narrow, _, total = operator("npu_add_rms_norm_cast")(*halves, 0.1)
        assert_close(narrow, self.normed.half(), atol=5e-3, rtol=5e-3)
        assert_close(total, halves[0] + halves[1])
        assert_close(wide, narrow.float(), atol=0, rtol=0)
        assert_close(operator("_npu_dtype_cast")(narrow, 6), wide, atol=0, rtol=0)
