from typing import Annotated

import typer

from ascend_cli.base import output
from ascend_cli.base.errors import UsageError
from ascend_cli.base.options import Option
from ascend_cli.commands.options import Json, Only, Out
from ascend_cli.launch.options import LaunchOptions

_OPTIONS = Only(
    (
        *("recipe", "from_run", "script_values", "soc", "virtual", "engine", "python", "graph_mode"),
        *("tier", "fallbacks", "workarounds", "faults", "ignored_checks"),
    )
)
_WORDS = typer.Argument(
    metavar="[MODEL] [OPERATOR]... [-- VLLM_FLAGS]",
    help="A model's folder or hub id, to list only what it runs. Operators are names or globs. Default: all.",
)


def ops(
    *,
    operators: Annotated[list[str] | None, _WORDS] = None,
    options: Annotated[LaunchOptions, _OPTIONS],
    trace: Annotated[
        bool, typer.Option("--trace", help="Start MODEL, and list what a few requests really run.")
    ] = False,
    check: Annotated[
        bool, typer.Option("--check", help="Run every tier on the device, against a float32 reference.")
    ] = False,
    timeout: Annotated[
        str, Option("--timeout", "TIME", "With --check: a test that takes longer has hung. Default: 60s.")
    ] = "60s",
    out: Out = None,
    as_json: Json = False,
) -> None:
    """Show each operator's tier and why, or those that a MODEL runs. --check tests them on the device."""
    from ascend_cli.base.durations import parse_duration
    from ascend_cli.base.folders import new_run_folder
    from ascend_cli.ops import listing, model
    from ascend_cli.ops.check import check_operators, select_of_model, select_operators

    seconds = parse_duration(timeout, "--timeout")
    if options.hosts is not None:
        raise UsageError(
            "That run was on other hosts, and ops examines only this one.",
            "Run ops on one of them, with a MODEL and the flags of one node.",
        )
    options, wanted = model.split_arguments(operators or (), options)
    folder, of_model = None, None
    if options.model is None and options.recipe is None:
        if trace or options.graph_mode:
            raise UsageError(
                f"{'--trace' if trace else '--graph-mode'} needs a MODEL or --recipe.",
                "Give a hub id, or a folder such as ./model.",
            )
        found = select_operators(options, wanted, check)
    else:
        if trace:
            from ascend_cli.ops.trace import trace_launch

            launch, folder, traced = trace_launch(options, out)
            of_model = model.traced(launch, traced)
        else:
            of_model = model.derived(options, dry_run=not check)
        found = select_of_model(of_model.launch, of_model.rows, wanted, check)
    target, rows = found.target, found.rows
    for message in () if trace else target.notes:
        output.note(message)
    for message in () if trace else found.warnings:
        output.warn(message)
    if check:
        log = (folder or new_run_folder("ops", out)) / "check.log"
        if target.virtual:
            output.note(
                "The virtual NPU's kernels are our own fallbacks, so this says nothing of a real chip's."
            )
        output.note(f"The checks' log: {log}")
        with output.err.status("Starting") as spinner:
            rows = check_operators(
                found, seconds, log, spinner.update if output.err.is_terminal else output.note
            )
    if as_json:
        listed = listing.as_json(target, rows, check)
        output.print_json(model.as_json(of_model, listed) if of_model else listed)
    else:
        if of_model:
            output.out.print(model.as_text(of_model.only(rows)), crop=False)
        if check or not of_model:
            output.out.print(listing.as_text(target, rows, check), crop=False)
    if check:
        raise typer.Exit(listing.status(rows))
