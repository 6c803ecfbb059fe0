"""A Markdown report in the shape of vllm-ascend's bug form, fit to be posted in public."""

import re
from collections.abc import Callable, Sequence
from html import escape

from ascend_cli import __version__
from ascend_cli.report.document import Block, Bullets, Code, Document, Facts, Paragraph, Table

# GitHub takes 65,536 characters in an issue.
_LONGEST = 60_000
_SPECIAL = re.compile(r"[\\`*\[\]<>|&~$]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])|^[#+=-]|(?<=^\d)\.(?= )")
# These would notify a person, or link to another issue.
_MENTION = re.compile(r"(?<!\w)([@#])(?=\w)")


def render_bug_report(title: str, document: Document, environment: str, scrub: Callable[[str], str]) -> str:
    """Every string passes through `scrub`, a `privacy.Scrubber`. Long code keeps its start and its end."""
    longest_code = 12_000
    while True:
        writer = _Writer(scrub, longest_code)
        parts = [
            f"# [Bug]: {writer.words(title)}",
            "### Your current environment",
            writer.block(Code(environment, title="Versions and npu-smi")),
            "### 🐛 Describe the bug",
            writer.words(document.summary),
            writer.words(document.caveat),
        ]
        for section in document.sections:
            if blocks := [text for block in section.blocks if (text := writer.block(block))]:
                parts += [f"#### {writer.words(section.title)}", *blocks]
        parts.append(
            f"Written by `ascend {document.command}` {__version__}. The launch shows only values that are"
            " known to be harmless, and the secrets that ascend knew of are removed. In logs and messages,"
            " other keys, hosts, paths and prompts were looked for by pattern, which can miss some. Read it"
            " before you post it."
        )
        report = "\n\n".join(part for part in parts if part) + "\n"
        if len(report) <= _LONGEST or longest_code < 500:
            return report
        longest_code //= 2


class _Writer:
    def __init__(self, scrub: Callable[[str], str], longest_code: int) -> None:
        self._scrub, self._longest_code = scrub, longest_code

    def words(self, text: str) -> str:
        escaped = _SPECIAL.sub(r"\\\g<0>", " ".join(self._scrub(text).split()))
        return _MENTION.sub(r"\1&#8203;", escaped)

    def block(self, block: Block) -> str:
        if isinstance(block, Paragraph):
            return self.words(block.text)
        if isinstance(block, Bullets):
            return "\n".join(f"- {self.words(item)}" for item in block.items)
        if isinstance(block, Facts):
            return "\n".join(
                f"- **{self.words(name)}:** {self.words(value)}" for name, value in block.pairs.items()
            )
        if isinstance(block, Table):
            rule = (
                "|"
                + "|".join("--:" if n in block.numbers else "---" for n in range(len(block.headers)))
                + "|"
            )
            return "\n".join([self._row(block.headers), rule, *map(self._row, block.rows)])
        return self._code(block) if isinstance(block, Code) else ""

    def _row(self, cells: Sequence[str]) -> str:
        return "| " + " | ".join(map(self.words, cells)) + " |"

    def _code(self, block: Code) -> str:
        text, half = self._scrub(block.text).strip("\n"), self._longest_code // 2
        if len(text) > self._longest_code:
            text = f"{text[:half]}\n[... cut ...]\n{text[-half:]}"
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
        fenced = f"{fence}{block.language}\n{text}\n{fence}"
        if not block.title:
            return fenced
        title = escape(" ".join(self._scrub(block.title).split()))
        return f"<details>\n<summary>{title}</summary>\n\n{fenced}\n\n</details>"
