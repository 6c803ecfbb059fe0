"""Reading the tracebacks in a log: Python's, those of native crashes, and dumps of stacks.

Processes write into one log at once, so each has its own open traceback. Nothing depends on indentation or on
a traceback's first and last lines, since pastes lose them.
"""

import re
from collections import Counter, deque
from dataclasses import dataclass, field, replace

from ascend_cli.logs.lines import NATIVE_CRASH, split_origin

_KEPT = 64
_KEPT_ALIKE = 4
_MOST_PROCESSES = 256
_MOST_FRAMES = 160
_MOST_MESSAGE_LINES = 12
_LONGEST_CHAIN = 8
_LONGEST_TEXT = 1500
# A traceback that has been silent for this many lines was cut.
_LONGEST_PAUSE = 2000

_FRAME = re.compile(r"""File ?["“”']([^"“”']{1,400})["“”'][,，] ?line -?\d+(?:[,，]? ?in (\S+))?""")
# pytest, Rich, IPython and people write a frame in these ways.
_OTHER_FRAME = re.compile(r"(?:│ |File )?(\S*/\S+\.py):\d+(?:[:,]? in (?:\w+\.)*([\w<>]+)|:$)")
# A paste may end or begin in the middle of a frame, whose path still tells the engine's part.
_CUT_FRAME = re.compile(r'File "(\S*/(?:vllm_ascend|vllm/(?!vllm)\w+)/\w[\w/.]+)(?:",?(?: l\w*)?)?()$')
_HEADLESS_FRAME = re.compile(r'([\w./-]{1,400}\.py)", line \d+, in (\S+)')
_SHORT_FRAME = re.compile(r"(?:at|in|->|→) (\S+\.py):\d+(?:,? (?:in )?\(?(?:\w+\.)*([\w<>]+))?")
_SPY_PROCESS = re.compile(r"Process (\d+): (\S{1,60})")
_SPY_FRAME = re.compile(r"(\S+) \((\S+\.py):\d+\)$")
_THREAD = re.compile(r"(?:Current thread|Thread|Stack) .{0,80}(?:most recent call first|\((?:active|idle))")
_TYPE = r"(?:[a-z_]\w*\.){0,8}_?(?:[A-Z]\w{0,60})?(?:Error|Exception|Interrupt|Exit|Traceback)(?:\(\w+\))?"
_RAISED = re.compile(rf"(?:^|(?<=[)\]:|>-] )|(?<=[：`]))({_TYPE})(?:[:：] ?(.*)|$)")
# Once frames have been seen, any name of a class ends them.
_ANY_TYPE = re.compile(
    r"((?:[a-z_]\w*\.){1,8}[A-Z]\w*[a-z]\w*|StopIteration|[A-Z]\w+(?=: [A-Za-z]+ ))(?:: (.*)|$)"
)
_STATEMENT = re.compile(r"(?:^|\s)(?:raise|except|assert|class|import) ")
_CUT = re.compile(r"^raise ([A-Z]\w+)|^assert ")
_CHAINED = re.compile(r"The above exception was the direct|During handling of the above exception")
_MARKS = re.compile(r'[\s~^"]*|\.\.\.<\d+ lines>\.\.\.|\[Previous line repeated.*')
_OTHER_TEXT = re.compile(
    r"```|#|\$ |export |\w+ = LLM\(|from \S+ import |import \w+$|</?\w+>|.*(?:vllm serve|(?:^| )--[a-z]+-)"
)
_FLATTENED = re.compile(rf'\\n|(?<=\s)(?=File "[^"]+", line |Traceback \(most|{_TYPE}: )')
_INSTALLED = re.compile(r".*/(?:site|dist)-packages/|.*/(?=transformers_modules/)|.*/(?=python3\.\d+/)")
# Programs that use vLLM keep their code for it in a folder of that name.
_CHECKED_OUT = re.compile(
    r".*/(?=(?:vllm_ascend|vllm_omni|torch_npu|verl|swift|trl|areal|mindspeed|megatron|lmcache\w*|xinference)/"
    r"|(?<!/integration/)(?<!/utils/)(?<!/third_party/)(?<!/model/llm/)vllm/)"
)
_OF_ONE_LINE = ("KeyError", "IndexError", "AttributeError", "NameError")
_AT_EXIT = ("_exit_function", "_run_finalizers", "_exitfunc", "__del__")
_ENGINE = ("vllm", "vllm_ascend")
_QUOTES_ANOTHER = re.compile(
    r"Worker failed with error '(.*?)(?:', please check|$)|method failed: (.*)", re.DOTALL
)
_ECHO = re.compile(
    r"EngineDeadError|MQEngineDeadError|RayTaskError|RemoteTraceback|ActorDiedError|ChildFailedError"
    r"|CancelledError|BrokenPipeError|KeyboardInterrupt|SystemExit|GeneratorExit|Worker failed with error"
    r"|Engine core initialization failed|Engine process failed to start|WorkerProc initialization failed"
    r"|died unexpectedly|RuntimeError: cancelled|Connection (?:closed|reset) by peer|Executor failed"
    r"|^EOFError|ExceptionGroup|EngineGenerateError|Event loop is closed|Call to \w+ method failed"
    r"|Server exited unexpectedly|died with exit code|response already started"
    r"|Error raised in subprocess|CalledProcessError.*models\.registry|failed to be inspected"
)
# Code catches these in order to raise something that says more.
_LOOKUP = re.compile(r"KeyError|AttributeError|StopIteration|Empty|Again|TimeoutError|StopAsyncIteration")


