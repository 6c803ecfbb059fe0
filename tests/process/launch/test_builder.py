"""The builder, with the real uv and a small wheel of our own in place of the engine."""

import subprocess
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from ascend_cli.base.errors import AscendError, UsageError
from ascend_cli.launch import virtual_engine as engines
from ascend_cli.launch.virtual_engine import build


@pytest.fixture
def engine(tmp_path, monkeypatch):
    pins = tmp_path / "with space" / "pins"
    (pins / "0.23.0").mkdir(parents=True)
    (pins / "0.23.0/requirements.txt").write_text("small==1.0\n")
    (pins / "0.23.0/overrides.txt").write_text("unused==1.0\n")
    (pins / "0.23.0/excludes.txt").write_text("torch-npu\n")
    (tmp_path / "wheels").mkdir()
    monkeypatch.setattr(engines, "PINS", pins)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache folder"))
    monkeypatch.setenv("UV_FIND_LINKS", str(tmp_path / "wheels"))
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv"))
    monkeypatch.setenv("UV_OFFLINE", "1")
    return engines.virtual_engine()


def publish(folder, name="small", files=None, requires="Requires-Dist: torch-npu\n"):
    with zipfile.ZipFile(folder / f"wheels/{name}-1.0-py3-none-any.whl", "w") as wheel:
        for path, text in (files or {"small.py": "ANSWER = 42\n"}).items():
            wheel.writestr(path, text)
        metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n{requires}"
        wheel.writestr(f"{name}-1.0.dist-info/METADATA", metadata)
        wheel.writestr(
            f"{name}-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        wheel.writestr(f"{name}-1.0.dist-info/RECORD", "")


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


def test_only_npugraph_ex_is_taken_from_torch_npu(engine, tmp_path):
    publish(tmp_path)
    files = {"torch_npu/__init__.py": "", "torch_npu/dynamo/npugraph_ex/__init__.py": "print('compiler')"}
    publish(tmp_path, "torch_npu", files, "Requires-Dist: absent\n")
    without = engine.folder
    engine.npugraph_ex.write_text("torch-npu==1.0\n")
    assert engine.folder != without
    build(engine)
    assert subprocess.check_output([engine.python, "-c", "import npugraph_ex"]) == b"compiler\n"
    assert not list(engine.folder.rglob("torch[-_]npu*"))


def test_a_python_that_is_too_old_is_named(engine, monkeypatch):
    monkeypatch.setattr(engines.VirtualEngine, "pythons", ("3.98", "3.99"))
    with pytest.raises(
        UsageError, match=r"Python 3\.\d+ is too old for .* 0\.23\.0, which needs 3\.98 or 3\.99"
    ):
        build(engine)
    assert not engine.folder.exists()


@pytest.mark.parametrize(
    ("release", "torch", "has_triton"),
    [("0.35.0rc1", "2.13.0", True), ("0.23.0", "2.10.0", True), ("0.18.0rc1", "2.10.0", False)],
)
def test_the_shipped_pins_leave_cuda_to_the_resolver(release, torch, has_triton):
    pins = engines.virtual_engine(release).requirements.read_text().splitlines()
    assert {f"vllm-ascend=={release}", f"torch=={torch}"} <= set(pins)
    assert ("triton==3.6.0" in pins) == has_triton
    assert not [
        pin for pin in pins if pin.startswith(("nvidia-", "cuda-", "triton-", "torch-npu")) or "://" in pin
    ]
