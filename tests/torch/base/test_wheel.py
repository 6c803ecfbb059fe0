"""Installed as users install it, outside the checkout."""

import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from uv import find_uv_bin

from testkit.paths import ROOT


def run(*argv, **settings):
    done = subprocess.run(list(map(str, argv)), capture_output=True, text=True, **settings)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(find_uv_bin(), "build", "--wheel", "--python", sys.executable, "--out-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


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
