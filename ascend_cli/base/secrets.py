"""Keeps keys and tokens out of logs, reports and printed commands."""

import json
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any
from urllib.parse import quote

HIDDEN = "<redacted>"

# `TOKEN` must end the name: `max_num_batched_tokens`, `tokenizer` and `eos_token_id` are no secrets.
_NAME = (
    r"(?:api[-_]?keys?|access[-_]?key(?:[-_]?id)?|secret(?:[-_]?(?:access[-_]?)?key)?|private[-_]?key"
    r"|password|passwd|passphrase|(?:db|mysql|redis|user|admin|proxy)[-_]?(?:pass|pwd)|credentials?"
    r"|(?:hf|hub|api|auth|access|session|security|refresh|github|sdk)[-_]?token)"
)
# `PWD` alone is the working folder, and the engine's own `..._PASS` is a pass of a compiler.
_SECRET_NAME = re.compile(
    rf"(?:{_NAME}|^-*(?:token|pass|ak|sk|authorization|cookie)"
    r"|(?-i:(?:^|_)(?:TOKEN|KEY)|_(?:PWD|SK|AK)|^(?!VLLM_|ASCEND_|TORCH|TRITON_)\w*_PASS))$",
    re.IGNORECASE,
)
_VALUE = r"""\[[^\]\n]{0,2000}\]|"[^"\n]{0,2000}"|'[^'\n]{0,2000}'|[^\s,;&'"})\]]+"""
_LABELLED = re.compile(
    rf"""(?P<label>--(?:[\w-]{{0,40}}{_NAME}|token|pass|ak|sk)[ =]+(?!-)"""
    rf"""|(?:{_NAME}|(?-i:_(?:TOKEN|KEY|PASS|PWD|SK|AK))|[?&](?:token|key|sig|[\w-]{{0,20}}signature))"""
    r"""["']?[ \t]{0,4}[=:][ \t]{0,4}"""
    # A model's tokens are logged too, as in `token=42` and `'token': 'the'`.
    r"""|\btoken(?:=(?!\d{1,6}\b)|["']?[ \t]{0,4}[=:][ \t]{0,4}(?=["']?[\w.+/=-]{10}))|\b(?:ak|sk)=)"""
    rf"(?!(?:None|null|True|False)\b)(?P<value>{_VALUE})",
    re.IGNORECASE,
)
# --api-key takes several values. Without a flag after them, they cannot be told from the words of a sentence.
_KEY_LIST = re.compile(r"(--api[-_]key(?= ))(?: +[^\s-]\S*){2,20}(?= +--)")
_LABEL_WORDS = re.compile(r"key|secret|pass|pwd|credential|token|sig|[-_][as]k\b|[as]k=")
_HEADER = re.compile(
    r"""(\bBearer |(?i:\bAuthorization)['"]?[:=] ?['"]?(?:[A-Za-z][\w-]{1,20} )?)"""
    r"""(?![\w-]+ <redacted>)[\w.~+/=:-]{6,}"""
)
_URL_LOGIN = re.compile(r"(://)[^/\s@]{1,500}(?=@)")
_KEY_SHAPES = re.compile(
    r"\b(?:hf_[A-Za-z0-9]{30,}|sk-[\w-]{20,}|gh[pousr]_[A-Za-z0-9]{30,}|ms-[0-9a-f-]{36}"
    r"|AKIA[0-9A-Z]{16}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]+)"
)
# Replacing a shorter value everywhere would garble the text, and show the value by its gaps.
_SHORTEST = 6

_remembered: set[str] = set()


def is_secret(name: str) -> bool:
    """Tell whether an environment variable or flag of this name holds a key, token or password."""
    return bool(_SECRET_NAME.search(name))


def remember(values: Iterable[str]) -> None:
    """Make these values known secrets, which every later redaction in this process removes."""
    _remembered.update(values)


def labelled_secrets(text: str) -> list[str]:
    """Return the values in `text` that a label or a URL marks as secrets, such as a password inside JSON."""
    labelled = (match["value"].strip("\"'") for match in _LABELLED.finditer(text))
    return [*labelled, *(match[0].rpartition(":")[2].lstrip("/") for match in _URL_LOGIN.finditer(text))]


def redactor(known: Iterable[str] = ()) -> Callable[[str], str]:
    """Return a function that does `redact` for many texts, such as the lines of a log."""
    forms = _known_forms(known)

    def clean(text: str) -> str:
        text = _without(forms, text)
        # The search for labels is the slow one, and few texts need it.
        if _LABEL_WORDS.search(text.lower()):
            text = _LABELLED.sub(_hide_value, _KEY_LIST.sub(rf"\1 {HIDDEN}", text))
        text = _HEADER.sub(rf"\1{HIDDEN}", text)
        text = _URL_LOGIN.sub(rf"\1{HIDDEN}", text)
        return _KEY_SHAPES.sub(HIDDEN, text)

    return clean


def redact(text: str, known: Iterable[str] = ()) -> str:
    """Return `text` without the `known` values, our environment's secrets, and whatever looks like a key."""
    return redactor(known)(text)


def redact_json(result: Mapping[str, Any]) -> dict[str, Any]:
    """Return a result without the known secrets in any of its strings. No pattern is applied to it."""
    forms = _known_forms(())

    def walk(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {key: walk(item) for key, item in value.items()}
        if type(value) in (list, tuple):
            return type(value)(map(walk, value))
        return _without(forms, value) if type(value) is str else value

    return {key: walk(value) for key, value in result.items()}


def redact_env(env: Mapping[str, str]) -> dict[str, str]:
    return {name: HIDDEN if is_secret(name) else redact(value) for name, value in env.items()}


def redact_argv(argv: Sequence[str]) -> list[str]:
    cleaned, hiding = [], False
    for word in argv:
        if word.startswith("--"):
            flag, equals, _ = word.partition("=")
            hiding = is_secret(flag)
            cleaned.append(f"{flag}={HIDDEN}" if hiding and equals else redact(word))
        else:
            hiding = hiding and not re.fullmatch(r"-[a-zA-Z]{1,3}", word)
            cleaned.append(HIDDEN if hiding else redact(word))
    return cleaned


def _known_forms(known: Iterable[str]) -> list[str]:
    """Each known secret as it is, and as JSON, Python and a URL write it. The longest come first."""
    values = {*known, *_remembered, *(value for name, value in os.environ.items() if is_secret(name))}
    forms = {
        form
        for value in values
        if len(value) >= _SHORTEST and value not in HIDDEN
        for form in (value, json.dumps(value)[1:-1], repr(value)[1:-1], quote(value, "", errors="replace"))
    }
    return sorted(forms, key=len, reverse=True)


def _without(forms: Iterable[str], text: str) -> str:
    for form in forms:
        text = text.replace(form, HIDDEN)
    return text


def _hide_value(match: re.Match[str]) -> str:
    """Hide a labelled value. Its quotes and brackets stay, so that JSON is still JSON."""
    value = match["value"]
    if value[0] == "[":
        return match["label"] + re.sub(r"""(["']).*?\1""", rf"\1{HIDDEN}\1", value)
    mark = value[0] if value[0] in "\"'" else ""
    return f"{match['label']}{mark}{HIDDEN}{mark}"
