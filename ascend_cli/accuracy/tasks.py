"""Data sets: which to run and under what protocol, running lm-eval, and judging its scores."""

import json
import math
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import yaml

from ascend_cli.accuracy.checks import Check, at_most
from ascend_cli.accuracy.endpoint import Endpoint
from ascend_cli.base import process
from ascend_cli.base.errors import CannotTell, UsageError
from ascend_cli.base.names import choose
from ascend_cli.base.output import Progress
from ascend_cli.base.process import SAY, run_logged
from ascend_cli.base.text import read_verbatim
from ascend_cli.hardware.host import Host
from ascend_cli.launch.installation import read_installation
from ascend_cli.launch.options import extended
from ascend_cli.launch.recipe import TaskBaseline

_STANDARD_ERRORS = 2

# Listing the tasks reads thousands of files, so it is done only where one is asked for by name.
_PROBE = f"""{SAY}
import importlib.util, sys
has = [name for name in ("lm_eval", "tenacity", "transformers") if importlib.util.find_spec(name)]
names = []
if "lm_eval" in has and sys.argv[1:]:
    from lm_eval.tasks import TaskManager
    names = TaskManager().all_tasks
say([has, names])
"""
_PROBE_DEADLINE = 600
_CONCURRENT = 32
_PROGRESS = re.compile(r"Requesting API: +(\d+)%")
_FIX = "A task by name downloads its data from Hugging Face. Offline, give a task file with local data."
_NO_TOKENIZER = (
    "Tasks that score choices need `transformers` beside lm-eval, and the model's tokenizer on this host."
)


@dataclass(frozen=True)
class Task:
    name: str
    file: Path | None = None
    fewshot: int | None = None
    chat_template: bool = False
    fewshot_as_multiturn: bool = False
    thinking: bool | None = None
    baselines: tuple[TaskBaseline, ...] = ()


@dataclass(frozen=True)
class Scores:
    task: Task
    metrics: Mapping[str, float]
    """The scores by lm-eval's names, such as `exact_match,strict-match`."""
    samples: int
    whole: bool


def plan_task(
    typed: str, baselines: Sequence[TaskBaseline], fewshot: int | None, chat_template: bool | None
) -> Task:
    """A score means nothing under another protocol, so an option against the recipe's is refused."""
    file = Path(typed).expanduser().absolute() if typed.endswith((".yaml", ".yml")) or "/" in typed else None
    name = _name_in(file) if file else typed
    known = [baseline for baseline in baselines if baseline.task == name]
    if not known:
        return Task(name, file, fewshot, bool(chat_template))
    fitting = [b for b in known if fewshot in (None, b.fewshot) and chat_template in (None, b.chat_template)]
    if not fitting:
        shots = "the task's own number of" if known[0].fewshot is None else known[0].fewshot
        raise UsageError(
            f"The recipe's baseline for {name} was measured with {shots} shots and "
            f"{'a' if known[0].chat_template else 'no'} chat template, which the options contradict.",
            "Leave out --fewshot and --chat-template.",
        )
    protocol = _protocol(fitting[0])
    return Task(
        name, file, *protocol, tuple(baseline for baseline in fitting if _protocol(baseline) == protocol)
    )


def task_checks(scores: Scores) -> list[Check]:
    """Checks each score both ways, as upstream does.

    A score far above its baseline means another protocol.
    """
    checks = []
    for baseline in scores.task.baselines:
        metric = next((m for m in (baseline.metric, f"{baseline.metric},none") if m in scores.metrics), None)
        if metric is None:
            raise CannotTell(
                f"lm-eval gave no metric {baseline.metric!r} for {scores.task.name}.",
                f"In the recipe, name one of: {'; '.join(scores.metrics)}",
            )
        score, limit = scores.metrics[metric], baseline.relative_tolerance * abs(baseline.value)
        detail = f"score {score:.4g}, baseline {baseline.value:.4g}"
        if not scores.whole and 0 <= baseline.value <= 1:
            limit += _STANDARD_ERRORS * math.sqrt(
                baseline.value * (1 - baseline.value) / max(scores.samples, 1)
            )
            detail += f", limit widened for only {scores.samples} samples"
        difference = round(abs(score - baseline.value), 9)
        checks.append(
            at_most(f"task.{scores.task.name}.{baseline.metric}", difference, round(limit, 9), detail)
        )
    return checks


