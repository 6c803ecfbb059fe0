version: 1
description: Qwen3-30B-A3B (mixture of experts) in int8
source: https://github.com/vllm-project/vllm-ascend/blob/182b75ea84ff13ece27b57391331ef8935410aea/docs/source/tutorials/models/Qwen3-30B-A3B.md
families: [A2, A3]
releases: '>=0.23'
model: Eco-Tech/Qwen3-30B-A3B-w8a8
hub: modelscope
graph_mode: full_decode_only
flags:
  tensor-parallel-size: 4
  enable-expert-parallel: true
  distributed-executor-backend: mp
  quantization: ascend
  max-model-len: 40960
  max-num-seqs: 100
  max-num-batched-tokens: 16384
  gpu-memory-utilization: 0.95
  enable-prefix-caching: false
  trust-remote-code: true
  additional-config:
    weight_nz_mode: 2
env:
  HCCL_OP_EXPANSION_MODE: AIV
  HCCL_BUFFSIZE: '1024'
  OMP_PROC_BIND: 'false'
  OMP_NUM_THREADS: '1'
  PYTORCH_NPU_ALLOC_CONF: expandable_segments:True
notes:
  - The tutorial also speculates three tokens with an EAGLE-3 draft. Give one with --speculative-config to do so.
