"""Turning a command's signature, with its `Option` declarations, into a Typer command."""

import contextlib
import dataclasses
import importlib
import inspect
import os
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin

import typer
from typer.core import TyperCommand, TyperGroup

from ascend_cli.base.errors import UsageError
from ascend_cli.base.names import did_you_mean
from ascend_cli.base.options import AGREE, Option, flag, option_of
from ascend_cli.client.options import LoadOptions
from ascend_cli.launch.options import UNSET, Changes, LaunchOptions, parse_changes, split_words

Out = Annotated[Path | None, Option("--out", "DIR", "The folder for this run's files.")]
Json = Annotated[bool, flag("--json", "Print the result as one JSON object.")]
Agreed = Annotated[
    bool, flag(AGREE, "With --from: run what the folder stores without asking, whoever wrote it.")
]

_WORDS = typer.Argument(
    metavar="[MODEL] [-- VLLM_FLAGS]",
    help="A folder, or a Hugging Face or ModelScope id. All that follows -- goes to `vllm serve`.",
    show_default=False,
)

# These options of some of our commands are flags of `vllm serve` too, so they do work after `--`.
_ALSO_OF_VLLM = ("--host", "--port", "--api-key", "--seed", "--model", "--chat-template")
_INSTEAD = {
    "--dry-run": "To check a launch and start nothing, give it to `ascend serve --dry-run`.",
    "--url": "This command starts the server itself, so give it a MODEL or --recipe.",
}

_SECTIONS: dict[type, str] = {LoadOptions: "Load options", LaunchOptions: "Launch options"}
# This is Click's UsageError, which Typer exports under no name.
_PARSER_ERROR: Any = typer.BadParameter.__base__

_Reader = Callable[[Mapping[str, Any]], Any]
"""A function that makes one value from all that Typer has parsed."""


@dataclass(frozen=True)
class Only:
    """Annotates a dataclass of options, of which a command takes only these fields."""

    fields: tuple[str, ...]


def add_command(app: typer.Typer, command: Callable[..., None], with_options: bool = True) -> None:
    """Adds a command to the app. A parameter that is a dataclass of options reaches it as one value.

    Without `with_options` the command only has its line in the list of commands, which is much quicker.
    """
    parameters: list[inspect.Parameter] = []
    declared = inspect.signature(command).parameters.values() if with_options else ()
    readers = {own.name: _declare(own.name, own.annotation, own.default, parameters) for own in declared}
    agreed = _declare_consent(parameters)

    def run(**parsed: Any) -> None:
        values = {name: read(parsed) for name, read in readers.items()}
        # A server that is running takes no launch, and is only sent the run's requests.
        has_url = any(value for name, value in parsed.items() if name.rpartition("_")[2] == "url")
        with contextlib.ExitStack() as stack:
            for name, value in () if has_url else list(values.items()):
                if isinstance(value, LaunchOptions):
                    values[name] = stack.enter_context(restored(value, agreed(parsed)))
                elif isinstance(launch := getattr(value, "launch", None), LaunchOptions):
                    launch = stack.enter_context(restored(launch, agreed(parsed)))
                    values[name] = dataclasses.replace(value, launch=launch)
            command(**values)

    vars(run).update(__signature__=inspect.Signature(parameters))
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    takes_flags = any(_WORDS in getattr(p.annotation, "__metadata__", ()) for p in parameters)
    kind = LaunchCommand if takes_flags else PlainCommand
    # Without `short_help`, the list of commands would cut each line off.
    app.command(command.__name__, cls=kind, help=command.__doc__, short_help=command.__doc__)(run)


@contextlib.contextmanager
def restored(options: LaunchOptions, agreed: bool) -> Iterator[LaunchOptions]:
    """Fills in the options of `--from RUN`, and makes this process's environment that of the run's shell."""
    if options.from_run is None:
        yield options
        return
    from ascend_cli.launch.stored import restore

    options, changes = restore(options, agreed)
    before = {name: os.environ.get(name) for name in changes}
    try:
        _change_environment(changes)
        yield options
    finally:
        _change_environment(before)


