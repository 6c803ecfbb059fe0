"""What differs between two runs in their launch, their versions, the operators in effect, and their load."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from ascend_cli.base.errors import UsageError
from ascend_cli.client.workload import Workload
from ascend_cli.compare.reading import ComparedLaunch, RunSide
from ascend_cli.compare.rows import Aspect, ComparedRow
from ascend_cli.launch.environment import without_our_paths
from ascend_cli.launch.flags import is_flag, parse_flags
from ascend_cli.launch.script.programs import server_arguments
from ascend_runtime import plan
from ascend_runtime.reports import fallbacks_in_effect

# Every start has its own value of these, or another row tells the same.
_OWN_FLAGS = ("host", "port")
_OWN_VARIABLES = re.compile(
    r"PATH|VLLM_CACHE_ROOT|VLLM_RAY_EXTRA_ENV_VARS_TO_COPY|ASCEND_CLI_(?:PLAN|REPORTS|RAY_\w+)"
    r"|ASCEND_VIRTUAL_(?:SOC|SOC_VERSION|FAMILY|DEVICES|FAULTS)"
)
_NO_VERSIONS = ("Model", "Chip", "Graph mode", "Fallbacks", "Injected faults", "Server", "Process")
_LOAD = ("seed", "requests", "duration", "concurrency", "rate", "only", "without", "peak", "long_prompt")
_MOST_OPERATORS = 30


def setup_rows(a: RunSide, b: RunSide) -> list[ComparedRow]:
    rows = [*_known_to_both(Aspect.LAUNCH, _subject(a), _subject(b))]
    if a.launch and b.launch:
        with_shell = a.launch.inherited_env is not None and b.launch.inherited_env is not None
        rows += _differing(Aspect.LAUNCH, _settings(a.launch, with_shell), _settings(b.launch, with_shell))
        rows += _differing(Aspect.OPERATORS, _fallbacks(a), _fallbacks(b), absent="vendor")
    rows += _known_to_both(Aspect.VERSIONS, _versions(a), _versions(b))
    rows += _known_to_both(Aspect.OPERATORS, _graph_mode(a), _graph_mode(b))
    if a.workload and b.workload:
        rows += _differing(Aspect.LOAD, _load(a.workload), _load(b.workload))
    return [*rows, *_operators_that_ran(a, b)]


def setup_notes(a: RunSide, b: RunSide) -> Iterator[str]:
    """Says what could not be compared, since no row would otherwise read as no difference."""
    launches = {"A": a.launch, "B": b.launch}
    if unknown := [name for name, launch in launches.items() if launch is None]:
        yield f"The launch of {' and of '.join(unknown)} is not known, so launches were not compared."
    elif older := [name for name, launch in launches.items() if launch and launch.inherited_env is None]:
        yield f"{' and '.join(older)} did not keep the shell's variables, so those were not compared."
    if only_one := sorted(_versions(a).keys() ^ _versions(b).keys()):
        yield f"Only one run knows its version of {', '.join(only_one)}."


def _differing(
    kind: Aspect, a: Mapping[str, str], b: Mapping[str, str], absent: str | None = None
) -> Iterator[ComparedRow]:
    for name in dict.fromkeys([*a, *b]):
        if (before := a.get(name, absent)) != (after := b.get(name, absent)):
            yield ComparedRow(kind, name, before, after)


def _known_to_both(kind: Aspect, a: Mapping[str, str], b: Mapping[str, str]) -> Iterator[ComparedRow]:
    return (row for row in _differing(kind, a, b) if row.a and row.b)


def _subject(side: RunSide) -> dict[str, str]:
    launch, result = side.launch or ComparedLaunch(), side.result
    chip = launch.soc and f"{'virtual ' if launch.virtual else ''}{launch.soc}"
    return {"model": launch.model or result.model or "", "chip": chip or result.chip or ""}


def _settings(launch: ComparedLaunch, with_shell: bool) -> dict[str, str]:
    words = list(server_arguments(launch.argv) or ())
    settings = {}
    if words and not is_flag(words[0]) and (weights := words.pop(0)) != launch.model:
        settings["weights"] = weights
    try:
        flags = parse_flags(words)
    except UsageError:
        flags = {"": " ".join(words)}
    for name, value in flags.items():
        if name not in _OWN_FLAGS:
            settings |= _flattened(f"--{name}", value)
    env = without_our_paths({**((launch.inherited_env or {}) if with_shell else {}), **launch.env})
    settings |= {name: value for name, value in env.items() if not _OWN_VARIABLES.fullmatch(name)}
    if launch.options.faults:
        settings["--fault"] = "; ".join(launch.options.faults)
    try:
        applied = plan.Plan.from_environment(launch.env) or plan.Plan()
    except plan.PlanError:
        return settings
    if applied.record is not plan.RecordLevel.OFF:
        settings["--record"] = applied.record.value
    return settings


def _flattened(name: str, value: Any) -> dict[str, str]:
    if isinstance(value, dict):
        return {k: v for key, part in value.items() for k, v in _flattened(f"{name}.{key}", part).items()}
    return {name: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}


def _fallbacks(side: RunSide) -> dict[str, str]:
    """What every rank reported to have switched, or else what was planned."""
    if (switched := fallbacks_in_effect(side.ranks, 1)) is None:
        return dict(side.launch.fallbacks) if side.launch else {}
    synchronised = dict.fromkeys(side.ranks[0].synchronised, "sync")
    return {**synchronised, **{name: tier.value for name, tier in switched.items()}}


def _graph_mode(side: RunSide) -> dict[str, str]:
    return {"graph mode in effect": next((r.graph_mode.name for r in side.ranks if r.graph_mode), "")}


def _versions(side: RunSide) -> dict[str, str]:
    launch = side.launch or ComparedLaunch()
    facts = {k.removesuffix(" version").lower(): v for k, v in side.facts.items() if k not in _NO_VERSIONS}
    release = launch.engine or side.result.release
    return {**({"vllm-ascend": release} if release else {}), **facts, **launch.versions}


def _load(workload: Workload) -> dict[str, str]:
    stated = {f"--{name.replace('_', '-')}": getattr(workload, name) for name in _LOAD}
    own = len(workload.prompts) + sum(len(wave.requests) for wave in workload.waves)
    return {
        name: " ".join(value) if isinstance(value, tuple) else f"{value:.10g}"
        for name, value in {**stated, "given requests": own or None}.items()
        if value not in (None, ())
    }


def _operators_that_ran(a: RunSide, b: RunSide) -> list[ComparedRow]:
    """An upgrade may change the operators themselves. Only recordings of one whole load can show that."""
    passed = a.result.verdict == b.result.verdict == "pass"
    if not (passed and a.workload and a.workload == b.workload):
        return []
    ran = [{name: "ran" for rank in side.ranks for name in rank.last_calls} for side in (a, b)]
    if not all(ran):
        return []
    # Which of torch's own operators run depends on the batches, and so on timing.
    rows = _differing(Aspect.OPERATORS, ran[0], ran[1], absent="did not run")
    return [row for row in rows if not row.name.startswith("aten::")][:_MOST_OPERATORS]
