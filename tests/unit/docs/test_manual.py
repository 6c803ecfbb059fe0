"""The manual keeps up with the product."""

import re
import shlex

import pytest
import typer
import yaml

from ascend_cli.app import build_app
from ascend_cli.knowledge.schema import KNOWLEDGE_FILE
from ascend_cli.launch.recipe import RECIPE
from scripts import knowledge_tables
from scripts.command_reference import reference
from testkit.paths import ROOT

PAGES = sorted([*ROOT.glob("README*.md"), *ROOT.glob("docs/*.md")])
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_the_command_reference_is_current():
    assert (ROOT / "docs/commands.md").read_text() == reference(), "run `make docs`"


def test_the_command_reference_has_every_option():
    text = reference()
    for name, command in typer.main.get_command(build_app()).commands.items():
        section = text.partition(f"## `ascend {name}`")[2].partition("\n## ")[0]
        for title in re.findall(r"\[(\w+ options)\]", section):
            section += text.partition(f"## {title.capitalize()}")[2].partition("\n## ")[0]
        options = {option for parameter in command.params for option in parameter.opts if option[0] == "-"}
        assert options <= set(re.findall(r"(?:^|`)(--[\w-]+)", section, re.MULTILINE)), name


@pytest.mark.parametrize("table", knowledge_tables.PAGES)
def test_the_generated_tables_are_current(table):
    assert knowledge_tables.PAGES[table].read_text() == knowledge_tables.current_page(table), (
        "run `make docs`"
    )


@pytest.mark.parametrize(("page", "form"), [("doctor.md", KNOWLEDGE_FILE), ("recipes.md", RECIPE)])
def test_the_example_files_are_valid(page, form):
    [example] = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    assert form.parse(yaml.safe_load(example), page)


def test_the_pages_that_the_code_cites_exist():
    sources = [path for suffix in ("py", "yaml") for path in ROOT.glob(f"ascend_cli/**/*.{suffix}")]
    cited = {name for path in sources for name in re.findall(r"\bdocs/[\w-]+\.md", path.read_text())}
    assert cited
    assert [name for name in cited if not (ROOT / name).exists()] == []


@each_page
def test_the_paths_shown_exist(page):
    paths = re.findall(
        r"`(?:pytest )?(\w+/[\w./-]*(?:\.py|\.yaml|\.txt)|(?:tests|testkit)/[\w./-]*)`", page.read_text()
    )
    roots = (ROOT, ROOT / "ascend_cli", ROOT / "runtime")
    assert [path for path in paths if not any((root / path).exists() for root in roots)] == []


@pytest.mark.parametrize("readme", ["README.md", "README.zh.md"])
def test_the_readme_lists_every_page(readme):
    listed = set(re.findall(r"\(docs/([\w-]+\.md)\)", (ROOT / readme).read_text()))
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
