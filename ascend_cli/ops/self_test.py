"""`ascend doctor --self-test`: testing each assumption about the device in a child with a deadline."""

import platform
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ascend_cli import __version__
from ascend_cli.base import process
from ascend_cli.base.durations import format_duration
from ascend_cli.base.errors import Exit, UsageError
from ascend_cli.base.names import choose
from ascend_cli.base.secrets import redact
from ascend_cli.hardware.host import Host, read_software
from ascend_cli.launch.options import LaunchOptions, changed
from ascend_cli.launch.target import Target, find_target
from ascend_cli.launch.virtual_engine import build
from ascend_cli.ops.check import check_environment
from ascend_runtime import plan, reports
from ascend_runtime.self_test.assumptions import ASSUMPTIONS, Assumption
from ascend_runtime.self_test.observation import Observation, Standing

_OPENING_SECONDS, _CLOSING_SECONDS = 300.0, 30.0
# The assumptions are about torch_npu's usual queue, whatever this shell was last used to debug.
_USUAL = {"ASCEND_LAUNCH_BLOCKING": None, "TASK_QUEUE_ENABLE": "1", "PER_STREAM_QUEUE": None}


@dataclass(frozen=True)
class TestedAssumption:
    assumption: Assumption
    standing: Standing
    detail: str
    seconds: float = 0.0
    versions: Mapping[str, str] | None = None
    """The versions that the child loaded, or None if it did not open the device."""
    timed_out: bool = False


@dataclass(frozen=True)
class SelfTest:
    target: Target
    tested: Sequence[TestedAssumption]
    facts: Mapping[str, str]

    def count(self, standing: Standing) -> int:
        return sum(one.standing is standing for one in self.tested)

    @property
    def standing(self) -> Standing:
        return next(
            (worst for worst in (Standing.BROKEN, Standing.UNCLEAR) if self.count(worst)), Standing.HELD
        )

    @property
    def status(self) -> Exit:
        return {Standing.HELD: Exit.OK, Standing.BROKEN: Exit.PROBLEM}.get(self.standing, Exit.UNKNOWN)


def select_assumptions(options: LaunchOptions, wanted: Sequence[str]) -> tuple[Target, list[Assumption]]:
    by_id = {assumption.id: assumption for assumption in ASSUMPTIONS}
    named = [choose(name, by_id, "assumption") for name in wanted]
    target = find_target(options, Host.current(), dry_run=False)
    family = target.soc.family
    for assumption in named:
        if family.runtime_key not in assumption.families:
            raise UsageError(f"ascend does not assume {assumption.id} of {family}.", "Leave it out.")
    return target, [
        one for one in ASSUMPTIONS if family.runtime_key in one.families and (one in named or not named)
    ]


def run_self_test(
    target: Target, assumptions: Sequence[Assumption], log: Path, on_progress: Callable[[str], None]
) -> SelfTest:
    if target.virtual_engine:
        build(target.virtual_engine, on_progress)
    machine = Host.current()
    command = [str(target.python), "-m", "ascend_runtime.self_test"]
    tested: list[TestedAssumption] = []
    stopped = ""
    with log.open("w", buffering=1, errors="replace") as file:
        for number, assumption in enumerate(assumptions, 1):
            if stopped:
                tested.append(TestedAssumption(assumption, Standing.UNCLEAR, stopped))
                continue
            on_progress(f"Testing {number} of {len(assumptions)}: {assumption.id}")
            print(f"===== {assumption.id} =====", file=file)
            one = observe_in_child(
                command, assumption, target, machine, lambda line: print(redact(line), file=file)
            )
            tested.append(one)
            if one.versions is None:
                stopped = "It was not tested, because the device did not open."
            elif one.timed_out:
                stopped = f"It was not tested, because the device may still be busy with {assumption.id}."
    return SelfTest(target, tested, _facts(target, machine, tested))


def observe_in_child(
    command: Sequence[str],
    assumption: Assumption,
    target: Target,
    machine: Host,
    on_line: Callable[[str], None],
) -> TestedAssumption:
    said: list[Observation] = []
    last_words = "it gave no reason"

    def take(line: str) -> float | None:
        nonlocal last_words
        if not (observation := Observation.from_line(line)):
            on_line(line)
            last_words = line.strip()
            return None
        said.append(observation)
        return _CLOSING_SECONDS if observation.standing else assumption.seconds

    start = time.monotonic()
    options = LaunchOptions(faults=assumption.virtual_faults)
    argv = [*command, assumption.id, target.soc.family.runtime_key, "virtual" if target.virtual else "real"]
    with tempfile.TemporaryDirectory(prefix="ascend-self-test-") as folder:
        ours = {
            plan.VARIABLE: assumption.plan.to_json() if assumption.plan else None,
            reports.VARIABLE: folder,
        }
        env = changed(
            check_environment(target, options, machine.environ), {**_USUAL, **assumption.variables, **ours}
        )
        done = process.run(argv, _OPENING_SECONDS, env, Path(folder), take)
    versions = said[0].versions if said else None
    unclear = TestedAssumption(assumption, Standing.UNCLEAR, "", time.monotonic() - start, versions)
    if said and (standing := said[-1].standing):
        return replace(unclear, standing=standing, detail=said[-1].detail)
    if done.returncode is None:
        what = "The test did not end" if said else "The device did not open"
        return replace(unclear, detail=f"{what} within {format_duration(done.timeout)}.", timed_out=True)
    ending = f"{process.how_it_ended(done.returncode)}: {last_words}"
    if not said:
        return replace(unclear, detail=f"The device did not open. The process {ending}")
    # Python's own errors are caught in the child, so something that it asked of the device has ended it.
    return replace(unclear, standing=Standing.BROKEN, detail=f"The process {ending}")


def _facts(target: Target, machine: Host, tested: Sequence[TestedAssumption]) -> dict[str, str]:
    loaded = next((one.versions for one in tested if one.versions), {})
    facts = {
        "ascend": __version__,
        "chip": target.chip_name,
        "cpu": platform.machine(),
        **({} if target.virtual else read_software(machine).versions),
        "vllm_ascend": target.release.version,
        **loaded,
    }
    return {name: value for name, value in facts.items() if value}
