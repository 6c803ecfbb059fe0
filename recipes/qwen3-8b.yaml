version: 1
description: Qwen3-8B in bfloat16, as upstream's accuracy test serves it
source: https://github.com/vllm-project/vllm-ascend/blob/182b75ea84ff13ece27b57391331ef8935410aea/tests/e2e/models/configs/Qwen3-8B.yaml
families: [A2, A3]
releases: '>=0.11'
model: Qwen/Qwen3-8B
flags:
  max-model-len: 4096
baselines:
  - task: gsm8k
    metric: exact_match,strict-match
    value: 0.765
    fewshot: 5
    chat_template: true
    fewshot_as_multiturn: true
    thinking: false
  - task: gsm8k
    metric: exact_match,flexible-extract
    value: 0.81
    fewshot: 5
    chat_template: true
    fewshot_as_multiturn: true
    thinking: false
notes:
  - The baselines are upstream's, measured on an A2.
