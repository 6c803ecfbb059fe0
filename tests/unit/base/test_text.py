import bz2
import gzip
import io
import lzma
import random
import tarfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ascend_cli.base.errors import UsageError
from ascend_cli.base.text import (
    BLOCK_BYTES,
    EmptyFile,
    clean,
    decode,
    read_blocks,
    read_cleaned,
    read_verbatim,
    tail,
)

TEXT = "模型: Qwen\nport: 8000\n"


@pytest.fixture
def saved(tmp_path):
    def save(data):
        (tmp_path / "file").write_bytes(data)
        return tmp_path / "file"

    return save


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "gb18030", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
)
@pytest.mark.parametrize("pack", [bytes, gzip.compress, bz2.compress, lzma.compress])
def test_every_encoding_and_packing_gives_the_same_text(saved, encoding, pack):
    path = saved(pack(TEXT.replace("\n", "\r\n").encode(encoding)))
    assert read_cleaned(path) == TEXT
    assert "".join(clean(decode(block)) for block in read_blocks(path)) == TEXT


def test_a_log_cut_inside_a_character_is_still_utf8():
    assert decode("模型加载失败".encode()[:-1]).startswith("模型加载失")


@pytest.mark.parametrize(
    ("word", "encoding"),
    [
        *((word, "gb18030") for word in ("目录", "状态", "系统", "模式", "未知", "模型", "与并行度")),
        ("Größe überschritten", "cp1252"),
        *((word, "utf-8") for word in ("目录", "Größe", "25 °C", "μs", "αβ", "да", "ươ", "███▍")),
    ],
)
def test_one_short_word_in_a_log_is_read_right(saved, word, encoding):
    line = f"ERROR 01-06 08:13:16 [loader.py:7] OSError: {word}: /data\n"
    assert decode(line.encode(encoding)) == line
    log = "INFO the server is fine\n" * 300 + line + "INFO and goes on\n"
    assert read_cleaned(saved(log.encode(encoding))) == log


@pytest.mark.parametrize("word", ["模型", "Größe", "ошибка"])
def test_a_few_damaged_bytes_leave_a_log_utf8(saved, word):
    assert read_cleaned(saved(f"{word}\n".encode() + b"a\xff b\xe6\x97\n")) == f"{word}\na\ufffd b\ufffd\n"


def test_one_damaged_byte_far_ahead_of_the_chinese_leaves_a_log_utf8():
    assert decode(b"\xe9\n" + b"INFO fine\n" * 2000 + "模型\n".encode()).endswith("\n模型\n")


def test_our_own_logs_are_utf8_whatever_they_look_like(saved):
    assert tail(saved("δ֪ ".encode() + b"\xe9"), 100) == "δ֪ \ufffd"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gb18030"])
def test_data_is_read_verbatim(saved, encoding):
    text = " 模型 a\xa0b\u200bc \x1b[1m\ufeff\r\n"
    assert read_verbatim(saved(text.encode(encoding))) == text


def test_data_in_valid_utf8_is_never_read_as_anything_else(saved):
    assert read_verbatim(saved("δ֪".encode())) == "δ֪"


def test_damaged_data_is_refused_with_its_line(saved):
    with pytest.raises(UsageError, match="line 3, has damaged text"):
        read_verbatim(saved(TEXT.encode() + b"a\xff"))


def test_a_western_no_break_space_is_not_read_as_chinese():
    assert clean(decode(b"NPU\xa0ID")) == "NPU ID"
    assert clean(decode(b"\xa0\xa0a: 1\n\xa0\xa0b: 2\n")) == "  a: 1\n  b: 2\n"


def test_colours_and_titles_are_removed():
    assert clean("\x1b]0;root@host\x07\x1b[1;36mok\x1b[0m\x1b[K ^[[31mred\x07") == "ok red"


def test_the_hole_of_a_rotated_log_is_skipped(saved):
    assert read_cleaned(saved(bytes(3 * BLOCK_BYTES) + b"line\n")) == "line\n"


def _tar():
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("engine.log"))
    return packed.getvalue()


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (random.Random(0).randbytes(5000), "a binary file"),
        (bytes(5000), "a binary file"),
        (b"\x89PNG\r\n" + b"x" * 50, "a picture"),
        (b"PK\x03\x04" + b"x" * 50, "a zip archive"),
        (_tar(), "a tar archive"),
        (gzip.compress(TEXT.encode() * 100, mtime=0)[:-20], "cut short"),
    ],
    ids=["random", "zeros", "png", "zip", "tar", "cut-gzip"],
)
def test_what_is_not_text_is_named(saved, data, cause):
    with pytest.raises(UsageError, match=cause):
        read_cleaned(saved(data))


@pytest.mark.parametrize(
    "data", [b"", b" \r\n\n", "".encode("utf-8-sig"), "".encode("utf-16"), gzip.compress(b"", mtime=0)]
)
def test_an_empty_file_is_an_error(saved, data):
    with pytest.raises(EmptyFile):
        read_cleaned(saved(data))


def test_a_missing_file_and_a_folder_are_named(tmp_path):
    with pytest.raises(UsageError, match="There is no file"):
        read_cleaned(tmp_path / "none")
    with pytest.raises(UsageError, match="is a folder"):
        read_cleaned(tmp_path)


def test_the_limit_counts_unpacked_bytes(saved):
    with pytest.raises(UsageError, match="limit of 1 MB"):
        read_cleaned(saved(gzip.compress(b"a" * 2**24)), 2**20)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(
    lengths=st.lists(
        st.sampled_from([1, 100, BLOCK_BYTES - 1, BLOCK_BYTES, 3 * BLOCK_BYTES]), min_size=1, max_size=5
    )
)
def test_blocks_lose_nothing_and_stay_small(tmp_path_factory, lengths):
    data = b"\n".join(b"x" * length for length in lengths)
    path = tmp_path_factory.getbasetemp() / "blocks"
    path.write_bytes(data)
    blocks = list(read_blocks(path))
    assert b"".join(blocks) == data
    assert max(map(len, blocks)) <= 3 * BLOCK_BYTES