@dataclass(frozen=True)
class StackFrame:
    module: str
    """The file's path from its package on, such as `vllm_ascend/ops/gdn.py`."""
    function: str
    source: str = ""

    @property
    def package(self) -> str:
        return self.module.partition("/")[0]

    @property
    def in_engine(self) -> bool:
        return self.package in _ENGINE

    def __str__(self) -> str:
        return f"{self.module}:{self.function}".rstrip(":")


@dataclass
class Traceback:
    line: int
    """The line of the exception, or the last line where that is missing."""
    start: int = 0
    end: int = 0
    process: str = ""
    logger: str = ""
    """The source file that logged it."""
    frames: list[StackFrame] = field(default_factory=list)
    """The outermost frame comes first."""
    exception: str = ""
    message: str = ""
    is_dump: bool = False
    """Whether it shows where a thread stood, and not where an exception was raised."""
    is_cut: bool = False
    """Whether frames may be missing between its last one and its exception."""
    is_main: bool = False
    """Whether a dump marks its thread as the main or the current one."""
    is_ignored: bool = False
    """Whether it was only printed: Python does so in `__del__`, and vLLM for an optional package."""
    earlier: "Traceback | None" = None
    """The exception that was being handled when this one was raised."""

    @property
    def error(self) -> str:
        return ": ".join(filter(None, (self.exception, self.message)))

    @property
    def is_echo(self) -> bool:
        """Whether it only reports that something else has failed."""
        return bool(_ECHO.search(self.error.partition("\n")[0]))

    @property
    def is_at_exit(self) -> bool:
        """Whether it came while a process ended, which a failure before it has usually caused."""
        return any(frame.function in _AT_EXIT for frame in self.frames)

    @property
    def engine_frames(self) -> list[StackFrame]:
        return [frame for frame in self.frames if frame.in_engine]

    @property
    def is_deliberate(self) -> bool:
        """Whether the code checked for this and explained it. Pydantic's validators leave no frame."""
        source = self.frames[-1].source if self.frames else ""
        raises = bool(re.search(r"(?:^|\s)raise [A-Z]", source)) or "ValidationError" in self.exception
        return bool(self.message) and (raises or self.exception == "AssertionError")

    def chain(self) -> list["Traceback"]:
        """The exceptions that led to this one, earliest first, and then itself."""
        return [*(self.earlier.chain() if self.earlier else ()), self]

    def root(self) -> "Traceback":
        """The exception of the chain that tells the cause, with the whole stack above it."""
        chain = self.chain()
        real = [link for link in chain if not link.is_echo]
        if not real:
            quoted = _QUOTES_ANOTHER.search(self.message)
            said = (quoted[1] or quoted[2]) if quoted else ""
            return replace(self, exception="", message=said, frames=[], earlier=None) if said else self
        explained = len(real) > 1 and _LOOKUP.search(real[0].exception) and real[1].is_deliberate
        root = real[1] if explained else real[0]
        frames = root.frames
        # An exception's frames begin where it was caught. The next one's stack shows the way there.
        for later in chain[[id(link) for link in chain].index(id(root)) + 1 :]:
            places = list(map(str, later.frames))
            if frames and str(frames[0]) in places:
                frames = [*later.frames[: places.index(str(frames[0]))], *frames]
        return replace(root, frames=frames, earlier=None)


