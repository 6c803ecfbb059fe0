"""Faults for `ascend bisect` to find on the real engine, each with the answer that is expected."""

from dataclasses import dataclass, field
from pathlib import Path

EAGER = ("--graph-mode", "none")
GRAPHS = ("--graph-mode", "full_decode_only")
COMMON = ("--virtual", "310p3", "--stall-timeout", "3", "--no-known-faults")
# The load: the mix with small batches and prompts, or two requests of one's own.
MIX = ("--peak", "2", "--long-prompt", "100")
OWN = ("--prompts", str(Path(__file__).with_name("bisect_requests.jsonl")))
PAGED, SWIGLU = "atb::_npu_paged_attention", "npu::npu_swiglu"
NOISE, PIECEWISE = "aten::exponential_", "graph_mode=piecewise"
# On 310P a fallback of attention casts the whole KV cache at every call, which takes long on a CPU.
SMALL_CACHE = ("--", "--num-gpu-blocks-override", "128")
OLD = ("--engine", "0.18.0rc1", "--no-workarounds")


@dataclass(frozen=True)
class Scenario:
    faults: tuple[str, ...]
    options: tuple[str, ...]
    cure: set[str]
    most_starts: int = 3
    expected: dict = field(default_factory=dict)
    """Further keys of the result."""
    alternatives: set[str] = field(default_factory=set)

    def arguments(self, model):
        faults = (word for fault in self.faults for word in ("--fault", fault))
        return [str(model), *COMMON, *faults, *self.options]

    def problems(self, result):
        expected = {"verdict": "found" if self.cure else "not_reproduced", "race": False, **self.expected}
        found = [
            f"{key} is {result.get(key)!r}" for key, value in expected.items() if result.get(key) != value
        ]
        cure = set(result.get("cure", ()))
        others = {name for cause in result.get("causes", ()) for name in cause["alternatives"]}
        if cure != self.cure:
            found.append(f"the cure is {sorted(cure)}")
        if not self.alternatives <= others:
            found.append(f"the alternatives are {sorted(others)}")
        if result["trials"] > self.most_starts:
            found.append("too many starts")
        return found


SCENARIOS = {
    "sampler": Scenario((f"hang={NOISE}",), (*OLD, *GRAPHS, *OWN), {NOISE}),
    "hang-in-graph": Scenario((f"hang={SWIGLU},graph=1",), (*GRAPHS, *OWN), {SWIGLU}),
    "hang-in-replay": Scenario((f"hang={PAGED},replay=1",), (*GRAPHS, *OWN, *SMALL_CACHE), {PIECEWISE}),
    "crash": Scenario((f"crash={SWIGLU}",), (*EAGER, *OWN), {SWIGLU}),
    "crash-in-graph": Scenario((f"crash={PAGED},graph=1",), (*GRAPHS, *OWN, *SMALL_CACHE), {PAGED}),
    "wrong": Scenario((f"wrong={PAGED}",), (*EAGER, *OWN, *SMALL_CACHE), {PAGED}),
    "wrong-in-graph": Scenario((f"wrong={SWIGLU},graph=1",), (*GRAPHS, *OWN), {SWIGLU}),
    "two": Scenario(
        (f"hang={NOISE}", f"hang={PAGED},after=600"), (*OLD, *EAGER, *MIX, *SMALL_CACHE), {NOISE, PAGED}, 5
    ),
    "flaky-in-graph": Scenario(
        (f"hang={PAGED},after=150,chance=0.02",), (*GRAPHS, *MIX, *SMALL_CACHE), {PAGED}, 10
    ),
    "race": Scenario((f"race={NOISE}",), (*OLD, *EAGER, *OWN), {NOISE}, expected={"race": True}),
    "setting": Scenario(
        (f"timeout={NOISE},seconds=1,env=HCCL_OP_EXPANSION_MODE",),
        (*OLD, *EAGER, *OWN, "--env", "HCCL_OP_EXPANSION_MODE=AIV", "--gentlest", *SMALL_CACHE),
        {"HCCL_OP_EXPANSION_MODE"},
        15,
        alternatives={NOISE},
    ),
    "no-hints": Scenario((f"crash={NOISE}",), (*OLD, *EAGER, *OWN, "--no-hints", *SMALL_CACHE), {NOISE}),
    "accuracy": Scenario(
        (f"wrong={SWIGLU},graph=1,size=0.3",),
        (*GRAPHS, "--accuracy", "eager", "--accuracy-check", "reference", *SMALL_CACHE),
        {SWIGLU},
    ),
    "one-card": Scenario(
        (f"hang={PAGED},rank=1",),
        (*EAGER, *OWN, "--gentlest", *SMALL_CACHE, "--tensor-parallel-size", "2"),
        {PAGED},
        8,
        {"follows": "card"},
    ),
    "healthy": Scenario((), (*EAGER, *OWN, "--attempts", "1", *SMALL_CACHE), set(), 2),
}
