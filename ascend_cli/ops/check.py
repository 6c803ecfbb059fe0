"""`ascend ops`: choosing the operators, and checking them in child processes that may hang or die."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ascend_cli.base import process
from ascend_cli.base.durations import format_duration
from ascend_cli.base.errors import CannotTell, UsageError
from ascend_cli.hardware.host import Host
from ascend_cli.launch import operator_names
from ascend_cli.launch.installation import python_path
from ascend_cli.launch.launch import Launch
from ascend_cli.launch.operators import TierOptions
from ascend_cli.launch.options import LaunchOptions, changed
from ascend_cli.launch.target import Target, find_target
from ascend_cli.launch.virtual_device import device_variables, engine_variables
from ascend_cli.launch.virtual_engine import build
from ascend_cli.ops.listing import NotReached, OperatorRow, list_operators, steps_for, with_checks
from ascend_runtime.check.steps import Result, Step
from ascend_runtime.graph_rules import GraphMode
from ascend_runtime.plan import is_pattern

# A child gets this long to import torch and the engine's libraries, which is no operator's time.
_LOADING_SECONDS = 300.0


def run_checks(
    command: Sequence[str],
    env: Mapping[str, str],
    steps: Sequence[Step],
    timeout: float,
    on_step: Callable[[Step], None],
    on_line: Callable[[str], None],
) -> list[Step]:
    """Returns the steps with their results. A new child takes over wherever the last one stopped."""
    done: list[Step] = []

    def finish(step: Step) -> None:
        done.append(step)
        on_step(step)

    while len(done) < len(steps):
        before = len(done)
        rest = [f"{step.operator}={step.tier.value}" for step in steps[before:]]
        last_words = _run_child([*command, *rest], env, timeout, finish, on_line)
        if len(done) == before:
            if not done:
                raise CannotTell(
                    f"The check could not start: {last_words}", "`ascend doctor` checks this host."
                )
            for step in steps[before:]:
                finish(
                    NotReached(
                        step.operator,
                        step.tier,
                        Result.SKIPPED,
                        f"the device did not come back: {last_words}",
                    )
                )
    return done


@dataclass(frozen=True)
class Selection:
    target: Target
    rows: Sequence[OperatorRow]
    warnings: tuple[str, ...]
    # These are all of the environment variables of a check.
    env: dict[str, str]


def select_operators(options: LaunchOptions, wanted: Sequence[str], for_check: bool) -> Selection:
    machine = Host.current()
    target = find_target(options, machine, dry_run=not for_check)
    family = target.soc.family
    tier_options = TierOptions(options.tier, options.fallbacks, options.workarounds)
    resolution = target.resolve(GraphMode.NONE, tier_options)
    rows = list_operators(
        family, resolution, [operator_names.full_name(name) for name in wanted if not is_pattern(name)]
    )
    env = check_environment(target, options, machine.environ) if for_check else {}
    return Selection(target, _chosen(rows, wanted, for_check), resolution.warnings, env)


def select_of_model(
    launch: Launch, rows: Sequence[OperatorRow], wanted: Sequence[str], for_check: bool
) -> Selection:
    env = check_environment(launch.target, launch.options, launch.machine.environ) if for_check else {}
    warnings = tuple(problem.title for problem in launch.resolution.problems if not problem.is_error)
    # A model also runs kernels that the catalogue lacks, so each name is looked for among its own.
    names = [row.name for row in rows]
    for typed in wanted:
        if not operator_names.matching(typed, names):
            raise UsageError(
                f"{typed} matches none of the operators that this model runs.", "Leave it out to see them."
            )
    rows = [row for row in rows if not wanted or any(operator_names.matching(t, [row.name]) for t in wanted)]
    return Selection(launch.target, _chosen(rows, (), for_check), warnings, env)


def _chosen(rows: Sequence[OperatorRow], wanted: Sequence[str], for_check: bool) -> Sequence[OperatorRow]:
    if wanted:
        names = {name for typed in wanted for name in _named(typed, rows)}
        rows = [row for row in rows if row.name in names]
    if for_check and not steps_for(rows):
        raise UsageError(
            "None of these operators can be checked without a running engine.",
            "`ascend ops --check` takes the vendor's operators that have a fallback, and aten::exponential_.",
        )
    return rows


def check_operators(
    found: Selection, timeout: float, log: Path, on_progress: Callable[[str], None]
) -> list[OperatorRow]:
    target = found.target
    if target.virtual_engine:
        build(target.virtual_engine, on_progress)
    command = [str(target.python), "-m", "ascend_runtime.check", target.soc.family.runtime_key]
    steps = steps_for(found.rows)
    numbers = iter(range(1, len(steps) + 1))
    with log.open("w", buffering=1) as file:
        done = run_checks(
            command,
            found.env,
            steps,
            timeout,
            lambda step: on_progress(
                f"Checked {next(numbers)} of {len(steps)}: {step.operator}={step.tier.value}"
            ),
            lambda line: print(line, file=file),
        )
    return with_checks(found.rows, done)


def _run_child(
    argv: Sequence[str],
    env: Mapping[str, str],
    timeout: float,
    finish: Callable[[Step], None],
    on_line: Callable[[str], None],
) -> str:
    """Runs steps in one child, and returns its last line or the reason why it was stopped."""
    last_words = "it gave no reason"
    running: Step | None = None
    crashed = False

    def take(line: str) -> float | None:
        nonlocal last_words, running, crashed
        if crashed:
            return None
        if not (step := Step.from_line(line)):
            on_line(line)
            last_words = line.strip()[:300]
            return None
        running = None if step.result else step
        if running:
            return timeout
        finish(step)
        # A process whose device has failed may never exit, so it is given no more time.
        crashed = step.result is Result.CRASH
        return 0 if crashed else _LOADING_SECONDS

    done = process.run(argv, _LOADING_SECONDS, env, on_line=take)
    if done.timed_out and not crashed:
        last_words = f"no answer within {format_duration(done.timeout)}"
    where = "in a graph: " if running and running.in_graph else ""
    if running and done.returncode is None:
        finish(replace(running, result=Result.HANG, detail=where + last_words))
    elif running:
        detail = f"{where}its process ended with {done.returncode}: {last_words}"
        finish(replace(running, result=Result.CRASH, detail=detail))
    return last_words


def _named(typed: str, rows: Sequence[OperatorRow]) -> list[str]:
    if not is_pattern(typed):
        if not operator_names.is_known(name := operator_names.full_name(typed)):
            raise operator_names.unknown(name)
        return [name]
    if names := operator_names.matching(typed, [row.name for row in rows]):
        return names
    raise UsageError(f"{typed} matches no operator of this chip.", "`ascend ops` lists them.")


def check_environment(target: Target, options: LaunchOptions, inherited: Mapping[str, str]) -> dict[str, str]:
    path = python_path(target.virtual, None if target.virtual_engine else inherited.get("PYTHONPATH"))
    virtual: dict[str, str | None] = {}
    if target.virtual:
        virtual = device_variables(target.soc, options.faults, inherited) | engine_variables(
            target, inherited
        )
    # `-m` would otherwise import from the working folder first.
    return changed(inherited, {**virtual, "PYTHONPATH": path, "PYTHONSAFEPATH": "1"})
