"""A tiny model in ModelSlim's W8A8 layout, and the same rounding in `transformers`.

Attention has fixed scales for its inputs. The MLP and the experts have one for each token.
"""

import json
import re
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

_STATIC = re.compile(r"self_attn\.[qkvo]_proj$")
_DYNAMIC = re.compile(r"\.(gate|up|down)_proj$")
_OFFSET = 3


def _int8(x):
    """Round each row. Its scale is one that both half-precision types hold exactly."""
    scale = (x.float().abs().amax(-1, keepdim=True) / 127).bfloat16().float()
    return (x / scale).round().clamp(-128, 127), scale


def _by_token(x):
    scale = x.abs().amax(-1, keepdim=True) / 127
    return (x / scale).round() * scale


def _input_scales(model):
    scales, hooks = {}, []
    for name, module in model.named_modules():
        if _STATIC.search(name):

            def note(module, inputs, name=name):
                scales[name] = float((inputs[0].abs().max() / 127).bfloat16())

            hooks.append(module.register_forward_pre_hook(note))
    model(torch.arange(256).view(8, 32))
    for hook in hooks:
        hook.remove()
    return scales


def _rounding_experts(experts):
    """The product between an expert's two layers passes no module that could be hooked."""

    def forward(x, chosen, weights):
        gate, up = torch.einsum("th,eoh->teo", _by_token(x), experts.gate_up_proj).chunk(2, -1)
        outputs = torch.einsum("tei,ehi->teh", _by_token(experts.act_fn(gate) * up), experts.down_proj)
        return (outputs[torch.arange(len(x))[:, None], chosen] * weights[..., None]).sum(1)

    return forward


def _round_like_the_checkpoint(model, scales):
    for name, weight in model.named_parameters():
        layer = name.removesuffix(".weight")
        if _STATIC.search(layer) or _DYNAMIC.search(layer) or ".experts." in layer:
            weight.copy_(torch.mul(*_int8(weight)))
    for name, module in model.named_modules():
        if name in scales:
            module.register_forward_pre_hook(
                lambda _, x, s=scales[name]: (x[0] / s).round().clamp(-128 - _OFFSET, 127 - _OFFSET) * s
            )
        elif _DYNAMIC.search(name):
            module.register_forward_pre_hook(lambda _, x: _by_token(x[0]))
        elif name.endswith(".experts"):
            module.forward = _rounding_experts(module)


def quantise(folder: Path, model, dtype: torch.dtype) -> None:
    """Rewrite the checkpoint in `folder`, and make `model`, its float32 form, round as the engine will."""
    scales, tensors, description = _input_scales(model), {}, {}
    for name, weight in load_file(folder / "model.safetensors").items():
        layer, scheme, parts = name.removesuffix(".weight"), "FLOAT", {name: weight}
        if layer in scales or _DYNAMIC.search(layer):
            rows, scale = _int8(weight)
            scheme = "W8A8" if layer in scales else "W8A8_DYNAMIC"
            own = {"weight": rows.to(torch.int8), "weight_scale": scale.to(dtype)}
            own["weight_offset"] = torch.zeros_like(scale, dtype=dtype)
            if layer in scales:
                both = scale.flatten() * scales[layer]
                own["input_scale"] = torch.tensor([scales[layer]], dtype=dtype)
                own["input_offset"] = torch.tensor([_OFFSET], dtype=torch.int8)
                own["quant_bias"] = (-_OFFSET * rows.sum(1)).int()
                own["deq_scale"] = both.view(torch.int32).long() if dtype == torch.float16 else both
            parts = {f"{layer}.{part}": tensor for part, tensor in own.items()}
        tensors |= parts
        description |= dict.fromkeys(parts, scheme)
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    (folder / "quant_model_description.json").write_text(json.dumps(description))
    _round_like_the_checkpoint(model, scales)
