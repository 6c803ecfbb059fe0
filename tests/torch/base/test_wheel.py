"""Installed as users install it, outside the checkout."""

import zipfile
from pathlib import Path

import pytest

from testkit.own_wheel import build_wheel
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
