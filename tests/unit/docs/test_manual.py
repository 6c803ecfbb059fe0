"""The manual keeps up with the product."""

import re
import shlex

import pytest
import typer

from ascend_cli.app import build_app
from scripts.command_reference import reference
from testkit.paths import ROOT

PAGES = sorted([*ROOT.glob("README*.md"), *ROOT.glob("docs/*.md")])
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_the_command_reference_is_current():
    assert (ROOT / "docs/commands.md").read_text() == reference(), "run `make docs`"


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\(docs/([\w-]+\.md)\)", (ROOT / "README.md").read_text()))
    assert listed == {page.name for page in ROOT.glob("docs/*.md")}


@each_page
def test_links_lead_somewhere(page):
    broken = []
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{path}#{anchor}")
    assert broken == []


@each_page
def test_commands_have_the_options_shown(page):
    blocks = re.findall(r"```(?:sh|console)\n(.*?)```", page.read_text().replace("\\\n", ""), re.DOTALL)
    commands, unknown = typer.main.get_command(build_app()).commands, []
    for line in re.findall(r"^(?:\$ )?ascend (\w.*)", "".join(blocks), re.MULTILINE):
        name, *words = shlex.split(line.partition(" -- ")[0], comments=True)
        known = {option for parameter in commands[name].params for option in parameter.opts}
        unknown += [f"{name} {word}" for word in words if word.startswith("--") and word not in known]
    assert unknown == []
