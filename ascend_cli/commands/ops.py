from typing import Annotated

import typer

from ascend_cli.base import output
from ascend_cli.commands.options import OutOption


def ops(
    operators: Annotated[
        list[str] | None, typer.Argument(metavar="[OPERATOR]...", help="Names or globs. Default: all.")
    ] = None,
    soc: Annotated[str | None, typer.Option(help="List for this chip, not the detected one.")] = None,
    virtual: Annotated[str | None, typer.Option(metavar="SOC", help="Use the virtual NPU.")] = None,
    engine: Annotated[str | None, typer.Option(metavar="VERSION", help="The vllm-ascend release.")] = None,
    python: Annotated[str | None, typer.Option(metavar="PATH", help="The engine's interpreter.")] = None,
    tier: Annotated[str | None, typer.Option(help="Show the effect of this --tier.")] = None,
    fallback: Annotated[
        list[str] | None, typer.Option(metavar="OP[=TIER]", help="Show the effect of this --fallback.")
    ] = None,
    no_workarounds: Annotated[bool, typer.Option("--no-workarounds", help="Ignore known faults.")] = False,
    check: Annotated[
        bool, typer.Option("--check", help="Run every tier on the device, against an fp32 reference.")
    ] = False,
    timeout: Annotated[str, typer.Option(metavar="TIME", help="A check that takes longer has hung.")] = "60s",
    fault: Annotated[
        list[str] | None, typer.Option(metavar="KIND=OP", help="With --virtual: make a kernel misbehave.")
    ] = None,
    out: OutOption = None,
    as_json: output.JsonOption = False,
) -> None:
    """Show each operator's tier and why. With --check, test its kernel and fallbacks on the device."""
    from ascend_cli.base.durations import parse_duration
    from ascend_cli.base.folders import new_run_folder
    from ascend_cli.launch.options import LaunchOptions
    from ascend_cli.ops import listing
    from ascend_cli.ops.check import check_operators, select_operators

    seconds = parse_duration(timeout, "--timeout")
    options = LaunchOptions(
        soc=soc,
        virtual=virtual,
        engine=engine,
        python=python,
        tier=tier,
        fallbacks=tuple(fallback or ()),
        workarounds=not no_workarounds,
        faults=tuple(fault or ()),
    )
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
