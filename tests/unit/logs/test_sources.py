"""Logs in folders, archives and cut files."""

import gzip
import io
import json
import os
import random
import tarfile
import zipfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ascend_cli.base.errors import UsageError
from ascend_cli.doctor.files import examine_files
from ascend_cli.logs import sources

STARTED = b"INFO:     Application startup complete.\n"
OOM = b"RuntimeError: NPU out of memory. Tried to allocate 2.57 GiB\n"
FILES = {"server.log": STARTED, "deep/worker1.txt": OOM, "weights.bin": bytes(range(256)), "empty": b""}


def tar(files, mode="w:gz"):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode=mode) as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return packed.getvalue()


def zipped(files):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return packed.getvalue()


@pytest.fixture
def brought(tmp_path, knowledge):
    """Examines one file, or a dictionary of files as a folder."""

    def examine(data):
        for name, content in (data if isinstance(data, dict) else {"": data}).items():
            (path := tmp_path / "logs" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        return examine_files([str(tmp_path / "logs")], knowledge).findings

    return examine


def ids(findings):
    return [finding.id for finding in findings]


@pytest.mark.parametrize(
    "data",
    [
        FILES,
        tar(FILES),
        tar(FILES, "w"),
        tar(FILES, "w:xz"),
        zipped(FILES),
        tar({"node1.zip": zipped(FILES)}),
        {"node1.zip": zipped({"inner.tgz": tar(FILES)})},
        zipped({"worker1.txt": gzip.compress(OOM.decode().encode("utf-16"))}),
    ],
    ids=["folder", "tgz", "tar", "txz", "zip", "zip-in-tar", "tar-in-zip-in-folder", "gzip-in-zip"],
)
def test_any_text_file_is_read_and_binary_ones_are_passed_over(brought, data):
    findings = brought(data)
    assert ids(findings) == ["npu-oom"]
    assert findings[0].count == 1


def test_the_evidence_names_the_member(brought):
    assert "deep/worker1.txt:1: " in brought(tar(FILES))[0].evidence


def test_source_code_is_not_a_log(brought):
    assert ids(brought({"server.log": STARTED, "worker.py": OOM})) == ["no-error-found"]


@pytest.mark.parametrize("pack", [dict, tar, zipped])
def test_a_run_keeps_its_verdict_and_its_reports_are_not_logs(brought, pack):
    run = {"engine.log": STARTED, "result.json": b'{"verdict": "hang"}', "bug-report.md": OOM}
    inside = "" if pack is dict else "run/"
    assert ids(brought(pack({inside + name: data for name, data in run.items()}))) == ["run-failed"]


NOISE = random.Random(0).randbytes(3000).hex(" ").encode()


@pytest.mark.parametrize(
    "data",
    [
        gzip.compress(STARTED + OOM + STARTED[:-9] * 2)[:-10],
        gzip.compress(OOM + NOISE)[:-500],
        tar({"a.log": OOM + NOISE})[:-500],
        tar({"a.log": OOM + NOISE}, "w")[:2000],
    ],
    ids=["gzip-end", "gzip", "tgz", "tar"],
)
def test_a_cut_file_is_read_as_far_as_it_goes(brought, data):
    findings = brought(data)
    assert ids(findings) == ["npu-oom", "file-not-checked"]
    assert "cut short" in findings[1].cause


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (gzip.compress(OOM)[:11], "cut short"),
        (zipped(FILES)[:-30], "cut short"),
        (zipped({"[Content_Types].xml": b"<a/>"}), "an Office document"),
        (tar({"a.bin": bytes(range(256))}), "holds no log"),
        (tar({"a": tar({"b": tar({"c": tar(FILES)})})}), "inside 3 others"),
    ],
    ids=["gzip", "zip", "office", "no-text", "nested"],
)
def test_what_cannot_be_read_is_refused_with_the_cause(brought, data, cause):
    with pytest.raises(UsageError, match=cause):
        brought(data)


@pytest.mark.parametrize("pack", [tar, zipped])
@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({f"{number}.log": OOM for number in range(6)}, "more than 5 files"),
        ({"a.log": OOM * 200}, "expands to more than"),
        ({"a.log.gz": gzip.compress(OOM * 200)}, "expands to more than"),
    ],
    ids=["members", "size", "packed-member"],
)
def test_an_archive_past_a_limit_is_refused(brought, monkeypatch, pack, files, cause):
    monkeypatch.setattr(sources, "MOST_FILES", 5)
    monkeypatch.setattr(sources, "MOST_EXPANDED_BYTES", 10_000)
    with pytest.raises(UsageError, match=cause):
        brought(pack(files))


def _refuse(*arguments, **_):
    raise PermissionError(13, "Permission denied", str(arguments[0]))


@pytest.mark.parametrize(("owner", "function"), [(os, "scandir"), (Path, "open")], ids=["folder", "file"])
def test_an_unreadable_folder_or_file_names_the_cause(tmp_path, knowledge, monkeypatch, owner, function):
    (tmp_path / "a.log").write_bytes(OOM)
    with monkeypatch.context() as patch:
        patch.setattr(owner, function, _refuse)
        with pytest.raises(UsageError, match=r"Cannot read .*Permission denied"):
            examine_files([str(tmp_path)], knowledge)


@pytest.mark.parametrize("depth", [750, 100_000])
def test_a_deep_line_of_dockers_json_is_passed_over(brought, depth):
    deep = b'{"log":' + b"[" * depth + b'"Error"' + b"]" * depth + b"}\n"
    files = {"a.log": deep + json.dumps({"log": OOM.decode()}).encode(), "result.json": deep}
    assert ids(brought(files))[0] == "npu-oom"


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.sampled_from([tar(FILES, "w"), tar(FILES, "w:bz2"), tar(FILES, "w:xz"), zipped(FILES)]), st.data())
def test_damage_anywhere_in_an_archive_is_a_clear_error(tmp_path_factory, packed, data):
    at = data.draw(st.integers(0, min(len(packed), 3000) - 1))
    rest = data.draw(st.sampled_from([b"", b"\xff" + packed[at + 1 :]]))
    (path := tmp_path_factory.getbasetemp() / "damaged").write_bytes(packed[:at] + rest)
    for log in sources.find_logs(str(path)):
        try:
            assert isinstance(log, sources.Unread) or list(log.blocks)
        except UsageError as error:
            assert str(path) in error.message  # noqa: PT017
