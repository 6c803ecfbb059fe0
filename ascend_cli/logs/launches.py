"""What a log says of its launch: the arguments, the engine's config, versions, and the step that failed.

The scanner only notes the lines. They are parsed when a failure needs them.
"""

import ast
import contextlib
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ascend_cli.base.errors import UsageError
from ascend_cli.launch.flags import FlagValue, flag_name, lookup, merge_flags, parse_flags
from ascend_cli.logs.lines import message, split_origin
from ascend_runtime.graph_rules import GraphMode

_MARKS = {
    "arguments": "non-default args: ",
    "config": " with config: ",
    "step": "Dumping scheduler output",
    "started": "Application startup complete",
    # Older releases log every argument, defaults included.
    "namespace": "args: Namespace(",
    "stopped": "API server: shutdown triggered",
    "async": "Asynchronous scheduling is ",
}
# The phase that follows each of these lines of a start.
_PROGRESS = {
    "Starting to load model": "load",
    "Loading safetensors checkpoint": "load",
    "Loading model weights took": "profile",
    "Dynamo bytecode transform time": "compile",
    "torch.compile t": "profile",
    "KV cache size: ": "kv_cache",
    "Capturing CUDA graphs": "capture",
    "Graph capturing finished": "starting",
    "init engine (profile": "starting",
}
_PROGRESS_MARK = re.compile("|".join(map(re.escape, _PROGRESS)))
LAUNCH_NEEDLES = (_MARKS["arguments"], _MARKS["namespace"], _MARKS["config"], "vllm serve ")
_KEPT = 4
_MOST_VARIABLES = 200
_MOST_COMMAND_LINES = 120
_COMMAND = re.compile(
    r"""(?:^|[\s/`'"：:\[])(?P<before>(?:[A-Z][A-Z0-9_]+=[\w,.:/-]* +)*)(?:\S*/)?"""
    r"(?:vllm serve|python[\d.]* -m vllm\.entrypoints\.openai\.api_server)(?P<rest>(?: .*)?)$"
)
_PROSE = re.compile(r" +(?:(?:with|and|to|on|in|is|for)\b(?![\w/-])|[a-z]+ [a-z]|[^\x00-\x7f]|:)")
_VARIABLE = re.compile(r"""(?:^(?:[$+] )?(?:export )?|-e )([A-Z][A-Z0-9_]+)=["']?([^\s"']{0,200})""")
_SERVED = re.compile(r'"POST /\S+ HTTP/1\.[01]" 200|generation throughput: (?!0\.0 )')
_CHIP = re.compile(r"(?i:\bAscend ?)(310[Pp]\d?|910B\d[\w-]{0,2}|910_9\d{3}|950\w{0,8})|[/.]_(310p)[/.]")
# An image's tag, a card's name and npu-smi's table also give a 310P away.
_CARD_310P = re.compile(r"(?i)\d-310p\b|\b300I[ _-]?(?:Duo|Pro)|\b310P\d\b")
# Only captured graphs use hundreds of streams.
_IN_USE = re.compile(
    r"SpecDecoding metrics|Speculative metrics|Replaying aclgraph|Graph capturing finished"
    r"|model stream execute|stream_id=(?=[2-9]\d\d\b|1\d{3}\b)"
)
# vllm-ascend dropped vLLM's V0 engine in 0.10.
_V0_ENGINE = re.compile(
    r"engine/multiprocessing/|multiproc_worker_utils|VllmWorkerProcess|MQLLMEngine|a V0 LLM engine"
    r'|determine_num_available_blocks|vllm_ascend/(?:worker/)?model_runner\.py"|NPURayWorkerWrapper'
    r"|model_executor/layers/sampler\.py|vllm/worker/model_runner_base\.py"
)
_V0_DEFAULTS = {"graph-mode": "none", "async-scheduling": False}
# Each of these shows a release before that one, oldest first: by a name that it lost, or by a date before it.
_BEFORE = {
    "0.9": r"2025-0[1-5]-\d\d[- ]\d\d:|vllm_ascend/worker\.py",
    "0.10": rf"2025-0[67]-\d\d[- ]\d\d:|{_V0_ENGINE.pattern}",
    "0.11": r"2025-0[89]-\d\d[- ]\d\d:|VllmWorker rank=|\(EngineCore_\d",
    "0.14": r"2025-1\d-\d\d[- ]\d\d:|worker_v1\.py|vllm_ascend/torchair/",
}
_OF_AN_OLD_RELEASE = re.compile("|".join(_BEFORE.values()))
_LOADED_MODEL = re.compile(
    r"""(?:Starting to load model |--model[ =]|\bmodel ?= ?(?=["']))["']?([\w/.@-]{2,300})"""
)
_REQUEST_FIELD = re.compile(
    r"\b(stop_token_ids|logit_bias|allowed_token_ids|bad_words|response_format|guided_[a-z]+|tool_choice|tools"
    r"""|(?:image|video|audio)_url|(?:prompt_)?logprobs|[a-z]+_penalty)\\?["']: ?"""
    r"""(?!null|None|false|\[\]|[01]\.0\b)"""
)
_RELEASE = re.compile(r"(?i)vllm[-_ ]ascend(?: version)?(?:==|[: ]+)v?(0\.\d+\.\d+(?:rc\d+)?)(?![.\w]*dev)")
# A paste may hold flags without their command, or a script's arguments to `LLM`.
_LOOSE_FLAG = re.compile(r"""(?:^|\s)--([a-z][\w.-]+)(?:[ =]+(['"]?\{.*?\}+|[^\s\\-]\S*))?""")
_KEYWORD = re.compile(r"""(?:^|LLM\(|, )([a-z_]+) ?= ?(\{.*\}?|[\w"'/.-]+)""")
_OF_THE_ENGINE = re.compile(
    r"(?:parallel[-_]size|(?:speculative|compilation|additional|transfer)[-_]config|enforce[-_]eager"
    r"|enable[-_](?:expert|lora|prefix)|async[-_]scheduling|quantization|kv[-_]cache[-_]dtype)"
)
# A paste may be cut after a backslash, and go on with a fence or the failure.
_AFTER_A_COMMAND = re.compile(r"""```|^\s*(?:Traceback |File ["“]|[\w.]+(?:Error|Exception): )""")
_ELIDED = re.compile(r"\.\.\.|…|\\$")
_PLACEHOLDER = re.compile(r"<(\w+)>")
_ENUM = re.compile(r"<\w+\.(\w+): [^<>]*>")
_OBJECT = re.compile(r"<[\w.]+ [^<>]*>")
_CONFIG_VALUE = re.compile(
    r"\b((?:tensor|pipeline|data|decode_context)_parallel_size|quantization|enforce_eager|dtype"
    r"|enable_prefix_caching|enable_chunked_prefill|kv_cache_dtype)=([\w.-]+)"
)
_GRAPH_MODE = re.compile(r"""cudagraph_mode["']?[:=] ?(?:<CUDAGraphMode\.|["'])?(\[\d, ?\d\]|\w+)""")
_NUMBERED_MODES = {"0": "none", "1": "piecewise", "2": "full", "[2,0]": "full_decode_only"}
# Some releases log a config with all of its defaults, most of which the command line does not take.
_TYPED_KEYS = {
    "compilation-config": ("cudagraph_mode", "cudagraph_capture_sizes", "max_cudagraph_capture_size"),
}
_STEP = {
    "drafts": r"scheduled_spec_decode_tokens=\{[^}]",
    "images": r"scheduled_encoder_inputs=\{[^}]",
    "grammar": r"structured_output_request_ids=[\[{][^\]}]|structured_output\w*=(?:[tT]rue|Struct)",
    "lora": r"lora_request=LoRA",
    "penalties": r"(?:presence|frequency)_penalty=(?!0\.0\b)|repetition_penalty=(?!1\.0\b)",
    "cached": r"NewRequestData\(.*?num_computed_tokens=[1-9]",
    "transfer": r"kv_connector_metadata=[A-Z]\w+\(",
    "preempted": r"preempted_req_ids=[\[{][^\]}]|resumed_req_ids=[\[{][^\]}]",
}


