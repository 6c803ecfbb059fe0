version: 1
description: Qwen3.5-27B (hybrid attention) in int8, with MTP
source: https://github.com/vllm-project/vllm-ascend/blob/182b75ea84ff13ece27b57391331ef8935410aea/docs/source/tutorials/models/Qwen3.5-27B-Qwen3.6-27B.md
families: [A2, A3]
releases: '>=0.23'
model: Eco-Tech/Qwen3.5-27B-w8a8-mtp
hub: modelscope
graph_mode: full_decode_only
flags:
  tensor-parallel-size: 2
  quantization: ascend
  max-model-len: 133000
  max-num-seqs: 32
  max-num-batched-tokens: 16384
  gpu-memory-utilization: 0.9
  enable-prefix-caching: false
  seed: 1024
  trust-remote-code: true
  speculative-config:
    method: qwen3_5_mtp
    num_speculative_tokens: 3
    enforce_eager: true
  additional-config:
    enable_cpu_binding: true
env:
  PYTORCH_NPU_ALLOC_CONF: expandable_segments:True
  HCCL_BUFFSIZE: '512'
  OMP_PROC_BIND: 'false'
  OMP_NUM_THREADS: '1'
  TASK_QUEUE_ENABLE: '1'
