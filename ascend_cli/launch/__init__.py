"""Planning one `vllm serve` launch from the chip, the release, the model, a recipe and the options."""
