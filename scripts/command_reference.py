"""Prints docs/commands.md from the `--help` of each command. Options that commands share are listed once."""

from collections.abc import Iterable

import typer

from ascend_cli.app import build_app

HelpRow = tuple[str, str]

WIDTH = 110
INTRODUCTION = """\
# Commands

`make docs` generates this page from `--help`.

- `--json` prints one object on stdout, with `"schema": 1`, and progress on stderr. A failure has `error`,
  with `message` and `fix`.
- The exit status is 0 if all is well, 1 if a problem was found, 2 for bad usage or input, and 3 if the
  command could not tell.
- Names of chips, graph modes and tiers ignore case, and `-` equals `_`.
- A time is in seconds, or written as `90s`, `20m` or `8h`.
- Without `--out`, a run gets a new [folder](runs.md) under `~/.local/state/ascend/runs`.
- Input files may be UTF-8, GB18030, Windows-1252, UTF-16 or UTF-32, with any line ends, and compressed by
  gzip, bzip2 or xz. Prompts and recipe values arrive exactly as written. Data with damaged bytes is refused,
  and so are YAML and JSON that nest more than 100 levels deep.
"""
OUTPUT_OPTIONS = ("--out", "--json")
LAUNCH_COMMANDS = ("serve", "stress", "accuracy", "bisect")
LOAD_COMMANDS = ("stress", "bisect")


def reference() -> str:
    app = typer.main.get_command(build_app())
    root = typer.Context(app, info_name="ascend")
    contexts = {name: typer.Context(command, root, name) for name, command in app.commands.items()}
    groups = _groups({name: _help_rows(context) for name, context in contexts.items()})
    sections = [INTRODUCTION, _command_section(root, groups)]
    sections += [f"## {title}\n\n{_listing(root, rows)}" for title, rows in groups.items()]
    sections += [_command_section(context, groups) for context in contexts.values()]
    return "\n".join(sections)


def _help_rows(context: typer.Context) -> list[HelpRow]:
    """The rows of a command's `--help`, without the row of `--help` itself. An argument shows no type."""
    return [
        (parameter.metavar if parameter.param_type_name == "argument" else row[0], row[1])
        for parameter in context.command.params
        if (row := parameter.get_help_record(context))
    ]


def _groups(rows: dict[str, list[HelpRow]]) -> dict[str, list[HelpRow]]:
    def common(names: tuple[str, ...], but: list[HelpRow]) -> list[HelpRow]:
        return [row for row in rows[names[0]] if row not in but and all(row in rows[name] for name in names)]

    output = [row for row in rows["serve"] if row[0].split()[0] in OUTPUT_OPTIONS]
    launch = common(LAUNCH_COMMANDS, but=output)
    load = common(LOAD_COMMANDS, but=output + launch)
    return {"Launch options": launch, "Load options": load, "Output options": output}


def _command_section(context: typer.Context, groups: dict[str, list[HelpRow]]) -> str:
    own, shared = _help_rows(context), []
    for title, group in groups.items():
        taken = [row for row in group if row in own]
        if taken == group:
            shared.append(f"the [{title.lower()}](#{title.lower().replace(' ', '-')})")
        else:
            shared += [f"`{usage.split()[0]}`" for usage, _ in taken]
        own = [row for row in own if row not in taken]
    also = f"\nIt also takes: {', '.join(shared)}." if shared else ""
    return f"## `{context.command_path}`\n\n{context.command.help}{also}\n\n{_listing(context, own)}"


def _listing(context: typer.Context, rows: Iterable[HelpRow]) -> str:
    formatter = context.make_formatter()
    formatter.width = WIDTH
    formatter.write_dl(list(rows))
    return f"```text\n{formatter.getvalue()}```\n"


if __name__ == "__main__":
    print(reference(), end="")
