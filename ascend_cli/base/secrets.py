"""Keeps keys and tokens out of logs, reports and printed commands."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence

HIDDEN = "<redacted>"

# `TOKEN` must end the name: `max_num_batched_tokens`, `tokenizer` and `eos_token_id` are no secrets.
_NAME = (
    r"(?:api[-_]?keys?|access[-_]?key(?:[-_]?id)?|secret(?:[-_]?(?:access[-_]?)?key)?|private[-_]?key"
    r"|password|passwd|credentials?|(?:hf|hub|api|auth|access|session|refresh|github|sdk)[-_]?token)"
)
_SECRET_NAME = re.compile(rf"(?:{_NAME}|(?-i:(?:^|_)(?:TOKEN|KEY)))$", re.IGNORECASE)
_VALUE = r"""\[[^\]\n]{0,2000}\]|"[^"\n]{0,2000}"|'[^'\n]{0,2000}'|[^\s,;&'"})\]]+"""
_LABELLED = re.compile(
    rf"""(?P<label>--[\w-]{{0,40}}{_NAME}[ =]+(?!-)"""
    rf"""|(?:{_NAME}|(?-i:_TOKEN|_KEY)|[?&]token)["']?[ \t]{{0,4}}[=:][ \t]{{0,4}})"""
    rf"(?!(?:None|null|True|False)\b)(?P<value>{_VALUE})",
    re.IGNORECASE,
)
# --api-key takes several values. Without a flag after them, they cannot be told from the words of a sentence.
_KEY_LIST = re.compile(r"(--api[-_]key(?= ))(?: +[^\s-]\S*){2,20}(?= +--)")
_LABEL_WORDS = ("key", "secret", "passw", "credential", "token")
_BEARER = re.compile(r"(\bBearer |\bAuthorization['\"]?: ?['\"]?Basic )[\w.~+/=-]{6,}")
_URL_LOGIN = re.compile(r"(://)[^/\s@]{1,500}(?=@)")
_KNOWN_FORMS = re.compile(
    r"\b(?:hf_[A-Za-z0-9]{30,}|sk-[\w-]{20,}|gh[pousr]_[A-Za-z0-9]{30,}|ms-[0-9a-f-]{36})"
)
# Replacing a shorter value everywhere would garble the text, and show the value by its gaps.
_SHORTEST = 6


def is_secret(name: str) -> bool:
    """Tell whether an environment variable or flag of this name holds a key, token or password."""
    return bool(_SECRET_NAME.search(name))


def redactor(known: Iterable[str] = ()) -> Callable[[str], str]:
    """Return a function that does `redact` for many texts, such as the lines of a log."""
    values = {*known, *(value for name, value in os.environ.items() if is_secret(name))}
    longest_first = sorted((value for value in values if len(value) >= _SHORTEST), key=len, reverse=True)

    def clean(text: str) -> str:
        for value in longest_first:
            text = text.replace(value, HIDDEN)
        # The search for labels is the slow one, and few texts need it.
        if any(word in text.lower() for word in _LABEL_WORDS):
            text = _LABELLED.sub(_hide_value, _KEY_LIST.sub(rf"\1 {HIDDEN}", text))
        text = _BEARER.sub(rf"\1{HIDDEN}", text)
        text = _URL_LOGIN.sub(rf"\1{HIDDEN}", text)
        return _KNOWN_FORMS.sub(HIDDEN, text)

    return clean


def redact(text: str, known: Iterable[str] = ()) -> str:
    """Return `text` without the `known` values, our environment's secrets, and whatever looks like a key."""
    return redactor(known)(text)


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


def _hide_value(match: re.Match[str]) -> str:
    """Quotes and brackets stay, so that JSON is still JSON."""
    value = match["value"]
    if value[0] == "[":
        return match["label"] + re.sub(r"""(["']).*?\1""", rf"\1{HIDDEN}\1", value)
    quote = value[0] if value[0] in "\"'" else ""
    return f"{match['label']}{quote}{HIDDEN}{quote}"
