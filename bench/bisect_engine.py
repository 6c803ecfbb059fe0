"""`ascend bisect` on the real engine and the virtual NPU, against each kind of fault.

    python -m bench.bisect_engine [--model FOLDER] [--out FOLDER] [SCENARIO...]

Without --model it uses a tiny random one. The exit status is 1 if any answer is not the expected one.
"""

import argparse
import json
import math
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from tests.support.cli import ASCEND
from tests.support.tiny_model import write_tiny_model

EAGER = ("--graph-mode", "none")
GRAPHS = ("--graph-mode", "full_decode_only")
COMMON = ("--virtual", "310p3", "--stall-timeout", "3")
# The load: the mix with small batches and prompts, or two requests of one's own.
MIX = ("--peak", "2", "--long-prompt", "100")
OWN = ("--prompts", str(Path(__file__).parents[1] / "tests/search/cases/requests.jsonl"))
PAGED, SWIGLU = "atb::_npu_paged_attention", "npu::npu_swiglu"
NOISE = "aten::exponential_"
OLD = ("--engine", "0.18.0rc1", "--no-workarounds")


@dataclass(frozen=True)
class Scenario:
    faults: tuple[str, ...]
    options: tuple[str, ...]
    cure: set[str]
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
        if "--no-hints" in self.options and result["trials"] > math.ceil(math.log2(result["switches"])) + 5:
            found.append("too many starts")
        return found


SCENARIOS = {
    "sampler": Scenario((f"hang={NOISE}",), (*OLD, *GRAPHS, *OWN), {NOISE}),
    "two": Scenario((f"hang={NOISE}", f"hang={PAGED},after=600"), (*OLD, *EAGER, *MIX), {NOISE, PAGED}),
    "flaky-in-graph": Scenario((f"hang={PAGED},after=150,chance=0.02",), (*GRAPHS, *MIX), {PAGED}),
    "wrong": Scenario((f"wrong={PAGED}",), (*EAGER, *OWN, "--quick"), {PAGED}),
    "race": Scenario((f"race={NOISE}",), (*OLD, *EAGER, *OWN, "--quick"), {NOISE}, {"race": True}),
    "setting-no-hints": Scenario(
        (f"timeout={NOISE},seconds=1,env=HCCL_OP_EXPANSION_MODE",),
        (*OLD, *EAGER, *OWN, "--env", "HCCL_OP_EXPANSION_MODE=AIV", "--no-hints", "--quick"),
        {"HCCL_OP_EXPANSION_MODE"},
    ),
    "no-hints": Scenario((f"crash={NOISE}",), (*OLD, *GRAPHS, *OWN, "--no-hints"), {NOISE}),
    "accuracy": Scenario(
        (f"wrong={SWIGLU},graph=1,size=0.3",),
        (*GRAPHS, "--accuracy", "eager", "--accuracy-check", "reference", "--quick"),
        {SWIGLU},
    ),
    "pair": Scenario((f"hang={NOISE},with={SWIGLU}",), (*OLD, *EAGER, *OWN), {NOISE}, alternatives={SWIGLU}),
    "one-card": Scenario(
        (f"hang={PAGED},rank=1",),
        (*EAGER, *OWN, "--", "--tensor-parallel-size", "2"),
        {PAGED},
        {"follows": "card"},
    ),
    "healthy": Scenario((), (*EAGER, *OWN, "--attempts", "1"), set()),
}


def run(scenario, model, out):
    words = ["--resume", str(out)] if out.exists() else ["--out", str(out), *scenario.arguments(model)]
    done = subprocess.run([ASCEND, "bisect", "--json", *words], stdout=subprocess.PIPE)
    return json.loads(done.stdout)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", metavar="SCENARIO", help=", ".join(SCENARIOS))
    parser.add_argument("--model", type=Path)
    parser.add_argument("--out", type=Path, help="Keep each run's folder here, and resume one that is there.")
    asked = parser.parse_args()
    if unknown := set(asked.scenarios) - set(SCENARIOS):
        parser.error(f"unknown scenario {min(unknown)}")
    failed = False
    with tempfile.TemporaryDirectory() as scratch:
        model = asked.model or write_tiny_model(Path(scratch, "tiny"))
        print("| Scenario | Fault | Answer | Switches | Starts | Time |\n|---|---|---|--:|--:|--:|")
        for name in asked.scenarios or SCENARIOS:
            scenario = SCENARIOS[name]
            result = run(scenario, model, (asked.out or Path(scratch)) / name)
            if "error" in result:
                sys.exit(f"{name}: {result['error']['message']}")
            problems = scenario.problems(result)
            failed |= bool(problems)
            faults = ", ".join(f"`{fault}`" for fault in scenario.faults) or "none"
            answer = ", ".join(f"`{name}`" for name in result["cure"]) or f"`{result['verdict']}`"
            answer += ", a race" * result["race"] + ", one card" * (result["follows"] == "card")
            answer += f" **UNEXPECTED: {'; '.join(problems)}**" * bool(problems)
            counts = f"{result['switches']} | {result['trials']} | {result['seconds']:.0f} s"
            print(f"| {name} | {faults} | {answer} | {counts} |", flush=True)
    sys.exit(failed)


if __name__ == "__main__":
    main()
