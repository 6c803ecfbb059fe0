"""The builder, with the real uv and a small wheel of our own in place of the engine."""

import subprocess
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from ascend_cli.base.errors import AscendError
from ascend_cli.launch import virtual_engine as engines
from ascend_cli.launch.virtual_engine import build


@pytest.fixture
def engine(tmp_path, monkeypatch):
    pins = tmp_path / "with space" / "pins"
    (pins / "0.23.0").mkdir(parents=True)
    (pins / "0.23.0/requirements.txt").write_text("small==1.0\n")
    (pins / "0.23.0/overrides.txt").write_text("unused==1.0\n")
    (pins / "excludes.txt").write_text("torch-npu\n")
    (tmp_path / "wheels").mkdir()
    monkeypatch.setattr(engines, "PINS", pins)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache folder"))
    monkeypatch.setenv("UV_FIND_LINKS", str(tmp_path / "wheels"))
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv"))
    monkeypatch.setenv("UV_OFFLINE", "1")
    return engines.virtual_engine()


def publish(folder):
    with zipfile.ZipFile(folder / "wheels/small-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("small.py", "ANSWER = 42\n")
        metadata = "Metadata-Version: 2.1\nName: small\nVersion: 1.0\nRequires-Dist: torch-npu\n"
        wheel.writestr("small-1.0.dist-info/METADATA", metadata)
        wheel.writestr(
            "small-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        wheel.writestr("small-1.0.dist-info/RECORD", "")


def test_it_is_built_once_with_bytecode_from_wheels_alone(engine, tmp_path):
    publish(tmp_path)

    def build_and_mark(number):
        build(engine)
        (engine.folder / f"seen-by-{number}").touch()

    with ThreadPoolExecutor() as pool:
        list(pool.map(build_and_mark, range(3)))
    assert len(list(engine.folder.glob("seen-by-*"))) == 3
    assert list(engine.folder.glob("lib/*/site-packages/__pycache__/small.*.pyc"))
    assert subprocess.check_output([engine.python, "-c", "import small; print(small.ANSWER)"]) == b"42\n"


def test_a_failed_build_says_why_and_leaves_nothing(engine):
    with pytest.raises(AscendError, match=r"(?s)could not build.*small"):
        build(engine)
    assert not engine.folder.exists()


def test_the_remains_of_a_killed_build_are_replaced(engine, tmp_path):
    engine.python.parent.mkdir(parents=True)
    engine.python.write_text("half")
    assert not engine.is_built
    publish(tmp_path)
    build(engine)
    assert (engine.is_built, any(engine.folder.glob("lib/*/site-packages/small.py"))) == (True, True)


def test_new_pins_or_another_torch_get_a_new_environment(engine, monkeypatch):
    first = engine.folder
    engine.requirements.write_text("small==2.0\n")
    second = engine.folder
    monkeypatch.setenv("UV_TORCH_BACKEND", "another")
    assert len({first, second, engine.folder}) == 3


@pytest.mark.parametrize("release", ["0.23.0", "0.18.0rc1"])
def test_the_shipped_pins_leave_cuda_to_the_resolver(release):
    pins = engines.virtual_engine(release).requirements.read_text().splitlines()
    assert {f"vllm-ascend=={release}", "torch==2.10.0"} <= set(pins)
    assert not [pin for pin in pins if pin.startswith(("nvidia-", "cuda-", "triton", "torch-npu"))]
