"""Prints docs/commands.md, from the `--help` of each command."""

from typer.testing import CliRunner

from ascend_cli.app import COMMANDS, build_app

INTRODUCTION = """\
# Commands

`make docs` generates this page from `--help`.

| Everywhere | |
|---|---|
| `--json` | One JSON object on stdout, with `"schema": 1`. A failure has `error`: `message`, `fix`. \
Progress goes to stderr |
| Exit status | 0 fine, 1 it ran and found a problem, 2 bad usage or input, 3 it could not tell |
| Names | Chips, graph modes and tiers ignore case, and `-` equals `_` |
| Times | Seconds, or `90s`, `20m`, `8h` |
| Run folders | `--out DIR`, else a new one under `$XDG_STATE_HOME/ascend/runs` |
"""


def reference() -> str:
    sections = [INTRODUCTION]
    for words in ((), *((name,) for name in COMMANDS)):
        text = (
            CliRunner().invoke(build_app(), [*words, "--help"], prog_name="ascend", terminal_width=110).output
        )
        sections.append(f"## `{' '.join(('ascend', *words))}`\n\n```text\n{text}```\n")
    return "\n".join(sections)


if __name__ == "__main__":
    print(reference(), end="")
