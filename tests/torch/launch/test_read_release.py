"""The script that reads a new release. It imports our replacements, and so torch."""

import shutil
import tarfile

import pytest
import yaml

from ascend_cli.base.errors import UsageError
from scripts.read_release import report, unpacked
from testkit.release_sources import VLLM, write_sources

PLUGIN = {
    "vllm_ascend-0.61.0rc1.dist-info/METADATA": (
        "Name: vllm_ascend\nVersion: 0.61.0rc1\nRequires-Dist: torch==2.20.0+cpu\n"
        "Requires-Dist: torch_npu==2.20.0.post1\n\n- Python == 3.13\n- CANN == 10.0.1 (see the notes)\n"
    ),
    "vllm_ascend/__init__.py": "raise SystemExit('This must not be imported.')",
    "vllm_ascend/ascend_config.py": "additional_config.get('brand_new')",
    "vllm_ascend/platform.py": "os.environ.get('ASCEND_LAUNCH_BLOCKING')",
    "vllm_ascend/worker/worker.py": "class NPUWorker:\n    def load_model(self): torch_npu.npu_swiglu()",
    "vllm_ascend/sample/sampler.py": "def random_sample(probs, generators, brand_new): pass",
    "vllm_ascend/moved.py": "def _triton_rope(q_ptr): pass",
}


@pytest.fixture(scope="module")
def lines(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    wheel = shutil.make_archive(folder / "plugin", "zip", write_sources(folder / "plugin", PLUGIN))
    write_sources(folder / "engine" / "vllm-0.61.0", VLLM | {"PKG-INFO": "Version: 0.61.0\n"})
    archive = shutil.make_archive(folder / "engine", "gztar", folder / "engine")
    return list(report(folder / wheel, folder / archive, folder / "scratch", write=False))


def test_it_prints_the_entry_and_what_changed(lines):
    (entry,) = yaml.safe_load("\n".join(lines[:5]))
    assert entry["made_for"] == {
        "vllm": "0.61.0",
        "cann": "10.0.1",
        "torch": "2.20.0",
        "torch_npu": "2.20.0.post1",
        "triton_ascend": "?",
        "python": "==3.13.*",
    }
    assert "v2_runner_only" in entry["features"]
    assert "accepts_launch_blocking" not in entry["features"]
    assert "Config keys added: brand_new" in lines


def test_it_names_the_hooks_that_miss_and_no_others(lines):
    worker = "vllm_ascend.worker.worker.NPUWorker: it has no method"
    assert {
        "triton::_triton_rope: none of its sites exists",
        "triton::_triton_rope: vllm_ascend.moved defines _triton_rope too, and is not among its sites",
        "sampler::random_sample: it does not take brand_new of vllm_ascend.sample.sampler.random_sample",
        "npu::npu_rms_norm: vllm-ascend never names it",
        f"{worker} execute_model",
        "vllm.envs: there is no such module",
    } <= set(lines)
    assert not [line for line in lines if line.startswith(("npu::npu_swiglu:", f"{worker} load_model"))]


def test_a_bad_archive_is_refused_and_writes_nothing_outside_its_folder(tmp_path):
    (tmp_path / "text").write_text("no archive")
    with tarfile.open(tmp_path / "climbs.tar", "w") as archive:
        archive.add(tmp_path / "text", "../outside.py")
    for name in ("text", "absent", "climbs.tar"):
        with pytest.raises(UsageError, match=name):
            unpacked(tmp_path / name, "vllm", tmp_path / "scratch")
    assert not list(tmp_path.rglob("outside.py"))
