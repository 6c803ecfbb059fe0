from pathlib import Path
from typing import Annotated

import typer

from ascend_cli.base import output
from ascend_cli.base.errors import UsageError
from ascend_cli.commands.options import Json
from ascend_cli.launch.options import LaunchOptions


def doctor(
    files: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[FILE...|-]",
            help="Logs, plog, collect_env.py reports, a pasted issue, a run folder, or the saved --json of "
            "several nodes. Default: examine this host.",
        ),
    ] = None,
    python: Annotated[
        str | None,
        typer.Option(metavar="PATH", help="The interpreter that has the engine, where it is not ours."),
    ] = None,
    recipe: Annotated[
        str | None,
        typer.Option(metavar="NAME|FILE", help="Also run the launch checks of serve for this recipe."),
    ] = None,
    soc: Annotated[
        str | None,
        typer.Option(
            "--soc", metavar="SOC", help="Check the installation for this chip, not the detected one."
        ),
    ] = None,
    lang: Annotated[
        str | None, typer.Option(metavar="en|zh", help="The language of advice. Default: the locale's.")
    ] = None,
    knowledge_files: Annotated[
        list[Path] | None,
        typer.Option(
            "--knowledge", metavar="FILE", help="Your own faults, signatures and rules, in YAML. Repeatable."
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Name the cause of a failure and its fix, on this host or from a log."""
    from ascend_cli.doctor import report
    from ascend_cli.knowledge.load import choose_language, load

    knowledge = load(choose_language(lang), knowledge_files or ())
    if files:
        from ascend_cli.doctor.files import examine_files

        if python or recipe or soc:
            raise UsageError(
                "--python, --recipe and --soc are for examining this host, not files.",
                "Leave out the files, or those options.",
            )
        result = examine_files(files, knowledge)
    else:
        from ascend_cli.doctor.live import examine_host
        from ascend_cli.hardware.host import Host

        options = LaunchOptions(python=python, recipe=recipe, soc=soc)
        with output.err.status("") as status:
            result = examine_host(
                Host.current(), options, knowledge, lambda check: status.update(knowledge.check_name(check))
            )
    if as_json:
        output.print_json(report.as_json(result))
    else:
        output.out.print(report.as_text(result, knowledge), soft_wrap=True)
    raise typer.Exit(result.status)