def module_of(path: str) -> str:
    path = "/" + path.replace("\\", "/")
    found = _INSTALLED.match(path) or _CHECKED_OUT.match(path)
    return path[found.end() :] if found else path.rpartition("/")[2]


@dataclass
class _Open:
    """A traceback that may still grow."""

    traceback: Traceback
    innermost_first: bool = False
    awaits_source: bool = False
    chains: bool = False
    takes_frames: bool = False
    """Whether frames may follow the message, as they do after a crash and in the compiler's errors."""
    message_lines: int = 0
    crash: Traceback | None = None
    """The native crash whose threads are being listed."""

    @property
    def is_raised(self) -> bool:
        return bool(self.traceback.exception)


class TracebackReader:
    """This takes a log's lines in order, and keeps a bounded number of its first and last tracebacks."""

    def __init__(self) -> None:
        self._open: dict[str, _Open] = {}
        self._first: list[Traceback] = []
        self._last: deque[Traceback] = deque(maxlen=_KEPT)
        self._alike: Counter[tuple[str, str]] = Counter()
        self._dumped = ""
        self._ignoring: str | None = None

    def read(self, number: int, line: str) -> None:
        origin, text = split_origin(line)
        if origin.is_mild:
            return
        # JSON, a chat window or a table's cell may have put a whole traceback on one line.
        flattened = text.count('File "') > 1 or ('File "' in text and "\\n" in text)
        for part in _FLATTENED.split(text.replace('\\"', '"')) if flattened else [text]:
            self._read(number, origin.process, origin.logger, part.strip().lstrip("|+ ")[:_LONGEST_TEXT])

    def finish(self) -> list[Traceback]:
        for process in list(self._open):
            self._close(process)
        return sorted([*self._first, *self._last], key=lambda traceback: traceback.line)

    def _read(self, number: int, process: str, logger: str, text: str) -> None:
        if _MARKS.fullmatch(text):
            return
        now = self._open.get(process)
        if now and number - now.traceback.end > _LONGEST_PAUSE:
            self._close(process)
            now = None

        def begin() -> _Open:
            return self._begin(Traceback(number, number, number, process, logger))

        if text.startswith("Exception ignored ") or text.endswith("was found but failed to import"):
            self._ignoring = process
            return
        if found := _SPY_PROCESS.match(text):
            self._dumped = f"{found[2]} (pid {found[1]})"
            return
        if "Traceback (most recent call last)" in text:
            now = begin()
            if self._ignoring == process:
                now.traceback.is_ignored, self._ignoring = True, None
        elif _THREAD.search(text):
            crash = now.crash if now else None
            now = begin()
            now.innermost_first = now.traceback.is_dump = True
            now.traceback.process = process or self._dumped
            now.traceback.is_main = "MainThread" in text or "Current thread" in text
            now.crash = crash
            # faulthandler lists the thread that crashed among the others, so the two share their frames.
            if crash and "Current thread" in text:
                now.traceback.frames = crash.frames
        elif found := _frame_in(text):
            if now is None or (now.is_raised and not now.takes_frames):
                now = begin()
            source = text[found.end() :].strip() if found[2] and found.re is _FRAME else ""
            # Markdown shows `__init__` in bold, and a copy of that has stars.
            _add_frame(now, StackFrame(module_of(found[1]), (found[2] or "").replace("**", "__"), source))
        elif found := _SHORT_FRAME.match(text):
            now = now or begin()
            # Frames that follow their error go outwards, as in Java.
            now.innermost_first = now.innermost_first or (now.is_raised and not now.traceback.frames)
            _add_frame(now, StackFrame(module_of(found[1]), found[2] or ""))
            now.awaits_source = False
        elif now and now.traceback.is_dump and (found := _SPY_FRAME.search(text)):
            _add_frame(now, StackFrame(module_of(found[2]), found[1].rpartition(".")[2]))
        elif now and _CHAINED.search(text):
            now.chains = True
        elif now and now.is_raised and text.startswith(("from user code", "Original traceback")):
            now.takes_frames = True
        elif now and text.startswith("what():") and now.is_raised:
            now.traceback.message = text.removeprefix("what():").strip()
        elif NATIVE_CRASH.search(text) and not _RAISED.match(text):
            now = begin()
            now.innermost_first = now.takes_frames = True
            now.traceback.exception, now.crash = text, now.traceback
        elif raised := _exception_in(text, now):
            if now and now.is_raised and now.traceback.message.endswith(":") and not now.message_lines:
                now.traceback.message += f" {text}"
            else:
                now = now if now and not now.is_raised and not now.traceback.is_dump else begin()
                now.traceback.exception, now.traceback.message = raised[1], raised[2] or ""
                now.traceback.line, now.awaits_source = number, False
                # Python writes no colon for an exception without a message.
                is_whole = raised[2] is None or raised[1] in _OF_ONE_LINE
                now.message_lines = _MOST_MESSAGE_LINES if is_whole else 0
        elif now is None or not _continues(now, logger, text):
            return
        now.traceback.end = number
        if not now.is_raised:
            now.traceback.line = number

    def _begin(self, traceback: Traceback) -> _Open:
        before = self._open.get(traceback.process)
        if before and before.chains and len(before.traceback.chain()) < _LONGEST_CHAIN:
            traceback.earlier = self._open.pop(traceback.process).traceback
        elif before:
            self._close(traceback.process)
        elif len(self._open) >= _MOST_PROCESSES:
            self._close(next(iter(self._open)))
        self._open[traceback.process] = _Open(traceback)
        return self._open[traceback.process]

    def _close(self, process: str) -> None:
        traceback = self._open.pop(process).traceback
        if not (traceback.frames or traceback.exception):
            if traceback.earlier is None:
                return
            traceback = traceback.earlier
        # A paste often ends just before the exception, which the last line of source still names.
        if not (traceback.exception or traceback.is_dump) and (
            cut := _CUT.search(traceback.frames[-1].source)
        ):
            traceback.exception = cut[1] or "AssertionError"
        kind = (traceback.exception, str(traceback.frames[-1]) if traceback.frames else "")
        if len(self._first) < _KEPT and self._alike[kind] < _KEPT_ALIKE:
            self._alike[kind] += 1
            self._first.append(traceback)
        else:
            self._last.append(traceback)


