version: 1
description: Qwen3-32B in int8
source: https://github.com/vllm-project/vllm-ascend/blob/182b75ea84ff13ece27b57391331ef8935410aea/docs/source/tutorials/models/Qwen3-Dense.md
families: [A2, A3]
releases: '>=0.23'
model: vllm-ascend/Qwen3-32B-W8A8
hub: modelscope
graph_mode: full_decode_only
flags:
  tensor-parallel-size: 4
  distributed-executor-backend: mp
  quantization: ascend
  max-model-len: 5500
  max-num-batched-tokens: 40960
  gpu-memory-utilization: 0.9
  trust-remote-code: true
env:
  PYTORCH_NPU_ALLOC_CONF: expandable_segments:True
  TASK_QUEUE_ENABLE: '1'
  HCCL_OP_EXPANSION_MODE: AIV
