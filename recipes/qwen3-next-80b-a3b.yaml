version: 1
description: Qwen3-Next-80B-A3B-Instruct (hybrid attention, mixture of experts) in bfloat16
source: https://github.com/vllm-project/vllm-ascend/blob/182b75ea84ff13ece27b57391331ef8935410aea/docs/source/tutorials/models/Qwen3-Next.md
families: [A2, A3]
releases: '>=0.23'
model: Qwen/Qwen3-Next-80B-A3B-Instruct
graph_mode: full_decode_only
flags:
  tensor-parallel-size: 4
  max-model-len: 32768
  max-num-batched-tokens: 4096
  gpu-memory-utilization: 0.8
