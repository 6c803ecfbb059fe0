import json
import os
import shutil
import sys
from pathlib import Path

import pytest

from testkit.own_wheel import build_wheel, run
from testkit.paths import ROOT
from testkit.server import serving


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    return build_wheel(tmp_path_factory.mktemp("dist"))


def oldest_python():
    pyenv = sorted(
        Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv")).glob("versions/3.10*/bin/python")
    )
    return (pyenv[-1] if pyenv else shutil.which("python3.10")) or pytest.skip("Python 3.10 is not installed")


@pytest.mark.slow
@pytest.mark.engine
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("source", ["wheel", "wheels with no index", "git", "python 3.10"])
def test_an_installed_copy_serves(wheel, tiny_model, tmp_path, source):
    run(oldest_python() if source == "python 3.10" else sys.executable, "-m", "venv", tmp_path / "venv")
    pip, command = tmp_path / "venv/bin/pip", tmp_path / "venv/bin/ascend"
    if source == "wheels with no index":
        run(pip, "download", "--dest", tmp_path / "wheels", f"{wheel}[virtual]")
        run(pip, "install", "--no-index", "--find-links", tmp_path / "wheels", "ascend-npu-cli[virtual]")
    else:
        run(
            pip,
            "install",
            f"ascend-npu-cli[virtual] @ git+file://localhost{ROOT}"
            if source == "git"
            else f"{wheel}[virtual]",
        )
    assert len(json.loads(run(command, "recipes", "--json", cwd=tmp_path))["recipes"]) >= 12
    with serving(tiny_model, "--virtual", "310p3", command=[command], cwd=tmp_path) as server:
        assert len(server.greedy("hello", 4)) == 4
        assert server.ready["graph_mode"]["effective"] == "FULL_DECODE_ONLY"
        assert str(ROOT) not in json.loads((server.folder / "launch.json").read_text())["env"]["PYTHONPATH"]
