"""What a large prompts file costs `ascend stress --url --requests 2`, beside parsing it with `json`."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from testkit.fake_server import fake_server_process

_COUNTS = (2, 300_000)
_REPEATS = 3
_MOST_SECONDS, _MOST_MB = 3, 200
_PARSE = "import json, sys; records = [json.loads(line) for line in open(sys.argv[1], encoding='utf-8')]"


def _cost(arguments: Sequence[str | Path]) -> tuple[float, float]:
    """Returns the CPU seconds and the peak memory in MB of one run of Python."""
    child = subprocess.Popen(
        [sys.executable, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode:
        raise SystemExit(f"This failed: python {' '.join(map(str, arguments))}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    print("| Prompts | File | Whole command | Peak memory | Parsing with json | Peak memory | Ratio of CPU |")
    print("|--:|--:|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder, fake_server_process(step=0.001) as url:
        for count in _COUNTS:
            path = Path(folder, f"{count}.jsonl")
            with path.open("w", encoding="utf-8") as file:
                file.writelines(f'{{"prompt":"{number:06}"}}\n' for number in range(count))
            stress = ["-m", "ascend_cli", "stress", "--url", url, "--prompts", path, "--requests", "2"]
            runs = (_cost([*stress, "--out", Path(folder, f"{count}-{n}")]) for n in range(_REPEATS))
            seconds, memory = min(runs)
            their_seconds, their_memory = _cost(["-c", _PARSE, path])
            print(
                f"| {count:,} | {path.stat().st_size / 1e6:.1f} MB | {seconds:.2f} s | {memory:.0f} MB "
                f"| {their_seconds:.2f} s | {their_memory:.0f} MB | {seconds / their_seconds:.2f} x |",
                flush=True,
            )
            if seconds > _MOST_SECONDS or memory > _MOST_MB:
                raise SystemExit(f"The command must stay under {_MOST_SECONDS} s of CPU and {_MOST_MB} MB.")


if __name__ == "__main__":
    main()
