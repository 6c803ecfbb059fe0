"""`ascend bisect` on the virtual NPU, against bugs that nobody injected.

    python -m bench.real_bugs --out FOLDER [--peer PROGRAM] [--seconds N] [BUG...]

Each search runs with --no-known-faults and otherwise the default options, on a tiny random model. Its cure
is then served, and compared with `transformers`. With --peer, the `ascend` of another release searches
instead, without that option. A search that is in FOLDER already is resumed.
"""

import argparse
import json
import os
import signal
import subprocess
from pathlib import Path

from testkit.cli import ASCEND
from testkit.real_bugs import REAL_BUGS
from testkit.tiny_model import write_tiny_model


def search(bug, model, folder, peer, env, seconds):
    out = folder / ("peer" if peer else "search")
    hidden = () if peer else ("--no-known-faults",)
    words = ["--resume", out] if out.exists() else ["--out", out, *bug.launch(model, *bug.test, *hidden)]
    command = [peer or ASCEND, "bisect", "--json", *words]
    with subprocess.Popen(command, env=os.environ | env, stdout=subprocess.PIPE) as running:
        try:
            return json.loads(running.communicate(timeout=seconds)[0])
        except subprocess.TimeoutExpired:
            running.send_signal(signal.SIGINT)
            return json.loads(running.communicate()[0])


def answers_rightly(bug, recipe, folder, env):
    if bug.test:
        # The search's last fresh start has made this very comparison.
        return "compared by the search"
    out = folder / "accuracy"
    if not out.exists():
        words = ["accuracy", "--recipe", recipe, *bug.target, "--reference", "cpu", "--out", out]
        subprocess.run([ASCEND, *words], env=os.environ | env, stdout=subprocess.DEVNULL)
    return json.loads((out / "result.json").read_text())["verdict"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bugs", nargs="*", metavar="BUG", help=", ".join(REAL_BUGS))
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--peer", metavar="PROGRAM")
    parser.add_argument("--seconds", type=float, help="Interrupt a search after this long.")
    asked = parser.parse_args()
    if unknown := set(asked.bugs) - set(REAL_BUGS):
        parser.error(f"unknown bug {min(unknown)}")
    model = asked.out.absolute() / "tiny"
    if not model.exists():
        write_tiny_model(model)
    print("| Bug | Source | Cure | Starts | Time | The cure's answers |\n|---|---|---|--:|--:|---|")
    for name in asked.bugs or REAL_BUGS:
        bug, folder = REAL_BUGS[name], asked.out.absolute() / name
        env = bug.environment(folder)
        result = search(bug, model, folder, asked.peer, env, asked.seconds)
        if "error" in result:
            print(f"| {bug.symptom} | {bug.source} | {result['error']['message']} | | | |", flush=True)
            continue
        cure = ", ".join(f"`{switch}`" for switch in result["cure"]) or f"`{result['verdict']}`"
        checked = (
            answers_rightly(bug, result["recipe"], folder, env) if result["cure"] and not asked.peer else ""
        )
        counts = f"{result['trials']} | {result['seconds']:.0f} s"
        print(f"| {bug.symptom} | {bug.source} | {cure} | {counts} | {checked} |", flush=True)


if __name__ == "__main__":
    main()
