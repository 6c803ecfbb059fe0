"""Installed as users install it, outside the checkout."""

import json
import sys
import zipfile
from pathlib import Path

import pytest
from uv import find_uv_bin

from ascend_cli.app import COMMANDS
from testkit.fake_server import fake_server
from testkit.own_wheel import build_wheel, run
from testkit.paths import ROOT


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    return build_wheel(tmp_path_factory.mktemp("dist"))


def test_the_wheel_holds_every_file_that_is_not_python(wheel):
    shipped = {entry.filename: entry for entry in zipfile.ZipFile(wheel).infolist()}
    places = {"ascend_cli": "ascend_cli", "runtime": "", "recipes": "ascend_cli/bundled_recipes"}
    wanted = {
        str(Path(inside, path.relative_to(ROOT / folder)))
        for folder, inside in places.items()
        for path in (ROOT / folder).rglob("*")
        if path.is_file() and path.suffix not in (".py", ".pyc")
    }
    assert "ascend_cli/launch/pins/0.23.0/requirements.txt" in wanted
    assert wanted - shipped.keys() == set()
    assert shipped["ascend_virtual/standins/bin/lspci"].external_attr >> 16 & 0o100


@pytest.mark.slow
@pytest.mark.skipif(sys.version_info >= (3, 12), reason="Some of the oldest versions have no wheel for it")
def test_it_works_with_the_oldest_dependencies_that_it_allows(wheel, tmp_path):
    """An image keeps the versions that it has. Typer's oldest needs a Click of its own time."""
    uv, command = find_uv_bin(), tmp_path / "venv/bin/ascend"
    run(uv, "venv", "--python", sys.executable, tmp_path / "venv")
    oldest = ("--resolution", "lowest-direct", "--requirements", ROOT / "pyproject.toml", "click==8.1.8")
    run(uv, "pip", "install", "--python", command.with_name("python"), *oldest, wheel)
    for name in COMMANDS:
        assert f"Usage: ascend {name}" in run(command, name, "--help")
    plan = ("--recipe", "qwen3-8b", "--soc", "910b3", "--engine", "0.23.0", "--dry-run", "--json")
    assert "Qwen/Qwen3-8B" in json.loads(run(command, "serve", *plan))["argv"]
    with fake_server() as server:
        load = ("--url", server.url, "--requests", 8, "--stall-timeout", "20s", "--json")
        assert json.loads(run(command, "stress", *load))["verdict"] == "pass"
