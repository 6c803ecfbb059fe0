"""Tiny models of the kinds that people serve, each with its flags and the tokens that it must give.

A draft is a copy of its target's first layer, and the target's second layer is weak. So the two often agree,
but only while the draft's own attention is right.
"""

import json
from dataclasses import dataclass, field
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

from testkit.tiny_model import random_model, write_tokenizer
from testkit.w8a8 import quantise

_SECOND_LAYER = 0.25
_FIRST = "model.layers.0."
_OUTPUTS = ("o_proj", "down_proj")
_MARGIN, _NOISE, _NOISY_RUNS = 0.15, 0.01, 8
# A little rounding moves int8 values by whole steps, and so the gap between two logits by up to 0.35.
_INT8_LEAD = 0.15


@dataclass(frozen=True)
class Design:
    kind: str
    dtype: str = "float16"
    changes: dict = field(default_factory=dict)
    w8a8: bool = False
    draft: str | None = None


DESIGNS = {
    "qwen3": Design("qwen3"),
    "w8a8": Design("qwen3", "bfloat16", w8a8=True),
    "w8a8_moe": Design("qwen3_moe", "bfloat16", w8a8=True),
    # In float16, the engine gives fused attention bfloat16 queries and float16 keys for a chunked prompt.
    "mla": Design("deepseek_v3", "bfloat16"),
    # With a real model's width, 0.35 fuses MLA's projections and lays both caches in one page.
    "mla_wide": Design("deepseek_v3", "bfloat16", {"hidden_size": 1024, "initializer_range": 0.05}),
    # Only in bfloat16 does A2 prefill with fla_npu. 310P has no bfloat16.
    "gdn": Design("qwen3_next", "bfloat16"),
    "gdn_float16": Design("qwen3_next"),
    "mtp": Design(
        "deepseek_v3", "bfloat16", {"first_k_dense_replace": 0, "num_nextn_predict_layers": 1}, draft="mtp"
    ),
    "eagle": Design("llama", draft="eagle"),
}


@dataclass(frozen=True)
class TinyModel:
    folder: Path
    flags: tuple[str, ...]
    """What vLLM needs to serve it, with its draft if it has one."""
    reference: torch.nn.Module
    """The same model in `transformers`, in float32."""
    lead: float
    """How far the best logit must stay ahead under noise."""

    def clear_cases(self, lengths, tokens):
        """A prompt of each length with its greedy tokens, chosen so that rounding does not change them."""
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            return [self._clear_case(length, tokens) for length in lengths]

    def _clear_case(self, length, tokens):
        # There are too few prompts of one token to ask for a lead.
        lead = self.lead if length > 1 else 0
        for _ in range(300):
            ids = torch.randint(1, 257, (max(16, 256 // length), length))
            while len(ids) and ids.shape[1] < length + tokens:
                best = self.reference(ids, logits_to_keep=1, use_cache=False).logits[:, -1].topk(2)
                ids = torch.cat((ids, best.indices[:, :1]), 1)[-best.values.diff()[:, 0] > _MARGIN + lead]
            for row in ids:
                if len(row[length:].unique()) > 3 and self._survives_noise(row, tokens, lead):
                    return row[:length].tolist(), row[length:].tolist()
        raise AssertionError(f"No prompt of {length} tokens has clear answers.")

    def _survives_noise(self, row, tokens, lead):
        """A margin between logits is not enough: rounding may also choose another expert."""
        hooks = [
            module.register_forward_hook(lambda _, inputs, y: y * (1 + _NOISE * torch.randn_like(y)))
            for module in self.reference.modules()
            if isinstance(module, torch.nn.Linear)
        ]
        logits = self.reference(
            row[:-1].expand(_NOISY_RUNS, -1), logits_to_keep=tokens, use_cache=False
        ).logits
        for hook in hooks:
            hook.remove()
        best = logits.topk(2)
        return bool((best.indices[..., 0] == row[-tokens:]).all() and (-best.values.diff() >= lead).all())


def _from_the_embedding(like, factor):
    """A draft's input layer, which passes the token's embedding and drops the target's hidden state."""
    width = like.shape[1]
    return (torch.eye(width, 2 * width) * factor).to(like.dtype)


def _add_mtp_layer(folder, config):
    tensors = load_file(folder / "model.safetensors")
    embedding, norm = tensors["model.embed_tokens.weight"], tensors["model.norm.weight"]
    layer = {name.removeprefix(_FIRST): tensor for name, tensor in tensors.items() if name.startswith(_FIRST)}
    layer |= {
        "embed_tokens.weight": embedding,
        "enorm.weight": norm,
        "hnorm.weight": norm,
        "eh_proj.weight": _from_the_embedding(embedding, config.initializer_range),
        "shared_head.norm.weight": norm,
        "shared_head.head.weight": tensors["lm_head.weight"],
    }
    tensors |= {f"model.layers.{config.num_hidden_layers}.{name}": x.clone() for name, x in layer.items()}
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})


def _write_eagle(target, folder, config):
    """EAGLE has no norm before its attention, so the whole residual stream is scaled up instead."""
    tensors, factor = load_file(target / "model.safetensors"), 1 / config.initializer_range
    embedding = tensors["model.embed_tokens.weight"]
    draft = {"embed_tokens.weight": embedding, "fc.weight": _from_the_embedding(embedding, factor)}
    for name, tensor in tensors.items():
        if name.startswith(_FIRST) and "input_layernorm" not in name:
            draft[name.removeprefix("model.")] = tensor * (factor if name.split(".")[-2] in _OUTPUTS else 1)
    folder.mkdir(exist_ok=True)
    save_file(draft, folder / "model.safetensors", {"format": "pt"})
    settings = json.loads((target / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(settings | {"num_hidden_layers": 1}))


def write_model(name: str, folder: Path) -> TinyModel:
    """Write the model that `DESIGNS` has under this name."""
    design = DESIGNS[name]
    dtype, flags = getattr(torch, design.dtype), ["--dtype", design.dtype]
    model = random_model(design.kind, **design.changes)
    for key, weight in model.named_parameters():
        if design.draft and key.startswith("model.layers.1.") and any(part in key for part in _OUTPUTS):
            weight.mul_(_SECOND_LAYER)
    write_tokenizer(folder)
    model.to(dtype).save_pretrained(folder)
    # Loading afresh gives the rotary frequencies in full precision.
    reference = type(model).from_pretrained(folder, dtype=torch.float32).requires_grad_(False)
    if design.w8a8:
        quantise(folder, reference, dtype)
        flags += ["--quantization", "ascend"]
    if design.draft:
        speculation = {"method": design.draft, "num_speculative_tokens": 2}
        if design.draft == "mtp":
            _add_mtp_layer(folder, model.config)
        else:
            _write_eagle(folder, folder / "draft", model.config)
            speculation["model"] = str(folder / "draft")
        flags += ["--speculative-config", json.dumps(speculation)]
    return TinyModel(folder, tuple(flags), reference, _INT8_LEAD if design.w8a8 else 0)
