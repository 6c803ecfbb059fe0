"""Run folders are private and unshared, and a failed write loses nothing that was whole."""

import os
import resource
from contextlib import contextmanager

import pytest

from ascend_cli.base import folders
from ascend_cli.base.errors import UsageError
from ascend_cli.base.output import visible


@pytest.fixture(autouse=True)
def _usual_umask():
    earlier = os.umask(0o022)
    yield
    folders.leave_run_folder()
    os.umask(earlier)


@contextmanager
def full_disk():
    earlier = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, earlier[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, earlier)


def mode(path):
    return path.stat().st_mode & 0o777


def test_a_new_folder_is_private(tmp_path):
    assert mode(folders.new_run_folder("stress", None)) == 0o700
    assert mode(folders.new_run_folder("stress", tmp_path / "a" / "b")) == 0o700
    assert mode(tmp_path / "a") == 0o755


def test_the_users_folder_keeps_its_mode_and_only_the_runs_files_are_private(tmp_path):
    (out := tmp_path / "out").mkdir()
    folders.new_run_folder("accuracy", out)
    folders.write_whole(out / "result.json", "{}")
    folders.write_whole(tmp_path / "baseline.json", "{}")
    (out / "evidence").mkdir()
    paths = (out, out / "result.json", out / "evidence", tmp_path / "baseline.json")
    assert list(map(mode, paths)) == [0o755, 0o600, 0o700, 0o644]


def test_a_folder_with_files_is_refused_and_left_as_it_is(tmp_path):
    (tmp_path / "result.json").write_text("hang")
    with pytest.raises(UsageError, match="already holds files"):
        folders.new_run_folder("stress", tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["hang"]


def test_a_failed_write_keeps_the_earlier_file_and_is_fatal_only_outside_the_run(tmp_path, capsys):
    out = folders.new_run_folder("stress", tmp_path / "out")
    folders.write_whole(out / "result.json", "old")
    assert folders.lack_of_room(out) is None
    with full_disk():
        assert "File too large" in folders.lack_of_room(out).message
        folders.write_whole(out / "result.json", "x" * 5000)
        folders.write_whole(out / "result.json", "x" * 5000)
        with pytest.raises(UsageError, match="File too large"):
            folders.write_whole(tmp_path / "baseline.json", "x" * 5000)
    assert [path.read_text() for path in tmp_path.rglob("*") if path.is_file()] == ["old"]
    assert capsys.readouterr().err.count("result.json: File too large") == 1
    assert "result.json" in folders.lack_of_room(out).message


def test_what_a_terminal_would_obey_is_shown():
    assert visible("a\x1b[8m\r\x9b\u202e\n\t目") == "a\\x1b[8m\\r\\x9b\\u202e\n\t目"
