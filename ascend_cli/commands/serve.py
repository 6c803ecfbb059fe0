from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ascend_cli import output
from ascend_cli.commands.launch_options import with_launch_options

if TYPE_CHECKING:
    from ascend_cli.engine import Engine
    from ascend_cli.launch.options import LaunchOptions

_DEFAULT_PORT = 8000


@with_launch_options
def serve(
    options: "LaunchOptions",
    host: Annotated[str | None, typer.Option(help="The address to listen on. Default: 127.0.0.1.")] = None,
    port: Annotated[int | None, typer.Option(help=f"0 takes a free one. Default: {_DEFAULT_PORT}.")] = None,
    api_key: Annotated[
        str | None,
        typer.Option(metavar="KEY", help="The key that clients must send. Default: $VLLM_API_KEY."),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check the launch and print its command. Start nothing.")
    ] = False,
    verbose: Annotated[
        bool, typer.Option("--verbose", help="Show the engine's log as it is written.")
    ] = False,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="The folder for this run's files.")] = None,
    as_json: output.JsonOption = False,
) -> None:
    """Check a launch of vLLM for this chip, start it, and watch over it."""
    from ascend_cli.engine import display
    from ascend_cli.launch.launch import API_KEY
    from ascend_cli.launch.planner import plan_launch

    options = options.with_env({API_KEY: api_key}) if api_key else options
    launch = plan_launch(options, host=host, port=port, default_port=_DEFAULT_PORT, dry_run=dry_run)
    if dry_run:
        display.show_findings(launch)
        if as_json:
            output.print_json(launch.to_json())
        else:
            print(launch.command_line())
        return

    import time

    from ascend_cli.engine import Engine
    from ascend_cli.engine.signals import termination_as_interrupt
    from ascend_cli.folders import new_run_folder

    folder = new_run_folder("serve", out)
    try:
        with termination_as_interrupt():
            display.prepare(launch)
            output.note(f"This run's files: {folder}")
            with Engine(launch, folder, output.note if verbose else None) as engine:
                with display.progress("Starting", plain=verbose) as show:
                    engine.wait_ready(on_poll=show)
                _announce(engine, as_json)
                while engine.status is None:
                    time.sleep(0.5)
                raise engine.failure(f"The engine {engine.how_it_ended()}.", hung=False)
    except KeyboardInterrupt:
        output.note("Stopped.")


def _announce(engine: "Engine", as_json: bool) -> None:
    from ascend_cli.engine import display

    display.show_doubts(engine)
    launch, effective = engine.launch, engine.graph_mode()
    mode = effective.name if effective else None
    if as_json:
        ready = {
            "url": None if launch.headless else engine.url,
            "model": launch.served_model,
            "soc": launch.soc.name,
            "virtual": launch.virtual,
            "engine": launch.release.version,
            "graph_mode": {"requested": launch.requested_mode.name, "effective": mode},
            "fallbacks": {name: tier.value for name, tier in launch.plan.fallbacks.items()},
            "folder": str(engine.folder),
        }
        output.print_json(ready)
        return
    where = (
        f"as node {launch.options.node or 'without a server'}" if launch.headless else f"at {engine.url}/v1"
    )
    chip = f"a virtual {launch.soc}" if launch.virtual else launch.soc.name
    print(f"Serving {launch.served_model} {where} on {chip}, graph mode {mode or 'not known'}.", flush=True)
