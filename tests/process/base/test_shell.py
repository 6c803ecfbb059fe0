import os
import subprocess

from ascend_cli.base import shell


def test_a_printed_command_has_no_control_character_and_is_exact():
    words = ["a\x1b[8m1", "it's\\\n", "目录\u202e\x9b", "\udcff", "$HOME `x`", "", "\r\t"]
    line = shell.join(["printf", r"%s\0", *words])
    assert line.isprintable()
    assert [shell.unquote(shell.quote(word)) for word in words] == words
    printed = subprocess.run(["bash", "-c", line], capture_output=True, check=True).stdout
    assert printed.split(b"\0")[:-1] == [os.fsencode(word) for word in words]
