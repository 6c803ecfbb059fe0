import pytest

from ascend_cli.knowledge.releases import FOLDER, known_release
from ascend_cli.launch.config_schema import read_config_schema, stored_config_schema
from testkit.wheels import wheel_site


@pytest.mark.parametrize("release", sorted(path.stem for path in FOLDER.glob("*.json")))
def test_the_stored_keys_are_those_of_the_real_wheel(release):
    real = read_config_schema(wheel_site(f"vllm-ascend=={release}") / "vllm_ascend")
    assert stored_config_schema(known_release(release)) == real
    assert real.strict == known_release(release).within(">=0.35")
    assert {"enable_cpu_binding", "ascend_compilation_config.fuse_muls_add"} <= real.keys
