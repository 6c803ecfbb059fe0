"""The checks of `ascend serve`, as findings. Their wording is that of `serve`, in English."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from ascend_cli.diagnosis.checks.versions import release_of
from ascend_cli.diagnosis.findings import Finding, Severity
from ascend_cli.diagnosis.knowledge import Knowledge
from ascend_cli.diagnosis.stack import Stack
from ascend_cli.errors import UsageError
from ascend_cli.launch.checks import settings
from ascend_cli.launch.options import LaunchOptions
from ascend_cli.launch.planner import draft_launch
from ascend_cli.launch.problems import Problem
from ascend_cli.launch.vocabulary import read_vocabulary, stored_vocabulary


def variables(stack: Stack, plugin_folder: Path | None, knowledge: Knowledge) -> Iterator[Finding]:
    if (release := release_of(stack)) is None:
        yield knowledge.skipped("variables", "no_version", name="vllm-ascend")
        return
    if stack.variables is None:
        yield knowledge.skipped("variables", "no_variables")
        return
    vocabulary = None
    if any(name.startswith("VLLM_ASCEND_") for name in stack.variables):
        vocabulary = (plugin_folder and read_vocabulary(plugin_folder)) or stored_vocabulary(release)
        if vocabulary is None:
            yield knowledge.skipped("variables", "no_vocabulary", release=release)
    problems = settings.variable_problems(stack.variables, release, vocabulary)
    yield from _findings(problems, f"vllm-ascend {release}", knowledge)


def recipe(options: LaunchOptions, knowledge: Knowledge) -> Iterator[Finding]:
    try:
        launch = draft_launch(options, dry_run=True)
    except UsageError as error:
        yield knowledge.skipped("recipe", "because", reason=f"{error.message} {error.fix}")
        return
    yield from _findings(
        launch.problems, f"{options.recipe}: {launch.soc}, vllm-ascend {launch.release}", knowledge
    )


def _findings(problems: Iterable[Problem], evidence: str, knowledge: Knowledge) -> Iterator[Finding]:
    for problem in problems:
        advice = knowledge.advice["launch-check"].model_copy(update={"id": problem.id})
        severity = Severity.ERROR if problem.is_error else Severity.WARNING
        yield knowledge.finding(advice, evidence, severity, message=problem.message, fix=problem.fix)
