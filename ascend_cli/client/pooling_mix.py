"""The generated mix for servers of embeddings, rerank and score, which give whole answers and no tokens."""

import random
from collections.abc import Collection, Container, Iterator, Sequence
from typing import Any

from ascend_cli.client.corpus import MIX_OPENINGS, clip, filler
from ascend_cli.client.mix import AFTER_IDLE, ALONE, OVERSUBSCRIBED, ServerLimits, Wave
from ascend_cli.client.request import BATCH, LANGUAGES, Request, Route

_LENGTHS = ("short", "long")
_WEIGHTS = {"short": 12, "english": 2}
_BATCH_CHANCE = 0.25
# A reranker wraps the query and the document in a template, which takes up to this many tokens.
_TEMPLATE_TOKENS = 96
_MOST_INPUTS = 256
# Servers other than vLLM state no limits. Their models and default settings commonly have these.
_COMMON_INPUTS, _COMMON_CONTEXT = 32, 512


def pooling_body(route: Route, query: str, texts: Sequence[str]) -> dict[str, Any]:
    """The body that asks for the embedding of each text, or for its score against the query."""
    inputs = texts[0] if len(texts) == 1 else list(texts)
    if route is Route.EMBEDDING:
        return {"input": inputs}
    if route is Route.RERANK:
        return {"query": query, "documents": list(texts)}
    return {"text_1": query, "text_2": inputs}


class PoolingMix:
    """Request number n depends only on the seed, n, the server's limits and the kinds left out."""

    def __init__(
        self, seed: int, limits: ServerLimits, only: Collection[str], without: Container[str]
    ) -> None:
        """The arguments mean what they do for `Mix`."""
        self._seed, self._limits, self._only, self._without = seed, limits, only, without
        self._groups = (tuple(route.value for route in limits.routes), _LENGTHS, LANGUAGES)
        self._made = 0

    def round(self, idle: float) -> Iterator[Wave]:
        """Simple waves come first, so that a failure has few kinds in flight and many passed."""
        yield Wave(ALONE, (self.draw(plain=True),))
        routes, lengths, languages = map(self._allowed, self._groups)
        for kind in (*routes[1:], *languages[1:], BATCH, *lengths[1:]):
            if kind not in self._without:
                yield Wave(ALONE, (self.draw(kind, plain=True),))
        most = self._limits.max_num_seqs
        sizes = sorted({size for size in self._limits.capture_sizes if 1 < size < most} | {most})
        for size in sizes:
            yield Wave(f"burst of {size + 1}", tuple(self.draw("short", inputs=1) for _ in range(size + 1)))
        if BATCH not in self._without:
            # The inputs of one request reach the scheduler together, which separate requests seldom do.
            for size in sizes:
                inputs = min(size + 1, _MOST_INPUTS if self._limits.vllm else _COMMON_INPUTS)
                yield Wave("many inputs", (self.draw("short", BATCH, inputs=inputs),))
        if "long" in self._allowed(_LENGTHS):
            yield Wave("mixed lengths", tuple(map(self.draw, ("long", "short", "long", "short", "short"))))
        yield Wave(OVERSUBSCRIBED, tuple(self.draw() for _ in range(most + max(most // 2, 2))))
        yield Wave(AFTER_IDLE, (self.draw("short", inputs=1),), idle)

    def draw(self, *wanted: str, plain: bool = False, inputs: int = 0) -> Request:
        """Draws the next request, of the `wanted` kinds where they are allowed.

        Its other kinds are random, or with `plain` the simplest.
        """
        self._made += 1
        rng = random.Random(f"{self._seed}/{self._made}")
        kinds = []
        for group in self._groups:
            candidates = [kind for kind in self._allowed(group) if kind in wanted] or self._allowed(group)
            weights = [_WEIGHTS.get(kind, 1) for kind in candidates]
            kinds.append(candidates[0] if plain else rng.choices(candidates, weights)[0])
        route, length, language = kinds
        drawn = rng.random() < _BATCH_CHANCE and not plain and not inputs
        if BATCH in self._only or (BATCH not in self._without and (drawn or BATCH in wanted)):
            kinds.append(BATCH)
        count = max(inputs or rng.randint(2, 8), 2) if BATCH in kinds else 1
        body = self._body(rng, Route(route), language, length == "long", count)
        return Request(f"mix-{self._made}", body, tuple(kinds))

    def _allowed(self, group: tuple[str, ...]) -> list[str]:
        named = [kind for kind in group if kind in self._only] or list(group)
        return [kind for kind in named if kind not in self._without] or named

    def _body(
        self, rng: random.Random, route: Route, language: str, long: bool, count: int
    ) -> dict[str, Any]:
        """Only the first input of a long request is long, so that the batch has uneven lengths."""
        limits, fields = self._limits, dict[str, Any]()
        query = clip(rng.choice(MIX_OPENINGS[language]), max(limits.context // 8, 4))
        taken = 2 if route is Route.EMBEDDING else len(query.encode()) + _TEMPLATE_TOKENS
        context = limits.context if limits.vllm else min(limits.context, _COMMON_CONTEXT)
        room = max(context - taken, 4)
        # Each input starts differently, so that the prefix cache answers none of them.
        texts = [
            clip(filler(rng, language, rng.randint(8, 80)) + " " + rng.choice(MIX_OPENINGS[language]), room)
            for _ in range(count)
        ]
        if long:
            size = max(int(min(room, limits.long_prompt) * rng.uniform(0.85, 1)), 4)
            if limits.truncates:
                fields["truncate_prompt_tokens"] = size
                size *= 5
            texts[0] = filler(rng, language, size)
        return pooling_body(route, query, texts) | fields
