import os
import random
import subprocess

from ascend_cli.base import shell


def test_a_printed_command_has_no_control_character_and_is_exact():
    words = ["a\x1b[8m1", "it's\\\n", "目录\u202e\x9b", "\udcff", "$HOME `x`", "", "\r\t"]
    rng, letters = random.Random(0), ["\x1b", "\n", "\r", "'", '"', "\\", "a", " ", "$(printf '\\033')", "%s"]
    words += ["".join(rng.choices(letters, k=rng.randint(1, 8))) for _ in range(100)]
    line = shell.join(["printf", r"%s\0", *words])
    assert line.replace("\n", "").replace("\t", "").isprintable()
    assert [shell.unquote(shell.quote(word)) for word in words] == words
    printed = subprocess.run(["sh", "-c", line], capture_output=True, check=True).stdout
    assert printed.split(b"\0")[:-1] == [os.fsencode(word) for word in words]
