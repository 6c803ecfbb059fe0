version: 1
description: Qwen3-235B-A22B (mixture of experts) in int8, with a context of 131072
source: https://github.com/vllm-project/vllm-ascend/blob/182b75ea84ff13ece27b57391331ef8935410aea/docs/source/tutorials/models/Qwen3-235B-A22B.md
families: [A2, A3]
releases: '>=0.23'
model: vllm-ascend/Qwen3-235B-A22B-W8A8
hub: modelscope
graph_mode: full_decode_only
flags:
  tensor-parallel-size: 8
  enable-expert-parallel: true
  quantization: ascend
  max-model-len: 131072
  max-num-seqs: 32
  max-num-batched-tokens: 8096
  gpu-memory-utilization: 0.95
  seed: 1024
  trust-remote-code: true
  hf-overrides:
    rope_parameters:
      rope_type: yarn
      rope_theta: 1000000
      factor: 4
      original_max_position_embeddings: 32768
env:
  PYTORCH_NPU_ALLOC_CONF: expandable_segments:True
  HCCL_BUFFSIZE: '512'
  OMP_PROC_BIND: 'false'
  OMP_NUM_THREADS: '1'
  TASK_QUEUE_ENABLE: '1'