def _change_environment(changes: Changes) -> None:
    for name, value in changes.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


def _declare_consent(parameters: list[inspect.Parameter]) -> _Reader:
    """A command that can start the launch of a run's folder has `--yes`, if it has none of its own."""
    if not any(parameter.name.endswith("_from_run") for parameter in parameters):
        return lambda parsed: False
    if own := next((p.name for p in parameters if p.name.endswith("agreed")), None):
        return lambda parsed: parsed[own]
    return _declare("agreed", Agreed, False, parameters)


@contextlib.contextmanager
def _in_our_form(ctx: Any) -> Iterator[None]:
    """Makes the parser's errors look like all others, and reach `--json` too."""
    try:
        yield
    except _PARSER_ERROR as error:
        message = error.format_message()
        raise UsageError(message if message.endswith((".", "?")) else f"{message}.", _see_help(ctx)) from None


def _see_help(ctx: Any) -> str:
    return f"See `{ctx.command_path} --help`."


class CommandGroup(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        # With no arguments, the parser's error is the help.
        with _in_our_form(ctx) if args else contextlib.nullcontext():
            return super().parse_args(ctx, args)

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        with _in_our_form(ctx):
            return super().resolve_command(ctx, args)


class PlainCommand(TyperCommand):
    """A command whose help has sections, and which says where an unknown option belongs.

    The help shows arguments as their metavars are written. Typer would add brackets and a Python type.
    """

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return ["[OPTIONS]", *(argument.metavar for argument in self._parameters(ctx, "argument"))]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[Any]] = {
            title: [] for title in ("Arguments", "Options", *_SECTIONS.values())
        }
        sections["Arguments"] = [(p.metavar, p.help) for p in self._parameters(ctx, "argument")]
        for option in self._parameters(ctx, "option"):
            sections[getattr(option, "rich_help_panel", None) or "Options"].append(
                option.get_help_record(ctx)
            )
        for title, rows in sections.items():
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows)

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        options = self._parameters(ctx, "option")
        is_flag = {name: p.is_flag for p in options for name in (*p.opts, *p.secondary_opts)}
        words = iter(() if ctx.resilient_parsing else args)
        for name, equals, _ in (word.partition("=") for word in takewhile("--".__ne__, words)):
            if name.startswith("-") and name != "-" and name not in is_flag:
                raise UsageError(
                    f"ascend {self.name} has no option {name}.", self._advice(ctx, name, is_flag)
                )
            if not (equals or is_flag.get(name, True)):
                next(words, None)
        with _in_our_form(ctx):
            return super().parse_args(ctx, args)

    def _parameters(self, ctx: Any, kind: str) -> list[Any]:
        return [p for p in self.get_params(ctx) if p.param_type_name == kind]

    def _advice(self, ctx: Any, name: str, known: Collection[str]) -> str:
        return f"{_owners(ctx, name) or did_you_mean(name, known, 0.8)}{_see_help(ctx)}"


class LaunchCommand(PlainCommand):
    """People paste the flags of `vllm serve` among ours, so an unknown option is told where those go."""

    def _advice(self, ctx: Any, name: str, known: Collection[str]) -> str:
        if name not in _ALSO_OF_VLLM and (owners := _owners(ctx, name)):
            return f"{owners}{_INSTEAD.get(name) or _see_help(ctx)}"
        return (
            f"{did_you_mean(name, known, 0.8)}"
            f"Flags of `vllm serve` go after --, as in: ascend {self.name} MODEL -- {name} ..."
        )


def _owners(ctx: Any, option: str) -> str:
    """A sentence that names the commands which have this option, or an empty string."""
    commands = getattr(ctx.find_root().command, "commands", ())
    owners = [f"`ascend {name}`" for name in commands if option in _options_of(name)]
    return f"It is an option of {', '.join(owners)}. " if owners else ""


