"""What the text around a failure says of it: a nearby complaint, native code, the caller and the container.

This reads only the two ends of a log, which are the whole of a paste, and only once there is a failure.
"""

import re
from collections.abc import Iterator
from dataclasses import replace

from ascend_cli.base.findings import Certainty
from ascend_cli.knowledge.load import Knowledge
from ascend_cli.logs.launches import LoggedLaunch
from ascend_cli.logs.lines import TROUBLE, is_mild, is_request, message
from ascend_cli.logs.matching import TORCH_NPU_CLASS
from ascend_cli.logs.raise_sites import raise_site
from ascend_cli.logs.scan import Hit, Scan
from ascend_cli.logs.tracebacks import Traceback

SHORT_PASTE = 40
_LONGEST_PASTE = 160
COMMAND = re.compile(
    r"export |echo |--|#|[A-Z_]+=|(?:[\w ]+: )?(?:python[\d.]*|vllm|bash|docker|curl) [^:]* --"
)
ONLY_ANNOUNCES = re.compile(
    r"WorkerProc|EngineCore (?:failed|encountered)|Exception in worker|During handling|above exception"
    r"|Traceback \(most|ERR99999|ERR00100|AsyncLLM output_handler"
)
# These are the processor's flags in a report of the environment, and an object that was printed.
_NO_MESSAGE = re.compile(r"Vulnerability |Flags: |<class ")
_LINES_ABOVE = 2
_FRAME = re.compile(r"""File ["“']""")
_SOURCE = re.compile(r"assert |(?:return |[a-z_][\w.,:\[\] ]* = )?[a-z_][\w.]*[(\[]")
_NATIVE = re.compile(
    r"\b(\w+)\.(?:cc|cpp)\b|\blib(\w+)\.so\b|^(?:frame )?#\d+.*?\b(\w+::[\w:]+)|@ +0x\w+ +([\w:]+)"
)
_TRAINERS = (
    r"verl|(?:ms-)?swift(?=/|==|:| rlhf| rollout)|trl|areal|openrlhf|mindspeed[-_]rl|slime|rlinf|llamafactory"
)
_OTHERS = r"gpustack|xinference|mineru|paddlex|vllm[-_]omni|lmcache|opencompass|lm[-_]eval|evalscope|kserve"
_PROGRAM = re.compile(rf"(?i)(?<![a-z])(?:(?P<trainer>{_TRAINERS})|{_OTHERS})(?![a-z]|\d\.)")
_TRAINING = re.compile(r"\((?:WorkerDict|TaskRunner) pid|external_launcher|grad_norm")
_VLLM = re.compile(r"(?i)\bvllm(?: API server)?(?: version)?[=: ]*v?(0\.\d+\.\d+)\b(?![.\w]*dev)")
_MODEL_NAME = re.compile(
    r"(?i)\b(?:qwen[\d._]+|qwq|deepseek(?!-ai)|glm|kimi|minimax|gemma|internvl[\d._]*|bge)-[\w.-]{1,80}"
)
# So many flags on a line that ends by itself are the whole launch, although its command was not pasted.
_ALL_FLAGS = re.compile(r"(?m)^(?=.*--tensor.parallel)(?!.*(?:\.\.\.|\\$))(?:(?:(?! --).)* --){5}")
_MAPPED = re.compile(r"(?:--device[ =]|- )/dev/davinci(\d+)")
_VISIBLE = re.compile(r"""ASCEND_RT_VISIBLE_DEVICES[=:] ?["']?(\d{1,3}(?:,\d{1,3})*)""")


def last_rows(scan: Scan) -> list[Hit]:
    rows = scan.tail.removesuffix(b"\n").split(b"\n")
    return [Hit(number, row) for number, row in enumerate(rows, scan.lines - len(rows) + 1) if row.strip()]


def is_paste(scan: Scan) -> bool:
    """Whether the text is a few lines of output, with or without the commands that led to them."""
    if scan.lines > _LONGEST_PASTE:
        return False
    return sum(not COMMAND.match(row.text) for row in last_rows(scan)) <= SHORT_PASTE


def telling_rows(scan: Scan, knowledge: Knowledge) -> Iterator[Hit]:
    """The rows of a paste whose words tell a cause, and then those that the engine's code raises."""
    yield from rows_of_a_kind(scan, knowledge, True)
    yield from (hit for hit, text in _loose_rows(scan, knowledge) if raise_site(text))


