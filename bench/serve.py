"""What `ascend` costs beside plain vLLM, with its black box on, on the virtual 310P.

python -m bench.serve             both tables
python -m bench.serve commands    or: throughput
"""

import argparse
import contextlib
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import openai
import psutil

from ascend_cli.base.process import Supervised
from ascend_cli.client.traffic import read_traffic
from ascend_cli.launch import virtual_engine
from ascend_cli.launch.launch import Launch
from ascend_cli.launch.options import LaunchOptions
from ascend_cli.launch.planner import plan_launch
from ascend_runtime import plan
from testkit.cli import ASCEND
from testkit.server import serving
from testkit.tiny_model import write_tiny_model

RUNS = 3
STARTS, ROUNDS, CLIENTS, REQUESTS, TOKENS = 5, 12, 8, 16, 64
START_DEADLINE = 600


def _plain_environment(launch: Launch) -> dict[str, str]:
    """The virtual NPU's variables, and no plan, so that our plugin does nothing."""
    return {name: value for name, value in launch.environment.items() if name != plan.VARIABLE}


def _timed(argv: list[str], env: dict[str, str]) -> tuple[float, float]:
    """Wall and CPU seconds."""
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    subprocess.run(argv, env=env, check=True, capture_output=True, timeout=START_DEADLINE)
    wall, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    return wall, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def commands(launch: Launch) -> None:
    # The engine's bytecode was compiled at install, and a checkout's is written in the first turn.
    ours = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    dry_run = [ASCEND, "serve", "--dry-run", "--soc", "310p3", "--engine", "0.23.0"]
    rows = {
        "vllm --help": ([launch.argv[0], "--help"], _plain_environment(launch)),
        "ascend --help": ([ASCEND, "--help"], ours),
        "ascend serve MODEL --dry-run": ([*dry_run, launch.model.name], ours),
        "ascend serve --recipe R --dry-run": ([*dry_run, "--recipe", "qwen3-8b-w8a8sc-310p"], ours),
    }
    # In turns, so that a change in the machine's load falls on all alike. The first turn warms the caches.
    turns = [{name: _timed(*row) for name, row in rows.items()} for _ in range(1 + RUNS)][1:]
    medians = {name: [statistics.median(turn[name][i] for turn in turns) for i in (0, 1)] for name in rows}
    peer_wall, peer_cpu = medians["vllm --help"]
    print("| Command | Wall s | CPU s | Times faster, wall | Times faster, CPU |\n|---|--:|--:|--:|--:|")
    for name, (wall, cpu) in medians.items():
        print(f"| `{name}` | {wall:.2f} | {cpu:.2f} | {peer_wall / wall:.0f} | {peer_cpu / cpu:.0f} |")


@contextlib.contextmanager
def _plain(launch: Launch) -> Iterator[str]:
    lines: list[str] = []
    with Supervised(launch.argv, _plain_environment(launch), lines.append) as process:
        deadline = time.monotonic() + START_DEADLINE
        while not any("Application startup complete" in line for line in lines):
            if process.wait(0.5) is not None or time.monotonic() > deadline:
                raise SystemExit("\n".join(["vllm serve did not start:", *lines[-20:]]))
        yield launch.url


@contextlib.contextmanager
def _ours(launch: Launch) -> Iterator[str]:
    with serving(*launch.options.to_arguments()) as server:
        yield server.url
        traffic = read_traffic(server.folder / "ranks")
        if not traffic or len(traffic.requests) < REQUESTS * ROUNDS:
            raise SystemExit("The black box did not keep the requests, so its cost was not measured.")


def _servers_cpu() -> float:
    return sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children(recursive=True))


def _round(url: str, model: str, number: int) -> tuple[float, float]:
    """Tokens a second, and tokens for each CPU second of all the server's processes, `ascend` included."""
    client = openai.OpenAI(base_url=f"{url}/v1", api_key="unused")

    def ask(index: int) -> int:
        prompt, extra = f"Round {number}, request {index}.", {"ignore_eos": True}
        answer = client.completions.create(
            model=model, prompt=prompt, max_tokens=TOKENS, temperature=0, extra_body=extra
        )
        return answer.usage.completion_tokens if answer.usage else 0

    cpu, start = _servers_cpu(), time.perf_counter()
    with ThreadPoolExecutor(CLIENTS) as pool:
        tokens = sum(pool.map(ask, range(REQUESTS)))
    return tokens / (time.perf_counter() - start), tokens / (_servers_cpu() - cpu)


def throughput(launch: Launch, pairs: int) -> None:
    servers = {"vllm serve": _plain, "ascend serve": _ours}
    # Starts differ by more than the rounds of one start do, so a start is the unit that is compared.
    starts: dict[str, list[tuple[float, ...]]] = {name: [] for name in servers}
    # Other work on the host only slows a round, so the fastest quarter of them is the steadier figure.
    fastest: dict[str, list[float]] = {name: [] for name in servers}
    for pair in range(pairs):
        for name in sorted(servers, reverse=pair % 2 == 0):
            with servers[name](launch) as url:
                rounds = [_round(url, launch.served_model, number) for number in range(1 + ROUNDS)][1:]
            starts[name].append(tuple(map(statistics.mean, zip(*rounds, strict=True))))
            fastest[name].append(statistics.mean(sorted(speed for speed, _ in rounds)[-(ROUNDS // 4) :]))
            speeds = f"{starts[name][-1][0]:.0f} tokens/s, {fastest[name][-1]:.0f} in its fastest rounds"
            print(f"{name}, start {pair + 1}: {speeds}", file=sys.stderr, flush=True)
    print("| Server | Tokens/s, mean ± s.d. of the starts | Ratio | Tokens a CPU second | Ratio |")
    print("|---|--:|--:|--:|--:|")
    for name, measured in starts.items():
        cells = []
        for values, peer in zip(
            zip(*measured, strict=True), zip(*starts["vllm serve"], strict=True), strict=True
        ):
            mean = statistics.mean(values)
            cells += [f"{mean:.0f} ± {statistics.stdev(values):.0f}", f"{mean / statistics.mean(peer):.3f}"]
        print(f"| `{name}` | {' | '.join(cells)} |")
    means = {name: [start[0] for start in measured] for name, measured in starts.items()}
    for which, figures in (("all rounds", means), ("the fastest quarter", fastest)):
        ratios = [ours / plain for plain, ours in zip(*figures.values(), strict=True)]
        mean, error = statistics.mean(ratios), statistics.stdev(ratios) / len(ratios) ** 0.5
        print(f"\nPair by pair, over {which}, the ratio is {mean:.3f}, with a standard error of {error:.3f}.")


def main() -> None:
    tables = {"commands": commands, "throughput": lambda launch: throughput(launch, max(given.pairs, 2))}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", nargs="?", choices=tables)
    parser.add_argument("--pairs", type=int, default=STARTS, help="How often each server is started.")
    given = parser.parse_args()
    chosen = given.table
    with tempfile.TemporaryDirectory() as folder:
        launch = plan_launch(LaunchOptions(str(write_tiny_model(Path(folder))), virtual="310p3"))
        assert launch.target.virtual_engine
        virtual_engine.build(launch.target.virtual_engine)
        for name in [chosen] if chosen else tables:
            tables[name](launch)
            print()


if __name__ == "__main__":
    main()