@dataclass
class LaunchNotes:
    """The first few and the last few lines of each kind, with their numbers."""

    lines: dict[str, list[tuple[int, str]]] = field(default_factory=dict)
    variables: dict[str, str] = field(default_factory=dict)
    mentioned: dict[str, Any] = field(default_factory=dict)
    """These flags stand outside any command that could be read."""
    writers: set[str] = field(default_factory=set)
    mentions: set[str] = field(default_factory=set)
    chip: str = ""
    release: str = ""
    loaded_model: str = ""
    before: set[str] = field(default_factory=set)
    is_v0: bool = False
    _command_lines: int = 0

    def read(self, number: int, line: str) -> None:
        origin, text = split_origin(line)
        if len(self.writers) < _MOST_VARIABLES:
            self.writers.update((origin.process.partition(" pid=")[0], origin.logger))
        if text == line and _OF_THE_ENGINE.search(line) and len(self.mentioned) < _MOST_VARIABLES:
            self.mentioned |= _loose_flags(line)
        if found := _IN_USE.search(line):
            self.mentions.add(found[0])
        elif text == line and len(self.mentions) < _MOST_VARIABLES:
            self.mentions.update(_REQUEST_FIELD.findall(line))
        if not self.release and "scend" in line and (found := _RELEASE.search(line)):
            self.release = found[1]
        if _OF_AN_OLD_RELEASE.search(line):
            self.before.update(release for release, mark in _BEFORE.items() if re.search(mark, line))
            self.is_v0 = self.is_v0 or bool(_V0_ENGINE.search(line))
        if not self.loaded_model and "model" in line and (found := _LOADED_MODEL.search(line)):
            self.loaded_model = found[1].rstrip(".")
        if self._command_lines and self._goes_on(line):
            return
        if kind := next((kind for kind, mark in _MARKS.items() if mark in line), None):
            self._note(kind, number, line)
        elif ("vllm serve" in line or "api_server" in line) and (found := _command_in(line, origin.logger)):
            rest = found["rest"]
            if found[0].startswith("["):
                # A platform logs the command as a list, which a paste may have cut.
                rest = rest.partition("], ")[0].removesuffix("]") if "]" in rest else f"{rest} ..."
            self._note("command", number, f"{found['before']}vllm serve{rest}")
            self._command_lines = 1
        elif found := _PROGRESS_MARK.search(line):
            self._note("progress", number, _PROGRESS[found[0]])
        elif _SERVED.search(line):
            self._note("served", number, "")
        elif "=" in line and len(self.variables) < _MOST_VARIABLES:
            self.variables.update(_VARIABLE.findall(line))
        if not self.chip and ("310" in line or "scend9" in line) and (found := _CHIP.search(line)):
            self.chip = (found[1] or found[2]).upper()
        elif not self.chip and ("310" in line or "300" in line) and _CARD_310P.search(line):
            self.chip = "310P"

    def nearest(self, kind: str, line: int) -> tuple[int, str] | None:
        """The last note before the line, since a log may hold several launches, or else the first."""
        notes = self.lines.get(kind, [])
        return next((note for note in reversed(notes) if note[0] <= line), notes[0] if notes else None)

    def _note(self, kind: str, number: int, text: str) -> None:
        notes = self.lines.setdefault(kind, [])
        notes.append((number, text))
        if len(notes) > 2 * _KEPT:
            del notes[_KEPT]

    def _goes_on(self, line: str) -> bool:
        number, text = self.lines["command"][-1]
        is_open = text.endswith("\\") or text.count("'") % 2 or line.startswith("--")
        is_output = message(line) != line or _AFTER_A_COMMAND.search(line)
        if not is_open or is_output or self._command_lines > _MOST_COMMAND_LINES:
            self._command_lines = 0
            return False
        self._command_lines += 1
        self.lines["command"][-1] = (number, f"{text.removesuffix(chr(92))} {line[:2000]}")
        return True


