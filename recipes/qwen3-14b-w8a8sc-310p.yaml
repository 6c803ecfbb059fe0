version: 1
description: Qwen3-14B with sparse int8 weights, sharded for 1 chip
source: https://github.com/vllm-project/vllm-ascend/blob/182b75ea84ff13ece27b57391331ef8935410aea/docs/source/tutorials/models/Qwen3-Dense.md
families: [310P]
releases: '>=0.23'
model: Eco-Tech/Qwen3-14B-w8a8sc-310-vllm/TP1/Qwen3-14B-w8a8sc-310-vllm-tp1
hub: modelscope
graph_mode: full_decode_only
flags:
  tensor-parallel-size: 1
  dtype: float16
  quantization: ascend
  load-format: sharded_state
  max-model-len: 20480
  max-num-seqs: 16
  gpu-memory-utilization: 0.9
  enable-prefix-caching: false
  compilation-config:
    cudagraph_capture_sizes: [1, 2, 4, 8, 16]
  additional-config:
    ascend_compilation_config:
      enable_npugraph_ex: false
