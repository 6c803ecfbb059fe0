"""Small random models with a byte-level tokenizer, which load in no time and need no network."""

import json
from pathlib import Path

CHAT_TEMPLATE = (
    "{% for m in messages %}{{ m['role'] }}: {{ m['content'] }}\n{% endfor %}"
    "{% if add_generation_prompt %}assistant: {% endif %}"
)
SHAPE = {
    # One token for each byte, and one for the end.
    "vocab_size": 257,
    "hidden_size": 128,
    "intermediate_size": 256,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 64,
    "max_position_embeddings": 2048,
    # Large weights make each token depend on its context, so that wrong attention shows.
    "initializer_range": 0.12,
    "bos_token_id": None,
    "eos_token_id": 0,
}


def write_config_model(folder: Path) -> Path:
    """The tiny model as planning sees it. It has no weights, so writing it needs no torch."""
    kind = {
        "architectures": ["LlamaForCausalLM"],
        "model_type": "llama",
        "dtype": "float16",
        "hidden_act": "silu",
    }
    (folder / "config.json").write_text(json.dumps(kind | SHAPE))
    (folder / "chat_template.jinja").write_text(CHAT_TEMPLATE)
    return folder


def write_tiny_model(folder: Path, moe: bool = False) -> Path:
    import torch
    import transformers
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers

    vocabulary = {token: i for i, token in enumerate(["<eos>", *sorted(pre_tokenizers.ByteLevel.alphabet())])}
    tokenizer = Tokenizer(models.BPE(vocabulary, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    wrapped = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="<eos>")
    wrapped.chat_template = CHAT_TEMPLATE
    wrapped.save_pretrained(folder)
    # transformers 4, which the older engine has, does not know the class name that version 5 writes.
    settings = folder / "tokenizer_config.json"
    settings.write_text(settings.read_text().replace("TokenizersBackend", "PreTrainedTokenizerFast"))

    if moe:
        config = transformers.Qwen3MoeConfig(
            **SHAPE, num_experts=4, num_experts_per_tok=2, moe_intermediate_size=64, norm_topk_prob=True
        )
    else:
        config = transformers.LlamaConfig(**SHAPE)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        transformers.AutoModelForCausalLM.from_config(config).half().save_pretrained(folder)
    return folder
