"""Where the installed vllm-ascend and vLLM no longer fit, found by reading both and importing neither."""
