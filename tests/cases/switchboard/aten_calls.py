"""Under any plan, on any device, aten operators must give what the CPU gave before the plan was applied."""

import os

plan = os.environ.pop("ASCEND_CLI_PLAN")

import torch  # noqa: E402
import torch.nn.functional as F  # noqa: E402


def in_place_on_a_strided_view(x):
    x.t()[1::2].mul_(3).add_(x.t()[::2])
    return x


def out_that_must_grow(x):
    out = x.new_empty(0)
    assert torch.mul(x, x, out=out) is out
    return out


def two_outs(x):
    values, indices = x.new_empty(0), x.new_empty(0, dtype=torch.long)
    torch.topk(x, 2, out=(values, indices))
    return values, indices


def list_in_place(x):
    parts = [x[0], x[2]]
    torch._foreach_add_(parts, 1.5)
    return x


def assigned_by_index(x):
    x[torch.tensor([0, 3], device=x.device), 1] = 7
    x[x > 1] = 0
    return x


def running_statistics(x):
    mean, variance = x.new_zeros(6), x.new_ones(6)
    return F.batch_norm(x, mean, variance, training=True), mean, variance


def gradient(x):
    x.requires_grad_()
    F.layer_norm(x @ x.t(), (4,)).softmax(-1)[0, 1].backward()
    return x.grad


CALLS = [
    in_place_on_a_strided_view,
    out_that_must_grow,
    two_outs,
    list_in_place,
    assigned_by_index,
    running_statistics,
    gradient,
    lambda x: x.add_(x),
    lambda x: (x.half() * 0.1, x.long() / 3, x.int() + 1, 2 - x, x % 0.7, 2**x, x.sum().half() * 0.1),
    lambda x: (torch.where(x > 0, 1.0, x.half()), x.long().floor_divide(2), torch.xlogy(x, 2)),
    lambda x: (
        torch.cat([x, x[:1]]),
        x[x > 0],
        x.nonzero(),
        x.argmax(-1),
        x.sort(descending=True, stable=True),
    ),
    lambda x: (torch.arange(5, device=x.device), torch.full((2,), 3.0, device=x.device), x.new_zeros(0) + 1),
    lambda x: torch.tensor([torch.equal(x, x), x.max().item() > 0], device=x.device),
    lambda x: torch.compile(lambda y: (y.sin().tolist(), y.cos() + 1)[1], backend="eager")(x),
]


def results(device):
    values = torch.linspace(-3, 4, 24).reshape(4, 6)
    return [call(values.clone().to(device)) for call in CALLS]


def assert_same(actual, expected, device):
    if isinstance(expected, torch.Tensor):
        assert actual.device.type == device
        torch.testing.assert_close(
            actual.cpu(), expected, **({"rtol": 0, "atol": 0} if device == "cpu" else {})
        )
    else:
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair, device)


expected = results("cpu")
os.environ["ASCEND_CLI_PLAN"] = plan

from ascend_runtime import session  # noqa: E402
from ascend_runtime.devices import Device  # noqa: E402
from ascend_runtime.switchboard.board import Board  # noqa: E402

device = os.environ["DEVICE"]
if os.environ.get("WITHOUT_GET_KERNEL"):
    del torch.library.get_kernel
Board(session.current(), Device(device)).apply()
assert_same(results(device), expected, device)
assert torch.__version__.startswith(os.environ.get("EXPECTED_TORCH", ""))
