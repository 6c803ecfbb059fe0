"""Showing a planned launch."""

from ascend_cli.base import output
from ascend_cli.launch.launch import Launch


def show_findings(launch: Launch) -> None:
    for note in launch.notes:
        output.note(note)
    for problem in launch.warnings:
        output.warn(problem.message, problem.fix)


def show_dry_run(launch: Launch, as_json: bool) -> None:
    show_findings(launch)
    engine = launch.target.virtual_engine
    if engine and not engine.is_built:
        output.note("The virtual engine is not built yet. The first start without --dry-run builds it.")
    if as_json:
        output.print_json(launch.to_json())
    else:
        print(launch.command_line())
