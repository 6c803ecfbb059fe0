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
_EXPERTS = {"num_experts_per_tok": 2, "moe_intermediate_size": 64, "norm_topk_prob": True}
# Each kind's model type, and what it adds to `SHAPE`.
KINDS = {
    "llama": ("llama", {}),
    # From vLLM 0.35 Llama runs on the Transformers backend, which calls fewer of the vendor's operators.
    "qwen3": ("qwen3", {}),
    "qwen3_moe": ("qwen3_moe", {"num_experts": 4, **_EXPERTS}),
    "deepseek_v3": (
        "deepseek_v3",
        {
            "num_key_value_heads": 4,
            "q_lora_rank": 64,
            "kv_lora_rank": 128,
            "qk_nope_head_dim": 64,
            "v_head_dim": 64,
            "first_k_dense_replace": 1,
            "n_routed_experts": 8,
            "n_group": 2,
            "topk_group": 1,
            "routed_scaling_factor": 1.5,
            # `transformers` takes these two for granted, and vLLM reads them.
            "scoring_func": "sigmoid",
            "topk_method": "noaux_tc",
            **_EXPERTS,
        },
    ),
    "qwen3_next": (
        "qwen3_next",
        {
            "layer_types": ["linear_attention", "full_attention"],
            "linear_num_key_heads": 1,
            "linear_num_value_heads": 2,
            "num_experts": 4,
            "shared_expert_intermediate_size": 64,
            **_EXPERTS,
        },
    ),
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


def write_tokenizer(folder: Path) -> None:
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


def random_model(kind: str, **changes):
    """The `transformers` model of one of `KINDS`, in float16. It has the same weights every time."""
    import torch
    import transformers

    model_type, settings = KINDS[kind]
    config = transformers.AutoConfig.for_model(model_type, **SHAPE | settings | changes)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        model = transformers.AutoModelForCausalLM.from_config(config).eval().requires_grad_(False)
    for name, weight in model.named_parameters():
        if name.endswith("A_log"):
            # The usual initial decay forgets within a token, which would hide a wrong state.
            weight.copy_(torch.linspace(-5, -3, len(weight)))
    return model.half()


def write_tiny_model(folder: Path, moe: bool = False, kind: str = "llama") -> Path:
    write_tokenizer(folder)
    random_model("qwen3_moe" if moe else kind).save_pretrained(folder)
    return folder