def load_command(name: str) -> Callable[..., None]:
    """Each command is a function of the same name in `ascend_cli.commands.<name>`."""
    command: Callable[..., None] = getattr(importlib.import_module(f"ascend_cli.commands.{name}"), name)
    return command


def _options_of(name: str) -> list[str]:
    app = typer.Typer(add_completion=False)
    add_command(app, load_command(name))
    return [option for parameter in typer.main.get_command(app).params for option in parameter.opts]


def _declare(
    name: str, annotation: Any, default: Any, parameters: list[inspect.Parameter], section: str | None = None
) -> _Reader:
    """Adds Typer's parameters for one value. `section` is where the help lists it."""
    kind, *notes = get_args(annotation) if get_origin(annotation) is Annotated else (annotation,)

    def add(parsed_as: Any, parsed_default: Any) -> None:
        keyword = inspect.Parameter.KEYWORD_ONLY
        parameters.append(inspect.Parameter(name, keyword, default=parsed_default, annotation=parsed_as))

    if dataclasses.is_dataclass(kind):
        return _declare_group(name, kind, next((note.fields for note in notes), None), parameters)
    if not (option := option_of(annotation)):
        add(annotation, default)
        return lambda parsed: parsed[name]
    if get_origin(kind) is tuple:
        add(Annotated[list[str] | None, _for_typer(option, section)], None)
        return lambda parsed: tuple(parsed[name] or ())
    if kind is bool:
        add(Annotated[bool, _for_typer(option, section)], False)
        return lambda parsed: parsed[name] != default
    add(Annotated[kind, _for_typer(option, section)], default)
    return lambda parsed: option.within_range(parsed[name])


def _declare_group(
    name: str, group: Any, only: tuple[str, ...] | None, parameters: list[inspect.Parameter]
) -> _Reader:
    if group is LaunchOptions and only is None:
        return _declare_launch(name, parameters)
    readers = dict(_declare_fields(name, group, only, parameters))
    return lambda parsed: group(**{field: read(parsed) for field, read in readers.items()})


def _declare_fields(
    name: str, group: Any, only: tuple[str, ...] | None, parameters: list[inspect.Parameter]
) -> Iterator[tuple[str, _Reader]]:
    for field in dataclasses.fields(group):
        if only is None or field.name in only:
            yield (
                field.name,
                _declare(f"{name}_{field.name}", field.type, field.default, parameters, _SECTIONS.get(group)),
            )


def _declare_launch(name: str, parameters: list[inspect.Parameter]) -> _Reader:
    """The arguments give two fields, MODEL and vLLM's flags, and two options give the one field `env`."""
    words = _declare("words", Annotated[list[str] | None, _WORDS], None, parameters)
    fields = {field.name: field for field in dataclasses.fields(LaunchOptions)}
    plain = tuple(field for field in fields if field not in ("model", "engine_args", "env"))
    readers = dict(_declare_fields(name, LaunchOptions, plain, parameters))
    assigned, unset = (
        _declare(own, Annotated[tuple[str, ...], option], (), parameters, _SECTIONS[LaunchOptions])
        for own, option in (("env", option_of(fields["env"].type)), ("unset", UNSET))
    )

    def read_launch(parsed: Mapping[str, Any]) -> LaunchOptions:
        model, engine_args = split_words(words(parsed) or ())
        return LaunchOptions(
            model=model,
            engine_args=engine_args,
            env=parse_changes(assigned(parsed), unset(parsed)),
            **{field: read(parsed) for field, read in readers.items()},
        )

    return read_launch


def _for_typer(option: Option, section: str | None) -> Any:
    return typer.Option(
        option.name,
        metavar=option.metavar,
        help=option.help,
        show_default=False,
        parser=option.parser,
        rich_help_panel=section,
    )
