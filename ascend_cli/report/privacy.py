"""Removes from a text what must not go into a public issue: keys, addresses, user names and prompts."""

import contextlib
import getpass
import ipaddress
import json
import re
import socket
from collections.abc import Iterable

from ascend_cli.base.secrets import redact
from ascend_cli.base.text import clean

PROMPT = "<prompt>"

_PIECE = 16
_SHORTEST_PROMPT = 4
_LOCAL = ("localhost", "127.0.0.1", "0.0.0.0", "::1")
_PUBLIC = (
    *("github.com", "gitee.com", "gitcode.com", "huggingface.co", "modelscope.cn"),
    *("vllm.ai", "pytorch.org", "hiascend.com", "python.org"),
)
_QUOTED = r"""'(?:[^'\\\n]|\\.)*'?|"(?:[^"\\\n]|\\.)*"?"""
# vLLM logs a request in this form, and a validation error quotes one in it.
_LOGGED_PROMPT = re.compile(
    rf"""(\b(?:prompt|prompt_text|content|input|output|(?:prompt|output|new|all)_token_ids)['"]?(?:: ?|=))"""
    rf"(?:{_QUOTED}|\[[\d, \[\]]*\d\]*)"
)
_URL_HOST = re.compile(r"(?<=://)(?:<redacted>@)?([A-Za-z][\w.-]*)")
_EMAIL = re.compile(r"\b[\w.+-]{1,64}@[A-Za-z][\w-]*(?:\.[\w-]+)*\.[A-Za-z]{2,}\b")
_MAC = re.compile(r"\b(?:[0-9A-Fa-f]{2}:){5}[0-9A-Fa-f]{2}\b(?!:)")
_IPV4 = re.compile(r"(?<![\d.])\d{1,3}(?:\.\d{1,3}){3}(?!\d|\.\w)")
_IPV6 = re.compile(r"(?<![\w:])[0-9A-Fa-f]{0,4}(?::[0-9A-Fa-f]{0,4}){2,7}(?![\w:])")
# Drivers and CANN have versions of four numbers.
_BEFORE_VERSION = re.compile(
    r"(?:version\w*|npu-smi|driver|firmware|cann|toolkit|nnal)[\s:=/-]*v?$|==$", re.I
)
_HOME = re.compile(r"(/home/|/Users/|\\Users\\)[^/\\\s'\":,)]+")


class Scrubber:
    """One address keeps one number throughout, so that a log of several nodes can still be followed."""

    def __init__(self, prompts: Iterable[str] = (), hosts: Iterable[str] = ()) -> None:
        # A log may hold a prompt as it is, as Python's repr, or as JSON. Logs are cleaned before the search.
        self._prompts = {
            clean(form).strip()
            for prompt in prompts
            for form in (prompt, repr(prompt)[1:-1], json.dumps(prompt)[1:-1], " ".join(prompt.split()))
            if len(clean(prompt).strip()) >= _SHORTEST_PROMPT
        }
        self._hosts = {socket.gethostname(), socket.gethostname().partition(".")[0], *hosts} - {"", *_LOCAL}
        self._user = ""
        with contextlib.suppress(KeyError, OSError):
            self._user = getpass.getuser()
        self._numbers: dict[str, int] = {}

    def __call__(self, text: str) -> str:
        text = _LOGGED_PROMPT.sub(rf"\1{PROMPT}", self._without_prompts(clean(text)))
        text = _HOME.sub(r"\1<user>", _EMAIL.sub("<user>", redact(text)))
        text = _URL_HOST.sub(self._url_host, text)
        text = _MAC.sub(lambda match: self._address(match[0]), text)
        text = _IPV6.sub(self._ip, _IPV4.sub(self._ip, text))
        for host in sorted(self._hosts, key=len, reverse=True):
            text = _word(host).sub(lambda match: self._address(match[0]), text)
        return text if self._user in ("", "root", "user") else _word(self._user).sub("<user>", text)

    def _without_prompts(self, text: str) -> str:
        """Logs cut prompts short, so any stretch of one counts."""
        places: dict[str, list[int]] = {}
        for at in range(len(text) - _PIECE + 1 if self._prompts else 0):
            places.setdefault(text[at : at + _PIECE], []).append(at)
        hidden = bytearray(len(text))
        for prompt in self._prompts:
            if len(prompt) < _PIECE:
                spans = [match.span() for match in _word(prompt).finditer(text)]
            else:
                # Aligned pieces find any stretch of twice their length, and the last piece finds the end.
                starts = (*range(0, len(prompt) - _PIECE, _PIECE), len(prompt) - _PIECE) if places else ()
                found = (
                    (at, start) for start in starts for at in places.get(prompt[start : start + _PIECE], ())
                )
                spans = [_common_stretch(text, at, prompt, start) for at, start in found]
            for begin, end in spans:
                hidden[begin:end] = b"\1" * (end - begin)
        for match in reversed(list(re.finditer(b"\1+", hidden))):
            text = text[: match.start()] + PROMPT + text[match.end() :]
        return text

    def _address(self, address: str) -> str:
        return f"<address-{self._numbers.setdefault(address, len(self._numbers) + 1)}>"

    def _url_host(self, match: re.Match[str]) -> str:
        host = match[1].lower()
        known = host in _LOCAL or any(host == name or host.endswith(f".{name}") for name in _PUBLIC)
        return match[0] if known else self._address(host)

    def _ip(self, match: re.Match[str]) -> str:
        try:
            address = ipaddress.ip_address(match[0])
        except ValueError:
            return match[0]
        before = match.string[max(match.start() - 24, 0) : match.start()]
        is_version = not address.is_private and _BEFORE_VERSION.search(before)
        is_name = not any(letter.isdigit() for letter in match[0])
        return (
            match[0]
            if address.is_loopback or address.is_unspecified or is_version or is_name
            else self._address(match[0])
        )


def _word(text: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![A-Za-z0-9_]){re.escape(text)}(?![A-Za-z0-9_])")


def _common_stretch(text: str, at: int, prompt: str, start: int) -> tuple[int, int]:
    """Return the span of the piece at `at`, widened by up to a piece on each side while it matches."""
    before = after = 0
    while before < min(at, start, _PIECE) and text[at - before - 1] == prompt[start - before - 1]:
        before += 1
    most = min(len(text) - at, len(prompt) - start, 2 * _PIECE)
    while after < most and text[at + after] == prompt[start + after]:
        after += 1
    return at - before, at + after