@dataclass(frozen=True)
class LmEval:
    python: Path
    has_transformers: bool
    machine: Host

    @classmethod
    def find(
        cls, tasks: Sequence[Task], python: str | None, engine_python: Path | None, machine: Host
    ) -> "LmEval":
        """Finds lm-eval, and refuses tasks that it lacks.

        It looks in `python`, and by default in our interpreter and then the engine's.
        """
        named = [task.name for task in tasks if task.file is None]
        candidates = (
            [read_installation(python, machine).python] if python else [Path(sys.executable), engine_python]
        )
        for interpreter in filter(None, dict.fromkeys(candidates)):
            answer = process.run(
                [interpreter, "-c", _PROBE, *named], _PROBE_DEADLINE, _environment(machine), machine.cwd
            )
            if not answer.results:
                raise UsageError(
                    f"Looking for lm-eval, {interpreter} {answer.failure}", "Install lm-eval again."
                )
            has, names = answer.results[0]
            if {"lm_eval", "tenacity"} <= set(has):
                for name in set(named) - set(names):
                    meant = choose(name, {known: known for known in names}, "task")
                    raise UsageError(f"Unknown task {name!r}.", f"Did you mean {meant}?")
                return cls(interpreter, "transformers" in has, machine)
        raise UsageError(
            f"--task needs lm-eval with its API extra, which {candidates[0]} lacks.",
            "Run `pip install 'ascend-npu-cli[eval]'`, or give --eval-python an interpreter that has it.",
        )

    def run(
        self,
        task: Task,
        endpoint: Endpoint,
        tokenizer: str | None,
        limit: int | None,
        folder: Path,
        progress: Progress,
        trust_remote_code: bool = False,
    ) -> Scores:
        """Without a `tokenizer`, the server applies the chat template, and only generation can be scored."""
        # lm-eval cannot pass an argument to a chat template that it applies itself.
        switched = task.chat_template and task.thinking is not None
        server, tokenizer = endpoint.server, tokenizer if self.has_transformers and not switched else None
        route = "chat/completions" if task.chat_template and not tokenizer else "completions"
        model = {
            "model": endpoint.model.name,
            "base_url": f"{server.root}/v1/{route}",
            "num_concurrent": _CONCURRENT,
            "timeout": 1800,
            "max_length": endpoint.model.context or 2048,
            "tokenizer_backend": "huggingface" if tokenizer else "none",
            **({"tokenizer": tokenizer, "trust_remote_code": trust_remote_code} if tokenizer else {}),
        }
        argv = [str(self.python), "-m", "lm_eval", "--model", f"local-{route.replace('/', '-')}"]
        argv += ["--model_args", json.dumps(model), "--tasks", str(task.file or task.name)]
        argv += ["--output_path", str(folder), "--log_samples"]
        argv += ["--num_fewshot", str(task.fewshot)] if task.fewshot is not None else []
        argv += ["--limit", str(limit)] if limit else []
        if task.chat_template:
            argv += [
                "--apply_chat_template",
                "--fewshot_as_multiturn",
                str(task.fewshot_as_multiturn).lower(),
            ]
        if switched:
            argv += ["--gen_kwargs", json.dumps({"chat_template_kwargs": {"enable_thinking": task.thinking}})]
        env = _environment(self.machine) | {"OPENAI_API_KEY": server.api_key or ""}
        env["no_proxy"] = extended(
            env.get("no_proxy") or env.get("NO_PROXY"), urlsplit(server.root).hostname or ""
        )

        def follow(line: str) -> None:
            if done := _PROGRESS.search(line):
                progress(f"running {task.name}: {int(done[1]) // 10 * 10} %")

        progress(f"running {task.name}")
        folder.mkdir(parents=True)
        fixes = [fix for fix, lacking in ((_FIX, task.file), (_NO_TOKENIZER, tokenizer)) if lacking is None]
        fix = " ".join(fixes) or "Paths in a task file are relative to the working folder."
        title, log, secrets = f"lm-eval on {task.name}", folder / "lm-eval.log", [server.api_key or ""]
        endpoint.observe(
            lambda stop: run_logged(title, argv, env, self.machine.cwd, log, fix, secrets, follow, stop)
        )
        return _read_scores(task, folder)


def _protocol(baseline: TaskBaseline) -> tuple[int | None, bool, bool, bool | None]:
    return baseline.fewshot, baseline.chat_template, baseline.fewshot_as_multiturn, baseline.thinking


def _name_in(file: Path) -> str:
    if file.suffix != ".yaml":
        raise UsageError(f"lm-eval reads only task files that end in .yaml, not {file}.", "Give such a file.")
    try:
        # Read the file as nodes, because task files have tags that only lm-eval knows.
        root = yaml.compose(read_verbatim(file), yaml.SafeLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise UsageError(f"{file} is not YAML: {' '.join(str(error).split())}", "Correct it.") from None
    pairs = root.value if isinstance(root, yaml.MappingNode) else []
    words = {key.value: value.value for key, value in pairs if isinstance(key.value, str)}
    name = next((words[key] for key in ("task", "group") if isinstance(words.get(key), str)), None)
    if not name:
        raise UsageError(f"{file} names no task.", "An lm-eval task file begins with `task: NAME`.")
    return str(name)


def _environment(machine: Host) -> dict[str, str]:
    # transformers may import torch, which would take hold of a chip through torch_npu.
    return {**machine.environ, "TORCH_DEVICE_BACKEND_AUTOLOAD": "0"}


def _read_scores(task: Task, folder: Path) -> Scores:
    try:
        written: dict[str, Any] = json.loads(max(folder.rglob("results*.json")).read_text(encoding="utf-8"))
        results, counts = written["results"], written["n-samples"].values()
        # A tag stands for several tasks, and has no score of its own.
        parts = {"": results[task.name]} if task.name in results else {f"{k}/": v for k, v in results.items()}
        metrics = {
            prefix + name: float(value)
            for prefix, part in parts.items()
            for name, value in part.items()
            if "," in name
            and "_stderr" not in name
            and isinstance(value, int | float)
            and math.isfinite(value)
        }
        samples = sum(count["effective"] for count in counts)
        return Scores(task, metrics, samples, samples >= sum(count["original"] for count in counts))
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise CannotTell(
            f"lm-eval left no scores that can be read for {task.name} ({error}).",
            f"Its files are in {folder}",
        ) from error
