"""The load client beside `vllm bench serve`, on one fake server with 256 streams each; and its memory."""

import argparse
import contextlib
import json
import os
import random
import subprocess
import tempfile
import time
from pathlib import Path

import psutil

from ascend_cli.launch.virtual_engine import build, virtual_engine
from testkit.cli import ASCEND
from testkit.fake_server import fake_server_process
from testkit.tiny_model import write_tiny_model

STREAMS = 256
# This many requests a second fill the streams quickly, with no first burst whose order would decide the TTFT.
ARRIVALS = 100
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


def cpu_seconds(argv, env=None):
    """A client's CPU time while it has streams open: it is not charged for its imports or its report."""
    process, samples = psutil.Popen(argv, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL), []
    while process.poll() is None:
        with contextlib.suppress(psutil.Error):
            if sum(bool(link.raddr) for link in process.net_connections("tcp")) > 2:
                samples.append(sum(process.cpu_times()[:2]))
        time.sleep(0.1)
    if process.returncode:
        raise SystemExit(f"This failed: {' '.join(map(str, argv))}")
    return samples[-1] - samples[0]


def run_both(vllm, folder, count):
    """Runs the two clients in turn, so that each begins on an idle server."""
    prompts = folder / "prompts.jsonl"
    chunks = write_prompts(prompts, count)
    with fake_server_process(step=0.15, admission=0.25) as url:
        their_argv = [
            *(vllm, "bench", "serve", "--base-url", url, "--model", "fake"),
            *("--tokenizer", write_tiny_model(folder / "model")),
            *("--dataset-name", "custom", "--dataset-path", prompts, "--custom-output-len", "-1"),
            *("--skip-chat-template", "--disable-shuffle", "--disable-tqdm", "--num-prompts", str(count)),
            *("--max-concurrency", str(STREAMS), "--request-rate", str(ARRIVALS)),
            *("--percentile-metrics", "ttft,tpot,itl,e2el", "--metric-percentiles", "90,99"),
            *("--save-result", "--result-filename", folder / "theirs.json"),
        ]
        our_argv = [
            *(ASCEND, "stress", "--url", url, "--prompts", prompts, "--out", folder / "run"),
            *("--concurrency", str(STREAMS), "--rate", str(ARRIVALS)),
        ]
        plain = {
            "VLLM_PLUGINS": "",
            "VLLM_TARGET_DEVICE": "cpu",
            "VLLM_NO_USAGE_STATS": "1",
            "HF_HUB_OFFLINE": "1",
        }
        return chunks / cpu_seconds(our_argv), chunks / cpu_seconds(their_argv, {**os.environ, **plain})


def compare(vllm, folder, count):
    rows = {"Chunks per client CPU-second": run_both(vllm, folder, count)}
    our_metrics = json.loads((folder / "run/result.json").read_text())["figures"]
    their_metrics = json.loads((folder / "theirs.json").read_text())
    rows |= {name: (our_metrics[name], their_metrics[name]) for name in ("output_throughput", *LATENCIES)}
    print(f"| {STREAMS} streams, {count} requests each | ascend stress | vllm bench serve | Ratio |")
    print("|---|--:|--:|--:|")
    for name, (our, their) in rows.items():
        print(f"| {name} | {our:,.1f} | {their:,.1f} | {our / their:.3f} |")


def peak_memory_mb(url, folder, count):
    argv = [ASCEND, "stress", "--url", url, "--concurrency", str(STREAMS), "--requests", str(count)]
    client = subprocess.Popen(
        [*argv, "--out", folder / f"memory-{count}"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    # `ru_maxrss` would not do, because a child inherits ours.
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
        build(engine := virtual_engine(None))
        vllm = engine.python.with_name("vllm")
    with tempfile.TemporaryDirectory() as folder:
        compare(vllm, Path(folder), arguments.requests)
        memory(Path(folder), 2 * arguments.requests)


if __name__ == "__main__":
    main()
