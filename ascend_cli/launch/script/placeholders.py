"""Telling the placeholders of a tutorial, such as <port> and xxxx, from values."""

import os
import re

from ascend_cli.launch.script.blanks import Blank, Blanks
from ascend_cli.launch.script.syntax import PLACEHOLDER, Position, as_written

_TOKEN = re.compile(r"[\w./-]+")
_STAND_IN = re.compile(
    r"(?<![a-z0-9])(?:x{3,}|xx\.xx|x\.x\.x|your[_-][a-z0-9]+|path[/_]to)(?![a-z0-9])", re.IGNORECASE
)
# Inside quotes, <think> and <tool_call> are a model's tokens.
_ASKS_FOR_A_VALUE = re.compile(
    r"(?<![a-z])(?:your|ip|port|host|addr|address|path|dir|name|ifname|id|rank|size|key)(?![a-z])",
    re.IGNORECASE,
)


def with_placeholders_filled(text: str, place: Position, whole_value: bool | None, blanks: Blanks) -> str:
    """`whole_value` is None outside quotes. In them, it tells whether the text is a variable's value."""

    def bracketed(found: re.Match[str]) -> str:
        name = as_written(found[1]).replace(" ", "_")
        if whole_value is None or (whole_value and found[0] == text) or _ASKS_FOR_A_VALUE.search(name):
            return blanks.fill(Blank(place, "is a placeholder", name))
        return as_written(found[0])

    def token(found: re.Match[str], offset: int) -> str:
        if not _STAND_IN.search(found[0]) or os.path.exists(found[0]):  # noqa: PTH110
            return found[0]
        at = Position(place.file, place.line, place.column + offset + found.start())
        return blanks.fill(Blank(at, f"has the placeholder {_STAND_IN.findall(found[0])[0]}"))

    def plain(start: int, end: int) -> str:
        return _TOKEN.sub(lambda found: token(found, start), text[start:end])

    filled, done = [], 0
    for found in PLACEHOLDER.finditer(text):
        filled += [plain(done, found.start()), bracketed(found)]
        done = found.end()
    return "".join([*filled, plain(done, len(text))])
