import pytest

from ascend_cli.accuracy.tasks import Scores, plan_task, task_checks
from ascend_cli.base.errors import CannotTell, UsageError
from ascend_cli.launch.recipe import load_recipe

STRICT, FLEXIBLE = "exact_match,strict-match", "exact_match,flexible-extract"


@pytest.fixture
def baselines():
    return load_recipe("qwen3-8b").baselines


def test_the_recipe_gives_the_protocol(baselines):
    task = plan_task("gsm8k", baselines, None, None)
    assert (task.fewshot, task.chat_template, task.fewshot_as_multiturn, task.thinking) == (
        5,
        True,
        True,
        False,
    )
    assert plan_task("boolq", baselines, 2, None).baselines == ()


@pytest.mark.parametrize(("fewshot", "chat_template"), [(0, None), (None, False)])
def test_another_protocol_is_refused(baselines, fewshot, chat_template):
    with pytest.raises(UsageError, match="5 shots and a chat template"):
        plan_task("gsm8k", baselines, fewshot, chat_template)


@pytest.mark.parametrize(
    ("score", "samples", "passed"),
    [(0.73, 1319, True), (0.72, 1319, False), (0.81, 1319, False), (0.66, 100, True), (0.63, 100, False)],
)
def test_a_score_is_held_to_its_baseline_both_ways(baselines, score, samples, passed):
    task = plan_task("gsm8k", baselines, None, None)
    checks = task_checks(Scores(task, {STRICT: score, FLEXIBLE: 0.81}, samples, whole=samples == 1319))
    assert [check.passed for check in checks] == [passed, True]


def test_a_metric_that_is_missing_is_no_pass(baselines):
    with pytest.raises(CannotTell, match="no metric"):
        task_checks(Scores(plan_task("gsm8k", baselines, None, None), {"acc,none": 1}, 9, True))


def test_a_task_file_is_known_by_the_name_in_it(tmp_path):
    file = tmp_path / "mine.yaml"
    file.write_text("task: sums\r\ndoc_to_text: !function helpers.ask\r\n")
    assert plan_task(str(file), (), None, None).name == "sums"
    for text, message in [("- a\n", "names no task"), ("task: [\n", "not YAML")]:
        file.write_text(text)
        with pytest.raises(UsageError, match=message):
            plan_task(str(file), (), None, None)