def _command_in(line: str, logger: str) -> re.Match[str] | None:
    """The engine's own messages, and people, also speak of `vllm serve` in sentences."""
    found = None if logger else _COMMAND.search(line)
    return None if found and _PROSE.match(found["rest"]) else found


@dataclass(frozen=True)
class LoggedLaunch:
    model: str = ""
    flags: Mapping[str, FlagValue] = field(default_factory=dict)
    complete: bool = False
    """Whether these are all of the flags, so that one that is absent was not given."""
    is_server: bool = False
    resolved: Mapping[str, Any] = field(default_factory=dict)
    """The values that the engine's config shows, defaults included, by the names of their flags."""
    variables: Mapping[str, str] = field(default_factory=dict)
    assigned: Sequence[str] = ()
    """The `NAME=value` words before the command."""
    step: Mapping[str, Any] = field(default_factory=dict)
    vllm: str = ""
    release: str = ""
    chip: str = ""
    writers: str = ""
    """The names of the processes and source files that wrote the log, or that the failure ran through."""
    mentions: str = ""
    """The messages that show a feature at work, and the optional fields of a pasted request."""
    before: str = ""
    """A release that the log's own is older than, as its names or dates show."""
    loaded_model: str = ""
    """The model as a line outside the launch names it."""
    model_clues: Sequence[str] = ()
    """The model's classes and source files that the failure shows."""
    program: str = ""
    """The trainer or platform that runs the engine."""

    @property
    def graph_mode(self) -> GraphMode | None:
        if str(self.setting("enforce-eager")).lower() == "true":
            return GraphMode.NONE
        named = lookup(self.flags, "compilation-config.cudagraph_mode") or self.resolved.get("graph-mode")
        name = str(named or "").lower().replace(" ", "")
        return next((mode for mode in GraphMode if mode.value == _NUMBERED_MODES.get(name, name)), None)

    def setting(self, name: str) -> Any:
        """The value of a flag, of a dotted key in one, or of a variable. None if the log does not give it."""
        if name == "model":
            return " ".join([self.model or self.loaded_model, *self.model_clues]).strip() or None
        if name in ("writers", "mentions", "chip"):
            return getattr(self, name) or None
        if name == "graph-mode":
            return self.graph_mode and self.graph_mode.value
        if name.startswith("step."):
            return self.step.get(name.removeprefix("step."))
        if name.isupper():
            return self.variables.get(name)
        given = lookup(self.flags, name)
        return lookup(self.resolved, name) if given is None else given


