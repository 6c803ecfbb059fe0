version: 1
description: Qwen3-8B with sparse int8 weights, sharded for 1 chip
source: https://github.com/vllm-project/vllm-ascend/blob/182b75ea84ff13ece27b57391331ef8935410aea/docs/source/tutorials/models/Qwen3-Dense.md
families: [310P]
releases: '>=0.23'
model: Eco-Tech/Qwen3-8B-w8a8sc-310-vllm/TP1/Qwen3-8B-w8a8sc-310-vllm-tp1
hub: modelscope
graph_mode: full_decode_only
flags:
  tensor-parallel-size: 1
  dtype: float16
  quantization: ascend
  load-format: sharded_state
  max-model-len: 20480
  max-num-seqs: 32
  gpu-memory-utilization: 0.8
  enable-prefix-caching: false
  compilation-config:
    cudagraph_capture_sizes: [1, 4, 8, 16, 24, 32]
  additional-config:
    ascend_compilation_config:
      enable_npugraph_ex: false
      fuse_norm_quant: false
notes:
  - The memory share, capture sizes and fusion setting are those of upstream's nightly test, not of its tutorial.
