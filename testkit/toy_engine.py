"""A `vllm serve` that starts in seconds: a toy model on the virtual NPU, under the real switchboard.

Its start runs one step. Sampled requests call exponential_, and with prefix caching on, all call cumsum.
With `--runner pooling` it serves embeddings, of which a batch calls sqrt. With TOY_BLACK_BOX set, it
answers one request at a time, and keeps each in the black box. With `--data-parallel-rpc-port`, it is one of
two nodes, and each step of the first waits for the same step of the `--headless` one.
With `--kv-transfer-config` it has /metrics, and a request that comes from prefill waits for a transfer,
on which a fault can be put. With `--data-parallel-rank` it has /metrics too, and serves alone.
"""

import contextlib
import json
import os
import sys
import threading
import traceback
import urllib.request
import uuid
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

VOCABULARY, WIDTH = 64, 32
FROM_PREFILL = {"do_remote_prefill": True}
ROUTES = ["/v1/embeddings"] if "pooling" in sys.argv else ["/v1/completions", "/v1/chat/completions"]


def flag(name, default=None):
    return sys.argv[sys.argv.index(name) + 1] if name in sys.argv else default


PEER_PORT = flag("--data-parallel-rpc-port")
RANK = int(flag("--data-parallel-start-rank") or flag("--data-parallel-rank", 0))


def install(folder):
    """The variables under which `--virtual 310p3 --python PYTHON` starts this."""
    from testkit.stand_in_engine import install_engine

    root = str(Path(__file__).parents[1])
    main = f"import runpy, sys; sys.path.append({root!r}); runpy.run_path({__file__!r}, run_name='__main__')"
    return install_engine(folder, "A2", "0.23.0", files={"vllm/entrypoints/cli/main.py": main})


class Model:
    def __init__(self):
        import torch

        from ascend_runtime import session
        from ascend_runtime.graph_rules import GraphMode
        from ascend_runtime.switchboard import board

        self.torch, self.lock = torch, threading.Lock()
        self.caches = "--no-enable-prefix-caching" not in sys.argv
        print(f"config: enable_prefix_caching={self.caches}, speculative_config=None")
        running = session.current()
        board.of(running).apply()
        running.tell(rank=RANK, device=0, stage="profile")
        torch.manual_seed(0)
        self.table, self.scale = torch.randn(VOCABULARY, 2 * WIDTH), torch.ones(2 * WIDTH).to("npu")
        self.head = torch.randn(WIDTH, VOCABULARY).to("npu")
        self.be_a_worker()
        self.step(0, sampled=False)
        running.tell(stage="ready", graph_mode=GraphMode.NONE)
        self.listen()
        self.counts = Counter()
        self.worker, self.turn = None, threading.Lock()
        if os.environ.get("TOY_BLACK_BOX"):
            from ascend_runtime import reports
            from testkit.stand_in_worker import StandInWorker

            self.worker = StandInWorker(os.environ[reports.VARIABLE], engine=RANK)

    def be_a_worker(self):
        """What a command reads of vLLM's worker. Each step is a new request, whose prompt is one token."""
        weights = {"model.norm.weight": self.scale, "lm_head.weight": self.head}
        parallel, zero = SimpleNamespace(pipeline_parallel_size=1, world_size=1), self.torch.zeros(1)
        self.rank, self.vllm_config = RANK, SimpleNamespace(parallel_config=parallel, speculative_config=None)
        self.model_runner = SimpleNamespace(
            get_model=lambda: SimpleNamespace(named_parameters=weights.items),
            input_batch=SimpleNamespace(req_ids=["toy"]),
            input_ids=SimpleNamespace(gpu=zero),
            positions=zero,
        )

    def listen(self):
        """Takes commands between two steps, as the engine core and its one worker would."""
        from ascend_runtime.control import channel, commands

        def when_idle(function):
            with self.lock:
                function()

        def carry_out(order):
            return [channel.RankAnswer(**commands.answer(self, order.round, order.name, order.arguments))]

        if folder := os.environ.get(channel.VARIABLE):
            channel.Listener(Path(folder), when_idle, carry_out).start()

    def step(self, token, sampled):
        scheduled = SimpleNamespace(
            total_num_scheduled_tokens=1,
            num_scheduled_tokens={"toy": 1},
            scheduled_new_reqs=[
                SimpleNamespace(req_id="toy", num_computed_tokens=0, prompt_token_ids=[token])
            ],
            scheduled_cached_reqs=SimpleNamespace(req_ids=[], num_computed_tokens=[]),
            scheduled_spec_decode_tokens={},
        )
        with self.lock:
            return self.sample_tokens(self.execute_model(scheduled), sampled)

    def execute_model(self, scheduled):
        torch, tokens = self.torch, scheduled.scheduled_new_reqs[0].prompt_token_ids
        hidden = torch.ops.npu.npu_rms_norm(self.table[tokens].to("npu"), self.scale)[0]
        if self.caches:
            hidden.cumsum(-1)
        return (torch.ops.npu.npu_swiglu(hidden).tanh() @ self.head).log_softmax(-1)[0]

    def sample_tokens(self, logprobs, sampled):
        scores = logprobs.exp() / self.torch.empty_like(logprobs).exponential_() if sampled else logprobs
        return int(scores.argmax().cpu()), logprobs.cpu().tolist()

    def embed(self, texts):
        if len(texts) > 1:
            with self.lock:
                self.scale.sqrt().cpu()
        # The length keeps apart two texts that come to the same token.
        return [[*self.step(sum(map(ord, text)) % VOCABULARY, False)[1], len(text) / 100] for text in texts]

    def metrics(self):
        names = ("generation_tokens_total", "prompt_tokens_total", "num_requests_waiting")
        return "".join(f"vllm:{name} {self.counts[name]}\n" for name in names)

    def receive_kv(self):
        from ascend_virtual import injection

        self.counts["num_requests_waiting"] += 1
        fault = injection.on_transfer()
        self.counts["num_requests_waiting"] -= 1
        return fault not in ("crash", "timeout")

    def generate(self, prompt, body):
        if (worker := self.worker) is None:
            return self.tokens(prompt, body)
        with self.turn:
            worker.add(
                name := str(uuid.uuid4()), prompt, temperature=body.get("temperature", 1), max_tokens=1
            )
            worker.stall()
            made = list(self.tokens(prompt, body))
            worker.prepare()
            worker.sample_tokens(None)
            worker.finish(name)
        return made

    def tokens(self, prompt, body):
        token = prompt[-1] % VOCABULARY
        for number in range(min(body["max_tokens"], 6)):
            if PEER_PORT and not RANK:
                asked = json.dumps({"step": [token, body.get("temperature") != 0]}).encode()
                urllib.request.urlopen(f"http://127.0.0.1:{PEER_PORT}", asked).close()
            token, logprobs = self.step(token, body.get("temperature") != 0)
            self.counts.update(generation_tokens_total=1, prompt_tokens_total=0 if number else len(prompt))
            best = sorted(range(VOCABULARY), key=lambda other: -logprobs[other])[:20]
            yield token, {f"token_id:{other}": logprobs[other] for other in (token, *best)}


