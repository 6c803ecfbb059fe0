"""The generated mix: requests and waves chosen for the faults that they have been seen to provoke."""

import random
from collections.abc import Collection, Container, Iterator
from dataclasses import dataclass
from typing import Any

from ascend_cli.client.corpus import MIX_OPENINGS, clip, filler
from ascend_cli.client.request import (
    BASIC_KINDS,
    BATCH,
    ENDPOINTS,
    EXTRAS,
    GENERATION,
    LANGUAGES,
    LENGTHS,
    SAMPLINGS,
    Request,
    Route,
)

GROUPS = (ENDPOINTS, SAMPLINGS, LENGTHS, LANGUAGES)
ALONE = "one at a time"
LAST_WAVES = OVERSUBSCRIBED, AFTER_IDLE = "over-subscription", "after idle"
"""A round of the mix ends with these waves, and only the shapes follow them."""
NEED_SAMPLING = ("seeded", "top_k", "top_p")

_OUTPUT_TOKENS = 20
_TEMPLATE_TOKENS = 64
_SHARED_PREFIX_BYTES = 2000
_WEIGHTS = {"short": 8, "prefix": 2, "english": 2}
_CHANCES = {"seeded": 0.4, "top_k": 0.3, "top_p": 0.4, "penalties": 0.2, "logprobs": 0.2, "cancelled": 0.06}


@dataclass(frozen=True)
class ServerLimits:
    """The server's limits, around which the mix works. The defaults stand in where they are not known."""

    context: int = 2048
    capture_sizes: tuple[int, ...] = (1, 2, 4, 8, 16)
    max_num_seqs: int = 32
    long_prompt: int = 10_000
    """The most tokens in a prompt. It is above vLLM's usual 8192 a step, so that prefill is chunked."""
    truncates: bool = False
    """Whether the server can cut a prompt to a number of tokens. If not, each byte counts as a token."""
    routes: tuple[Route, ...] = GENERATION
    """The routes that the server serves."""
    step_tokens: int = 0
    """The most tokens in one step of the engine, or 0 where that is not known."""
    draft_tokens: int = 0
    """The tokens that speculation proposes in one step."""
    engines: int = 1
    """The number of data-parallel ranks."""
    adapters: tuple[str, ...] = ()
    """The names of the server's LoRA adapters."""

    @property
    def vllm(self) -> bool:
        """Whether the model card is vLLM's, which the stored key `truncates` records."""
        return self.truncates

    @property
    def generates(self) -> bool:
        return any(route.generates for route in self.routes)

    @property
    def kinds(self) -> tuple[str, ...]:
        """The kinds of request that the mix has for such a server, apart from the shapes."""
        served = tuple(route.value for route in self.routes)
        if not self.generates:
            return (*served, "short", "long", *LANGUAGES, BATCH)
        return tuple(kind for kind in BASIC_KINDS if kind in served or kind not in ENDPOINTS)


@dataclass(frozen=True)
class Wave:
    """Requests sent together, once the wave before has ended and `idle` seconds have passed."""

    name: str
    requests: tuple[Request, ...]
    idle: float = 0


