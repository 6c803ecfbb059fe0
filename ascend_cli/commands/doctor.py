from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ascend_cli.base import output, shell
from ascend_cli.base.errors import UsageError
from ascend_cli.base.options import Option, seconds
from ascend_cli.base.secrets import redact
from ascend_cli.commands.options import Agreed, Json, Out, restored
from ascend_cli.launch.options import (
    HOSTS,
    REMOTE_ASCEND,
    VIA,
    IgnoredChecks,
    LaunchOptions,
    ScriptValues,
    is_address,
)

if TYPE_CHECKING:
    from ascend_cli.knowledge.load import Knowledge

# With the evidence, a hung server then takes under 30 s, even if npu-smi hangs too.
_TIMEOUT = 12.0


def doctor(
    files: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[FILE...|-]",
            help="Logs, plog, collect_env.py reports, a pasted issue, a run folder, or the saved --json of "
            "several nodes. Default: examine this host.",
        ),
    ] = None,
    pid: Annotated[
        int | None,
        Option("--pid", "N", "Examine the running vLLM that has this process, and leave it running."),
    ] = None,
    url: Annotated[
        str | None,
        Option(
            "--url", "URL", "Examine the running vLLM at this address. Of another host, only its state shows."
        ),
    ] = None,
    api_key: Annotated[
        str | None, Option("--api-key", "KEY", "The server's key. Default: its own, or $OPENAI_API_KEY.")
    ] = None,
    timeout: Annotated[
        float | None,
        seconds(
            "--timeout", f"With no sign of life for this long, the server is hung. Default: {_TIMEOUT:g}s."
        ),
    ] = None,
    python: Annotated[
        str | None,
        typer.Option(metavar="PATH", help="The interpreter that has the engine, where it is not ours."),
    ] = None,
    recipe: Annotated[
        str | None,
        typer.Option(
            metavar="NAME|FILE", help="Also run the launch checks of serve for this recipe or script."
        ),
    ] = None,
    from_run: Annotated[
        str | None,
        Option(
            "--from", "RUN", "The same for this run's launch. To diagnose the run, give its folder as FILE."
        ),
    ] = None,
    agreed: Agreed = False,
    script_values: ScriptValues = (),
    hosts: Annotated[
        str | None, Option(HOSTS.name, HOSTS.metavar, "Examine these hosts, and show what differs or fails.")
    ] = None,
    via: Annotated[str | None, VIA] = None,
    remote_ascend: Annotated[str | None, REMOTE_ASCEND] = None,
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
    symptom: Annotated[
        str | None,
        typer.Option(
            metavar="wrong-output|hang", help="What you saw, where the log or the pasted launch has no error."
        ),
    ] = None,
    self_test: Annotated[
        bool, typer.Option("--self-test", help="Test what ascend assumes of the device. It needs no model.")
    ] = False,
    only: Annotated[
        tuple[str, ...], Option("--assumption", "ID", "With --self-test: only this one. Repeatable.")
    ] = (),
    virtual: Annotated[
        str | None, Option("--virtual", "SOC", "With --self-test: run it on the virtual NPU.")
    ] = None,
    ignored_checks: IgnoredChecks = (),
    out: Out = None,
    as_json: Json = False,
) -> None:
    """Name the cause of a failure and its fix, on this host, in a running server, or from a log."""
    options = LaunchOptions(
        python=python,
        recipe=recipe,
        from_run=from_run,
        script_values=script_values,
        soc=soc,
        virtual=virtual,
        ignored_checks=ignored_checks,
        hosts=hosts,
        via=via,
        remote_ascend=remote_ascend,
    )
    if not from_run:
        options.check_hosts()
    if hosts is not None and (files or self_test):
        raise UsageError(
            "--hosts examines those hosts, and takes no files or --self-test.", "Leave them out."
        )
    attaches = pid is not None or url is not None
    if attaches and (options != LaunchOptions() or self_test or only):
        raise UsageError(
            "--pid and --url examine a server as it runs, and take no options of a launch or a self-test.",
            "Leave those out.",
        )
    if not attaches and (api_key or timeout):
        raise UsageError("--api-key and --timeout are for a running server.", "Add --pid or --url.")
    if script_values and not recipe:
        raise UsageError("--set supplies values to the script of --recipe.", "Leave it out.")
    if symptom is not None and (attaches or not files):
        raise UsageError(
            "--symptom needs a log or a launch command, and no --pid or --url.",
            "Give its file, or - to paste it.",
        )
    if self_test:
        if files or recipe or from_run or knowledge_files or lang:
            raise UsageError(
                "--self-test takes no files, --recipe, --from, --knowledge or --lang.", "Leave them out."
            )
        raise typer.Exit(_self_test(options, only, out, as_json))
    if only or virtual is not None:
        raise UsageError("--assumption and --virtual are for --self-test.", "Add it, or leave them out.")
    if out and not attaches:
        raise UsageError(
            "--out is for --pid, --url and --self-test. Otherwise the doctor writes no files.",
            "Leave it out, and redirect the output to keep it.",
        )
    if address := next(filter(is_address, files or ()), None):
        raise UsageError(f"{redact(address)} is a server's address, and not a file.", "Give it to --url.")
    if ignored_checks and not (recipe or from_run):
        raise UsageError(
            "--ignore-check is for the checks of --recipe, --from or --self-test.", "Leave it out."
        )

    from ascend_cli.doctor import report
    from ascend_cli.knowledge.load import choose_language, load

    knowledge = load(choose_language(lang), knowledge_files or ())
    if attaches:
        raise typer.Exit(
            _attach(pid, url, api_key, files or (), timeout or _TIMEOUT, knowledge, out, as_json)
        )
    if files:
        from ascend_cli.doctor.files import examine_files

        if python or recipe or from_run or soc:
            raise UsageError(
                "--python, --recipe, --from and --soc are for examining this host, not files.",
                "Leave out the files, or those options.",
            )
        result = examine_files(files, knowledge, symptom=symptom)
    else:
        from ascend_cli.doctor.live import examine_host
        from ascend_cli.hardware.host import Host

        if from_run:
            output.note(
                "--from checks this host for that run's launch. "
                f"To diagnose the run: {shell.join(['ascend', 'doctor', from_run])}"
            )
        with restored(options, agreed) as options, output.err.status("") as status:
            if options.hosts is not None:
                from ascend_cli.doctor.hosts import examine_hosts

                result = examine_hosts(Host.current(), options, knowledge)
            else:
                result = examine_host(
                    Host.current(),
                    options,
                    knowledge,
                    lambda check: status.update(knowledge.check_name(check)),
                )
    if as_json:
        output.print_json(report.as_json(result))
    else:
        output.out.print(report.as_text(result, knowledge), soft_wrap=True)
    raise typer.Exit(result.status)


