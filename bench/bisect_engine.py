"""`ascend bisect` on the real engine and the virtual NPU, against each kind of fault.

    python -m bench.bisect_engine [--model FOLDER] [--out FOLDER] [SCENARIO...]

Without --model it uses a tiny random one. The exit status is 1 if any answer is not the expected one.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from testkit.bisect_scenarios import SCENARIOS
from testkit.cli import ASCEND
from testkit.tiny_model import write_tiny_model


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
            if result["race"]:
                answer += ", a race"
            if result["follows"] == "card":
                answer += ", one card"
            if problems:
                answer += f" **UNEXPECTED: {'; '.join(problems)}**"
            counts = f"{result['switches']} | {result['trials']} | {result['seconds']:.0f} s"
            print(f"| {name} | {faults} | {answer} | {counts} |", flush=True)
    sys.exit(failed)


if __name__ == "__main__":
    main()
