"""Workloads that send the black box's requests again. What was not kept is made up, in the same shape."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from ascend_cli.client.corpus import filler
from ascend_cli.client.pooling_mix import pooling_body
from ascend_cli.client.request import LANGUAGES, LENGTHS, LONG_PROMPT_BYTES, MadeUpPrompt, Request, Route
from ascend_cli.client.shapes import striped_image
from ascend_cli.client.traffic import KeptRequest, Traffic
from ascend_cli.client.workload import Workload

# A model's generation config replaces these where a request leaves them out, so they are always sent.
NEUTRAL = {"top_p": 1, "top_k": 0, "min_p": 0, "repetition_penalty": 1}
# A request that had not ended runs this many tokens further, so that others can meet it in a batch.
OVERLAP_TOKENS = 32

_LAST_SECONDS, _MOST_REQUESTS = 300.0, 2000
_LONGEST_REST = 1.0
_BYTES_A_TOKEN = 4
_CONSTRAINTS: dict[int | str, dict[str, Any]] = {
    "json": {"json": {"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"]}},
    "json_object": {"json_object": True},
    "regex": {"regex": "[0-9]{3}-[a-z]{2}"},
    "choice": {"choice": ["yes", "no"]},
    "grammar": {"grammar": 'root ::= "yes" | "no"'},
}


def recent_workload(traffic: Traffic) -> Workload | None:
    """The requests of the last minutes, at their times. Only the server's rests are cut short."""
    newest = max((request.arrived for request in traffic.requests), default=0)
    recent = [r for r in traffic.requests if (r.ended or newest) >= newest - _LAST_SECONDS]
    older = len(recent) - _MOST_REQUESTS
    chosen = [request for place, request in enumerate(recent) if place >= older or not request.ended]
    timed = (replace(_as_request(r, traffic), at=at) for r, at in zip(chosen, _times(chosen), strict=True))
    return _workload(list(timed))


def batch_workload(traffic: Traffic) -> Workload | None:
    """The failing batch. Those that were decoding go first, and the others join them once they are."""
    first, joining = {}, {}
    for row, kept in traffic.in_batch:
        request = _as_request(kept, traffic)
        if not row.prefills:
            first[kept.name] = request
            continue
        joining[kept.name] = request
        if kept.cached_tokens and request.made_up and not kept.task:
            length = kept.cached_tokens + 1
            body = {"prompt": request.body["prompt"][:length], "max_tokens": 1, "temperature": 0}
            prefix = with_kinds(replace(request, body=body, made_up=request.made_up.cut(length)))
            first[f"{kept.name}-prefix"] = replace(prefix, name=f"{kept.name}-prefix")
    later = [replace(request, joins=bool(first)) for name, request in joining.items() if name not in first]
    return _workload([*first.values(), *later])


def _workload(requests: Sequence[Request]) -> Workload | None:
    return Workload(uncached=True).replaying(requests) if requests else None


def _times(requests: Sequence[KeptRequest]) -> Iterator[float]:
    skipped = busy_until = requests[0].arrived if requests else 0
    for request in requests:
        skipped += max(request.arrived - busy_until - _LONGEST_REST, 0)
        busy_until = max(busy_until, request.ended or float("inf"))
        yield round(request.arrived - skipped, 4)


def _as_request(kept: KeptRequest, traffic: Traffic) -> Request:
    prompt = MadeUpPrompt(kept.parts, traffic.vocabulary)
    body = {**_made_up_parameters(kept, prompt), **kept.parameters}
    rng, size = random.Random(kept.name), kept.prompt_tokens * _BYTES_A_TOKEN
    request = Request(kept.name, {}, private=kept.tokens is not None, adapter=kept.adapter, made_up=prompt)
    if any(traffic.engines):
        # A balancer would split the batch, and might spare the engine that failed.
        request = replace(request, engine=kept.engine)
    if kept.task == "embed":
        return with_kinds(replace(request, body={"input": list(kept.tokens or ()), **body}))
    if kept.task:
        # The routes that score take no token ids.
        body = pooling_body(Route.SCORE, filler(rng, "english", 40), [filler(rng, "english", size // 4)])
        return replace(Request.of(kept.name, body), engine=request.engine)
    room = traffic.context - kept.prompt_tokens
    made = kept.output_tokens + (0 if kept.ending in ("stop", "length") else OVERLAP_TOKENS)
    most = max(min(made, room), 1)
    body = {**NEUTRAL, **body, "max_tokens": most}
    # Made-up text ends at another token, so the length is forced. A grammar must be free to end.
    if "structured_outputs" not in body:
        body["ignore_eos"] = True
    if "prompt_logprobs" in body:
        # vLLM does not stream them.
        body["stream"] = False
    if "min_tokens" in body:
        body["min_tokens"] = min(body["min_tokens"], most)
    if kept.ending == "cancelled":
        request = replace(request, cancel_after=max(kept.output_tokens, 1))
    if "image" in kept.media or "bad_words" in body:
        return with_kinds(replace(request, body=_as_chat(body, kept, rng), made_up=None))
    return with_kinds(replace(request, body={"prompt": list(kept.tokens or ()), **body}))


def _made_up_parameters(kept: KeptRequest, prompt: MadeUpPrompt) -> dict[str, Any]:
    made: dict[str, Any] = {}
    for name, outline in kept.withheld.items():
        if isinstance(outline, str):
            made[name] = _CONSTRAINTS.get(outline, _CONSTRAINTS["json"])
        elif name in ("stop", "bad_words"):
            made[name] = [f"zq{number}x" for number in range(min(outline, len(prompt.ordinary)))]
        elif name == "logit_bias":
            made[name] = dict.fromkeys(map(str, prompt.ordinary[:outline]), -1)
        elif name.endswith("_token_ids"):
            # Stop tokens are taken from the other end, so that they are not the allowed ones.
            made[name] = list(prompt.ordinary[:: -1 if name == "stop_token_ids" else 1][:outline])
    return made


def _as_chat(body: dict[str, Any], kept: KeptRequest, rng: random.Random) -> dict[str, Any]:
    """Only a chat takes images, or in most releases bad words. It takes no token ids, so its text is made up.

    The text is kept short, since the template and the images count in the prompt's length too.
    """
    images = [
        {"type": "image_url", "image_url": {"url": striped_image(rng)}}
        for _ in range(kept.media.count("image"))
    ]
    text = {"type": "text", "text": filler(rng, "english", kept.prompt_tokens // 2)}
    logprobs = {"logprobs": True, "top_logprobs": body["logprobs"]} if "logprobs" in body else {}
    content = [*images, text] if images else text["text"]
    return {**body, **logprobs, "messages": [{"role": "user", "content": content}]}


def with_kinds(request: Request) -> Request:
    """The request, with the kinds that it has now."""
    kinds = Request.of(request.name, request.body).kinds
    if request.made_up:
        length = "long" if request.size * _BYTES_A_TOKEN > LONG_PROMPT_BYTES else "short"
        kinds = tuple(length if kind in LENGTHS else kind for kind in kinds if kind not in LANGUAGES)
    more = {"cancelled": request.cancel_after, "adapter": request.adapter}
    return replace(request, kinds=(*kinds, *(kind for kind, present in more.items() if present)))