def _attach(
    pid: int | None,
    url: str | None,
    api_key: str | None,
    logs: Sequence[str],
    timeout: float,
    knowledge: "Knowledge",
    out: Path | None,
    as_json: bool,
) -> int:
    from ascend_cli.base.folders import new_run_folder
    from ascend_cli.doctor import report
    from ascend_cli.doctor.attach import examine_server, find_server
    from ascend_cli.hardware.host import Host

    process, server = find_server(pid, url, api_key, logs)
    folder = new_run_folder("doctor", out)
    with output.err.status("") as status:

        def show(check: str) -> None:
            status.update(knowledge.check_name(check))

        result = examine_server(process, server, folder, logs, timeout, Host.current(), knowledge, show)
    if as_json:
        output.print_json(result.to_json())
    else:
        output.out.print(report.as_text(result.found, knowledge), soft_wrap=True)
    output.note(output.visible(f"This run's files: {folder}"))
    if result.recipe:
        output.note(output.visible(f"The server's launch as a recipe: {result.recipe}"))
    return result.status


def _self_test(options: LaunchOptions, only: tuple[str, ...], out: Path | None, as_json: bool) -> int:
    from ascend_cli.base.folders import RESULT, new_run_folder
    from ascend_cli.launch.refusals import with_ignored
    from ascend_cli.ops import self_test_report as report
    from ascend_cli.ops.self_test import run_self_test, select_assumptions
    from ascend_cli.report.terminal import print_document

    with_ignored((), options.ignored_checks)
    target, assumptions = select_assumptions(options, only)
    for problem in target.problems:
        output.warn(problem.title, problem.fix)
    folder = new_run_folder("self-test", out)
    with output.err.status("Starting") as spinner:
        progress = spinner.update if output.err.is_terminal else output.note
        result = report.scrubbed(run_self_test(target, assumptions, folder / "self-test.log", progress))
    report.write_report(result, folder)
    if as_json:
        output.print_json(report.as_json(result))
    else:
        print_document(output.out, report.as_document(result))
    output.note(
        f"The report to send us: {folder / RESULT}. It names no host, user or key; the log beside it may."
    )
    return result.status
