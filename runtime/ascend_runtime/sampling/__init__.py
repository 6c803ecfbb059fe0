"""Samplers that draw their few random numbers on the host, and never call `exponential_` on the device."""

from ascend_runtime.engine_hooks import Replacement
from ascend_runtime.sampling.binding import rejection_sample
from ascend_runtime.sampling.inverse_cdf import random_sample

REPLACEMENTS: dict[str, Replacement] = {
    "sampler::random_sample": Replacement(
        random_sample,
        (
            ("vllm.v1.sample.ops.topk_topp_sampler", "random_sample"),
            ("vllm_ascend.sample.sampler", "random_sample"),
            ("vllm_ascend._310p.sample.sampler", "_random_sample_310p"),
            ("vllm_ascend._310p.worker.v2.sample.random_sample", "random_sample"),
        ),
    ),
    "sampler::rejection_sample": Replacement(
        rejection_sample,
        (
            ("vllm.v1.sample.rejection_sampler", "rejection_sample"),
            ("vllm_ascend.sample.rejection_sampler", "rejection_sample"),
        ),
    ),
}
