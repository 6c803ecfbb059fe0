"""Loading the knowledge base, and wording its findings in the user's language."""

import functools
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import TypeVar

import yaml
from pydantic import ValidationError

from ascend_cli.base.errors import UsageError
from ascend_cli.base.findings import Certainty, Finding, Severity
from ascend_cli.base.folders import config_folder
from ascend_cli.base.names import choose, nearest
from ascend_cli.base.secrets import redact
from ascend_cli.base.text import read_text
from ascend_cli.knowledge.schema import Advice, CodeGroup, KnowledgeFile, Rule, Signature


class Language(str, Enum):
    EN = "en"
    ZH = "zh"


_NAMES = {"en": Language.EN, "zh": Language.ZH, "english": Language.EN, "chinese": Language.ZH}
_ALSO = {"cn": Language.ZH, "中文": Language.ZH}


def choose_language(typed: str | None = None) -> Language:
    """The language that `--lang` names, else the locale's."""
    if typed is not None:
        name = re.split(r"[-_.]", typed)[0]
        return _ALSO.get(name.lower()) or choose(name, _NAMES, "language")
    names = (os.environ.get(variable) for variable in ("LC_ALL", "LC_MESSAGES", "LANG"))
    return Language.ZH if next(filter(None, names), "").lower().startswith("zh") else Language.EN


DATA = Path(__file__).with_name("data")

_MOST_BYTES = 2**20
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_NAME = re.compile(r"\{([a-z_]+)\}")
_OPTIONAL = re.compile(r"\[\[(.*?)\]\]", re.DOTALL)
# Our own files cite vllm-ascend's issues as `#N`, its pull requests as `!N`, and others' as `owner/name#N`.
_REFERENCE = re.compile(r"(?<!\S)([\w.-]+/[\w.-]+)?([#!])([0-9]+)\b")
_UPSTREAM = "vllm-project/vllm-ascend"
_PAGES = {
    "@faq": "docs/source/faqs.md",
    "@install": "docs/source/installation.md",
    "@notes": "docs/source/user_guide/release_notes.md",
    "@versions": "docs/source/community/versioning_policy.md",
}
_PAGES_AT = f"https://github.com/{_UPSTREAM}/blob/182b75ea84ff13ece27b57391331ef8935410aea"

A = TypeVar("A", bound=Advice)


@dataclass(frozen=True)
class Knowledge:
    language: Language
    signatures: Mapping[str, Signature]
    rules: Mapping[str, Rule]
    knock_on: tuple[str, ...]
    code_groups: Mapping[str, CodeGroup]
    advice: Mapping[str, Advice]
    phrases: Mapping[str, tuple[str, str]]

    def phrase(self, name: str, /, **values: object) -> str:
        return _fill(self.phrases[name][self.language is Language.ZH], values)

    def finding(
        self, advice: str | Advice, evidence: str = "", /, severity: Severity | None = None, **values: object
    ) -> Finding:
        if isinstance(advice, str):
            advice = self.advice[advice]
        wording = (advice.zh if self.language is Language.ZH else None) or advice.en
        cause = _fill(wording.cause, values)
        if advice.certainty in (Certainty.INFERRED, Certainty.UNRESOLVED):
            cause = f"{cause} {self.phrase(advice.certainty.value)}".strip()
        return Finding(
            id=advice.id,
            severity=severity or advice.severity,
            title=_fill(wording.title, values),
            evidence=redact(evidence),
            cause=cause,
            fix=_fill(wording.fix, values),
            source=links(advice.source),
            certainty=advice.certainty,
            timeout=advice.timeout,
        )

    def skipped(self, check: str, reason: str, /, **values: object) -> Finding:
        """A check that could not run. `reason` names a phrase."""
        title = self.phrase("not_checked", check=self.check_name(check))
        cause = self.phrase(reason, **values)
        return Finding(f"{check}-not-checked", Severity.SKIPPED, title, "", cause, "", "", Certainty.VERIFIED)

    def check_name(self, check: str) -> str:
        return self.phrase(f"check_{check.replace('-', '_')}")

    def follows_from(self, finding_id: str) -> tuple[str, ...]:
        known = self.advice.get(finding_id) or self.rules.get(finding_id) or self.signatures.get(finding_id)
        return known.explains if known else ()


def load(language: Language, extra: Sequence[Path] = ()) -> Knowledge:
    """`extra` files, then those in the user's `doctor` folder, then ours. The first entry with an id wins."""
    folder = config_folder() / "doctor"
    added = [*extra, *sorted([*folder.glob("*.yaml"), *folder.glob("*.yml")])]
    return _merged(language, [*map(_read, added), *_bundled()])


def bundled(language: Language) -> Knowledge:
    return _merged(language, _bundled())


def links(source: str) -> str:
    def link(match: re.Match[str]) -> str:
        return (
            f"https://github.com/{match[1] or _UPSTREAM}/{'issues' if match[2] == '#' else 'pull'}/{match[3]}"
        )

    words = _REFERENCE.sub(link, source).split(" ")
    return " ".join(f"{_PAGES_AT}/{_PAGES[word]}" if word in _PAGES else word for word in words)


def _merged(language: Language, files: Sequence[KnowledgeFile]) -> Knowledge:
    return Knowledge(
        language,
        signatures=_by_id(entry for file in files for entry in file.signatures),
        rules=_by_id(entry for file in files for entry in file.rules),
        knock_on=tuple(pattern for file in files for pattern in file.knock_on),
        code_groups=_by_id(entry for file in files for entry in file.code_groups),
        advice=_by_id(entry for file in files for entry in file.advice),
        phrases={name: texts for file in reversed(files) for name, texts in file.phrases.items()},
    )


def _by_id(entries: Iterable[A]) -> dict[str, A]:
    found: dict[str, A] = {}
    for entry in entries:
        found.setdefault(entry.id, entry)
    return found


@functools.cache
def _bundled() -> tuple[KnowledgeFile, ...]:
    return tuple(_read(path) for path in sorted(DATA.glob("*.yaml")))


def _read(path: Path) -> KnowledgeFile:
    fix = "The form of a knowledge file is in docs/doctor.md."
    try:
        return KnowledgeFile.model_validate(yaml.load(read_text(path, _MOST_BYTES), _LOADER))
    except yaml.YAMLError as error:
        raise UsageError(f"{path} is not valid YAML: {' '.join(str(error).split())}", fix) from None
    except ValidationError as error:
        first = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
        place = ".".join(map(str, first["loc"])) or "the whole file"
        if first["type"] != "extra_forbidden":
            raise UsageError(f"{path}: {place}: {first['msg']}.", fix) from None
        keys = [
            *KnowledgeFile.model_fields,
            *Signature.model_fields,
            *Rule.model_fields,
            "title",
            "cause",
            "fix",
        ]
        near = nearest(str(first["loc"][-1]), keys)
        raise UsageError(f"{path}: unknown key {place}.", f"Did you mean {near}?" if near else fix) from None


def _fill(template: str, values: Mapping[str, object]) -> str:
    given = {name: redact(str(value)) for name, value in values.items() if value not in (None, "")}
    template = _OPTIONAL.sub(
        lambda part: part[1] if given.keys() >= set(_NAME.findall(part[1])) else "", template
    )
    return _NAME.sub(lambda name: given.get(name[1], name[0]), template).strip()
