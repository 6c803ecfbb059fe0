import pytest

from ascend_cli.accuracy.comparison import Prompt, TokenStep, Trace, rounding_noise
from testkit.toy_server import listed

PROMPT = Prompt("p", (1, 2))


def trace(*steps):
    return Trace(PROMPT, steps)


@pytest.mark.parametrize(("dtype", "grid"), [("bfloat16", 1 / 8), ("float16", 1 / 64), ("float32", 0)])
def test_the_precision_of_the_logits_is_read_from_the_logprobs(dtype, grid):
    import torch

    logits = 20 + torch.randn(50, 200, generator=torch.Generator().manual_seed(0))
    rows = logits.to(getattr(torch, dtype)).float().log_softmax(-1).tolist()
    assert rounding_noise([trace(*(TokenStep(0, listed(row, 0)) for row in rows))]).logprob == grid
