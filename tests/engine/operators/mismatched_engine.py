"""Run by test_real_modules.py: vllm-ascend 0.19.1rc1 under vLLM 0.20.2, on a virtual 310P with no Triton."""

import importlib.util
import json
import sys
from types import SimpleNamespace

import torch

from ascend_runtime import plugin

REQUESTS, VOCABULARY = 4000, 8


def open_packages_without_running_them():
    """They import all of vllm-ascend, whose MoE layers do not fit this vLLM. Their modules stay real."""
    for name in ("vllm_ascend.ops", "vllm_ascend.patch.worker"):
        sys.modules[name] = importlib.util.module_from_spec(importlib.util.find_spec(name))


def chunk_tables():
    from vllm_ascend.ops.triton.gdn_chunk_meta import build_chunk_meta_device

    shapes = (4, 2), (4,), (4,), (3,)
    tables = [torch.empty(shape, dtype=torch.int32, device="npu") for shape in shapes]
    build_chunk_meta_device(torch.tensor([0, 130, 130, 194], dtype=torch.int32, device="npu"), 64, *tables)
    return [table.tolist() for table in tables]


def accepted_drafts(temperature):
    """How many requests kept none, one and both of their drafts, by vLLM's own `RejectionSampler.forward`."""
    import vllm_ascend.patch.worker.patch_rejection_sampler  # noqa: F401
    from vllm.v1.sample.logits_processor import LogitsProcessors
    from vllm.v1.sample.metadata import SamplingMetadata
    from vllm.v1.sample.rejection_sampler import RejectionSampler
    from vllm.v1.spec_decode.metadata import SpecDecodeMetadata
    from vllm_ascend.sample.sampler import AscendSampler

    device = torch.device("npu")
    config = SimpleNamespace(rejection_sample_method="synthetic", synthetic_acceptance_rates=[0.8, 0.2])
    drafts = SpecDecodeMetadata.make_dummy([[1, 2]] * REQUESTS, device)
    sampling = SamplingMetadata(
        **dict.fromkeys(("top_p", "top_k", "max_num_logprobs", "prompt_token_ids", "allowed_token_ids_mask")),
        **dict.fromkeys(("frequency_penalties", "presence_penalties", "repetition_penalties")),
        temperature=torch.full((REQUESTS,), temperature, device=device),
        all_greedy=temperature == 0,
        all_random=temperature > 0,
        generators={3: torch.Generator("npu").manual_seed(1)},
        no_penalties=True,
        output_token_ids=[],
        bad_words_token_ids={},
        logitsprocs=LogitsProcessors(),
    )
    logits = torch.randn(3 * REQUESTS, VOCABULARY).to(device)
    try:
        out = RejectionSampler(AscendSampler(), config, device)(drafts, None, logits, sampling)
    except TypeError as error:
        return str(error)
    return ((out.sampled_token_ids.cpu() >= 0).sum(1) - 1).tolist()


def main():
    plugin.register()
    open_packages_without_running_them()
    import vllm
    import vllm_ascend.ascend_config
    from vllm_ascend._version import __version__

    vllm_ascend.ascend_config._ASCEND_CONFIG = SimpleNamespace(
        enable_async_exponential=False, ascend_compilation_config=None, eplb_config=None
    )
    torch.manual_seed(0)
    found = {
        "versions": [vllm.__version__, __version__],
        "triton": importlib.util.find_spec("triton") is not None,
        "tables": chunk_tables(),
        "accepted": [accepted_drafts(temperature) for temperature in (0.0, 1.0)],
    }
    print(json.dumps(found))


main()
