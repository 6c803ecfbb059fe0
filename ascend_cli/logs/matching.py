"""Which signatures a scanned log satisfies. Each error code of CANN and HCCL is a signature too."""

import csv
import functools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import IntEnum

from packaging.version import Version

from ascend_cli.base.findings import Certainty, Severity
from ascend_cli.hardware.families import Family
from ascend_cli.knowledge.load import Knowledge, Language
from ascend_cli.knowledge.patterns import code_pattern
from ascend_cli.knowledge.schema import Role, Signature
from ascend_cli.knowledge.snapshot import DATA
from ascend_cli.logs.lines import is_mild
from ascend_cli.logs.scan import Hit, Scan, Scanner, values_in

# HCCL's codes are small numbers, told from others only by the words around them.
_HCCL_SPELLINGS = ("HCCL function error...error code is {}", "hcclRet -> {}")
_TORCH_NPU_CLASS = re.compile(r"\bERR(0[0-4])([0-9]{3})\b")
NEAR = 200
STARTED = ("Application startup complete", "Uvicorn running on")
MODEL = ("with config: model='{model:[^']+}'", "'model_tag': '{model:[^']+}'")
OPERATOR = ("current working operator name is {operator}", "fault kernel_name={operator:[A-Za-z0-9]+}")
KERNEL = ("fault kernel_name={kernel:[A-Za-z0-9_]+}", "kernel info ext={kernel:[A-Za-z0-9_]+}")
REFUSING = (
    "OpName:[{kernel:[A-Za-z0-9_]+}",
    "Optype [{kernel:[A-Za-z0-9_]+}",
    "kernelName={kernel:[A-Za-z0-9_]+}",
    "Execute {kernel:aclnn[A-Za-z0-9_]+} failed",
)
TORCH_NPU_CLASS = (" ERR0{number:[0-9]+} ",)


@dataclass(frozen=True)
class ErrorCode:
    number: int
    group: str
    en: str
    zh: str

    @property
    def patterns(self) -> tuple[str, ...]:
        if self.group == "hccl":
            return tuple(spelling.format(self.number) for spelling in _HCCL_SPELLINGS)
        return (code_pattern(self.number),)

    def meaning(self, language: Language) -> str:
        return self.zh if language is Language.ZH else self.en

    def signature(self, knowledge: Knowledge) -> Signature:
        group = knowledge.code_groups[self.group]
        name = f"{'hccl' if self.group == 'hccl' else 'cann'}-error-{self.number}"
        return Signature.model_validate({**group.model_dump(), "id": name, "match": self.patterns})


@functools.cache
def codes() -> tuple[ErrorCode, ...]:
    return tuple(ErrorCode(int(number), *rest) for number, *rest in _rows("codes.tsv"))


def torch_npu_class(line: str, language: Language) -> str | None:
    """What the `ERRmmccc` in a line stands for: a module of torch_npu, and a kind of error."""
    if not (found := _TORCH_NPU_CLASS.search(line)):
        return None
    words = {row[0]: row[2 if language is Language.ZH else 1] for row in _rows("torch_npu_classes.tsv")}
    return f"{found[0]} ({words[found[1]]}: {words[found[2]]})" if found[2] in words else None


def _rows(name: str) -> list[list[str]]:
    lines = (DATA / name).read_text(encoding="utf-8").splitlines()
    return list(csv.reader((line for line in lines if not line.startswith("#")), delimiter="\t"))


class Claim(IntEnum):
    """A match's claim to be the root cause. A lower value is a better claim."""

    FAULT = 0
    WAITING = 1
    HINT = 2
    VAGUE = 3
    NONE = 4


_CLAIMS = {Role.FAULT: Claim.FAULT, Role.WAITING: Claim.WAITING, Role.VAGUE: Claim.VAGUE}


