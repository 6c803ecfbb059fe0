from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ascend_cli.base import output
from ascend_cli.base.errors import CannotTell, Exit
from ascend_cli.commands.launch_options import with_launch_options
from ascend_cli.commands.options import ApiKeyOption, OutOption, UrlOption, option, seconds

if TYPE_CHECKING:
    from ascend_cli.launch.options import LaunchOptions

_CHECKS = (
    "reference, decode, batched, capture_sizes, prefix_cache, chunked_prefill, speculation, seed, sampling"
)


@with_launch_options
def accuracy(
    options: "LaunchOptions",
    url: UrlOption = None,
    api_key: ApiKeyOption = None,
    reference: Annotated[
        str | None,
        option(
            "--reference",
            "R",
            "eager, cpu, none, a server's URL, or a baseline file. Default: eager; with --url, none.",
        ),
    ] = None,
    reference_model: Annotated[
        str | None, option("--reference-model", "MODEL", "The reference's model, where it is another.")
    ] = None,
    reference_key: Annotated[
        str | None, option("--reference-key", "KEY", "The reference server's key. Default: OPENAI_API_KEY.")
    ] = None,
    save: Annotated[
        Path | None, option("--save", "FILE", "If all passes, save the answers as a baseline.")
    ] = None,
    check: Annotated[
        list[str] | None, option("--check", "NAME", f"Run only these: {_CHECKS}. Repeatable.")
    ] = None,
    skip: Annotated[list[str] | None, option("--skip", "NAME", "Leave out a check. Repeatable.")] = None,
    prompts: Annotated[
        str | None,
        option("--prompts", "FILE", "Your prompts, one a line or as JSON Lines. Default: bundled ones."),
    ] = None,
    tokens: Annotated[
        int | None,
        option("--tokens", "N", "Tokens to generate for each prompt. Default: 24.", min=2, max=1024),
    ] = None,
    seed: Annotated[
        int | None, option("--seed", "N", "Picks the prompts and seeds. Default: 0.", min=0)
    ] = None,
    draws: Annotated[
        int,
        option("--draws", "N", "Tokens to draw for the sampling check. Default: 512.", min=64, max=65536),
    ] = 512,
    tolerance: Annotated[
        float, option("--tolerance", "X", "Multiplies the limits on logprobs. Default: 1.")
    ] = 1.0,
    step_tokens: Annotated[
        int | None,
        option("--step-tokens", "N", "With --url: the server's --max-num-batched-tokens.", min=8, max=2**20),
    ] = None,
    stall_timeout: Annotated[
        float | None,
        seconds("--stall-timeout", "Give up after this long without progress. Default: 120s."),
    ] = None,
    task: Annotated[
        list[str] | None,
        option("--task", "NAME|FILE", "An lm-eval task, such as gsm8k, or its file. Repeatable."),
    ] = None,
    limit: Annotated[
        int | None, option("--limit", "N", "Score only a task's first N samples.", min=1)
    ] = None,
    fewshot: Annotated[
        int | None, option("--fewshot", "N", "Examples before each question. Default: the recipe's.", min=0)
    ] = None,
    chat_template: Annotated[
        bool | None,
        typer.Option(
            "--chat-template/--no-chat-template", help="For tasks. Default: the recipe's, else none."
        ),
    ] = None,
    eval_python: Annotated[
        str | None,
        option("--eval-python", "PATH", "The interpreter that has lm-eval, where it is not ours."),
    ] = None,
    out: OutOption = None,
    as_json: output.JsonOption = False,
) -> None:
    """Check that a launch or a server gives right answers: against a reference, itself and data sets."""
    from ascend_cli.accuracy import report
    from ascend_cli.accuracy.job import AccuracyOptions, plan_job
    from ascend_cli.accuracy.run import AccuracyRun
    from ascend_cli.base.folders import new_run_folder
    from ascend_cli.base.signals import termination_as_interrupt
    from ascend_cli.launch import display
    from ascend_cli.report.terminal import print_document

    asked = AccuracyOptions(
        options,
        url=url,
        api_key=api_key,
        reference=reference,
        reference_key=reference_key,
        reference_model=reference_model,
        save=save.expanduser() if save else None,
        checks=check or (),
        skips=skip or (),
        prompts=prompts,
        tokens=tokens,
        seed=seed,
        draws=draws,
        tolerance=tolerance,
        step_tokens=step_tokens,
        stall_timeout=stall_timeout,
        tasks=task or (),
        limit=limit,
        fewshot=fewshot,
        chat_template=chat_template,
        eval_python=eval_python,
    )
    try:
        with termination_as_interrupt():
            job = plan_job(asked)
            folder = new_run_folder("accuracy", out)
            if job.launch:
                display.prepare(job.launch)
            output.note(f"This run's files: {folder}")
            with output.progress("Accuracy") as say:
                run = AccuracyRun(job, folder, say)
                run.execute()
    except KeyboardInterrupt:
        raise CannotTell("Stopped before the checks were done.") from None
    report.write_reports(run)
    if as_json:
        output.print_json(report.as_json(run))
    else:
        print_document(output.out, report.as_document(run))
    output.note(f"\nThe report, with a plot of each token's error: {folder / 'report.html'}")
    if run.doubt:
        output.fail(run.doubt.message, run.doubt.fix)
    raise typer.Exit(Exit.PROBLEM if not run.result.passed else Exit.UNKNOWN if run.doubt else Exit.OK)
