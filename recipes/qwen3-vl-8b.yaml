version: 1
description: Qwen3-VL-8B-Instruct (vision) in bfloat16
source: https://github.com/vllm-project/vllm-ascend/blob/182b75ea84ff13ece27b57391331ef8935410aea/docs/source/tutorials/models/Qwen-VL-Dense.md
families: [A2, A3]
releases: '>=0.23'
model: Qwen/Qwen3-VL-8B-Instruct
graph_mode: full_decode_only
flags:
  dtype: bfloat16
  max-model-len: 32768
  max-num-seqs: 128
  max-num-batched-tokens: 16384
  gpu-memory-utilization: 0.91
  enable-prefix-caching: false
  async-scheduling: true
  mm-processor-cache-gb: 0
  trust-remote-code: true
  compilation-config:
    cudagraph_capture_sizes: [1, 2, 4, 8, 16, 32]
env:
  HCCL_OP_EXPANSION_MODE: AIV
  PYTORCH_NPU_ALLOC_CONF: expandable_segments:True
  OMP_PROC_BIND: 'false'
  OMP_NUM_THREADS: '1'
  TASK_QUEUE_ENABLE: '1'
