"""The result of a self-test, in forms that are safe to send: they hold no log, and errors are scrubbed."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from ascend_cli.base.output import counted
from ascend_cli.ops.self_test import SelfTest, TestedAssumption
from ascend_cli.report.document import Bullets, Document, Facts, Section, Tone
from ascend_cli.report.files import write_results
from ascend_cli.report.privacy import Scrubber
from ascend_runtime.self_test.observation import Standing

VERSION = 1
_LONGEST_DETAIL = 600
_TONES = {Standing.BROKEN: Tone.BAD, Standing.UNCLEAR: Tone.UNSURE, Standing.HELD: Tone.GOOD}
_VIRTUAL = "This ran on ascend's virtual NPU, and says nothing about a real one."


def scrubbed(result: SelfTest) -> SelfTest:
    """Details quote the libraries' errors, which may name paths and hosts."""
    scrub = Scrubber()
    tested = [
        replace(one, detail=" ".join(scrub(one.detail).split())[:_LONGEST_DETAIL]) for one in result.tested
    ]
    return replace(result, tested=tested)


def as_json(result: SelfTest) -> dict[str, Any]:
    return {
        "kind": "self-test",
        "version": VERSION,
        "verdict": result.standing.value,
        "soc": result.target.soc.name,
        "virtual": result.target.virtual,
        "environment": dict(result.facts),
        "assumptions": [
            {
                "id": one.assumption.id,
                "statement": one.assumption.statement,
                "outcome": one.standing.value,
                "detail": one.detail,
                "seconds": round(one.seconds, 1),
            }
            for one in result.tested
        ],
    }


def as_document(result: SelfTest) -> Document:
    present = [standing for standing in _TONES if result.count(standing)]
    counts = ", ".join(f"{result.count(standing)} {_words(standing)}" for standing in reversed(present))
    sections = [
        Section(
            _words(standing).capitalize(),
            [Bullets([_line(one) for one in result.tested if one.standing is standing])],
        )
        for standing in present
    ]
    return Document(
        "doctor --self-test",
        _words(result.standing),
        _TONES[result.standing],
        f"{counted(len(result.tested), 'assumption')} about the {result.target.chip_name}: {counts}.",
        [*sections, Section("Environment", [Facts(result.facts)])],
        _VIRTUAL if result.target.virtual else "",
    )


def write_report(result: SelfTest, folder: Path) -> None:
    write_results(folder, as_json(result), as_document(result))


def _words(standing: Standing) -> str:
    return standing.value.replace("_", " ")


def _line(one: TestedAssumption) -> str:
    line = f"{one.assumption.id}: {one.assumption.statement}\n{one.detail}"
    return f"{line}\n{one.assumption.otherwise}" if one.standing is Standing.BROKEN else line