def _frame_in(text: str) -> re.Match[str] | None:
    return (
        _FRAME.search(text)
        or _OTHER_FRAME.match(text)
        or _CUT_FRAME.match(text)
        or _HEADLESS_FRAME.match(text)
    )


def _add_frame(now: _Open, frame: StackFrame) -> None:
    frames = now.traceback.frames
    if now.innermost_first:
        if len(frames) < _MOST_FRAMES:
            frames.insert(0, frame)
        return
    if len(frames) >= _MOST_FRAMES:
        del frames[_MOST_FRAMES // 4]
    frames.append(frame)
    now.awaits_source = not frame.source


def _exception_in(text: str, now: _Open | None) -> re.Match[str] | None:
    if (found := _RAISED.search(text)) and not _STATEMENT.search(text[: found.start()]):
        return found
    return _ANY_TYPE.match(text) if now and now.traceback.frames and not now.is_raised else None


def _continues(now: _Open, logger: str, text: str) -> bool:
    """Take the line as a frame's source or as more of the message, if it can be either."""
    traceback = now.traceback
    if logger and logger != traceback.logger:
        return False
    if now.awaits_source:
        traceback.frames[-1] = replace(traceback.frames[-1], source=text[:200])
        now.awaits_source = False
        return True
    if not now.is_raised or now.message_lines >= _MOST_MESSAGE_LINES or (now.crash and not traceback.message):
        return False
    if _OTHER_TEXT.match(text) and not logger:
        now.message_lines = _MOST_MESSAGE_LINES
        return False
    now.message_lines += 1
    traceback.message += f"\n{text}"
    return True
