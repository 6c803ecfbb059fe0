version: 1
description: Qwen3-235B-A22B in bfloat16, as a pipeline over two nodes on Ray
source: https://github.com/vllm-project/vllm-ascend/blob/089acf803a1a2c24a442e3b74490768ca4fccf8c/docs/source/tutorials/features/ray.md
families: [A2, A3]
releases: '>=0.18'
model: Qwen/Qwen3-235B-A22B
flags:
  distributed-executor-backend: ray
  tensor-parallel-size: 8
  pipeline-parallel-size: 2
  enable-expert-parallel: true
  max-model-len: 8192
  max-num-seqs: 25
  gpu-memory-utilization: 0.9
  seed: 1024
  trust-remote-code: true
env:
  ASCEND_RT_VISIBLE_DEVICES: 0,1,2,3,4,5,6,7
nodes:
  - {}
  - {}
