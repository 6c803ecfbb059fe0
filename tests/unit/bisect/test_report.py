from dataclasses import replace

from ascend_cli.bisect.job import BisectJob
from ascend_cli.bisect.report import evidence, write_files
from ascend_cli.bisect.result import BisectResult
from ascend_cli.bisect.trials import SearchConfig, TrialDetails
from ascend_cli.launch.options import LaunchOptions
from ascend_cli.report.files import BUG_REPORT, HTML_REPORT
from testkit.bisect_world import hangs_unless, operators, solve


def finished(folder, **how):
    answer, trials = solve(operators(40), hangs_unless({"op31"}), suspects=["op31"], **how)
    return BisectResult(BisectJob(LaunchOptions("m"), SearchConfig()), answer, trials, folder, virtual=False)


def about_confidence(result):
    return [line for line in evidence(result) if "confidence" in line]


def test_the_confidence_is_shown_with_its_prior_and_the_uniform_figure(tmp_path):
    result = finished(tmp_path)
    assert about_confidence(result) == [
        "The confidence of 99.1% assumes that such a fault shows in nearly every trial (a Beta(1, 0.1)"
        " prior). If any failure rate is as likely as any other (a uniform prior), it is 90.0%."
    ]
    answer = result.to_json()
    assert (answer["confidence"], answer["uniform_confidence"]) == (0.9913, 0.9)
    assert answer["confidence_prior"] == {"alpha": 1, "beta": 0.1}
    write_files(result)
    for name in (HTML_REPORT, BUG_REPORT):
        assert "it is 90.0%" in (tmp_path / name).read_text()


def test_the_reports_name_the_setting_and_the_time(tmp_path):
    result = finished(tmp_path)
    facts = {"Model": "Qwen3-8B", "Chip": "Ascend910B3", "vllm-ascend": "0.23.0"}
    facts["Failure seen at"] = "2026-01-02 03:04:05 +0800"
    details = TrialDetails(facts=facts, launch="TEAM=hush vllm serve Qwen3-8B")
    result = replace(
        result, trials=[replace(t, result=replace(t.result, details=details)) for t in result.trials]
    )
    write_files(result)
    for name in (HTML_REPORT, BUG_REPORT):
        assert all(value in (tmp_path / name).read_text() for value in facts.values())
    assert "TEAM=<not shown>" in (tmp_path / BUG_REPORT).read_text()
    assert result.to_json()["failure"]["time"] == "2026-01-02T03:04:05+08:00"


def test_a_uniform_prior_is_named_too(tmp_path):
    assert about_confidence(finished(tmp_path, rounds_help=False)) == [
        "The confidence of 98.6% assumes that any failure rate is as likely as any other (a uniform prior)."
    ]


def test_without_a_cure_there_is_no_confidence_and_no_prior(tmp_path):
    result = finished(tmp_path, budget=2)
    assert about_confidence(result) == []
    answer = result.to_json()
    assert answer["confidence"] is answer["uniform_confidence"] is answer["confidence_prior"] is None