def tokens_of(body):
    return [ord(letter) % VOCABULARY for letter in str(body.get("prompt") or body.get("messages"))[:-3]] or [
        0
    ]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path == "/metrics" and {"--kv-transfer-config", "--data-parallel-rank"} & set(sys.argv):
            self.begin(200, "text/plain")
            self.wfile.write(self.server.model.metrics().encode())
            return
        card = {"data": [{"id": sys.argv[2], "max_model_len": 2048, "owned_by": "vllm"}]}
        found = 200 if self.path in ("/health", "/v1/models") else 404
        self.begin(405 if self.path in ROUTES else found, "application/json")
        self.wfile.write(json.dumps(card).encode())

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        try:
            with contextlib.suppress(ConnectionError):
                if "step" in body:
                    self.server.model.step(*body["step"])
                    self.begin(200, "application/json")
                elif body.get("kv_transfer_params") == FROM_PREFILL and not self.server.model.receive_kv():
                    self.begin(500, "application/json")
                elif "input" in body:
                    self.embeddings(body["input"])
                elif body.get("stream"):
                    self.stream(body)
                else:
                    self.whole(body)
        except RuntimeError:
            traceback.print_exc()
            os._exit(1)

    def embeddings(self, given):
        vectors = self.server.model.embed([given] if isinstance(given, str) else given)
        data = [{"index": index, "embedding": vector} for index, vector in enumerate(vectors)]
        self.begin(200, "application/json")
        self.wfile.write(json.dumps({"data": data}).encode())

    def whole(self, body):
        choices = []
        # The accuracy checks send lists of token ids, and a load sends one text or conversation.
        prompts = body["prompt"] if isinstance(body.get("prompt"), list) else [tokens_of(body)]
        prompts = [prompts] if isinstance(prompts[0], int) else prompts
        for index, prompt in enumerate(prompts if "max_tokens" in body else ()):
            tokens, tops = zip(*self.server.model.generate(prompt, body), strict=True)
            logprobs = {"top_logprobs": tops}
            choices.append({"index": index, "text": "x", "finish_reason": "length", "token_ids": tokens})
            choices[-1]["logprobs"] = logprobs
        self.begin(200, "application/json")
        answer = {"choices": choices} if choices else {"tokens": tokens_of(body)}
        if "kv_transfer_params" in body:
            answer["kv_transfer_params"] = FROM_PREFILL
        self.wfile.write(json.dumps(answer).encode())

    def stream(self, body):
        self.begin(200, "text/event-stream")
        for token, _ in self.server.model.generate(tokens_of(body), body):
            self.event({"text": f" {token}", "delta": {"content": f" {token}"}, "token_ids": [token]})
        self.event({"text": "", "delta": {}, "finish_reason": "length"})
        self.wfile.write(b"data: [DONE]\n\n")

    def event(self, choice):
        self.wfile.write(f"data: {json.dumps({'choices': [{'index': 0, **choice}]})}\n\n".encode())

    def begin(self, status, kind):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.end_headers()

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    model = Model()
    ThreadingHTTPServer.request_queue_size = 64
    server = ThreadingHTTPServer(
        ("127.0.0.1", int(PEER_PORT if "--headless" in sys.argv else flag("--port"))), Handler
    )
    server.model = model
    server.serve_forever()
