"""What `ascend accuracy` passes and fails on the virtual 310P, and the smallest error that it detects.

python -m bench.accuracy                 every row
python -m bench.accuracy nan-norm seeds  the rows or tables with these names
"""

import argparse
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from ascend_cli.accuracy.config import Batching, CheckConfig, choose_texts
from ascend_cli.accuracy.endpoint import Endpoint
from ascend_cli.accuracy.references import CpuReference
from ascend_cli.accuracy.suite import CheckSuite
from ascend_cli.client.http import Server
from ascend_cli.hardware.host import Host
from ascend_cli.launch.virtual_engine import virtual_engine
from testkit.cli import ascend
from testkit.server import serving
from testkit.tiny_model import write_tiny_model

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
OPERATORS = {
    "norm": "npu::npu_add_rms_norm",
    "rotary": "atb::_npu_rotary_embedding",
    "attention": "atb::_npu_paged_attention",
}
MODES = ("none", "piecewise", "full", "full_decode_only", "full_and_piecewise")
SIZES = {"norm": (0.01, 0.02), "rotary": (0.01, 0.02), "attention": (0.02, 0.05)}
DRAFTS = '{"method":"ngram","num_speculative_tokens":2,"prompt_lookup_min":1,"prompt_lookup_max":3}'
NGRAM = ("--reference", "none", "--", "--speculative-config", DRAFTS)
FIGURES = ("reference.logprob", "reference.divergence")
# The checks were fitted to the seeds 0 to 19, so they are measured on others.
SEEDS = range(1000, 1020)
STEP = 128
DEADLINE = 1800


@dataclass(frozen=True)
class Row:
    table: str
    name: str
    options: tuple[str, ...]
    expected: str | None
    smol: bool = False


def _rows() -> list[Row]:
    cpu = ("--reference", "cpu")
    brief = (*cpu, "--check", "reference")
    clean = {mode: (*brief, "--graph-mode", mode) for mode in MODES} | {
        "full_decode_only": (*cpu, "--graph-mode", "full_decode_only"),
        "tier-torch": (*brief, "--tier", "torch"),
    }
    faults = {
        f"{kind}-{place}": (*cpu, "--fault", f"{kind}={operator}")
        for kind in ("wrong", "nan")
        for place, operator in OPERATORS.items()
    }
    sampler = ("--engine", "0.18.0rc1", "--no-workarounds", "--reference", "none", "--fault")
    faults |= {
        "graph-only": ("--fault", f"wrong={OPERATORS['norm']},graph=1"),
        "biased-sampler": (*sampler, "wrong=aten::exponential_"),
        "310p-full": ("--graph-mode", "full", "--no-workarounds", "--reference", "none"),
        "310p-ngram": ("--no-workarounds", *NGRAM),
    }
    small = {
        f"{place}-{size}": (*brief, "--fault", f"wrong={OPERATORS[place]},size={size}")
        for place, sizes in SIZES.items()
        for size in sizes
    }
    return [
        *(
            Row("clean", name, ("--seed", str(seed), *options), "pass", smol=True)
            for seed, (name, options) in enumerate(clean.items())
        ),
        Row("clean", "speculation", ("--virtual", "910b3", *NGRAM), "pass"),
        Row(
            "clean",
            "bfloat16",
            (*brief, "--check", "decode,batched", "--virtual", "910b3"),
            "pass",
            smol=True,
        ),
        Row("clean", "engine-0.18", (*cpu, "--engine", "0.18.0rc1"), "pass"),
        *(Row("faults", name, options, "fail") for name, options in faults.items()),
        *(Row("smallest", name, options, None) for name, options in small.items()),
    ]


def _report(name: str, model: str, arguments: tuple[object, ...], expected: str | None) -> bool:
    started = time.monotonic()
    done = ascend("accuracy", "--json", *arguments, timeout=DEADLINE)
    found = done.json
    verdict = found.get("verdict") or f"error: {found.get('error', found).get('message', done.stderr[-300:])}"
    checks = {check["name"]: check for check in found.get("checks", ())}
    failed = dict.fromkeys(name.partition(".")[0] for name, check in checks.items() if not check["passed"])
    stats = [
        f"{checks[key]['value']:.2g} / {checks[key]['limit']:.2g}" if key in checks else "" for key in FIGURES
    ]
    cells = [name, model, found.get("graph_mode") or "", verdict, ", ".join(failed), *stats]
    print(f"| {' | '.join(cells)} | {time.monotonic() - started:.0f} |", flush=True)
    return verdict == expected if expected else verdict in ("pass", "fail")


