version: 1
description: Qwen3-30B-A3B (mixture of experts) in int8
source: https://github.com/vllm-project/vllm-ascend/blob/182b75ea84ff13ece27b57391331ef8935410aea/docs/source/tutorials/models/Qwen3-30B-A3B.md
families: [310P]
releases: '>=0.23'
model: Eco-Tech/Qwen3-30B-A3B-w8a8-QuaRot-310
hub: modelscope
graph_mode: full_decode_only
flags:
  tensor-parallel-size: 2
  dtype: float16
  quantization: ascend
  max-model-len: 16384
  max-num-seqs: 32
  enable-prefix-caching: false
  compilation-config:
    cudagraph_capture_sizes: [1, 32]
  additional-config:
    ascend_compilation_config:
      enable_npugraph_ex: false
      fuse_norm_quant: false
notes:
  - The tutorial's command and its text disagree on the batch size. This follows the command, whose two capture
    sizes suit tensor parallelism.
