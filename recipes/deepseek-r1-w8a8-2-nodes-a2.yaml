version: 1
description: DeepSeek-R1 in int8, data parallel over two nodes
source: https://github.com/vllm-project/vllm-ascend/blob/182b75ea84ff13ece27b57391331ef8935410aea/docs/source/tutorials/models/DeepSeek-R1.md
families: [A2]
releases: '>=0.23'
model: vllm-ascend/DeepSeek-R1-W8A8
hub: modelscope
graph_mode: full_decode_only
flags:
  tensor-parallel-size: 4
  data-parallel-size: 4
  data-parallel-size-local: 2
  data-parallel-rpc-port: 13389
  enable-expert-parallel: true
  quantization: ascend
  max-model-len: 16384
  max-num-seqs: 16
  max-num-batched-tokens: 4096
  gpu-memory-utilization: 0.92
  seed: 1024
  trust-remote-code: true
  speculative-config:
    method: mtp
    num_speculative_tokens: 3
  additional-config:
    enable_balance_scheduling: true
env:
  OMP_PROC_BIND: 'false'
  OMP_NUM_THREADS: '1'
  HCCL_BUFFSIZE: '200'
  PYTORCH_NPU_ALLOC_CONF: expandable_segments:True
  HCCL_INTRA_PCIE_ENABLE: '1'
  HCCL_INTRA_ROCE_ENABLE: '0'
nodes:
  - {}
  - flags:
      headless: true
      data-parallel-start-rank: 2
notes:
  - Balanced scheduling is set by its config key, since vllm-ascend 0.35 no longer reads the tutorial's variable.
