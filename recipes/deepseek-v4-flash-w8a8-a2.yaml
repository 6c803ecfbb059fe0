version: 1
description: DeepSeek-V4-Flash in int8, with MTP and tool calls
source: https://github.com/vllm-project/vllm-ascend/blob/182b75ea84ff13ece27b57391331ef8935410aea/docs/source/tutorials/models/DeepSeek-V4-Flash.md
families: [A2]
releases: '>=0.23,<0.35'
model: vllm-ascend/DeepSeek-V4-Flash-w8a8-mtp
hub: modelscope
graph_mode: full_decode_only
flags:
  tensor-parallel-size: 8
  enable-expert-parallel: true
  quantization: ascend
  max-model-len: 133120
  max-num-seqs: 32
  max-num-batched-tokens: 8192
  gpu-memory-utilization: 0.9
  block-size: 128
  enable-prefix-caching: false
  tokenizer-mode: deepseek_v4
  tool-call-parser: deepseek_v4
  enable-auto-tool-choice: true
  reasoning-parser: deepseek_v4
  model-loader-extra-config:
    enable_multithread_load: true
    num_threads: 128
  speculative-config:
    method: mtp
    num_speculative_tokens: 1
    enforce_eager: true
  additional-config:
    ascend_compilation_config:
      enable_npugraph_ex: true
      enable_static_kernel: false
    enable_cpu_binding: true
    enable_dsa_cp: true
    multistream_overlap_shared_expert: true
env:
  OMP_PROC_BIND: 'false'
  OMP_NUM_THREADS: '10'
  PYTORCH_NPU_ALLOC_CONF: expandable_segments:True
  HCCL_BUFFSIZE: '1024'
  TASK_QUEUE_ENABLE: '1'
  HCCL_OP_EXPANSION_MODE: AIV
notes:
  - The tutorial also preloads jemalloc. Its path differs by image, so set LD_PRELOAD yourself.
  - vllm-ascend 0.35 rejects enable_dsa_cp.
