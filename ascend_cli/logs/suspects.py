"""Which of the engine's features a failure points to, and in which phase of the engine's life it came."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile

from ascend_cli.knowledge.schema import FeatureEntry
from ascend_cli.logs.changes import holds, is_on, shows_signs, usable_switches
from ascend_cli.logs.launches import LoggedLaunch
from ascend_cli.logs.models import is_older
from ascend_cli.logs.tracebacks import StackFrame, Traceback

MODEL_CODE = "model-code"
MOST_SUSPECTS = 3
# These are added to a feature's weight. An optional feature anywhere in the stack thus outranks common code
# at its end, as a drafter does the attention that it calls. The clues are the innermost frame and the
# message. The second adds little, since the message often repeats the frame's own words.
_FOR_CLUES = (0, 3, 4)
_IN_USE = 1
_SUSPECTED_WHEN_ON = 2
_SUSPECTED_BY_DEFAULT = 3

_WORD_START = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z0-9])(?=[A-Z][a-z])")
_ONE_WORD = re.compile(r"LoRA|MoE|SwiGlu|MatMul")
# Models' folders and requests' ids hold words such as `mtp` that say nothing of the failure.
# Nor does a container's image, or HCCL's watchdog, which reports any failure of the device.
_PATH = re.compile(
    r"[^\s:]*/\S*|input_value=.*|\[(?:PID|FUNC|FILE):[^\]]*\]"
    r"|(?i:docker|container|backend|runner|base|official|pull\w*|vllm\S*)(?: the)? images?\b|HCCL watchdog"
)
_WAIT = re.compile(
    r"(?i:synchronize)|\.(?:item|tolist|cpu|numpy|nonzero|wait)\(|\.to\(|copy_between_host|[rR]tMemcpy"
    r"|current working operator|LocalScalarDense|npuSynchronizeDevice"
)
_IDLE = re.compile(r"shm_broadcast|/entrypoints/|core_client|:(?:_process_input_queue|wait_for_\w+)$")
_COMPILER = re.compile(
    r"^torch/_(?:dynamo/(?!eval_frame)|inductor/)|compilation/(?:backends|compiler_interface|passes/)"
)
# The first phase whose code is in the stack is the one. Later ones enclose or repeat the earlier ones' code.
_PHASES = {
    "install": r"(?:^|/)(?:setup\.py|build_meta\.py|_in_process\.py)|^(?:pip|setuptools)/",
    "import": r"^vllm/plugins/|:(?:pre_register_and_update|resolve_current_platform_cls_qualname)$"
    r"|:(?:resolve_obj_by_qualname|import_module|_gcd_import|inspect_model_cls)$",
    "capture": r":_?capture_(?:model|cudagraphs|aclgraphs)$",
    "load": r":(?:load_model|load_weights|initialize_model|process_weights_after_loading)$|/model_loader/",
    "profile": r":(?:profile_run|determine_available_memory|determine_num_available_blocks)$",
    "warm_up": r":compile_or_warm_up_model$",
    "kv_cache": r":(?:_?initialize_kv_cache\w*|initialize_from_config|get_kv_cache_spec|register_kv_caches)$",
    "devices": r":(?:_?init_device|init_worker|_?init_(?:worker_)?distributed_environment|_lazy_init)$",
    "config": r"/arg_utils\.py|^vllm/config|/ascend_config\.py|:check_and_update_config$|:parse_args$"
    r"|:validate_parsed_serve_args$|:init_\w*app_state$",
    "serving": r":(?:execute_model|sample_tokens|execute_dummy_batch|schedule|update_from_output|step\w*"
    r"|create_(?:chat_)?completion|\w+_stream_generator|add_request)$",
    "workers": r":(?:_init_executor|wait_for_ready|_init_workers_ray)$",
    "starting": r":(?:from_vllm_config|from_engine_args|build_async_engine_client\w*|wait_for_engine_startup"
    r"|launch_core_engines|EngineCoreProc)$|^vllm/(?:entrypoints/llm|v1/engine/core)\.py:__init__$",
}
_CALLED = re.compile(r"""\w+(?=\()|(?<=_rpc\(["'])\w+""")
_OPENS_THE_DEVICE = re.compile(r"\b(?:aclInit|\w*(?:SetDevice|GetDeviceCount|GetSocName)|_npu_init)\b")
# These only pass a call on, whichever file they are in.
_PASSES_ON = re.compile(r"/custom_op\.py|/otel\.py|:run_engine_core$")
# These names are met whether their features are in use or not.
_ON_EVERY_PATH = re.compile(r"quant_method\.|is_310p|is_multimodal_model|init_multimodal_config")
_USES_GRAPHS = ("compile", "warm_up", "capture")


@dataclass(frozen=True)
class Suspect:
    feature: FeatureEntry
    clue: str = ""
    """The frame or the name that points to it. A feature that is suspected for being on has none."""
    is_on: bool | None = None


def snake_case(text: str) -> str:
    """The text's words in lower case, with an underscore around each."""
    text = _WORD_START.sub("_", _ONE_WORD.sub(lambda word: word[0].capitalize(), text))
    return f"_{re.sub(r'[^a-z0-9]+', '_', text.lower())}_"


def phase_of(traceback: Traceback) -> str | None:
    places = list(map(str, traceback.frames))
    if any(map(_is_import, traceback.frames)) or re.search(r"Import|ModuleNot", traceback.exception):
        return "import"
    # A compiled model also runs inside the compiler's wrappers, so these count only at the stack's end.
    last = max((at for at, frame in enumerate(traceback.frames) if frame.in_engine), default=0)
    if traceback.exception.startswith("torch._") or any(map(_COMPILER.search, places[last:])):
        return "compile"
    # Where a paste was cut, or a call went to another process, the source names the function that came next.
    if traceback.is_echo or not (traceback.exception or traceback.is_dump):
        places += [f":{name}" for frame in traceback.frames for name in _CALLED.findall(frame.source)]
    phases = (name for name, code in _PHASES.items() if any(re.search(code, p) for p in places))
    return next(phases, "devices" if _OPENS_THE_DEVICE.search(traceback.message.partition("\n")[0]) else None)


def is_waiting(traceback: Traceback) -> bool:
    """Whether the stack only waited for the device, where the error of any earlier kernel surfaces."""
    last = [*traceback.engine_frames[-1:], *traceback.frames[-1:]]
    return bool(_WAIT.search(" ".join([traceback.message, *(f"{f.function} {f.source}" for f in last)])))


def is_idle(traceback: Traceback) -> bool:
    """Whether the stack only waits for a message from another of the engine's processes."""
    return bool(_IDLE.search(str(traceback.engine_frames[-1])))


def pointed_to(
    features: Iterable[FeatureEntry],
    frames: Sequence[StackFrame],
    texts: Sequence[str],
    launch: LoggedLaunch,
) -> list[Suspect]:
    """The features whose code is in these frames, or whose names are in these texts, likeliest first."""
    # A module imports others whether their features are on or not.
    frames = [f for f in takewhile(lambda f: not _is_import(f), frames) if f.function != "<module>"]
    acting = (frame for frame in reversed(frames) if frame.in_engine and not _PASSES_ON.search(str(frame)))
    innermost = next(acting, None) or next((f for f in frames[-1:] if not f.in_engine), None)
    said = snake_case(_PATH.sub(" ", "\n".join(texts)))
    possible = [(feature, on) for feature in features if (on := is_on(feature, launch)) is not False]
    # A feature's own folder may lie inside one that another feature has as a wrapper.
    owned = innermost and any(part in innermost.module for one, _ in possible for part in one.modules)
    ends = [innermost, frames[-1]] if innermost else []
    scored = []
    for feature, on in possible:
        wrapped = [end for end in ends if not owned and any(part in end.module for part in feature.wrappers)]
        own = [frame for frame in frames if _belongs(frame, feature, frame is innermost)] + wrapped
        name = next((name for name in feature.names if f"_{name}_" in said), "")
        if own or name:
            clues = bool(name) + (bool(wrapped) or any(frame is innermost for frame in own))
            score = feature.weight + _IN_USE * shows_signs(feature, launch) + _FOR_CLUES[clues]
            scored.append((score, Suspect(feature, str(own[-1]) if own else name, on)))
    return [suspect for _, suspect in sorted(scored, key=lambda pair: -pair[0])]


def line_up(
    direct: Sequence[Suspect],
    usual: Sequence[str],
    features: Mapping[str, FeatureEntry],
    launch: LoggedLaunch,
    any_that_is_on: bool,
    phase: str | None = None,
) -> list[Suspect]:
    """The few to name: those pointed to, their `usual` triggers, and then any risky feature that is on."""
    leading = direct[:1] if direct and direct[0].feature.outside_the_model else direct
    triggers = [*usual, *(name for suspect in leading for name in suspect.feature.triggers)]
    likely = [features[name] for name in triggers if name in features]
    found = [Suspect(feature, "", is_on(feature, launch)) for feature in likely]
    risky = sorted(features.values(), key=lambda feature: -feature.weight - shows_signs(feature, launch))
    # Where the stack names a feature that can be turned off, others are not suspected merely for being on.
    is_told = bool(direct and direct[0].feature.switches and direct[0].feature.weight >= _SUSPECTED_WHEN_ON)
    is_told = is_told or bool(direct and direct[0].feature.outside_the_model)
    for feature in risky if any_that_is_on and not is_told else ():
        on = is_on(feature, launch)
        by_default = (
            feature.default or _is_usual(feature, launch)
        ) and feature.weight >= _SUSPECTED_BY_DEFAULT
        is_risky = feature.weight >= _SUSPECTED_WHEN_ON or (feature.at_start and phase != "serving")
        if (on and is_risky) or by_default:
            found.append(Suspect(feature, "", on))
    found = [s for s in found if s.is_on or not is_older(launch, s.feature.common_since)]
    is_starting = phase not in (None, "serving")
    if any_that_is_on and not is_told and MODEL_CODE in features:
        found.append(Suspect(features[MODEL_CODE]))

    def doubt(suspect: Suspect) -> int:
        """What is known to be on comes before what may be. A model that never ran may lack support."""
        feature = suspect.feature
        # Being on by default says little of a start that has not reached the graphs.
        if feature.default and is_starting and phase not in _USES_GRAPHS and feature.id not in triggers:
            return 2
        if suspect.is_on or (feature.default and (launch.complete or launch.vllm or is_starting)):
            return 0
        return 1 if is_starting and feature.id == MODEL_CODE else 3

    found.sort(key=doubt)
    # The layout of the KV cache already depends on how requests will be served.
    if phase not in (None, "serving", "kv_cache"):
        found = [suspect for suspect in found if not suspect.feature.needs_requests]
    kept = {suspect.feature.id: suspect for suspect in direct[:1]}
    # The chip, or a field of the request, has no switch and is a suspect all the same.
    for feature in risky:
        if not (feature.enabled or feature.switches) and shows_signs(feature, launch):
            kept.setdefault(feature.id, Suspect(feature, "", True))
    for suspect in (*direct[1:], *found):
        # A rare feature is not suspected merely because the log does not rule it out.
        feature = suspect.feature
        is_usual = _is_usual(feature, launch) or (feature.id in usual and not feature.usual)
        common = feature.default or (is_usual and not launch.complete) or feature.id == MODEL_CODE
        may_be_on = suspect.is_on is None and (suspect.clue or common)
        # A model that has served is suspected only for want of anything better.
        has_better = len(kept) > 1 and any(one.clue or one.is_on for one in kept.values())
        if feature.id == MODEL_CODE and phase == "serving" and has_better and feature.id not in usual:
            continue
        # A part of the model or of the launch has a step of its own in place of a switch.
        has_step = usable_switches(feature, launch) if feature.switches else feature.enabled
        if (suspect.is_on or may_be_on) and (has_step or feature.id == MODEL_CODE):
            kept.setdefault(feature.id, suspect)
    return list(kept.values())[:MOST_SUSPECTS]


def _is_usual(feature: FeatureEntry, launch: LoggedLaunch) -> bool:
    return feature.usual and not any(holds(condition, launch) for condition in feature.unusual)


def _is_import(frame: StackFrame) -> bool:
    return (
        frame.in_engine
        and frame.function == "<module>"
        and "main(" not in frame.source
        and "uvloop" not in frame.source
    )


def _belongs(frame: StackFrame, feature: FeatureEntry, is_innermost: bool) -> bool:
    # A patch or a decorator wraps code that has nothing to do with it, so its file counts only if it raised.
    wraps = "/patch/" in frame.module or frame.function.strip("_") in ("wrapper", "wrapped", "inner")
    module = frame.module if is_innermost or not wraps else ""
    if any(part in module for part in feature.modules):
        return True
    if not (frame.in_engine or is_innermost):
        return False
    source = frame.source if is_innermost else ""
    names = snake_case(_ON_EVERY_PATH.sub("", f"{module} {frame.function} {source}"))
    return any(f"_{name}_" in names for name in feature.names)
