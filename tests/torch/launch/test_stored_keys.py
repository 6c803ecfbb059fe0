import pytest

from ascend_cli.launch.releases import known_release
from ascend_cli.launch.vocabulary import read_vocabulary, stored_vocabulary
from testkit.wheels import wheel_site


@pytest.mark.parametrize("release", ["0.18.0rc1", "0.23.0", "0.35.0rc1"])
def test_the_stored_keys_are_those_of_the_real_wheel(release):
    real = read_vocabulary(wheel_site(f"vllm-ascend=={release}") / "vllm_ascend")
    assert stored_vocabulary(known_release(release)) == real
    assert real.strict == (release == "0.35.0rc1")
    assert {"enable_cpu_binding", "ascend_compilation_config.fuse_muls_add"} <= real.keys