def logged_launch(notes: Sequence[LaunchNotes], line: int) -> LoggedLaunch:
    """The launch that failed at this line of the first log. The other logs add what that one lacks."""

    def text(kind: str) -> str:
        found = (one.nearest(kind, line if one is notes[0] else 2**62) for one in notes)
        return next((note[1] for note in found if note), "")

    arguments, config = text("arguments"), text("config")
    logged, complete = _logged_flags(arguments.partition(_MARKS["arguments"])[2])
    if not arguments and (namespace := text("namespace")):
        logged, complete = _logged_flags(namespace[namespace.index("Namespace(") :])
    model = str(logged.pop("model-tag", "") or logged.get("model", ""))
    is_server = "model_tag" in arguments or "APIServer" in arguments
    assigned, typed_model, typed = _typed(text("command"))
    # Of several commands, such as those for prefill and decode, any may be the one that failed.
    commands = {command for one in notes for _, command in one.lines.get("command", ())}
    if typed and (not complete or len(commands) == 1):
        model, logged, complete, is_server = typed_model or model, typed, True, True
    else:
        assigned = []
    if not complete:
        logged = merge_flags(*(one.mentioned for one in reversed(notes)), logged)
    model = str(logged.pop("model", "") or model or typed_model)
    variables = {name: value for one in reversed(notes) for name, value in one.variables.items()}
    return LoggedLaunch(
        model or _first(r"with config: model='([^']+)'", config),
        logged,
        complete,
        is_server,
        resolved_values(config, text("async")) | (_V0_DEFAULTS if notes[0].is_v0 else {}),
        variables | dict(word.split("=", 1) for word in assigned),
        assigned,
        _step(text("step")),
        _first(r"engine \(v(\d[\w.+]*)\)", config),
        next((one.release for one in notes if one.release), ""),
        next((one.chip for one in notes if one.chip), ""),
        " ".join(sorted({writer for one in notes for writer in one.writers})),
        " ".join(sorted({words for one in notes for words in one.mentions})),
        next((release for release in _BEFORE if release in notes[0].before), ""),
        next((one.loaded_model for one in notes if one.loaded_model), ""),
    )


def _first(pattern: str, text: str) -> str:
    return found[1] if (found := re.search(pattern, text)) else ""


