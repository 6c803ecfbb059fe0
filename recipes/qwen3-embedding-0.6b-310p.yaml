version: 1
description: Qwen3-Embedding-0.6B, for /v1/embeddings
source: https://github.com/vllm-project/vllm-ascend/blob/182b75ea84ff13ece27b57391331ef8935410aea/docs/source/tutorials/models/Qwen3-Embedding.md
families: [310P]
releases: '>=0.23'
model: Qwen/Qwen3-Embedding-0.6B
graph_mode: piecewise
flags:
  runner: pooling
  dtype: float16
  max-model-len: 1024
  compilation-config:
    cudagraph_capture_sizes: [512, 1024]
  additional-config:
    ascend_compilation_config:
      fuse_norm_quant: false
