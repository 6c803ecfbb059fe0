import typer

from ascend_cli.accuracy.options import AccuracyOptions
from ascend_cli.base import output
from ascend_cli.base.errors import CannotTell, Exit
from ascend_cli.commands.options import Json, Out


def accuracy(options: AccuracyOptions, out: Out = None, as_json: Json = False) -> None:
    """Check that a launch or a server gives right answers: against a reference, itself and data sets."""
    from ascend_cli.accuracy import report
    from ascend_cli.accuracy.job import plan_job
    from ascend_cli.accuracy.run import AccuracyRun
    from ascend_cli.base.folders import new_run_folder
    from ascend_cli.base.signals import termination_as_interrupt
    from ascend_cli.launch import display
    from ascend_cli.report.terminal import print_document

    try:
        with termination_as_interrupt():
            job = plan_job(options)
            folder = new_run_folder("accuracy", out)
            if job.launch:
                display.prepare(job.launch)
            output.note(f"This run's files: {folder}")
            with output.progress("Accuracy") as progress:
                run = AccuracyRun(job, folder, progress)
                run.execute()
    except KeyboardInterrupt:
        raise CannotTell("Stopped before the checks were done.") from None
    report.write_reports(run)
    if as_json:
        output.print_json(report.as_json(run))
    else:
        print_document(output.out, report.for_terminal(run))
    if run.doubt:
        output.fail(run.doubt.message, run.doubt.fix)
    raise typer.Exit(Exit.PROBLEM if not run.result.passed else Exit.UNKNOWN if run.doubt else Exit.OK)
