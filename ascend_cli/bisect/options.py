"""The options of `ascend bisect`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from ascend_cli.base.options import AGREE, Option, flag
from ascend_cli.client.options import LoadOptions, StallTimeout
from ascend_cli.launch.options import LaunchOptions


@dataclass(frozen=True)
class BisectOptions:
    """The values are as typed. `job.plan_job` checks them."""

    launch: LaunchOptions = field(default_factory=LaunchOptions)
    command: Annotated[
        str | None, Option("--command", "CMD", "Any PyTorch program, in place of a launch. A shell runs it.")
    ] = None
    fail_regex: Annotated[
        str | None, Option("--fail-regex", "REGEX", "With --command: a line that matches is the failure.")
    ] = None
    resume: Annotated[Path | None, Option("--resume", "RUN", "Go on with the run in this folder.")] = None
    agreed: Annotated[
        bool,
        flag(AGREE, "With --resume or --from: run what the folder stores without asking, whoever wrote it."),
    ] = False
    confidence: Annotated[
        float | None,
        Option("--confidence", "P", "How sure a cure must be. Default: 0.95, or less if rounds are slow."),
    ] = None
    budget: Annotated[int | None, Option("--budget", "N", "The most starts. Default: 60.")] = None
    time_limit: Annotated[
        str | None, Option("--time-limit", "TIME", "End after this long, with the best that is known.")
    ] = None
    attempts: Annotated[
        int | None,
        Option(
            "--attempts", "N", "The most starts to see the failure once. Default: 3, or 9 with --command."
        ),
    ] = None
    no_hints: Annotated[
        bool, flag("--no-hints", "Ignore every clue, such as the recorder's suspects and the known faults.")
    ] = False
    quick: Annotated[
        bool, flag("--quick", "Stop at the first confirmed cure, and look for no cheaper one.")
    ] = False
    suspects: Annotated[
        tuple[str, ...],
        Option("--suspect", "NAME", "Your guess: a switch, operator, glob, variable or feature. Repeatable."),
    ] = ()
    known_faults: Annotated[
        bool, flag("--no-known-faults", "Hide the table of known faults from the search and its diagnosis.")
    ] = True
    dry_run: Annotated[
        bool, flag("--dry-run", "Show the switches, their odds and the expected starts. Start nothing.")
    ] = False
    gentlest: Annotated[
        bool, flag("--gentlest", "Spend further starts on gentler and cheaper cures. Also with --resume.")
    ] = False
    accuracy: Annotated[
        str | None,
        Option(
            "--accuracy", "REF", "Test with `ascend accuracy` against eager, cpu, a URL, a baseline or none."
        ),
    ] = None
    accuracy_check: Annotated[
        tuple[str, ...], Option("--accuracy-check", "NAME", "With --accuracy: only this check. Repeatable.")
    ] = ()
    reference_model: Annotated[
        str | None, Option("--reference-model", "MODEL", "With --accuracy: the model of the reference.")
    ] = None
    tolerance: Annotated[
        float | None, Option("--tolerance", "X", "Multiplies the limits by which output is compared.")
    ] = None
    load: LoadOptions = field(default_factory=LoadOptions)
    stall_timeout: StallTimeout = None
