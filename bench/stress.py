"""The load client beside `vllm bench serve`, on one fake server with 256 streams; and its memory."""

import argparse
import json
import os
import random
import subprocess
import tempfile
import time
import urllib.request
from pathlib import Path

import psutil

from ascend_cli.engine import builder
from ascend_cli.launch.virtual_engine import virtual_engine
from ascend_cli.load.metrics import parse_metrics
from tests.support.cli import ASCEND
from tests.support.fake_server import fake_server_process
from tests.support.tiny_model import write_tiny_model

STREAMS = 256
LATENCIES = [f"{at}_{name}_ms" for name in ("ttft", "tpot", "itl", "e2el") for at in ("median", "p90", "p99")]


def write_prompts(path, count):
    rng = random.Random(0)
    lengths = [rng.randint(48, 144) for _ in range(count)]
    lines = (
        {"prompt": f"Request {n:06}: tell me about rivers.", "output_tokens": length}
        for n, length in enumerate(lengths)
    )
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return sum(lengths)


def served(url):
    with urllib.request.urlopen(f"{url}/metrics", timeout=30) as answer:
        return parse_metrics(answer.read().decode()).generated


def chunks_per_cpu_second(argv, url, chunks, env=None):
    """Over the middle of the run, so that neither client is charged for its imports or its report."""
    before, samples = served(url), []
    with subprocess.Popen(argv, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as client:
        process = psutil.Process(client.pid)
        while client.poll() is None:
            done, cpu = served(url) - before, sum(process.cpu_times()[:2])
            if 0.1 < done / chunks < 0.9:
                samples.append((done, cpu))
            time.sleep(0.5)
    if client.returncode or len(samples) < 2:
        raise SystemExit(f"This failed, or was too short to measure: {' '.join(map(str, argv))}")
    return (samples[-1][0] - samples[0][0]) / (samples[-1][1] - samples[0][1])


def compare(vllm, folder, count):
    prompts = folder / "prompts.jsonl"
    chunks = write_prompts(prompts, count)
    # A step that is long enough for the server to keep its timetable, so that both clients meet the same one.
    with fake_server_process(step=0.1, prefill=0.0002) as url:
        ours = [ASCEND, "stress", "--url", url, "--prompts", prompts, "--concurrency", str(STREAMS)]
        our_rate = chunks_per_cpu_second([*ours, "--out", folder / "run"], url, chunks)
        theirs = [
            *(
                vllm,
                "bench",
                "serve",
                "--base-url",
                url,
                "--model",
                "fake",
                "--tokenizer",
                write_tiny_model(folder / "model"),
            ),
            *("--dataset-name", "custom", "--dataset-path", prompts, "--custom-output-len", "-1"),
            *("--skip-chat-template", "--disable-shuffle", "--disable-tqdm", "--num-prompts", str(count)),
            *("--max-concurrency", str(STREAMS), "--percentile-metrics", "ttft,tpot,itl,e2el"),
            *("--metric-percentiles", "90,99", "--save-result", "--result-filename", folder / "theirs.json"),
        ]
        env = {**os.environ, "VLLM_PLUGINS": "", "VLLM_NO_USAGE_STATS": "1", "HF_HUB_OFFLINE": "1"}
        their_rate = chunks_per_cpu_second(theirs, url, chunks, env | {"VLLM_TARGET_DEVICE": "cpu"})
    our_figures = json.loads((folder / "run/result.json").read_text())["figures"]
    their_figures = json.loads((folder / "theirs.json").read_text())
    print(f"| {STREAMS} streams, {count} requests | ascend stress | vllm bench serve | Ratio |")
    print("|---|--:|--:|--:|")
    rows = {"Chunks per client CPU-second": (our_rate, their_rate)}
    rows |= {name: (our_figures[name], their_figures[name]) for name in ("output_throughput", *LATENCIES)}
    for name, (our, their) in rows.items():
        print(f"| {name} | {our:,.1f} | {their:,.1f} | {our / their:.3f} |")


def peak_memory_mb(url, folder, count):
    argv = [ASCEND, "stress", "--url", url, "--concurrency", str(STREAMS), "--requests", str(count)]
    client = subprocess.Popen(
        [*argv, "--out", folder / f"memory-{count}"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    # Not `ru_maxrss`, which a child inherits from us.
    peak, process = 0, psutil.Process(client.pid)
    while client.poll() is None:
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.05)
    if client.returncode:
        raise SystemExit(f"This failed: {' '.join(argv)}")
    return peak / 2**20


def memory(folder, count):
    with fake_server_process(step=0.001) as url:
        few, many = (peak_memory_mb(url, folder, requests) for requests in (count, 10 * count))
    print(f"\n| Peak memory | {count:,} requests | {10 * count:,} requests | Ratio |\n|---|--:|--:|--:|")
    print(f"| MB | {few:.1f} | {many:.1f} | {many / few:.3f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=768)
    parser.add_argument(
        "--vllm", help="The vllm command. Default: that of the virtual engine, built if need be."
    )
    arguments = parser.parse_args()
    if not (vllm := arguments.vllm):
        builder.build(engine := virtual_engine(None))
        vllm = engine.python.with_name("vllm")
    with tempfile.TemporaryDirectory() as folder:
        compare(vllm, Path(folder), arguments.requests)
        memory(Path(folder), 2 * arguments.requests)


if __name__ == "__main__":
    main()
