"""Samplers that draw a few random numbers for each request, and never call `exponential_` on the device."""

from ascend_runtime.engine_hooks import Replacement
from ascend_runtime.sampling import v2
from ascend_runtime.sampling.binding import rejection_sample
from ascend_runtime.sampling.inverse_cdf import random_sample
from ascend_runtime.sampling.penalties import draft_penalties

_V2_SAMPLER = "vllm_ascend.ops.triton.sample.categorical_sample"
_V2_REJECTION = "vllm_ascend.worker.v2.spec_decode.rejection_sampler_utils"
_V2_REJECTION_310P = "vllm_ascend._310p.worker.v2.spec_utils"

REPLACEMENTS: dict[str, Replacement] = {
    "sampler::random_sample": Replacement(
        random_sample,
        (
            ("vllm.v1.sample.ops.topk_topp_sampler", "random_sample"),
            ("vllm_ascend.sample.sampler", "random_sample"),
            ("vllm_ascend._310p.sample.sampler", "_random_sample_310p"),
            ("vllm_ascend._310p.worker.v2.sample.random_sample", "random_sample"),
            (_V2_SAMPLER, "_categorical_sample"),
        ),
        variants={_V2_SAMPLER: v2.sample},
    ),
    "sampler::rejection_sample": Replacement(
        rejection_sample,
        (
            ("vllm.v1.sample.rejection_sampler", "rejection_sample"),
            ("vllm_ascend.sample.rejection_sampler", "rejection_sample"),
            (_V2_REJECTION, "rejection_sample"),
            (_V2_REJECTION_310P, "probabilistic_rejection_sample_cpu"),
        ),
        variants={_V2_REJECTION: v2.rejection_sample, _V2_REJECTION_310P: v2.rejection_sample_310p},
    ),
    "sampler::draft_penalties": Replacement(
        draft_penalties, (("vllm_ascend.sample.rejection_sampler", "AscendRejectionSampler.apply_penalties"),)
    ),
}
