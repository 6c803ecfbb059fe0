"""The numeric error codes of CANN and HCCL, each as a signature."""

import csv
import functools
import re
from dataclasses import dataclass

from ascend_cli.diagnosis.knowledge import DATA, Knowledge
from ascend_cli.diagnosis.language import Language
from ascend_cli.diagnosis.patterns import code_pattern
from ascend_cli.diagnosis.schema import Signature

# HCCL's codes are small numbers, told from others only by the words around them.
_HCCL_SPELLINGS = ("HCCL function error...error code is {}", "hcclRet -> {}")
_TORCH_NPU_CLASS = re.compile(r"\bERR(0[0-4])([0-9]{3})\b")


@dataclass(frozen=True)
class Code:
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
def codes() -> tuple[Code, ...]:
    return tuple(Code(int(number), *rest) for number, *rest in _rows("codes.tsv"))


def torch_npu_class(line: str, language: Language) -> str | None:
    """What the `ERRmmccc` in a line stands for: a module of torch_npu, and a kind of error."""
    if not (found := _TORCH_NPU_CLASS.search(line)):
        return None
    words = {row[0]: row[2 if language is Language.ZH else 1] for row in _rows("torch_npu_classes.tsv")}
    return f"{found[0]} ({words[found[1]]}: {words[found[2]]})" if found[2] in words else None


def _rows(name: str) -> list[list[str]]:
    lines = (DATA / name).read_text(encoding="utf-8").splitlines()
    return list(csv.reader((line for line in lines if not line.startswith("#")), delimiter="\t"))
