"""From chip, release, model, recipe and options to one `vllm serve` launch."""