def _seeds(model: str | Path, title: str, scratch: Path) -> list[bool]:
    """Every check, with each seed, against one server. The CPU scores the answers once it has stopped."""
    started = time.monotonic()
    with serving("--virtual", "310p3", model, "--", "--max-num-batched-tokens", STEP) as server:
        shape = Batching((1, 2, 4, 8, 16), 16, STEP, drafts=0)
        exams = [CheckConfig(choose_texts(seed), seed=seed) for seed in SEEDS]
        runs = [CheckSuite(Endpoint.attach(Server(server.url)), config, shape) for config in exams]
        for run in runs:
            run.run()
    print("The server has stopped.", file=sys.stderr, flush=True)
    cpu = CpuReference(virtual_engine().python, str(model), Host.current(), "float16")
    for run in runs:
        run.add_reference("reference", cpu.score(run.traces, scratch))
    checks = [check for run in runs for check in run.result.checks]
    failed = ", ".join(sorted({check.group for check in checks if not check.passed}))
    stats = [
        "{:.2g} / {:.2g}".format(*max((check.value, check.limit) for check in checks if check.name == name))
        for name in FIGURES
    ]
    passed = [run.result.passed and not run.result.skipped for run in runs]
    cells = [
        f"{len(SEEDS)} seeds (worst)",
        title,
        server.ready["graph_mode"]["effective"],
        f"{sum(passed)} pass",
    ]
    print(f"| {' | '.join([*cells, failed, *stats])} | {time.monotonic() - started:.0f} |", flush=True)
    return passed


def _capture_sizes() -> list[bool]:
    """The false alarms of this one check on a healthy SmolLM2, and how often it needed its second texts."""
    started = time.monotonic()
    with serving("--virtual", "310p3", SMOL, "--", "--max-num-batched-tokens", STEP) as server:
        batching = Batching((1, 2, 4, 8, 16), 16, STEP, drafts=0)
        configs = [CheckConfig(choose_texts(seed), ("capture_sizes",), seed=seed) for seed in SEEDS]
        runs = [CheckSuite(Endpoint.attach(Server(server.url)), config, batching) for config in configs]
        for run in runs:
            run.run()
    passed = [run.result.passed and not run.result.skipped for run in runs]
    errors = [check for run in runs for check in run.result.checks if check.name == "capture_sizes.logprob"]
    worst = max(errors, key=lambda check: check.value)
    # For a server with known capture sizes, the check leaves a note only when its second texts cleared it.
    repeated = sum(bool(run.result.notes) for run in runs)
    cells = [f"capture_sizes, {len(SEEDS)} seeds", "SmolLM2", server.ready["graph_mode"]["effective"]]
    cells += [
        f"{sum(passed)} pass, {repeated} of them at the second try",
        "",
        f"{worst.value:.2g} / {worst.limit:.2g}",
        "",
    ]
    print(f"| {' | '.join(cells)} | {time.monotonic() - started:.0f} |", flush=True)
    return passed


def main() -> None:
    rows = _rows()
    names = dict.fromkeys(
        [*(row.table for row in rows), "seeds", "smol-seeds", "capture-sizes", *(row.name for row in rows)]
    )
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(names))
    wanted = parser.parse_args().names or ["clean", "faults", "smallest", "seeds"]
    if unknown := set(wanted) - names.keys():
        parser.error(f"unknown row {min(unknown)}")
    print("| Row | Model | Graph mode | Verdict | Failed | Logprob / limit | Divergence / limit | Seconds |")
    print("|---|---|---|---|---|---|---|---|", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        tiny, right = write_tiny_model(Path(scratch)), []
        for row in rows:
            if row.table in wanted or row.name in wanted:
                arguments = (SMOL if row.smol else tiny, "--virtual", "310p3", *row.options)
                right.append(_report(row.name, "SmolLM2" if row.smol else "tiny", arguments, row.expected))
        right += _seeds(tiny, "tiny", Path(scratch)) if "seeds" in wanted else []
        right += _seeds(SMOL, "SmolLM2", Path(scratch)) if "smol-seeds" in wanted else []
        right += _capture_sizes() if "capture-sizes" in wanted else []
    print(f"\n{sum(right)} of {len(right)} as expected.")
    sys.exit(not all(right))


if __name__ == "__main__":
    main()