class Mix:
    """Request number n depends only on the seed, n, the server's limits and the kinds left out."""

    def __init__(
        self, seed: int | str, limits: ServerLimits, only: Collection[str], without: Container[str]
    ) -> None:
        """Every request has the kinds in `only` (one of them, where they exclude each other).

        `without` is read anew for each request, so that kinds which the server refuses can be added to it.
        """
        self._seed, self._limits, self._only, self._without = seed, limits, only, without
        self._served = limits.kinds
        self._made = 0

    def round(self, idle: float) -> Iterator[Wave]:
        """Simple waves come first, so that a failure has few kinds in flight and many passed."""
        yield from self._each_kind_alone()
        most = self._limits.max_num_seqs
        for size in sorted({size for size in self._limits.capture_sizes if 1 < size < most} | {most}):
            # Two requests end early, so the batch passes through size + 1, size and size - 1.
            lengths = [_OUTPUT_TOKENS] * (size - 1) + [_OUTPUT_TOKENS * 2 // 3, _OUTPUT_TOKENS // 3]
            batch = (self.draw("short", never="cancelled", tokens=tokens) for tokens in lengths)
            yield Wave(f"batch around {size}", tuple(batch))
        if self.allows("long"):
            yield Wave("mixed lengths", tuple(map(self.draw, ("long", "short", "long", "short", "short"))))
        if self.allows("prefix"):
            yield Wave("repeated prefix", tuple(self.draw("prefix") for _ in range(4)))
        if self.allows("cancelled"):
            yield Wave("cancellations", tuple(self.draw("short", kind) for kind in ("", "cancelled") * 3))
        yield Wave(OVERSUBSCRIBED, tuple(self.draw() for _ in range(most + max(most // 2, 2))))
        yield Wave(AFTER_IDLE, (self.draw("short", never="cancelled"),), idle)

    def _each_kind_alone(self) -> Iterator[Wave]:
        yield Wave(ALONE, (self.draw(plain=True),))
        plainest = {self._allowed(group)[0] for group in GROUPS}
        # The second request with the shared prefix is the one that hits the cache.
        order = ("chat", "sampled", "chinese", *EXTRAS, "prefix", "prefix", "long")
        for kind in order:
            if self.allows(kind) and kind not in plainest and not (kind in EXTRAS and kind in self._only):
                yield Wave(ALONE, (self.draw(kind, plain=True),))

    def draw(self, *wanted: str, never: str = "", plain: bool = False, tokens: int = 0) -> Request:
        """Draws the next request, of the `wanted` kinds where they are allowed.

        Its other kinds are random, or with `plain` the simplest.
        """
        self._made += 1
        rng = random.Random(f"{self._seed}/{self._made}")
        forced = {kind for kind in (*wanted, *self._only) if self.allows(kind)}
        if forced.intersection(NEED_SAMPLING):
            forced = forced - {"greedy"} | {"sampled"}
        kinds = []
        for group in GROUPS:
            candidates = [kind for kind in self._allowed(group) if kind in wanted] or self._allowed(group)
            candidates = [kind for kind in candidates if kind in forced] or candidates
            weights = [_WEIGHTS.get(kind, 1) for kind in candidates]
            kinds.append(candidates[0] if plain else rng.choices(candidates, weights)[0])
        for kind in EXTRAS:
            drawn = rng.random() < _CHANCES[kind] and not plain and kind != never and self.allows(kind)
            if kind in forced or (drawn and ("sampled" in kinds or kind not in NEED_SAMPLING)):
                kinds.append(kind)
        if not tokens:
            tokens = _OUTPUT_TOKENS if plain else rng.choice((1, 8, *[_OUTPUT_TOKENS] * 3, 32, 48))
        cancel_after = rng.randint(1, 4) if "cancelled" in kinds else None
        tokens = min(64 if cancel_after else tokens, max(self._limits.context // 4, 1))
        body = {**self._prompt(rng, kinds, tokens), **_sampling(rng, kinds), "max_tokens": tokens}
        return Request(f"mix-{self._made}", body, tuple(kinds), cancel_after)

    def _allowed(self, group: tuple[str, ...]) -> list[str]:
        served = [kind for kind in group if kind in self._served]
        named = [kind for kind in served if kind in self._only] or served
        return [kind for kind in named if kind not in self._without] or named

    def allows(self, kind: str) -> bool:
        """Whether a request may now be of this kind."""
        if kind in EXTRAS:
            return kind not in self._without and (kind not in NEED_SAMPLING or self.allows("sampled"))
        return any(kind in self._allowed(group) for group in GROUPS)

    def _prompt(self, rng: random.Random, kinds: list[str], tokens: int) -> dict[str, Any]:
        language = "chinese" if "chinese" in kinds else "english"
        limits, fields = self._limits, dict[str, Any]()
        room = max(limits.context - tokens - (_TEMPLATE_TOKENS if "chat" in kinds else 2), 4)
        text = clip(rng.choice(MIX_OPENINGS[language]), room)
        spare = min(room, limits.long_prompt) - len(text.encode())
        if "prefix" in kinds:
            shared = filler(random.Random(f"{self._seed}/prefix"), language, _SHARED_PREFIX_BYTES)
            text = clip(shared, min(spare, limits.context // 2)) + text
        elif "long" in kinds:
            size = int(max(spare, 1) * rng.uniform(0.85, 1))
            if limits.truncates and size > 0:
                fields["truncate_prompt_tokens"] = size
                size *= 5
            text = filler(rng, language, min(size, spare * 5)) + text
        if "chat" in kinds:
            return {"messages": [{"role": "user", "content": text}], **fields}
        return {"prompt": text, **fields}


def most_prompt_tokens(request: Request) -> int:
    """The tokens of a generated prompt with the worst of tokenizers, which takes one for each byte."""
    return len(request.text.encode()) + (_TEMPLATE_TOKENS if request.chat else 2)


def _sampling(rng: random.Random, kinds: list[str]) -> dict[str, Any]:
    fields: dict[str, Any] = {"ignore_eos": True, "return_token_ids": True}
    fields["temperature"] = rng.choice((0.6, 0.8, 1.0)) if "sampled" in kinds else 0
    if "seeded" in kinds:
        fields["seed"] = rng.randrange(2**31)
    if "top_k" in kinds:
        fields["top_k"] = rng.choice((5, 20, 50))
    if "top_p" in kinds:
        fields["top_p"] = rng.choice((0.8, 0.9, 0.95))
    if "penalties" in kinds:
        fields |= {"presence_penalty": 0.4, "frequency_penalty": 0.3, "repetition_penalty": 1.1}
    if "logprobs" in kinds:
        fields |= {"logprobs": True, "top_logprobs": 2} if "chat" in kinds else {"logprobs": 2}
    return fields
