"""What to check, with which prompts, and what is known of the server that is checked."""

import random
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ascend_cli.accuracy.options import DRAWS, GROUPS, TOKENS
from ascend_cli.base.errors import UsageError
from ascend_cli.base.text import source_name
from ascend_cli.client.corpus import ACCURACY_CHINESE, ACCURACY_ENGLISH, ACCURACY_SHORT, REPEATING
from ascend_cli.client.prompts import read_prompts
from ascend_cli.launch.launch import Launch

MOST_PROMPTS = 256

Texts = Mapping[str, Mapping[str, Any]]
"""Prompts by name. Each is `{"prompt": text or token ids}` or `{"messages": [...]}`."""


def choose_texts(seed: int, file: str | None = None) -> Texts:
    """The user's prompts, or eight of ours as the seed picks them."""
    if file is not None:
        return _read(file)
    rng = random.Random(seed)
    short = rng.choice(sorted(ACCURACY_SHORT))
    texts = {short: ACCURACY_SHORT[short], "en-repeating": REPEATING}
    for language, bundled in (("en", ACCURACY_ENGLISH), ("zh", ACCURACY_CHINESE)):
        texts |= {f"{language}-{name}": bundled[name] for name in rng.sample(sorted(bundled), 3)}
    return {name: {"prompt": text} for name, text in texts.items()}


def long_text(seed: int) -> str:
    """All of the bundled prompts, shuffled by the seed. Prompts of an exact length are cut from this text."""
    parts = [*ACCURACY_ENGLISH.values(), *ACCURACY_CHINESE.values()]
    random.Random(seed).shuffle(parts)
    return "\n\n".join(parts)


@dataclass(frozen=True)
class CheckConfig:
    texts: Texts = field(repr=False)
    groups: tuple[str, ...] = tuple(GROUPS)
    tokens: int = TOKENS
    seed: int = 0
    draws: int = DRAWS
    tolerance: float = 1.0


def check_arguments(
    seed: int, prompts: str | None, tolerance: float, reference_model: str | None
) -> list[str]:
    """The options that `ascend accuracy` and `ascend bisect` share, where they are not at their defaults."""
    values = {
        "--seed": str(seed) if seed else None,
        "--prompts": prompts,
        "--tolerance": f"{tolerance:g}" if tolerance != 1 else None,
        "--reference-model": reference_model,
    }
    return [word for option, value in values.items() if value for word in (option, value)]


@dataclass(frozen=True)
class Batching:
    """How the server batches. The defaults are for one that we did not launch."""

    capture_sizes: tuple[int, ...] | None = None
    most_sequences: int = 256
    step_tokens: int | None = None
    """The most tokens in one step."""
    chunks: bool = True
    drafts: int | None = None
    """The number of speculative tokens in a step."""

    @classmethod
    def of(cls, launch: Launch, step_tokens: int | None = None) -> "Batching":
        """Reads a launch's batching. `step_tokens` is the step size that the running engine chose."""
        return cls(
            launch.capture_sizes,
            launch.max_num_seqs,
            step_tokens or launch.max_num_batched_tokens,
            launch.chunked_prefill,
            launch.speculative_tokens,
        )


def _read(file: str) -> Texts:
    requests = read_prompts(file)
    if len(requests) > MOST_PROMPTS:
        raise UsageError(
            f"{source_name(file)} holds {len(requests)} prompts, and accuracy takes {MOST_PROMPTS} at most.",
            "Keep the first ones. To score a whole data set, use --task.",
        )
    keys = ("prompt", "messages")
    return {
        request.name: {key: request.body[key] for key in keys if key in request.body} for request in requests
    }
