from typing import Annotated

import typer

from ascend_cli.base import output
from ascend_cli.commands.options import Json, Only, Out
from ascend_cli.launch.options import LaunchOptions

_OPTIONS = Only(
    ("soc", "virtual", "engine", "python", "tier", "fallbacks", "workarounds", "faults", "ignored_checks")
)


def ops(
    *,
    operators: Annotated[
        list[str] | None, typer.Argument(metavar="[OPERATOR]...", help="Names or globs. Default: all.")
    ] = None,
    options: Annotated[LaunchOptions, _OPTIONS],
    check: Annotated[
        bool, typer.Option("--check", help="Run every tier on the device, against an fp32 reference.")
    ] = False,
    timeout: Annotated[str, typer.Option(metavar="TIME", help="A check that takes longer has hung.")] = "60s",
    out: Out = None,
    as_json: Json = False,
) -> None:
    """Show each operator's tier and why. With --check, test its kernel and fallbacks on the device."""
    from ascend_cli.base.durations import parse_duration
    from ascend_cli.base.folders import new_run_folder
    from ascend_cli.ops import listing
    from ascend_cli.ops.check import check_operators, select_operators

    seconds = parse_duration(timeout, "--timeout")
    found = select_operators(options, operators or (), check)
    target, rows = found.target, found.rows
    for message in target.notes:
        output.note(message)
    for message in found.warnings:
        output.warn(message)
    if check:
        log = new_run_folder("ops", out) / "check.log"
        if target.virtual:
            output.note(
                "The virtual NPU's kernels are our own fallbacks, so this says nothing of a real chip's."
            )
        output.note(f"Log: {log}")
        with output.err.status("Starting") as spinner:
            rows = check_operators(
                found, seconds, log, spinner.update if output.err.is_terminal else output.note
            )
    if as_json:
        output.print_json(listing.as_json(target, rows, check))
    else:
        output.out.print(listing.as_text(target, rows, check), crop=False)
    if check:
        raise typer.Exit(listing.status(rows))
