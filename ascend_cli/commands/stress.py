from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ascend_cli import output
from ascend_cli.commands import load_options as load
from ascend_cli.commands.launch_options import with_launch_options
from ascend_cli.commands.server_options import ApiKeyOption, StallTimeoutOption, UrlOption, launch_or_server
from ascend_cli.durations import parse_duration

if TYPE_CHECKING:
    from ascend_cli.launch.options import LaunchOptions


@with_launch_options
def stress(
    options: "LaunchOptions",
    url: UrlOption = None,
    api_key: ApiKeyOption = None,
    duration: load.DurationOption = None,
    requests: load.RequestsOption = None,
    concurrency: load.ConcurrencyOption = None,
    rate: load.RateOption = None,
    seed: load.SeedOption = None,
    prompts: load.PromptsOption = None,
    replay: load.ReplayOption = None,
    only: load.OnlyOption = None,
    skip: load.SkipOption = None,
    peak: load.PeakOption = None,
    long_prompt: load.LongPromptOption = None,
    stall_timeout: StallTimeoutOption = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="The folder for this run's files.")] = None,
    as_json: output.JsonOption = False,
) -> None:
    """Provoke hangs and crashes with a varied load, call them in seconds, and keep the evidence."""
    from ascend_cli.folders import new_run_folder
    from ascend_cli.load import stress as logic
    from ascend_cli.load.choices import LoadChoices
    from ascend_cli.load.stall import Patience
    from ascend_cli.reports import trial_report
    from ascend_cli.reports.live import Display
    from ascend_cli.reports.terminal import print_document

    workload = LoadChoices(
        duration=duration,
        requests=requests,
        concurrency=concurrency,
        rate=rate,
        seed=seed,
        prompts=prompts,
        replay=replay,
        only=tuple(only or ()),
        skip=tuple(skip or ()),
        peak=peak,
        long_prompt=long_prompt,
    ).workload()
    patience = Patience(None if stall_timeout is None else parse_duration(stall_timeout, "--stall-timeout"))
    subject = launch_or_server(options, url, api_key, record="device")
    folder = new_run_folder("stress", out)
    output.note(f"This run's files: {folder}")
    with Display() as display:
        outcome = logic.stress(subject, workload, folder, patience, display)
    if as_json:
        output.print_json(trial_report.as_json(outcome))
    else:
        print_document(output.out, trial_report.for_terminal(outcome, "stress"))
    raise typer.Exit(outcome.status)
