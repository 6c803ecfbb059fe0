"""A server's files stay within their stated size."""

import pytest

from ascend_cli.base import retention
from ascend_cli.base.retention import folder_of_start, restarts_in, size_of


@pytest.fixture(autouse=True)
def _small_limits(monkeypatch):
    monkeypatch.setattr(retention, "ENDED_LOG_BYTES", 1600)
    monkeypatch.setattr(retention, "RESTARTS_BYTES", 20_000)


def lines(first, last):
    return "".join(f"line {number}\n" for number in range(first, last))


def test_hundreds_of_restarts_stay_within_the_limits_and_keep_the_first_failure(tmp_path):
    for number in range(200):
        start = folder_of_start(tmp_path, number)
        ended = [folder for folder in restarts_in(tmp_path) if folder != start]
        assert len(ended) < retention.KEPT_RESTARTS
        assert sum(map(size_of, ended)) <= 20_000
        start.mkdir(exist_ok=True)
        (start / "engine.log").write_text(lines(0, 500))
        (start / "stacks").write_text("x" * (3000 if 50 < number < 100 else 10))
    assert [folder.name for folder in restarts_in(tmp_path)] == [f"restart-{n}" for n in range(199, 189, -1)]
    assert (tmp_path / "stacks").exists()
    assert (tmp_path / "engine.log").stat().st_size <= 1600


def test_the_log_of_a_role_is_shortened_once_it_has_ended(tmp_path):
    logs = ["prefill/engine.log", "decode/engine.log", "decode/nodes/node1/engine.log", "proxy/command.log"]
    for name in logs:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(lines(0, 500))

    def long_ones():
        return [name for name in logs if (tmp_path / name).stat().st_size > 1600]

    folder_of_start(tmp_path, 1, in_use=[tmp_path / "decode"]).mkdir()
    assert long_ones() == logs[1:3]
    folder_of_start(tmp_path, 2)
    assert long_ones() == []


def test_the_start_in_which_a_running_role_began_is_kept(tmp_path):
    for number in range(30):
        folder_of_start(tmp_path, number, in_use=[tmp_path / "restart-2/decode"]).mkdir(exist_ok=True)
    assert [folder.name for folder in restarts_in(tmp_path)][-2:] == ["restart-20", "restart-2"]


def test_the_latest_failure_and_a_named_one_are_kept_whatever_their_size(tmp_path):
    for number in (1, 2, 3):
        (tmp_path / f"restart-{number}").mkdir()
        (tmp_path / f"restart-{number}/stacks").write_text("x" * 30_000)
    (tmp_path / "restart-notes").mkdir()
    folder_of_start(tmp_path, 4, keep=tmp_path / "restart-1")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["restart-1", "restart-3", "restart-notes"]


@pytest.mark.parametrize(
    ("older", "newer"), [(None, (0, 900)), ((0, 890), (890, 900)), ((0, 100), (100, 900))]
)
def test_a_shortened_log_has_whole_lines_up_to_its_last(tmp_path, older, newer):
    if older:
        (tmp_path / "engine.log.1").write_text(lines(*older))
    (tmp_path / "engine.log").write_text(lines(*newer))
    retention.shorten_log(tmp_path)
    start, _, end = (tmp_path / "engine.log").read_text().partition(retention._GAP.decode())
    assert 1500 < size_of(tmp_path) <= 1600
    assert start == ("" if older else lines(0, 13))
    assert end == lines(900 - end.count("\n"), 900)


def test_a_short_log_is_left_alone(tmp_path):
    (tmp_path / "engine.log").write_text(lines(0, 20))
    retention.shorten_log(tmp_path)
    assert (tmp_path / "engine.log").read_text() == lines(0, 20)
