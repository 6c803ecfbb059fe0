"""The language of log patterns: plain text, `...` for a gap, `{name}` for a word, `code:N` for a code."""

import functools
import re
from dataclasses import dataclass

_PART = re.compile(r"(\.\.\.|\{[a-z_]+(?::[^{}]+)?\})")
_WORD = r"[\w.-]{1,120}"
_GAP = r".{0,400}?"
_SHORTEST_NEEDLE = 4
# JSON and HTML escape these, and the first search runs on the file's own bytes.
_ESCAPED = re.compile(r"""["'<>&\\]""")
# A number is an error code only where it is introduced as one: it may also be a pid or a count of tokens.
_BEFORE_CODE = (
    r"(?:(?i:code|result|errno|\berr|error|\bret(?:urn(?:ed|s)?|val)?|failed|status)(?-i: is| with)?|[a-z]Ret"
    r"|错误码?|报错)[\s:=\[(>：为是-]{0,4}|`"
)


@dataclass(frozen=True)
class Pattern:
    text: str
    needle: str
    """Every line that matches holds this, so a search for it finds the few lines worth matching."""
    expression: str

    def search(self, line: str) -> re.Match[str] | None:
        return _compiled(self.expression).search(line)


# A pattern is compiled on first use, since most never meet their needle.
_compiled = functools.cache(re.compile)


def code_pattern(code: int) -> str:
    return f"code:{code}"


@functools.cache
def parse_pattern(text: str) -> Pattern:
    """Raises ValueError, saying why, for a pattern that cannot be used."""
    if code := re.fullmatch(r"code:([0-9]{6})", text):
        alone = rf"^{code[1]}$"
        introduced = rf"(?:{_BEFORE_CODE}){code[1]}(?![0-9A-Za-z]|\.[0-9])"
        return Pattern(text, code[1], f"{introduced}|{alone}")
    parts = _PART.split(text)
    needle = max((piece for literal in parts[::2] for piece in _ESCAPED.split(literal)), key=len)
    if len(needle.strip().encode()) < _SHORTEST_NEEDLE:
        raise ValueError(f"{text!r} needs at least {_SHORTEST_NEEDLE} characters of plain text in a row")
    expression = "".join(_special(part) if i % 2 else re.escape(part) for i, part in enumerate(parts))
    start = r"(?<![A-Za-z0-9])" if re.match(r"[A-Za-z0-9{]", text) else ""
    end = r"(?![0-9])" if text[-1].isdigit() else ""
    pattern = Pattern(text, needle, start + expression + end)
    if any(":" in part for part in parts[1::2]) or len(set(parts[1::2])) < len(parts[1::2]):
        try:
            _compiled(pattern.expression)
        except re.error as error:
            raise ValueError(f"{text!r} is not valid: {error.msg}") from None
    return pattern


def _special(part: str) -> str:
    if part == "...":
        return _GAP
    name, _, expression = part[1:-1].partition(":")
    return f"(?P<{name}>{expression or _WORD})"
