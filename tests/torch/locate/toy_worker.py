"""A two-layer model on the virtual 310P, in a worker with just what locating reads of vLLM's.

Run as a script, it locates each of its faults in turn, and prints the ranks' results by the fault's name.
"""

import contextlib
import dataclasses
import json
from types import SimpleNamespace

import torch
import torch_npu  # noqa: F401

from ascend_runtime.devices import FRACTAL_NZ, Device
from ascend_runtime.locate.layers import Layers
from ascend_runtime.locate.results import NOISE, REFERENCE
from ascend_runtime.locate.shadows import Shadows
from ascend_runtime.operators import host
from ascend_virtual import injection
from ascend_virtual.faults import parse_fault

WIDTH, HEAD, BLOCK, BLOCKS, GRAPH_ROWS = 64, 32, 16, 64, 4
PROMPTS = {"a": [3, 1, 4, 1, 5], "b": [9, 2, 6], "c": [5, 3, 5, 8, 9, 7]}
DEVICE = Device("npu")


def linear(inputs, outputs):
    return torch.nn.Linear(inputs, outputs, bias=False)


def module(**parts):
    return torch.nn.ModuleDict(parts)


class Worker:
    def __init__(self):
        torch.manual_seed(0)
        layers = [
            module(
                norm=torch.nn.RMSNorm(WIDTH),
                self_attn=module(qkv=linear(WIDTH, 3 * WIDTH), o=linear(WIDTH, WIDTH)),
                mlp=module(up=linear(WIDTH, 2 * WIDTH), down=linear(WIDTH, WIDTH)),
            )
            for _ in range(2)
        ]
        model = module(embed=torch.nn.Embedding(16, WIDTH), layers=torch.nn.ModuleList(layers))
        self.model = model.requires_grad_(False).half().to("npu")
        cache = torch.zeros(BLOCKS, WIDTH // 16, BLOCK, 16, dtype=torch.half, device="npu")
        self.caches = [[torch.ops.npu.npu_format_cast(cache, FRACTAL_NZ) for _ in "kv"] for _ in layers]
        self.ids, self.slots, self.lengths, self.blocks = (
            torch.ones(16, dtype=torch.int32, device="npu") for _ in range(4)
        )
        self.model_runner = SimpleNamespace(
            get_model=lambda: self.model, input_ids=SimpleNamespace(gpu=self.ids), positions=self.lengths
        )
        parallel = SimpleNamespace(pipeline_parallel_size=1, world_size=1)
        self.rank, self.vllm_config = 0, SimpleNamespace(parallel_config=parallel, speculative_config=None)
        self.graph, self.short_lengths = None, False

    def forward(self, rows):
        hidden = self.model.embed(self.ids[:rows])
        for layer, caches in zip(self.model.layers, self.caches, strict=True):
            normed = torch.ops.npu.npu_rms_norm(hidden, layer.norm.weight)[0]
            query, key, value = layer.self_attn.qkv(normed).view(rows, 3, -1, HEAD).unbind(1)
            torch.ops.atb._npu_reshape_and_cache(key, value, *caches, self.slots[:rows])
            out, table = torch.empty_like(query.contiguous()), self.blocks[:rows, None]
            torch.ops.atb._npu_paged_attention(query, *caches, 2, 2, 0.5, table, self.lengths[:rows], out)
            hidden = hidden + layer.self_attn.o(out.flatten(1))
            hidden = hidden + layer.mlp.down(torch.ops.npu.npu_swiglu(layer.mlp.up(hidden)))
        return hidden

    def capture(self):
        self.graph = torch.npu.NPUGraph()
        with torch.npu.graph(self.graph):
            self.forward(GRAPH_ROWS)

    def execute_model(self, scheduled):
        self.model_runner.input_batch = SimpleNamespace(req_ids=list(scheduled.spans))
        rows = [
            (PROMPTS[name][at], block * BLOCK + at, at + 1, block)
            for name, span in scheduled.spans.items()
            for block in [1 + sorted(PROMPTS).index(name)]
            for at in span
        ]
        decodes = not scheduled.scheduled_new_reqs
        if decodes and self.short_lengths:
            rows[-1] = (*rows[-1][:2], rows[-1][2] - 1, rows[-1][3])
        columns = torch.tensor(rows + [(0, -1, 1, 0)] * (16 - len(rows)), dtype=torch.int32).T
        for buffer, column in zip((self.ids, self.slots, self.lengths, self.blocks), columns, strict=True):
            buffer.copy_(column)
        return self.graph.replay() if decodes and self.graph else self.forward(len(rows))

    def sample_tokens(self):
        return torch.empty(8, 512, device="npu").exponential_()

    def step(self, **spans):
        new = [name for name, span in spans.items() if span.start == 0]
        old = [name for name in spans if name not in new]
        self.execute_model(
            SimpleNamespace(
                spans=spans,
                num_scheduled_tokens={name: len(span) for name, span in spans.items()},
                total_num_scheduled_tokens=sum(map(len, spans.values())),
                scheduled_new_reqs=[
                    SimpleNamespace(req_id=name, num_computed_tokens=0, prompt_token_ids=PROMPTS[name])
                    for name in new
                ],
                scheduled_cached_reqs=SimpleNamespace(
                    req_ids=old, num_computed_tokens=[spans[name].start for name in old]
                ),
                scheduled_spec_decode_tokens={},
            )
        )
        self.sample_tokens()

    def serve(self):
        """Prefills two tokens of each prompt, and decodes the third in a batch that the graph pads."""
        self.step(**dict.fromkeys(PROMPTS, range(2)))
        self.step(**dict.fromkeys(PROMPTS, range(2, 3)))


def locate(worker):
    worker.graph = None
    with contextlib.ExitStack() as undo:
        shadows = Shadows(undo, worker, DEVICE)
        worker.serve()
    with contextlib.ExitStack() as undo:
        layers = Layers(undo, worker, DEVICE)
        with layers.taps.in_captures():
            worker.capture()
        layers.steps.begin_pass("served")
        worker.serve()
        for name, less in ((REFERENCE, 0), (NOISE, 1)):
            layers.steps.begin_pass(name)
            for prompt, tokens in PROMPTS.items():
                worker.step(**{prompt: range(len(tokens) - less)})
    return {"kernels": dataclasses.asdict(shadows.result()), "layers": dataclasses.asdict(layers.result())}


@torch.inference_mode()
def main(faults):
    worker, results, fetched = Worker(), {}, []
    fetch = host.Blocks.fetch
    host.Blocks.fetch = lambda *args: fetched.append(len(copy := fetch(*args))) or copy
    tables = [torch._C._dispatch_dump(name) for name in ("aten::mm", "npu::npu_swiglu")]
    for fault in faults:
        worker.short_lengths = fault == "short-lengths"
        injection.armed[:] = [injection._Armed(parse_fault(one)) for one in fault.split() if "=" in one]
        results[fault] = locate(worker)
    unhooked = tables == [torch._C._dispatch_dump(name) for name in ("aten::mm", "npu::npu_swiglu")]
    unhooked &= "execute_model" not in vars(worker) and "locate" not in torch.npu.NPUGraph.replay.__module__
    print(json.dumps({**results, "most blocks": max(fetched), "unhooked": unhooked}))
