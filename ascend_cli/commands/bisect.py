from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ascend_cli.base import output
from ascend_cli.commands.launch_options import with_launch_options
from ascend_cli.commands.options import OutOption, StallTimeoutOption, option, with_load_options

if TYPE_CHECKING:
    from ascend_cli.client.workload import LoadOptions
    from ascend_cli.launch.options import LaunchOptions


@with_launch_options
@with_load_options
def bisect(
    *,
    options: "LaunchOptions",
    command: Annotated[
        str | None, option("--command", "CMD", "Any PyTorch program, in place of a launch. A shell runs it.")
    ] = None,
    fail_regex: Annotated[
        str | None, option("--fail-regex", "REGEX", "With --command: a line that matches is the failure.")
    ] = None,
    resume: Annotated[Path | None, option("--resume", "DIR", "Go on with the run in this folder.")] = None,
    confidence: Annotated[
        float | None, option("--confidence", "P", "How sure a cure must be. Default: 0.95.")
    ] = None,
    budget: Annotated[int | None, option("--budget", "N", "The most trials. Default: 60.")] = None,
    attempts: Annotated[
        int | None,
        option(
            "--attempts", "N", "The most starts to see the failure once. Default: 3, or 9 with --command."
        ),
    ] = None,
    no_hints: Annotated[
        bool, typer.Option("--no-hints", help="Ignore the recorder's suspects and the known faults.")
    ] = False,
    quick: Annotated[
        bool, typer.Option("--quick", help="Stop at the first confirmed cure, and look for no cheaper one.")
    ] = False,
    accuracy: Annotated[
        str | None,
        option(
            "--accuracy", "REF", "Test with `ascend accuracy` against eager, cpu, a URL, a baseline or none."
        ),
    ] = None,
    accuracy_check: Annotated[
        list[str] | None, option("--accuracy-check", "NAME", "With --accuracy: only this check. Repeatable.")
    ] = None,
    reference_model: Annotated[
        str | None, option("--reference-model", "MODEL", "With --accuracy: the model of the reference.")
    ] = None,
    tolerance: Annotated[
        float | None, option("--tolerance", "X", "Multiplies the limits by which output is compared.")
    ] = None,
    load: "LoadOptions",
    stall_timeout: StallTimeoutOption = None,
    out: OutOption = None,
    as_json: output.JsonOption = False,
) -> None:
    """Find the operator or setting behind a hang, a crash or wrong output, and a launch that works."""
    from ascend_cli.bisect import report, run
    from ascend_cli.bisect.job import BisectOptions
    from ascend_cli.bisect.run import BisectDisplay
    from ascend_cli.report.terminal import print_document

    choices = BisectOptions(
        command=command,
        fail_regex=fail_regex,
        stall_timeout=stall_timeout,
        confidence=confidence,
        budget=budget,
        attempts=attempts,
        no_hints=no_hints,
        quick=quick,
        accuracy=accuracy,
        accuracy_check=tuple(accuracy_check or ()),
        reference_model=reference_model,
        tolerance=tolerance,
    )
    if resume is None:
        result = run.start(choices.job(options, load), out, BisectDisplay())
    else:
        choices.check_resuming(options, load, out)
        result = run.resume(resume, BisectDisplay(), budget, attempts, command)
    if as_json:
        output.print_json(result.to_json())
    else:
        print_document(output.out, report.for_terminal(result))
    raise typer.Exit(result.status)
