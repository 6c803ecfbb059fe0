"""How `ascend doctor` scales with a log: time against merely reading it, and memory against its size.

    python -m bench.doctor [--against CHECKOUT] [--megabytes 1024]

With --against, the whole command is compared with that of another checkout, on logs of that size.
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

_MB = 2**20
_REPEATS = 5
_COMPARED_REPEATS = 3
_HERE = Path(__file__).resolve().parents[1]
_FAILURE = "(Worker_TP0 pid=301) ERROR 02-07 08:13:15 [x.py:9] RuntimeError: NPU out of memory. Tried to\n"
_HARMLESS = (
    "ERROR 05-07 08:10:11 [config.py:29] Failed to import Triton kernels. Error: No module named 'x'\n"
)
# This script prints the least CPU time of its repeats, so that neither start-up nor a busy machine counts.
_TIMED = """
import sys, time
{imports}
def once():
    start = time.process_time()
    {work}
    return time.process_time() - start
print(min(once() for _ in range({repeats})))
"""
_READ = ("", "for line in open(sys.argv[1], encoding='utf-8'): pass")
_SCAN = ("from ascend_cli.logs.explain import explain", "assert explain(sys.argv[1])[0].id == 'npu-oom'")


def _serving(rng: random.Random) -> Iterator[str]:
    """Yields the lines that a busy server logs, in colour."""
    while True:
        prefix = "\x1b[0;36m(APIServer pid=101)\x1b[0;0m INFO"
        when = f"01-06 08:{rng.randrange(60):02}:{rng.randrange(60):02}"
        yield f"{prefix} {when} [async_llm.py:316] Added request chatcmpl-{rng.getrandbits(128):032x}.\n"
        yield f'{prefix}:     192.0.2.10:{rng.randrange(2**16)} - "POST /v1/completions HTTP/1.1" 200 OK\n'
        yield (
            f"{prefix} {when} [loggers.py:271] Engine 000: Avg prompt throughput: "
            f"{rng.uniform(0, 9999):.1f} tokens/s, Avg generation throughput: "
            f"{rng.uniform(1, 999):.1f} tokens/s, Running: 16 reqs, Waiting: 3 reqs, "
            "GPU KV cache usage: 41.2%, Prefix cache hit rate: 1.8%\n"
        )


def _noisy(rng: random.Random) -> Iterator[str]:
    for number, line in enumerate(_serving(rng)):
        yield line if number % 4 else _HARMLESS


def _failing_requests(rng: random.Random) -> Iterator[str]:
    """Yields a server's lines, with a traceback after every 100."""
    prefix = "(APIServer pid=101) ERROR 01-06 08:12:50 [serving_chat.py:311] "
    frame = f'{prefix}  File "/w/vllm/entrypoints/serving.py", line 9, in check\n{prefix}    raise error\n'
    for number, line in enumerate(_serving(rng)):
        yield line
        if number % 100 == 99:
            error = f"ValueError: The prompt has {rng.randrange(10**5)} tokens."
            yield f"{prefix}Traceback (most recent call last):\n{frame * 12}{prefix}{error}\n"


def _one_line(rng: random.Random) -> Iterator[str]:
    return (line.replace("\n", " ") for line in _serving(rng))


def _write(path: Path, lines: Callable[[random.Random], Iterator[str]], megabytes: int) -> Path:
    """Writes a log with one failure in its middle."""
    source = lines(random.Random(0))
    with path.open("w", encoding="utf-8") as file:
        for failure in (_FAILURE.strip() if lines is _one_line else _FAILURE, ""):
            written = 0
            while written < megabytes * _MB // 2:
                written += file.write(next(source))
            file.write(failure)
    return path


def _seconds(program: tuple[str, str], log: Path) -> float:
    script = _TIMED.format(imports=program[0], work=program[1], repeats=_REPEATS)
    return float(subprocess.run([sys.executable, "-c", script, log], check=True, capture_output=True).stdout)


def _command(log: Path, checkout: Path = _HERE) -> tuple[float, float]:
    """The whole command's CPU seconds and peak memory in MB."""
    env = {**os.environ, "PYTHONPATH": os.pathsep.join([str(checkout), str(checkout / "runtime")])}
    command = [sys.executable, "-m", "ascend_cli", "doctor", str(log)]
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL, cwd=checkout, env=env)
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    assert child.returncode == 1, "the doctor did not find the failure"
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def _compare(peer: Path, megabytes: int) -> None:
    logs = {
        "serving": _serving,
        "every fourth line a harmless ERROR": _noisy,
        "a traceback every 100 lines": _failing_requests,
    }
    print(f"| {megabytes} MB | Peer | Ours | Ratio | Peer's memory | Our memory |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for name, lines in logs.items():
            log = _write(Path(folder, "engine.log"), lines, megabytes)
            # The two take turns, so that a busy machine slows both.
            runs = [(_command(log, peer), _command(log)) for _ in range(_COMPARED_REPEATS)]
            theirs, ours = (min(side) for side in zip(*runs, strict=True))
            print(
                f"| {name} | {theirs[0]:.2f} s | {ours[0]:.2f} s | {ours[0] / theirs[0]:.2f} x "
                f"| {theirs[1]:.0f} MB | {ours[1]:.0f} MB |",
                flush=True,
            )


def _scale() -> None:
    logs = (
        ("10 MB of serving", _serving, 10),
        ("100 MB of serving", _serving, 100),
        ("100 MB, every fourth line a harmless ERROR", _noisy, 100),
        ("one line of 50 MB", _one_line, 50),
    )
    print("| Log | Reading its lines | Scanning it | Ratio | Whole command | Peak memory |")
    print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for name, lines, megabytes in logs:
            log = _write(Path(folder, "engine.log"), lines, megabytes)
            read, scan = _seconds(_READ, log), _seconds(_SCAN, log)
            whole, memory = _command(log)
            print(
                f"| {name} | {read:.3f} s | {scan:.3f} s | {scan / read:.1f} x "
                f"| {whole:.2f} s | {memory:.0f} MB |"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", type=Path, metavar="CHECKOUT")
    parser.add_argument("--megabytes", type=int, default=1024)
    asked = parser.parse_args()
    if asked.against is None:
        _scale()
    elif (asked.against / "ascend_cli").is_dir():
        _compare(asked.against.resolve(), asked.megabytes)
    else:
        parser.error(f"{asked.against} holds no ascend_cli")


if __name__ == "__main__":
    main()
