"""The options that `serve`, `stress`, `accuracy` and `bisect` share."""

from itertools import takewhile
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ascend_cli.base.errors import UsageError
from ascend_cli.base.names import did_you_mean
from ascend_cli.commands.options import CommandFunction, PlainCommand, option, with_group

if TYPE_CHECKING:
    from ascend_cli.launch.options import LaunchOptions


def _read(
    words: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[MODEL] [-- VLLM_FLAGS]",
            help="A folder, or a Hugging Face or ModelScope id. All that follows -- goes to `vllm serve`.",
            show_default=False,
        ),
    ] = None,
    recipe: Annotated[
        str | None, option("--recipe", "NAME|FILE", "Start from a recipe. Other options win over it.")
    ] = None,
    graph_mode: Annotated[
        str | None,
        option(
            "--graph-mode",
            "MODE",
            "none (or eager), piecewise, full, full_decode_only or full_and_piecewise. "
            "Default: the best for the chip and release.",
        ),
    ] = None,
    tier: Annotated[
        str | None, option("--tier", "TIER", "vendor, torch or host, for all operators that have it.")
    ] = None,
    fallback: Annotated[
        list[str] | None, option("--fallback", "OP[=TIER]", "The tier for one operator or glob. Repeatable.")
    ] = None,
    no_workarounds: Annotated[
        bool,
        typer.Option("--no-workarounds", help="Don't apply what this chip and release are known to need."),
    ] = False,
    record: Annotated[
        str | None, option("--record", "LEVEL", "The flight recorder: off, host or device.")
    ] = None,
    virtual: Annotated[
        str | None, option("--virtual", "SOC", "Run on the virtual NPU: 310p3, 910b3, 910_9392, 950pr, ...")
    ] = None,
    soc: Annotated[str | None, option("--soc", "SOC", "Plan for this chip, not the detected one.")] = None,
    engine: Annotated[
        str | None,
        option(
            "--engine",
            "VERSION",
            "The vllm-ascend release. With --virtual: 0.23.0 (default) or 0.18.0rc1. "
            "In a dry run: any known one.",
        ),
    ] = None,
    fault: Annotated[
        list[str] | None,
        option(
            "--fault",
            "KIND=OP[,...]",
            "With --virtual: make one of the device's kernels misbehave. Repeatable.",
        ),
    ] = None,
    python: Annotated[
        str | None, option("--python", "PATH", "The interpreter that has the engine, where it is not ours.")
    ] = None,
    env: Annotated[
        list[str] | None, option("--env", "NAME=VALUE", "Set a variable for the engine. Repeatable.")
    ] = None,
    unset: Annotated[
        list[str] | None,
        option("--unset", "NAME", "Unset a variable of the shell or the recipe. Repeatable."),
    ] = None,
    without: Annotated[
        list[str] | None,
        option(
            "--without", "FLAG", "Drop one of the recipe's flags, such as speculative-config. Repeatable."
        ),
    ] = None,
    node: Annotated[
        int | None, option("--node", "N", "In a recipe for several nodes: this one's number.")
    ] = None,
    head: Annotated[
        str | None, option("--head", "ADDRESS", "In a recipe for several nodes: the address of node 0.")
    ] = None,
) -> "LaunchOptions":
    from ascend_cli.launch.options import LaunchOptions, parse_changes

    rest = list(words or ())
    model = rest.pop(0) if rest and not rest[0].startswith("-") else None
    if rest and not rest[0].startswith("-"):
        raise UsageError(
            f"There is one MODEL, {model}, but another word follows it.",
            "Put the flags of `vllm serve` after --, and quotes around a path with spaces.",
        )
    if model is not None and not model.strip():
        raise UsageError("MODEL is empty.", "If it comes from a shell variable, set that first.")
    return LaunchOptions(
        model=model,
        recipe=recipe,
        graph_mode=graph_mode,
        tier=tier,
        fallbacks=tuple(fallback or ()),
        workarounds=not no_workarounds,
        record=record,
        virtual=virtual,
        soc=soc,
        engine=engine,
        faults=tuple(fault or ()),
        python=python,
        node=node,
        head=head,
        env=parse_changes(env or [], unset or []),
        without=tuple(without or ()),
        engine_args=tuple(rest),
    )


class LaunchCommand(PlainCommand):
    """People paste the flags of `vllm serve` among ours, and should learn where those go."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        options: list[Any] = [p for p in self.get_params(ctx) if p.param_type_name == "option"]
        is_flag = {name: p.is_flag for p in options for name in (*p.opts, *p.secondary_opts)}
        words = iter(() if ctx.resilient_parsing else args)
        for name, equals, _ in (word.partition("=") for word in takewhile("--".__ne__, words)):
            if name.startswith("-") and name not in is_flag:
                raise UsageError(
                    f"ascend {self.name} has no option {name}.",
                    f"{did_you_mean(name, is_flag, 0.8)}"
                    f"Flags of `vllm serve` go after --, as in: ascend {self.name} MODEL -- {name} ...",
                )
            if not (equals or is_flag.get(name, True)):
                next(words, None)
        return super().parse_args(ctx, args)


def with_launch_options(command: CommandFunction) -> CommandFunction:
    """The command's `options` gets a `LaunchOptions`. It equals `LaunchOptions()` if none was given."""
    run = with_group(command, "options", _read)
    vars(run).update(command_class=LaunchCommand)
    return run
