"""The vocabulary of `vllm serve`, stored and read from source."""

from packaging.version import Version

from ascend_cli.knowledge.releases import RELEASES
from ascend_cli.launch.vllm_flags import STORED, read_flags, stored_flags, stored_text, vllm_flags
from testkit.release_sources import VLLM, VLLM_FLAGS, write_sources


def test_only_a_boolean_flag_has_a_negative_form(tmp_path):
    assert read_flags(write_sources(tmp_path, VLLM) / "vllm") == VLLM_FLAGS


def test_an_unknown_layout_gives_no_vocabulary(tmp_path):
    for number, text in enumerate(("def broken(", "")):
        folder = write_sources(tmp_path / str(number), VLLM | {"vllm/engine/arg_utils.py": text})
        assert read_flags(folder / "vllm") is None
    assert read_flags(tmp_path / "absent") is None


def test_the_source_is_read_only_for_a_vllm_that_is_not_stored(tmp_path):
    package = write_sources(tmp_path, VLLM) / "vllm"
    assert vllm_flags(Version("0.23.0+empty"), package) == stored_flags()["0.23.0"]
    assert vllm_flags(Version("0.23.1.dev4"), package) == VLLM_FLAGS
    assert vllm_flags(Version("0.23.1.dev4"), None) is None


def test_each_release_since_0_18_has_its_own_flags():
    stored = stored_flags()
    assert stored.keys() == {release.vllm for release in RELEASES if release.within(">=0.18")}
    assert "calculate-kv-scales" in stored["0.23.0"] - stored["0.35.0"]
    assert stored_text(stored) == STORED.read_text()
