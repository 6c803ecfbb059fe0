import pytest

from ascend_cli.knowledge.releases import known_release
from ascend_cli.launch.config_schema import read_config_schema, stored_config_schema
from testkit.wheels import wheel_site


# Several releases have no wheel, and each further one would be a download.
@pytest.mark.parametrize("release", ["0.18.0rc1", "0.23.0", "0.35.0rc1"])
def test_the_stored_keys_are_those_of_the_real_wheel(release):
    real = read_config_schema(wheel_site(f"vllm-ascend=={release}") / "vllm_ascend")
    assert stored_config_schema(known_release(release)) == real
    assert real.strict == known_release(release).within(">=0.27")
    assert {"enable_cpu_binding", "ascend_compilation_config.fuse_muls_add"} <= real.keys