def _typed(command: str) -> tuple[list[str], str, dict[str, FlagValue]]:
    """The assignments, model and flags of a command as it was pasted."""
    named = _first(r"vllm serve +([^\s-]\S*)", command)
    if _ELIDED.search(command):
        return [], named, {}
    command = _PLACEHOLDER.sub(r"\1", command).replace("\\ ", " ").rstrip("`")
    lexer = shlex.shlex(command, posix=True, punctuation_chars="|&;<>")
    lexer.whitespace_split = True
    words: list[str] = []
    try:
        for word in lexer:
            if word and not word.strip("|&;<>"):
                words = words[:-1] if words[-1:] == ["2"] and word.startswith(">") else words
                break
            words.append(word)
        at = words.index("serve")
        rest = words[at + 1 :]
        model = rest.pop(0) if rest and not rest[0].startswith("-") else ""
        return words[: at - 1], model, parse_flags(rest)
    except (ValueError, UsageError):
        return [], named, {}


def _loose_flags(line: str) -> dict[str, Any]:
    """Read flags one by one, from a line that a shell would not take."""
    flags: dict[str, Any] = {}
    for name, value in _LOOSE_FLAG.findall(line) or _KEYWORD.findall(line):
        words = [f"--{name}", *filter(None, [value.strip("'\",")])]
        try:
            flags = merge_flags(flags, parse_flags(words))
        except UsageError:
            flags[flag_name(name)] = value or True
    return flags


def _logged_flags(text: str) -> tuple[dict[str, FlagValue], bool]:
    """Read the dictionary that vLLM logs. Of one that was cut, the whole items are kept."""
    text = _OBJECT.sub("None", _ENUM.sub(r"'\1'", text)).strip()
    ends = [found.start() for found in re.finditer(r", '", text)][::-1][:_MOST_COMMAND_LINES]
    for candidate in (text, *(f"{text[:end]}}}" for end in ends)):
        with contextlib.suppress(SyntaxError, ValueError, RecursionError, MemoryError):
            if isinstance(value := _value(ast.parse(candidate, mode="eval").body), dict):
                flags = {flag_name(name): _as_typed(flag_name(name), item) for name, item in value.items()}
                return merge_flags(flags), candidate is text
    return {}, False


def _value(node: ast.expr) -> Any:
    """The value that a `repr` stands for, with an object as the dictionary of its fields. Nothing is run."""
    if isinstance(node, ast.Dict):
        pairs = [
            (str(_value(key)), _value(item)) for key, item in zip(node.keys, node.values, strict=True) if key
        ]
    elif isinstance(node, ast.Call):
        pairs = [(keyword.arg or "", _value(keyword.value)) for keyword in node.keywords]
    elif isinstance(node, ast.List | ast.Tuple | ast.Set):
        return list(map(_value, node.elts))
    elif isinstance(node, ast.Name | ast.Attribute):
        return ast.unparse(node).removeprefix("torch.")
    else:
        value = ast.literal_eval(node)
        return value if isinstance(value, str | int | float) else None
    return {key: item for key, item in pairs if item not in (None, {}, []) and not key.startswith("_")}


def _as_typed(name: str, value: Any) -> Any:
    if name in _TYPED_KEYS and isinstance(value, dict) and "backend" in value:
        return {key: item for key, item in value.items() if key in _TYPED_KEYS[name]} or None
    if name == "lora-modules" and isinstance(value, list):
        return [f"{one.get('name')}={one.get('path')}" if isinstance(one, dict) else one for one in value]
    return value


def resolved_values(config: str, on_async: str) -> dict[str, Any]:
    """The settings in effect, by the names of their flags, from the engine's lines about them."""
    values: dict[str, Any] = {flag_name(name): value for name, value in _CONFIG_VALUE.findall(config)[::-1]}
    if "speculative_config=None" in config:
        values["speculative-config"] = False
    elif "speculative_config=Spec" in config:
        values["speculative-config"] = {
            "method": _first(r"SpeculativeConfig\(method='(\w+)'", config),
            "num_speculative_tokens": _first(r"num_spec_tokens=(\d+)", config),
        }
    if mode := _GRAPH_MODE.search(config):
        values["graph-mode"] = mode[1]
    if state := _first(r"scheduling is (enabled|disabled)", on_async):
        values["async-scheduling"] = state == "enabled"
    return values


def _step(dump: str) -> dict[str, Any]:
    if not dump:
        return {}
    step: dict[str, Any] = {name: bool(re.search(pattern, dump)) for name, pattern in _STEP.items()}
    sizes = _first(r"\bnum_scheduled_tokens=\{([^}]*)\}", dump)
    step["requests"] = len(re.findall(r": ?\d+", sizes))
    step["tokens"] = _first(r"total_num_scheduled_tokens=(\d+)", dump)
    return step
