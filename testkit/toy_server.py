"""A toy language model behind vLLM's API, which goes wrong in one chosen circumstance."""

import contextlib
import json
import math
import random
import threading
from dataclasses import dataclass, field
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

VOCABULARY, BLOCK, STEP = 48, 16, 64


@cache
def logits_after(last):
    dice = random.Random(repr(last))
    return tuple(dice.gauss(0, 2) for _ in range(VOCABULARY))


def logprobs(logits):
    total = math.log(sum(map(math.exp, logits)))
    return [logit - total for logit in logits]


def listed(values, token):
    return {t: values[t] for t in [token, *sorted(range(len(values)), key=values.__getitem__)[::-1][:20]]}


def draw(dice, values, temperature=1.0, top_k=0, top_p=1.0, renormalise=True):
    """Top-p is taken of what top-k leaves, as in vLLM, or of the whole, as in vllm-ascend's PyTorch path."""
    weights = [math.exp(value / temperature) for value in values]
    ranked = sorted(range(len(values)), key=lambda token: -weights[token])[: top_k if top_k > 0 else None]
    total, kept, mass = sum(weights[t] for t in ranked) if renormalise else sum(weights), [], 0
    for token in ranked:
        if mass / total < top_p:
            kept.append(token)
        mass += weights[token]
    return dice.choices(kept, [weights[token] for token in kept])[0]


@dataclass
class Toy:
    name: str = "toy"
    # always, decode, batch, batch-of-4, short-prefill, one-scrap, cache-hit, chunk, or sometimes
    wrong: str = ""
    size: float = 0.5
    jitter: float = 0
    grid: float = 0
    nan: str = ""  # As vLLM's "error", or as "null".
    favoured: float = 0
    ignores: tuple = ()
    caches: bool = True
    first_token: int = 0
    context: int = 2048
    api_key: str | None = None
    plain: bool = False  # No token ids, as from a gateway.
    freezes_after: int | None = None
    dies_after: int | None = None
    url: str = ""
    bodies: list = field(default_factory=list)
    hits: int = 0
    scrap: list | None = None
    seen: set = field(default_factory=set)
    dice: random.Random = field(default_factory=lambda: random.Random(0))
    released: threading.Event = field(default_factory=threading.Event)

    def values(self, tokens, circumstances):
        logits = logits_after(tuple(tokens[-2:]))
        if self.wrong in {"always", *circumstances} or (
            self.wrong == "sometimes" and self.dice.random() < 0.3
        ):
            logits = [logit + self.size * math.cos(2.4 * at) for at, logit in enumerate(logits)]
        if self.jitter:
            logits = [logit + self.dice.gauss(0, self.jitter) for logit in logits]
        return logprobs([round(logit / self.grid) * self.grid for logit in logits] if self.grid else logits)

    def choice(self, index, prompt, body, circumstances):
        seeded = "seed" in body and "seed" not in self.ignores
        dice, tokens, tops = random.Random(body["seed"] + index) if seeded else self.dice, list(prompt), []
        for at in range(body["max_tokens"]):
            values = self.values(tokens, {*circumstances, "decode"} if at else circumstances)
            token = values.index(max(values))
            if body["temperature"]:
                cuts = {
                    key: body[key] for key in ("temperature", "top_k", "top_p") if key not in self.ignores
                }
                token = draw(
                    dice, [v + self.favoured * math.cos(2.4 * t) for t, v in enumerate(values)], **cuts
                )
            tokens.append(token)
            tops.append({f"token_id:{t}": None if self.nan else v for t, v in listed(values, token).items()})
        choice = {
            "index": index,
            "text": "<b>[red]",
            "finish_reason": "length",
            "logprobs": {"top_logprobs": tops},
        }
        if "prompt_logprobs" in body:
            scored = (listed(self.values(prompt[:at], ()), prompt[at]) for at in range(1, len(prompt)))
            choice["prompt_logprobs"] = [
                None,
                *({t: {"logprob": v} for t, v in top.items()} for top in scored),
            ]
        return choice if self.plain else {**choice, "token_ids": tokens[len(prompt) :]}

    def complete(self, body):
        self.bodies.append(body)
        if self.freezes_after is not None and len(self.bodies) > self.freezes_after:
            self.released.wait(60)
        if self.dies_after is not None and len(self.bodies) > self.dies_after:
            return 500, {"error": {"message": "EngineCore encountered an issue."}}
        if self.nan == "error":
            return 400, {"error": {"message": "Out of range float values are not JSON compliant: nan"}}
        prompts = [prompt for prompt in body["prompt"] for _ in range(body.get("n", 1))]
        choices, used = [], 0
        for index, prompt in enumerate(prompts):
            key = (body["cache_salt"], *prompt[:BLOCK])
            hit = self.caches and len(prompt) > BLOCK and key in self.seen
            self.seen.add(key)
            self.hits += hit
            self.scrap = self.scrap or (prompt if (len(prompt), body["max_tokens"]) == (2, 1) else None)
            circumstances = {
                "one-scrap": prompt == self.scrap and len(prompts) == 1,
                "batch": len(prompts) > 1,
                f"batch-of-{len(prompts)}": True,
                "short-prefill": sum(map(len, prompts)) == 4,
                "cache-hit": hit,
                "chunk": used // STEP != (used + len(prompt) - 1) // STEP,
            }
            used += len(prompt)
            choices.append(
                self.choice(index, prompt, body, {name for name, on in circumstances.items() if on})
            )
        return 200, {"choices": choices}

    def answer(self, path, body):
        if path == "/v1/models":
            return 200, {
                "data": [{"id": self.name, "root": f"/models/{self.name}", "max_model_len": self.context}]
            }
        if path == "/metrics":
            config = f'vllm:cache_config_info{{block_size="{BLOCK}",enable_prefix_caching="{self.caches}"}} 1'
            return 200, f"{config}\nvllm:prefix_cache_hits_total {self.hits}\n"
        if path == "/tokenize":
            text = body.get("prompt") or "".join(message["content"] for message in body["messages"])
            return 200, {"tokens": [(ord(letter) + self.first_token) % VOCABULARY for letter in text[::2]]}
        if path == "/detokenize":
            return 200, {"prompt": f"<i>{body['tokens'][0]}"}
        return self.complete(body)


@contextlib.contextmanager
def toy_server(**behaviour):
    toy = Toy(**behaviour)

    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
            allowed = toy.api_key is None or self.headers.get("Authorization") == f"Bearer {toy.api_key}"
            status, answer = toy.answer(self.path, body) if allowed else (401, {"error": "Unauthorized"})
            with contextlib.suppress(ConnectionError):
                self.send_response(status)
                self.send_header(
                    "Content-Type", "text/plain" if isinstance(answer, str) else "application/json"
                )
                self.end_headers()
                self.wfile.write((answer if isinstance(answer, str) else json.dumps(answer)).encode())

        do_GET = do_POST = respond

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        toy.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield toy
        finally:
            toy.released.set()
            server.shutdown()