@dataclass
class Match:
    signature: Signature
    scan: Scan
    hits: list[Hit]
    """The line that matched, then those that back it."""
    count: int
    claim: Claim
    severity: Severity
    values: Mapping[str, object]
    explains: tuple[str, ...] = ()
    """The ids of the signatures whose matches follow from this one."""
    bare_code: bool = False
    folded: list["Match"] = field(default_factory=list)

    @property
    def line(self) -> int:
        return self.hits[0].line

    @property
    def only_warns(self) -> bool:
        return all(is_mild(hit.text) for hit in self.hits)

    def is_near(self, other: "Match", lines: int) -> bool:
        return self.scan is other.scan and abs(self.line - other.line) <= lines


def scanner_for(knowledge: Knowledge) -> Scanner:
    harmless = [s for s in knowledge.signatures.values() if s.role is Role.HARMLESS]
    others = [s for s in knowledge.signatures.values() if s.role is not Role.HARMLESS]
    # A signature with conditions may not hold, and then its line must still count as an error.
    sure = [s for s in others if not (s.near or s.anywhere or s.unless or s.families or s.releases)]
    return Scanner(
        errors=[
            *(pattern for signature in sure for pattern in (*signature.match, *signature.hints)),
            *(pattern for code in codes() for pattern in code.patterns),
            *knowledge.knock_on,
            *TORCH_NPU_CLASS,
        ],
        harmless=[pattern for signature in harmless for pattern in signature.match],
        context=[
            *(p for s in (*others, *harmless) for p in s.patterns),
            *STARTED,
            *MODEL,
            *OPERATOR,
            *KERNEL,
            *REFUSING,
        ],
    )


def matches(
    scan: Scan, knowledge: Knowledge, family: Family | None, release: Version | None
) -> Iterator[Match]:
    """Match the signatures in their order, which puts specific ones first, and then the other error codes."""
    covered: set[str] = set()
    for signature in knowledge.signatures.values():
        if signature.applies(family, release) and (match := _match(signature, scan)):
            covered.update(signature.match, signature.near)
            match.explains = knowledge.follows_from(signature.id)
            yield match
    for code in codes():
        seen = scan.seen.keys() & set(code.patterns)
        if seen - covered and (match := _match(code.signature(knowledge), scan)):
            match.values = {"code": code.number, "meaning": code.meaning(knowledge.language)}
            match.explains = match.signature.explains
            match.bare_code = True
            yield match


def started_after(scan: Scan, line: int) -> bool:
    return any(hit.line > line for _, hit in scan.hits(STARTED))


def nearest(scan: Scan, patterns: tuple[str, ...], line: int) -> tuple[str, Hit] | None:
    close = [pair for pair in scan.hits(patterns) if abs(pair[1].line - line) <= NEAR]
    return min(close, key=lambda pair: abs(pair[1].line - line), default=None)


def _match(signature: Signature, scan: Scan) -> Match | None:
    own = scan.hits(signature.match)
    patterns = signature.match if own else signature.hints
    candidates = own or scan.hits(patterns)
    count = max((scan.seen[pattern].count for pattern in patterns if pattern in scan.seen), default=0)
    anywhere = scan.hits(signature.anywhere)[:1]
    if count < signature.at_least or (signature.anywhere and not anywhere):
        return None
    for pattern, hit in candidates:
        if signature.not_in_warnings and is_mild(hit.text):
            continue
        near = nearest(scan, signature.near, hit.line)
        if (signature.near and not near) or nearest(scan, signature.unless, hit.line):
            continue
        further = (*signature.match, *signature.hints, *signature.details)
        others = (nearest(scan, (other,), hit.line) for other in further)
        backing = [(pattern, hit), *filter(None, (near, *others)), *anywhere]
        severity = Severity.INFO if signature.role is Role.HARMLESS else signature.severity
        if signature.survivable and started_after(scan, candidates[-1][1].line):
            severity = Severity.WARNING
        claim = _CLAIMS[signature.role] if severity is Severity.ERROR else Claim.NONE
        if not own and signature.certainty in (Certainty.VERIFIED, Certainty.STATED):
            signature = signature.model_copy(update={"certainty": Certainty.INFERRED})
        return Match(
            signature,
            scan,
            list(dict.fromkeys(hit for _, hit in backing)),
            count,
            claim if own else max(claim, Claim.HINT),
            severity,
            {name: value for pair in reversed(backing) for name, value in values_in(*pair).items()},
        )
    return None
