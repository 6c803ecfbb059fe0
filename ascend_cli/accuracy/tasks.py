"""Data sets: which to run, under what protocol, and how their scores are judged."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import yaml

from ascend_cli import textfile
from ascend_cli.accuracy.checks import Check, at_most
from ascend_cli.errors import CannotTell, UsageError
from ascend_cli.launch.recipe import Baseline

_STANDARD_ERRORS = 2


@dataclass(frozen=True)
class Task:
    name: str
    file: Path | None = None
    fewshot: int | None = None
    chat_template: bool = False
    fewshot_as_multiturn: bool = False
    thinking: bool | None = None
    baselines: tuple[Baseline, ...] = ()


@dataclass(frozen=True)
class Scores:
    task: Task
    metrics: Mapping[str, float]
    """By lm-eval's name, such as `exact_match,strict-match`."""
    samples: int
    whole: bool


def plan_task(
    typed: str, baselines: Sequence[Baseline], fewshot: int | None, chat_template: bool | None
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


def _protocol(baseline: Baseline) -> tuple[int | None, bool, bool, bool | None]:
    return baseline.fewshot, baseline.chat_template, baseline.fewshot_as_multiturn, baseline.thinking


def _name_in(file: Path) -> str:
    if file.suffix != ".yaml":
        raise UsageError(f"lm-eval reads only task files that end in .yaml, not {file}.", "Give such a file.")
    try:
        # As nodes, since task files have tags that only lm-eval knows.
        root = yaml.compose(textfile.read_text(file), yaml.SafeLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise UsageError(f"{file} is not YAML: {' '.join(str(error).split())}", "Correct it.") from None
    pairs = root.value if isinstance(root, yaml.MappingNode) else []
    words = {key.value: value.value for key, value in pairs if isinstance(key.value, str)}
    name = next((words[key] for key in ("task", "group") if isinstance(words.get(key), str)), None)
    if not name:
        raise UsageError(f"{file} names no task.", "An lm-eval task file begins with `task: NAME`.")
    return str(name)


def task_checks(scores: Scores) -> list[Check]:
    """Both ways, as upstream's gate is: a score far above its baseline means another protocol."""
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
