"""The smallest steady errors that `ascend accuracy` fails. It starts no engine.

The candidate is SmolLM2 in `transformers`, with each channel of one kind of result scaled by a fixed factor
between e^-size and e^size in every layer. The project's own comparison and limits judge it against the
unchanged model. The sampler is simulated on that model's distribution, with such a factor for each token.
"""

import random

import torch
import transformers
from transformers.models.llama import modeling_llama

from ascend_cli.accuracy.checks import ComparisonResult
from ascend_cli.accuracy.comparison import TOP_K, Noise, Prompt, TokenStep, Trace, compare, limits_for
from ascend_cli.accuracy.config import choose_texts
from ascend_cli.accuracy.options import DRAWS, TOKENS
from ascend_cli.accuracy.sampling import Draw, Setting, sampling_checks
from ascend_cli.client.corpus import OPEN_ENDED
from ascend_cli.launch.virtual_engine import DEFAULT_MODEL

SIZES = (0.005, 0.01, 0.02, 0.03, 0.05, 0.07, 0.1, 0.2)
BIASES = (0, 0.3, 0.5, 0.7, 1.0)
SAMPLER_RUNS = 20


def _factors(size: float, count: int) -> torch.Tensor:
    return torch.exp(size * torch.cos(torch.arange(count) * 2.4))


def _step(logprobs: torch.Tensor, token: int) -> TokenStep:
    values, ids = logprobs.topk(TOP_K)
    return TokenStep(
        token, {**dict(zip(ids.tolist(), values.tolist(), strict=True)), token: logprobs[token].item()}
    )


def _make_faulty(model: torch.nn.Module, sizes: dict[str, float]) -> None:
    """`sizes` is read on every call. Attention is wrong only after the prompt, as in a decode kernel."""

    def scaled(place: str, result: torch.Tensor) -> torch.Tensor:
        return result * _factors(sizes.get(place, 0), result.shape[-1])

    def decoded(_: object, inputs: tuple[torch.Tensor]) -> torch.Tensor:
        return torch.cat(
            [inputs[0][:, : 1 - TOKENS], scaled("decode attention", inputs[0][:, 1 - TOKENS :])], 1
        )

    for name, module in model.named_modules():
        if name.endswith("norm"):
            module.register_forward_hook(lambda _module, _inputs, result: scaled("norm", result))
        elif name.endswith("o_proj"):
            module.register_forward_pre_hook(decoded)
    rotate = modeling_llama.apply_rotary_pos_emb
    modeling_llama.apply_rotary_pos_emb = lambda *args: [scaled("rotary", part) for part in rotate(*args)]


def _operators(model: torch.nn.Module, tokenizer: transformers.PreTrainedTokenizerBase) -> None:
    batch = tokenizer(
        [text["prompt"] for text in choose_texts(0).values()], padding=True, return_tensors="pt"
    )
    tokens = model.generate(**batch, max_new_tokens=TOKENS - 1, do_sample=False, eos_token_id=None)
    mask = torch.nn.functional.pad(batch.attention_mask, (0, TOKENS - 1), value=1)
    sizes: dict[str, float] = {}
    _make_faulty(model, sizes)

    def logprobs() -> torch.Tensor:
        return model(tokens, attention_mask=mask, logits_to_keep=TOKENS).logits.log_softmax(-1)

    right = logprobs()
    print("| Wrong result | Largest size that passes | Smallest that fails | Logprob error there | Failed |")
    print("|---|---|---|---|---|")
    for place in ("norm", "rotary", "decode attention"):
        passed = 0.0
        for size in SIZES:
            sizes[place] = size
            pairs = []
            for ours, theirs in zip(logprobs(), right, strict=True):
                taken = ours.argmax(-1).tolist()
                pairs.append(
                    tuple(Trace(Prompt("", ()), tuple(map(_step, side, taken))) for side in (ours, theirs))
                )
            compared = ComparisonResult("reference", compare(pairs), limits_for(Noise()))
            if failed := ", ".join(check.name for check in compared.checks if not check.passed):
                print(f"| {place} | {passed} | {size} | {compared.comparison.largest_error:.2f} | {failed} |")
                break
            passed = size
        else:
            print(f"| {place} | {passed} | none | | |")
        sizes.clear()


def _sampler(model: torch.nn.Module, tokenizer: transformers.PreTrainedTokenizerBase) -> None:
    logprobs = model(**tokenizer(OPEN_ENDED, return_tensors="pt")).logits[0, -1].log_softmax(-1)
    top, rng = _step(logprobs, 0).top, random.Random(0)
    print(f"\n| Sampler's bias | Runs of {DRAWS} draws at temperature 1 that fail |\n|---|---|")
    for bias in BIASES:
        weights, failures = (logprobs.exp() * _factors(bias, len(logprobs))).tolist(), 0
        for _ in range(SAMPLER_RUNS):
            drawn = rng.choices(range(len(weights)), weights, k=DRAWS)
            draws = [
                Draw(Setting(), TokenStep(token, {**top, token: logprobs[token].item()})) for token in drawn
            ]
            failures += not all(check.passed for check in sampling_checks(draws))
        print(f"| {bias} | {failures} of {SAMPLER_RUNS} |")


def main() -> None:
    tokenizer = transformers.AutoTokenizer.from_pretrained(DEFAULT_MODEL, padding_side="left")
    model = transformers.AutoModelForCausalLM.from_pretrained(DEFAULT_MODEL, dtype=torch.float32)
    with torch.inference_mode():
        _operators(model, tokenizer)
        _sampler(model, tokenizer)


if __name__ == "__main__":
    main()
