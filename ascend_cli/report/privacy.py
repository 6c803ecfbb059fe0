"""Removes from a text what must not go into a public issue: keys, hosts, paths, user names and prompts."""

import contextlib
import getpass
import ipaddress
import json
import re
import socket
from collections.abc import Iterable

from ascend_cli.base.secrets import redact
from ascend_cli.base.text import clean
from ascend_cli.report.launch import WITHHELD, PublicLaunch, model_name

PROMPT = "<prompt>"

_PIECE = 16
_SHORTEST_PROMPT = 4
_SHORTEST_VALUE = 6
_LOCAL = ("localhost", "127.0.0.1", "0.0.0.0", "::1")
_PUBLIC = (
    *("github.com", "gitee.com", "gitcode.com", "huggingface.co", "modelscope.cn"),
    *("vllm.ai", "pytorch.org", "hiascend.com", "python.org", "quay.io"),
)
_QUOTED = r"""'(?:[^'\\\n]|\\.)*'?|"(?:[^"\\\n]|\\.)*"?"""
# vLLM logs a request in this form, and a validation error quotes one in it.
_LOGGED_PROMPT = re.compile(
    rf"""(\b(?:prompt|prompt_text|content|input|output|(?:prompt|output|new|all)_token_ids)['"]?(?:: ?|=))"""
    rf"(?:{_QUOTED}|\[[\d, \[\]]*\d\]*)"
)
_URL = re.compile(r"""(?<=://)(?:<redacted>@)?([\w.-]+)(:\d+)?(/[^\s'"?,)]*)?(\?[^\s'"]*)?""")
_LABELLED_HOST = re.compile(
    r"""((?:(?<![a-z])(?:host|hostname|addr|address)(?:=|['"]: ?|: (?=\S*[\d.-]\w))"""
    r"""|--(?:host|[\w-]*addr(?:ess)?) )['"]?)(?!None\b|null\b)([A-Za-z][\w-]*(?:\.[\w-]+)*)""",
    re.IGNORECASE,
)
_HOST_NAME = re.compile(
    r"\bip(?:-\d{1,3}){4}\b(?:\.[\w-]+)*"
    r"|(?<![\w./-])(?:[A-Za-z0-9-]{1,63}\.){1,8}(?:com|net|org|cn|io|internal|local|lan|corp|svc|example)"
    r"(?![\w(-]|\.\w)"
)
_EMAIL = re.compile(r"\b[\w.+-]{1,64}@[A-Za-z][\w-]*(?:\.[\w-]+)*\.[A-Za-z]{2,}\b")
_MAC = re.compile(r"\b(?:[0-9A-Fa-f]{2}:){5}[0-9A-Fa-f]{2}\b(?!:)")
_IPV4 = re.compile(r"(?<![\d.])\d{1,3}(?:\.\d{1,3}){3}(?!\d|\.\w)")
_IPV6 = re.compile(r"(?<![\w:])[0-9A-Fa-f]{0,4}(?::[0-9A-Fa-f]{0,4}){2,7}(?![\w:])")
# Drivers and CANN have versions of four numbers.
_BEFORE_VERSION = re.compile(
    r"(?:version\w*|npu-smi|driver|firmware|cann|toolkit|nnal)[\s:=/-]*v?$|==$", re.I
)
_HOME = re.compile(r"(/home/|/Users/|\\Users\\)[^/\\\s'\":,)]+")
_PATH = re.compile(
    r"(?:(?<![A-Za-z0-9_./<>~*)\]-])(?:~|\.\.?)?|(?<=://))(?:/(?:<user>|<redacted>|[\w.+@%-])+){2,}/?"
)
# These paths are the same on every machine, or are a server's routes.
_STANDARD_PATH = re.compile(
    r"/(?:v\d|dev|proc|sys|usr/(?:local/)?(?:Ascend|lib|lib64|bin|sbin|include|python[\d.]*)|lib|lib64|bin)(?:/|$)"
    r"|/home/<user>(?:/[^/]*)?$"
)
_STANDARD_TOP = re.compile(r"/home/<user>|/(?:data|mnt|opt|root|tmp|var|usr|etc|workspace)(?=/)|~|\.\.?|")
_PACKAGE_PART = re.compile(
    r"/(?:(?:site|dist)-packages|python3\.\d+|vllm|vllm[-_]ascend|torch_npu|ascend_(?:runtime|virtual))/.*"
    r"\.(?:py|so|cpp|cc|h)\b.*"
)
_FILE_NAME = re.compile(r".+\.(?:py|so[.\d]*|cpp|cc|h|o|sh|json|ya?ml|log|safetensors|bin|pt|gguf)\.?")


class Scrubber:
    """Makes texts fit to be posted, and holds in `launch` the launch command as it may be shown.

    An address keeps one number throughout, so that a log of several nodes can still be followed.
    """

    def __init__(
        self, prompts: Iterable[str] = (), hosts: Iterable[str] = (), launch: str = "", model: str = ""
    ) -> None:
        public = PublicLaunch(launch)
        self.launch = public.text
        # The engine logs its arguments, so what the launch does not show must leave the logs too.
        self._values = {
            form: WITHHELD
            for value in public.withheld
            for form in (clean(value).strip(), repr(value)[1:-1], json.dumps(value)[1:-1])
            # A path is reduced like any other, which keeps the tracebacks below it readable.
            if len(form) >= _SHORTEST_VALUE and not _PATH.fullmatch(value)
        }
        models = {**public.models, model: model_name(model)}
        self._values |= {given: name for given, name in models.items() if len(given) >= _SHORTEST_VALUE}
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
        text = redact(text)
        for value in sorted(self._values, key=len, reverse=True):
            if value in text:
                text = self._values[value].join(_word(value).split(text))
        text = _HOME.sub(r"\1<user>", _EMAIL.sub("<user>", text))
        text = _URL.sub(self._url, _PATH.sub(lambda match: _reduced(match[0]), text))
        text = _LABELLED_HOST.sub(lambda match: match[1] + self._host(match[2]), text)
        text = _HOST_NAME.sub(lambda match: self._host(match[0]), text)
        text = _MAC.sub(lambda match: self._address(match[0]), text)
        text = _IPV6.sub(self._ip, _IPV4.sub(self._ip, text))
        for host in sorted(self._hosts, key=len, reverse=True):
            text = _word(host).sub(lambda match: self._address(match[0]), text)
        return text if self._user in ("", "root", "user") else _word(self._user).sub("<user>", text)

    def _without_prompts(self, text: str) -> str:
        """Hides every stretch of a prompt, because logs cut prompts short."""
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

    def _host(self, host: str) -> str:
        return host if host.lower() in _LOCAL or _is_public(host) else self._address(host.lower())

    def _url(self, match: re.Match[str]) -> str:
        host, port, path, query = match.groups("")
        if _is_public(host):
            return match[0]
        return f"{self._host(host)}{port}{_reduced(path)}{f'?{WITHHELD}' if query else ''}"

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


def _is_public(host: str) -> bool:
    return any(f".{host.lower()}".endswith(f".{name}") for name in _PUBLIC)


def _reduced(path: str) -> str:
    """Keeps of a path only its standard top folder, and its file's name or its place in a package."""
    if path.count("/") < 2 or _STANDARD_PATH.match(path):
        return path
    top = _STANDARD_TOP.match(path)
    package, name = _PACKAGE_PART.search(path), path.rpartition("/")[2]
    end = package[0] if package else f"/{name}" if not name or _FILE_NAME.fullmatch(name) else ""
    start = top[0] if top else ""
    return path if len(start) + len(end) >= len(path) else f"{start}/<dir>{end}"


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
