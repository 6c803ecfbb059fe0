import json

import pytest

from testkit.cli import ascend
from testkit.npu_smi import install_npu_smi
from testkit.server import serving
from testkit.stand_in_engine import install_engine


@pytest.fixture
def env(tmp_path):
    return install_npu_smi(tmp_path, "A2", cards=2) | install_engine(tmp_path, "A2")


def test_a_fallback_that_a_rank_refuses_is_not_listed_as_in_effect(env, config_model):
    asked = ("--fallback", "aten::cumsum=host", "--fallback", "aten::sort=host", "--no-workarounds")
    with serving(
        config_model, *asked, "--", "-tp", "2", env=env | {"STAND_IN_REFUSES": "aten::sort"}
    ) as server:
        assert server.ready["fallbacks"] == {"aten::cumsum": "host", "aten::sort": "host"}
        assert server.ready["fallbacks_in_effect"] == {"aten::cumsum": "host"}
        assert list(server.ready["fallbacks_refused"]) == ["aten::sort"]
        assert "warning: The fallback of aten::sort is not in effect on rank 1" in server.stderr


def test_what_a_rank_refuses_of_a_whole_tier_takes_one_warning(env, config_model):
    names = ["triton::_temperature_kernel", "triton::_min_p_kernel"]
    env |= {"STAND_IN_REFUSES": " ".join(names)}
    with serving(config_model, "--tier", "torch", "--", "-tp", "2", env=env) as server:
        assert set(server.ready["fallbacks_refused"]) == set(names)
        assert server.stderr.count("is not in effect") == 1
        assert "--tier torch is not in effect for triton::" in server.stderr


def test_a_recipe_cannot_hide_lines_of_a_dry_run(env, config_model, tmp_path):
    recipe = {"version": 1, "name": "r", "model": str(config_model), "env": {"NOTE": "a\x1b[8m"}}
    (tmp_path / "r.yaml").write_text(json.dumps(recipe))
    done = ascend("serve", "--dry-run", "--recipe", tmp_path / "r.yaml", env=env)
    assert r"""NOTE=a"$(printf '\033')"'[8m'""" in done.stdout
    assert "\x1b" not in done.stdout + done.stderr