def rows_of_a_kind(scan: Scan, knowledge: Knowledge, tells_a_cause: bool) -> Iterator[Hit]:
    kinds = (kind for kind in knowledge.exceptions.values() if kind.reads_message_only)
    errors = [kind.error for kind in kinds if (kind.certainty is not Certainty.UNRESOLVED) == tells_a_cause]
    for hit, text in _loose_rows(scan, knowledge):
        if any(error and error.search(text) for error in errors):
            yield hit


def _loose_rows(scan: Scan, knowledge: Knowledge) -> Iterator[tuple[Hit, str]]:
    """The rows of a paste that may be an error's words, and that no signature or traceback has taken."""
    known = {hit.line for _, hit in scan.hits(p for s in knowledge.signatures.values() for p in s.match)}
    for hit in last_rows(scan) if is_paste(scan) else ():
        text = message(hit.text)
        in_a_stack = any(t.frames and t.start <= hit.line <= t.line for t in scan.tracebacks)
        is_other = COMMAND.match(text) or _NO_MESSAGE.match(text) or is_request(hit.text) or is_mild(hit.text)
        if not (in_a_stack or is_other or hit.line in known):
            yield hit, text


def complaint_near(traceback: Traceback, scan: Scan) -> str:
    """A traceback that lacks its error often stands near a line that tells what went wrong."""
    start = traceback.start or traceback.line
    reach = SHORT_PASTE if is_paste(scan) and not scan.report else _LINES_ABOVE
    rows = last_rows(scan)
    above = [row for row in reversed(rows) if 0 < start - row.line <= reach]
    below = [row for row in rows if row.line > max(traceback.end, start) and reach > _LINES_ABOVE]
    # A line that a signature knows has been judged already, and may be harmless.
    known = {hit.line for _, hit in scan.hits(scan.seen.keys() - set(TORCH_NPU_CLASS))}
    for row in (*above, *below):
        text = message(row.text)
        is_in_a_stack = any(t.frames and t.start <= row.line <= t.end for t in scan.tracebacks)
        if is_in_a_stack or is_mild(row.text) or is_request(row.text) or COMMAND.match(text):
            continue
        is_news = not (
            ONLY_ANNOUNCES.search(text) or Traceback(0, message=text).is_echo or _FRAME.match(text)
        )
        if is_news and TROUBLE.search(text) and row.line not in known:
            return text
    return ""


def source_above(line: int, scan: Scan) -> str:
    """The line of source that a paste kept of an exception's last frame."""
    texts = (message(row.text) for row in reversed(last_rows(scan)) if 0 < line - row.line <= _LINES_ABOVE)
    return next((text for text in texts if _SOURCE.match(text)), "")


def native_names(line: int, scan: Scan) -> Iterator[str]:
    """The C++ files, libraries and functions in the errors and native frames around the line."""
    for row in last_rows(scan):
        if abs(row.line - line) <= SHORT_PASTE and not (is_mild(row.text) or COMMAND.match(row.text)):
            yield from ("".join(names) for names in _NATIVE.findall(message(row.text)))


def with_its_setting(launch: LoggedLaunch, traceback: Traceback, scan: Scan) -> LoggedLaunch:
    """Add the calling program, a version in an image's tag, a model's name and impossible device numbers."""
    text = (scan.head + b"\n" + scan.tail).decode(errors="replace")
    packages = " ".join(f"{frame.package}/" for frame in traceback.frames)
    # A list of packages names programs that were not run.
    found = _PROGRAM.search(packages) or (_PROGRAM.search(text) if not scan.report else None)
    is_trainer = bool(found and found["trainer"]) or bool(_TRAINING.search(text))
    mapped, visible = set(_MAPPED.findall(text)), _VISIBLE.search(text)
    is_beyond = mapped and visible and max(map(int, visible[1].split(","))) >= len(mapped)
    signs = {"caller": found, "trainer": is_trainer, "unmapped": is_beyond and "privileged" not in text}
    signs["all-flags"] = _ALL_FLAGS.search(text) and "specul" not in text
    mentions = " ".join([launch.mentions, *(name for name, holds in signs.items() if holds)]).strip()
    # A text that names several versions compares them.
    versions = set(_VLLM.findall(text))
    vllm = launch.vllm or (versions.pop() if len(versions) == 1 and not scan.report else "")
    # A folder such as /model says nothing, but the served name or a mount often does.
    models = set(_MODEL_NAME.findall(text)) if is_paste(scan) else set()
    clues = (*launch.model_clues, *(models if len({name.lower() for name in models}) == 1 else ()))
    return replace(launch, mentions=mentions, program=found[0] if found else "", vllm=vllm, model_clues=clues)
