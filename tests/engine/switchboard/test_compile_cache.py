import pytest

from ascend_cli.launch.virtual_engine import build, virtual_engine
from ascend_runtime.plan import Plan, Tier
from testkit.virtual import run_virtual


@pytest.mark.engine
@pytest.mark.slow
def test_the_plan_is_part_of_the_key_of_vllms_compile_cache():
    engine = virtual_engine()
    build(engine)
    script = """
        from ascend_runtime.plugin import register
        register()
        import vllm.envs
        print(vllm.envs.compile_factors()["ASCEND_CLI_PLAN"])
    """
    plan = Plan({"npu::npu_swiglu": Tier.HOST}, split=frozenset({"npu::npu_swiglu"}))
    assert (
        run_virtual(script, python=engine.python, ASCEND_CLI_PLAN=plan.to_json()).split()[-1] == plan.digest
    )
