"""Scores given tokens with `transformers` in float32 on the CPU. It takes a REQUEST and an ANSWER file.

It shares no kernel with the engine. A second pass rounds every module's output to the engine's 16-bit type,
which shows how far a right answer in that type may lie from the first.
"""

import json
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor

Top = dict[int, float]


def score(request: Mapping[str, Any]) -> dict[str, Any]:
    source = _located(request["model"], request["revision"], request["modelscope"])
    hub = {"revision": request["revision"], "trust_remote_code": request["trust_remote_code"]}
    config = transformers.AutoConfig.from_pretrained(source, **hub)
    _override(config, request["overrides"])
    served_type = _served_type(request["dtype"], config)
    model = _load(source, config, hub)
    sequences = request["sequences"]
    exact = [_score(model, prompt, tokens, request["top_k"]) for prompt, tokens in sequences]
    for module in model.modules():
        module.register_forward_hook(lambda _module, _inputs, result: _rounded(result, served_type))
    rounded = [_score(model, prompt, tokens, request["top_k"]) for prompt, tokens in sequences]
    best = {max(top, key=top.__getitem__) for tops in exact for top in tops}
    return {"exact": exact, "rounded": rounded, "words": _words(source, hub, best)}


def _located(model: str, revision: str | None, modelscope: bool) -> str:
    if not modelscope or Path(model).is_dir():
        return model
    from modelscope import snapshot_download

    return str(snapshot_download(model, revision=revision))


def _override(config: Any, overrides: Mapping[str, Any]) -> None:
    """Apply overrides to the model's configuration, as vLLM's --hf-overrides does."""
    for key, value in overrides.items():
        if isinstance(value, dict) and isinstance(getattr(config, key, None), transformers.PretrainedConfig):
            _override(getattr(config, key), value)
        else:
            setattr(config, key, value)


def _served_type(named: str, config: Any) -> torch.dtype:
    if named == "auto":
        named = str(getattr(config, "dtype", None) or getattr(config, "torch_dtype", None))
        # vLLM serves a float32 checkpoint in 16 bits.
        return torch.float16 if named.endswith(".float16") else torch.bfloat16
    found = getattr(torch, named)
    assert isinstance(found, torch.dtype)
    return found


def _load(source: str, config: Any, hub: Mapping[str, Any]) -> Any:
    loader = transformers.AutoModelForCausalLM
    if type(config) not in loader._model_mapping and not hub["trust_remote_code"]:
        loader = transformers.AutoModelForImageTextToText
    # transformers 4.56 renamed the argument.
    renamed = tuple(map(int, transformers.__version__.split(".")[:2])) >= (4, 56)
    float32 = {"dtype" if renamed else "torch_dtype": torch.float32}
    model, loading = loader.from_pretrained(source, config=config, output_loading_info=True, **float32, **hub)
    if missing := sorted(loading["missing_keys"]):
        raise SystemExit(
            f"The checkpoint lacks {len(missing)} weights that transformers needs, such as {missing[0]}"
        )
    return model.eval()


def _score(model: Any, prompt: list[int], tokens: list[int], top_k: int) -> list[Top]:
    with torch.inference_mode():
        logits = model(input_ids=torch.tensor([prompt + tokens[:-1]]), use_cache=False).logits[
            0, -len(tokens) :
        ]
        logprobs = logits.float().log_softmax(-1).clamp(min=-9999.0)
        values, ids = logprobs.topk(min(top_k, logprobs.shape[-1]))
    return [
        {**dict(zip(ids[at].tolist(), values[at].tolist(), strict=True)), token: logprobs[at, token].item()}
        for at, token in enumerate(tokens)
    ]


def _rounded(result: object, dtype: torch.dtype) -> object:
    if isinstance(result, Tensor) and result.is_floating_point():
        most = torch.finfo(dtype).max
        return result.clamp(-most, most).to(dtype).to(result.dtype)
    return tuple(_rounded(part, dtype) for part in result) if type(result) is tuple else result


def _words(source: str, hub: Mapping[str, Any], tokens: set[int]) -> dict[int, str]:
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(source, **hub)
    except (OSError, ValueError, ImportError):
        return {}  # The report then shows ids.
    return {token: str(tokenizer.decode([token])) for token in tokens}


if __name__ == "__main__":
    request_path, answer_path = map(Path, sys.argv[1:])
    answer_path.write_text(json.dumps(score(json.loads(request_path.read_text()))))
