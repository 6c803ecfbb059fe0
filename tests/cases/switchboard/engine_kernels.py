"""vllm-ascend's own Triton kernels on the `host` tier. The argument is the unpacked wheel's folder."""

import importlib.util
import sys
from pathlib import Path
from types import ModuleType, SimpleNamespace

import torch
import triton
import triton.language as tl

from ascend_runtime import session
from ascend_runtime.devices import Device
from ascend_runtime.switchboard.board import Board

# The CPU plays the device, because the virtual NPU would bring its own changes to Triton.
Board(session.current(), Device("cpu")).apply()
assert triton.__version__ == "3.2.0"
KERNELS = Path(sys.argv[1], "vllm_ascend/ops/triton")


def provide(name, **contents):
    sys.modules[name] = module = ModuleType(name)
    vars(module).update(contents)


def load(path):
    name = f"vllm_ascend.ops.triton.{path.replace('/', '.')}"
    spec = importlib.util.spec_from_file_location(name, KERNELS / f"{path}.py")
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


provide("vllm.triton_utils", HAS_TRITON=True, tl=tl, triton=triton)
provide("vllm.utils.torch_utils", direct_register_custom_op=lambda **_: None)
load("triton_utils").get_vectorcore_num = lambda: 2
muls_add, fused, copying = load("muls_add"), load("linearnorm/split_qkv_rmsnorm_rope"), load("batch_memcpy")
language = dict(vars(tl)), dict(vars(tl.core)), dict(vars(tl.tensor)), fused.extract_slice
torch.manual_seed(0)

x, y = torch.randn(2, 3, 100).bfloat16()
added = muls_add.muls_add_triton(x, y, 2.5)
torch.testing.assert_close(added, (x.float() * 2.5 + y).bfloat16())

HEAD, TOKENS = 128, 5
qkv, weights = torch.randn(TOKENS, 5 * HEAD).bfloat16(), torch.randn(2, HEAD).bfloat16()
angles, positions = torch.randn(9, HEAD // 2), torch.tensor([8, 0, 3, 3, 1])
cache = torch.cat([angles.cos(), angles.sin()], 1).bfloat16()
q, k, v = fused.split_qkv_rmsnorm_rope_impl(qkv, cache, positions, *weights, 3 * HEAD, HEAD, HEAD, 1e-6)
turn = torch.complex(*cache[positions, None].float().chunk(2, -1))
for got, source, weight in ((q, qkv[:, : 3 * HEAD], weights[0]), (k, qkv[:, 3 * HEAD : -HEAD], weights[1])):
    normed = torch.rms_norm(source.float().view(TOKENS, -1, HEAD), [HEAD], weight.float(), 1e-6)
    turned = torch.complex(*normed.chunk(2, -1)) * turn
    wanted = torch.cat([turned.real, turned.imag], -1).flatten(1)
    torch.testing.assert_close(got.float(), wanted, atol=0.04, rtol=0.02)
assert torch.equal(v, qkv[:, -HEAD:])
assert language == (dict(vars(tl)), dict(vars(tl.core)), dict(vars(tl.tensor)), fused.extract_slice)

# This one follows addresses, so it must be left to the device's own launcher.
launches = []
copying.batch_memcpy_kernel.run = lambda *_, **options: launches.append(SimpleNamespace(**options))
addresses = torch.full((1,), 8)
copying.batch_memcpy_kernel[(1,)](addresses, addresses, addresses, BLOCK_SIZE=8)
assert [launch.grid for launch in launches] == [(1,)]
