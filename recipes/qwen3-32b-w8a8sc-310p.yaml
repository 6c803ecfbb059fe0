version: 1
description: Qwen3-32B with sparse int8 weights, sharded for 4 chips
source: https://github.com/vllm-project/vllm-ascend/blob/182b75ea84ff13ece27b57391331ef8935410aea/docs/source/tutorials/models/Qwen3-Dense.md
families: [310P]
releases: '>=0.23'
model: Eco-Tech/Qwen3-32B-w8a8sc-310-vllm/TP4/Qwen3-32B-w8a8sc-310-vllm-tp4
hub: modelscope
graph_mode: full_decode_only
flags:
  tensor-parallel-size: 4
  dtype: float16
  quantization: ascend
  load-format: sharded_state
  max-model-len: 20480
  max-num-seqs: 32
  gpu-memory-utilization: 0.9
  enable-prefix-caching: false
  compilation-config:
    cudagraph_capture_sizes: [16, 32]
  additional-config:
    ascend_compilation_config:
      enable_npugraph_ex: false
notes:
  - With tensor parallelism the chip has event ids for only two graphs.
