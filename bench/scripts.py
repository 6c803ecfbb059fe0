"""Counts the launch scripts in the tutorials of vllm-ascend that are read as a recipe.

    python -m bench.scripts CHECKOUT [--ref v0.23.0] [--verbose]

A script is a fenced block with a line that starts vLLM's server. It is read as it stands, and then again with
a made-up value for each name that the message asks for. A block with several servers counts if each is read.
"""

import argparse
import collections
import re
import subprocess
import tempfile
import textwrap
from pathlib import Path

from ascend_cli.base.errors import UsageError
from ascend_cli.base.secrets import is_secret
from ascend_cli.hardware.host import Host
from ascend_cli.launch.options import LaunchOptions
from ascend_cli.launch.recipe import load_script
from ascend_cli.launch.script.blanks import MissingValues

TUTORIALS = "docs/source/tutorials"
FENCE = re.compile(r"\s*```+(.*)")
STARTS_SERVER = re.compile(r"^[^#\n]*(?:vllm serve|-m vllm\.entrypoints)", re.MULTILINE)
# The options of a MyST directive, such as `:substitutions:`, are not shown to the reader.
DIRECTIVE_OPTION = re.compile(r"\s*:[\w-]+:( .*)?")
AS_IT_STANDS, SUPPLIED = "Read as it stands", "Read once its values are supplied"
WITH_LINE, WITHOUT_LINE = "Refused, with the line", "Refused, without a line"


def git(checkout, *words):
    return subprocess.run(["git", "-C", checkout, *words], check=True, capture_output=True, text=True).stdout


def scripts_in(checkout, ref):
    """Yields each script's page and line, and its text."""
    for page in git(checkout, "ls-tree", "-r", "--name-only", ref, TUTORIALS).splitlines():
        lines = git(checkout, "show", f"{ref}:{page}").split("\n") if page.endswith(".md") else []
        start = None
        for number, line in enumerate(lines):
            if not (fence := FENCE.fullmatch(line)):
                continue
            # A fence that names a language opens a block, also inside a tab's own fence.
            if fence[1].strip() or start is None:
                start = number
                continue
            body = [row for row in lines[start + 1 : number] if not DIRECTIVE_OPTION.fullmatch(row)]
            if STARTS_SERVER.search(text := textwrap.dedent("\n".join(body)) + "\n"):
                yield f"{page.removeprefix(TUTORIALS + '/')}:{start + 1}", text
            start = None


def read(path, values):
    """Returns the recipes of the script's servers. `values` gains those that were asked for."""
    while True:
        environ = {"HOME": "/home/user", **{name: "made-up-key" for name in values if is_secret(name)}}
        supplied = tuple(f"{name}={value}" for name, value in values.items() if not is_secret(name))
        try:
            return [load_script(path, Host(environ, cwd=path.parent), LaunchOptions(script_values=supplied))]
        except MissingValues as error:
            if not (new := [blank.key for blank in error.blanks if blank.key not in values]):
                raise
            values |= {name: str(len(values) + number) for number, name in enumerate(new, 2)}
        except UsageError as error:
            if not (several := re.search(r"can start (\d+) servers", error.message)):
                raise
            return [read(path, {**values, "launch": n})[0] for n in range(1, int(several[1]) + 1)]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checkout", help="a git repository of vllm-ascend")
    parser.add_argument("--ref", default="v0.23.0")
    parser.add_argument("--verbose", action="store_true", help="list the values that each script needed")
    arguments = parser.parse_args()
    counts = collections.Counter(dict.fromkeys((AS_IT_STANDS, SUPPLIED, WITH_LINE, WITHOUT_LINE), 0))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "start.sh"
        for where, text in scripts_in(arguments.checkout, arguments.ref):
            path.write_text(text)
            values = {}
            try:
                recipes = read(path, values)
            except UsageError as error:
                counts[WITH_LINE if re.search(r"\bline \d", error.message) else WITHOUT_LINE] += 1
                print(f"{where}: {error.message.replace(f'{folder}/', '')}")
                continue
            counts[SUPPLIED if values or len(recipes) > 1 else AS_IT_STANDS] += 1
            if arguments.verbose:
                print(f"{where}: {' '.join(values)}")
    print(f"\n{counts.total()} scripts in the tutorials of {arguments.ref}\n")
    print("| Result | Scripts | Share |\n|---|--:|--:|")
    for result, count in counts.items():
        print(f"| {result} | {count} | {count / max(counts.total(), 1):.1%} |")


if __name__ == "__main__":
    main()
