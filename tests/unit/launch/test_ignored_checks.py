import ast
from dataclasses import replace

import pytest

from ascend_cli.base.errors import UsageError
from ascend_cli.bisect.job import plan_job
from ascend_cli.bisect.journal import new_journal, reopened_journal
from ascend_cli.bisect.options import BisectOptions
from ascend_cli.launch.options import LaunchOptions
from ascend_cli.launch.planner import plan_launch, replan
from ascend_cli.launch.refusals import REFUSALS
from testkit.paths import ROOT


@pytest.fixture
def twice_wrong(write_model):
    flags = ("-tp", "3", "--max-model-len", "50000")
    return LaunchOptions(str(write_model()), soc="910b3", engine="0.23.0", engine_args=flags)


def refusal(options, *ignored):
    with pytest.raises(UsageError) as raised:
        plan_launch(replace(options, ignored_checks=ignored), dry_run=True)
    return f"{raised.value.message}\n{raised.value.fix}"


def test_each_refusal_tells_how_to_overrule_it_alone(twice_wrong):
    assert "--ignore-check tensor-parallel-heads" in refusal(twice_wrong)
    assert "--ignore-check context-too-long" in refusal(twice_wrong)
    assert "context" not in refusal(twice_wrong, "context-too-long")


def test_an_overruled_refusal_is_a_warning_and_stays_in_the_printed_command(twice_wrong):
    options = replace(twice_wrong, ignored_checks=("context-too-long", "Tensor_Parallel_Heads", "memory"))
    launch = plan_launch(options, dry_run=True)
    assert [found.id for found in launch.warnings] == ["tensor-parallel-heads", "context-too-long"]
    assert "--ignore-check context-too-long" in " ".join(launch.options.to_arguments())


def test_a_later_launch_of_the_run_overrules_it_too(write_model):
    options = LaunchOptions(str(write_model()), virtual="910b3", engine_args=("-tp", "3"))
    first = plan_launch(replace(options, ignored_checks=("tensor-parallel-heads", "memory")))
    again = replan(first, first.options.with_flags({"enable-prefix-caching": False}))
    assert "tensor-parallel-heads" in [found.id for found in again.warnings]


def test_a_misspelt_id_gets_the_nearest(twice_wrong):
    assert "Did you mean context-too-long?" in refusal(twice_wrong, "context-to-long")


def test_a_flag_that_looks_misspelt_can_be_passed_on(draft):
    launch = draft("--max-modle-len", "9", ignored_checks=("misspelt-flag",))
    assert [found.id for found in launch.warnings] == ["misspelt-flag"]
    assert "--max-modle-len" in launch.argv


def test_every_refusal_in_the_source_can_be_named():
    ids = {
        node.args[0].value
        for path in (ROOT / "ascend_cli/launch").glob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Call)
        and node.args
        and isinstance(node.args[0], ast.Constant)
        and isinstance(node.func, ast.Name | ast.IfExp)
        and any(getattr(part, "id", "") == "error" for part in ast.walk(node.func))
    }
    # This one is decided in `shared_checks`, and named there.
    assert ids | {"built-for-another-family"} == set(REFUSALS)


def test_a_resumed_bisect_overrules_it_too(twice_wrong, tmp_path):
    job = plan_job(BisectOptions(replace(twice_wrong, ignored_checks=("memory",))))
    with new_journal(tmp_path, job):
        pass
    with reopened_journal(tmp_path) as journal:
        assert journal.job.options.ignored_checks == ("memory",)
