"""The plugin against engines of other shapes than the ones that run here."""

import pytest

from ascend_runtime.graph_rules import GraphMode
from ascend_runtime.plan import Plan, Tier
from testkit.planned_scripts import run
from testkit.wheels import wheel_site

WORKER_BASE = """
class WorkerBase:
    def __init__(self, vllm_config, rank):
        self.vllm_config, self.rank = vllm_config, rank
"""


@pytest.fixture
def package(tmp_path):
    folder = tmp_path / "site" / "vllm"
    (folder / "v1" / "worker").mkdir(parents=True)
    (folder / "v1" / "worker" / "worker_base.py").write_text(WORKER_BASE)
    (folder / "envs.py").write_text("")
    return folder


def test_an_error_in_sampling_is_logged_where_vllm_would_hide_it(package, tmp_path):
    script = f"""
        import contextlib, io, sys
        from types import SimpleNamespace as Bag
        sys.path.insert(0, {str(package.parent)!r})
        from ascend_runtime.plugin import register
        register()
        from vllm.v1.worker.worker_base import WorkerBase

        class Worker(WorkerBase):
            def sample_tokens(self, grammar):
                raise RuntimeError("error code:507015")

        for backend in ("uni", "mp"):
            parallel = Bag(data_parallel_rank=0, world_size=1, distributed_executor_backend=backend)
            worker = Worker(Bag(parallel_config=parallel), 0)
            with contextlib.redirect_stderr(io.StringIO()) as log, contextlib.suppress(RuntimeError):
                worker.sample_tokens(None)
                sys.exit("the error was swallowed")
            assert ("RuntimeError: error code:507015" in log.getvalue()) == (backend == "uni")
    """
    assert any("Sampling raised" in note for note in run(script, Plan(), tmp_path).notes)


def test_a_hook_that_finds_nothing_says_so_and_leaves_serving_alone(package, tmp_path):
    script = """
        from types import SimpleNamespace as Bag
        from ascend_runtime.plugin import register
        register()
        import vllm.envs
        from vllm.v1.worker.worker_base import WorkerBase

        class Worker(WorkerBase):
            model_runner = Bag(cudagraph_manager=Bag(cudagraph_mode=Bag(name="FULL_DECODE_ONLY")))  # V2's

            def compile_or_warm_up_model(self):
                return "times"

            def execute_model(self, scheduler_output):
                return "tokens"

        parallel = Bag(data_parallel_rank=0, data_parallel_index=1, world_size=2)
        worker = Worker(Bag(parallel_config=parallel), 1)
        assert worker.compile_or_warm_up_model() == "times"
        assert {worker.execute_model(Bag(total_num_scheduled_tokens=n)) for n in (0, 3)} == {"tokens"}
    """
    plan = Plan({"sampler::rejection_sample": Tier.TORCH, "triton::some_kernel": Tier.HOST})
    report = run(f"        import sys; sys.path.insert(0, {str(package.parent)!r}){script}", plan, tmp_path)
    assert (report.rank, report.stage, report.steps) == (3, "ready", 1)
    assert report.graph_mode is GraphMode.FULL_DECODE_ONLY
    assert set(report.refused) == set(plan.operators)
    for lost in ("compile cache", "load_model", "sample_tokens"):
        assert any(lost in note and "runs on without it" in note for note in report.notes)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("wheel", "path", "needed"),
    [
        ("vllm==0.35.0", "vllm/v1/worker/worker_base.py", ["class WorkerBase", "self.rank = rank"]),
        ("vllm==0.35.0", "vllm/v1/worker/gpu/model_runner.py", ["self.cudagraph_manager = "]),
        ("vllm==0.35.0", "vllm/v1/worker/gpu/cudagraph_utils.py", ["self.cudagraph_mode = ", ".replay()"]),
        ("vllm==0.35.0", "vllm/envs.py", ["for factor, getter in environment_variables.items()"]),
        (
            "vllm-ascend==0.35.0rc1",
            "vllm_ascend/worker/worker.py",
            [
                f"def {name}("
                for name in ("init_device", "load_model", "compile_or_warm_up_model", "execute_model")
            ],
        ),
        (
            "vllm-ascend==0.35.0rc1",
            "vllm_ascend/_310p/worker/v2/sample/random_sample.py",
            [".exponential_()"],
        ),
    ],
)
def test_the_newest_release_has_what_the_hooks_and_the_known_faults_expect(wheel, path, needed):
    source = (wheel_site(wheel) / path).read_text()
    assert [text for text in needed if text not in source] == []
