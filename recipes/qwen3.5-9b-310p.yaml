version: 1
description: Qwen3.5-9B (hybrid attention) in float16, with MTP
source: https://github.com/vllm-project/vllm-ascend/blob/182b75ea84ff13ece27b57391331ef8935410aea/docs/source/tutorials/models/Qwen3.5-Dense.md
families: [310P]
releases: '>=0.23'
model: Qwen/Qwen3.5-9B
hub: modelscope
graph_mode: full_decode_only
flags:
  tensor-parallel-size: 1
  dtype: float16
  mamba-ssm-cache-dtype: float16
  max-model-len: 16384
  max-num-seqs: 32
  gpu-memory-utilization: 0.9
  trust-remote-code: true
  speculative-config:
    method: qwen3_5_mtp
    num_speculative_tokens: 1
  compilation-config:
    cudagraph_capture_sizes: [1, 2, 4, 8, 16]
  additional-config:
    ascend_compilation_config:
      enable_npugraph_ex: false
notes:
  - vllm-ascend 0.23 has open failures for MTP with graphs on this chip. If it fails, add --without speculative-config.
