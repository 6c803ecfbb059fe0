"""Runs lm-eval against a server, in a process of its own."""

import json
import math
import os
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from ascend_cli import subprocesses
from ascend_cli.accuracy.children import run_logged
from ascend_cli.accuracy.endpoint import Endpoint
from ascend_cli.accuracy.examination import Say
from ascend_cli.accuracy.tasks import Scores, Task
from ascend_cli.errors import CannotTell, UsageError
from ascend_cli.launch.installation import read_installation
from ascend_cli.launch.variables import extended
from ascend_cli.names import choose

# Listing the tasks reads thousands of files, so it is done only where one is asked for by name.
_PROBE = f"""{subprocesses.SAY}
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
class Harness:
    python: Path
    has_transformers: bool

    @classmethod
    def find(cls, tasks: Sequence[Task], python: str | None, engines: Path | None) -> "Harness":
        """In `python`; by default in our interpreter, or else the engine's. Refuses tasks that it lacks."""
        named = [task.name for task in tasks if task.file is None]
        candidates = [read_installation(python).python] if python else [Path(sys.executable), engines]
        for interpreter in filter(None, dict.fromkeys(candidates)):
            answer = subprocesses.run([interpreter, "-c", _PROBE, *named], _PROBE_DEADLINE, _environment())
            if not answer.results:
                raise UsageError(
                    f"Looking for lm-eval, {interpreter} {answer.failure}", "Install lm-eval again."
                )
            has, names = answer.results[0]
            if {"lm_eval", "tenacity"} <= set(has):
                for name in set(named) - set(names):
                    meant = choose(name, {known: known for known in names}, "task")
                    raise UsageError(f"Unknown task {name!r}.", f"Did you mean {meant}?")
                return cls(interpreter, "transformers" in has)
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
        say: Say,
        trust_remote_code: bool = False,
    ) -> Scores:
        """Without a `tokenizer`, the server applies the chat template, and only generation can be scored."""
        # lm-eval cannot pass an argument to a chat template that it applies itself.
        switched = task.chat_template and task.thinking is not None
        server, tokenizer = endpoint.server, tokenizer if self.has_transformers and not switched else None
        chat = task.chat_template and not tokenizer
        model = {
            "model": endpoint.model.name,
            "base_url": f"{server.root}/v1/{'chat/' * chat}completions",
            "num_concurrent": _CONCURRENT,
            "timeout": 1800,
            "max_length": endpoint.model.context or 2048,
            "tokenizer_backend": "huggingface" if tokenizer else "none",
            **({"tokenizer": tokenizer, "trust_remote_code": trust_remote_code} if tokenizer else {}),
        }
        argv = [str(self.python), "-m", "lm_eval", "--model", f"local-{'chat-' * chat}completions"]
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
        env = _environment() | {"OPENAI_API_KEY": server.api_key or ""}
        env["no_proxy"] = extended(
            env.get("no_proxy") or env.get("NO_PROXY"), urlsplit(server.root).hostname or ""
        )

        def follow(line: str) -> None:
            if done := _PROGRESS.search(line):
                say(f"running {task.name}: {int(done[1]) // 10 * 10} %")

        say(f"running {task.name}")
        folder.mkdir(parents=True)
        fixes = [_FIX] * (task.file is None) + [_NO_TOKENIZER] * (tokenizer is None)
        fix = " ".join(fixes) or "Paths in a task file are relative to the working folder."
        run_logged(
            f"lm-eval on {task.name}", argv, env, folder / "lm-eval.log", fix, [server.api_key or ""], follow
        )
        return _read_scores(task, folder)


def _environment() -> dict[str, str]:
    # transformers may import torch, which would take hold of a chip through torch_npu.
    return {**os.environ, "TORCH_DEVICE_BACKEND_AUTOLOAD": "0"}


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
