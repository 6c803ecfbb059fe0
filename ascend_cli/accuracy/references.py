"""What `--reference` can name, and how a second server or `transformers` on the CPU judges our answers."""

import json
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import partial
from pathlib import Path
from typing import Any

import psutil

from ascend_cli.accuracy.baseline import (
    AnyBaseline,
    Baseline,
    BaselineProtocol,
    load_baseline,
    require_same_tokens,
)
from ascend_cli.accuracy.checks import ComparisonResult
from ascend_cli.accuracy.comparison import (
    TOP_K,
    Noise,
    TokenStep,
    Trace,
    compare,
    measured_noise,
    widest_limits,
)
from ascend_cli.accuracy.config import CheckConfig, choose_texts
from ascend_cli.accuracy.endpoint import Endpoint
from ascend_cli.accuracy.options import TOKENS
from ascend_cli.accuracy.pooling import VectorSuite
from ascend_cli.accuracy.suite import CheckSuite, ReferenceResult, Suite, tokenized
from ascend_cli.base.errors import CannotTell, UsageError
from ascend_cli.base.names import did_you_mean, fold
from ascend_cli.base.process import run_logged
from ascend_cli.base.secrets import redact
from ascend_cli.client.http import Server
from ascend_cli.client.request import Route
from ascend_cli.hardware.host import Host
from ascend_cli.launch.hosts import LONG_DEADLINE, ask_head
from ascend_cli.launch.hubs import USE_MODELSCOPE
from ascend_cli.launch.installation import python_path, read_installation
from ascend_cli.launch.launch import Launch
from ascend_cli.launch.options import LaunchOptions, is_on
from ascend_cli.launch.role_kinds import PREFILL, first_of

_OTHERWISE = "Use --reference eager, or a baseline saved on another machine."


class ReferenceKind(str, Enum):
    EAGER = "eager"
    CPU = "cpu"
    NONE = "none"
    URL = "url"
    BASELINE = "baseline"


_WORDS = {kind.value: kind for kind in (ReferenceKind.EAGER, ReferenceKind.CPU, ReferenceKind.NONE)}
_TITLES = {
    ReferenceKind.EAGER: "the same launch in eager mode",
    ReferenceKind.CPU: "transformers in float32 on the CPU",
}


@dataclass(frozen=True)
class Reference:
    kind: ReferenceKind
    word: str
    """The value of `--reference` that names this reference again, from any folder."""
    server: Server | None = None
    baseline: AnyBaseline | None = None

    def __str__(self) -> str:
        if self.baseline:
            return f"the baseline {self.word} ({self.baseline.origin})"
        return _TITLES.get(self.kind, self.word)


def read_reference(
    typed: str, machine: Host, api_key: str | None = None, model: str | None = None
) -> Reference:
    if kind := _WORDS.get(fold(typed)):
        return Reference(kind, kind.value)
    path = machine.user_path(typed.strip())
    if "://" in typed or (typed.partition("/")[0].rpartition(":")[2].isdecimal() and ":" in typed):
        server = Server.at(typed, api_key, model, "--reference", "--reference-key")
        return Reference(ReferenceKind.URL, server.root, server=server)
    if typed.strip() and (Path(typed).suffix or "/" in typed or path.exists()):
        return Reference(ReferenceKind.BASELINE, str(path.absolute()), baseline=load_baseline(path))
    raise UsageError(
        f"Unknown reference {redact(typed)!r}.",
        f"{did_you_mean(typed, _WORDS)}Give eager, cpu, none, a URL or a baseline file.",
    )


def config_for(
    reference: Reference, seed: int | None, prompts: str | None, tokens: int | None
) -> CheckConfig:
    """A baseline's protocol fills in what was not given, and must match what was."""
    if reference.baseline is None:
        return CheckConfig(choose_texts(seed or 0, prompts), tokens=tokens or TOKENS, seed=seed or 0)
    saved = reference.baseline.protocol
    saved_tokens = saved.tokens if isinstance(saved, BaselineProtocol) else tokens or TOKENS
    mismatches = {
        "other prompts than --prompts": prompts is not None and choose_texts(0, prompts) != saved.texts,
        f"--tokens {saved_tokens}, not {tokens}": tokens not in (None, saved_tokens),
        f"--seed {saved.seed}, not {seed}": seed not in (None, saved.seed),
    }
    if found := [what for what, differs in mismatches.items() if differs]:
        raise UsageError(
            f"The baseline {reference.word} was saved with {' and '.join(found)}.",
            "Leave that option out, since the baseline brings its own, or save a new baseline.",
        )
    return CheckConfig(saved.texts, tokens=saved_tokens, seed=saved.seed)


def eager_options(launch: Launch) -> LaunchOptions:
    """The reference of a launch with roles is one engine, so that it shares no fault of the KV transfer."""
    options = launch.options
    if launch.roles:
        options = launch.roles[first_of(PREFILL, launch.roles)].options.with_flags(
            {"kv-transfer-config": None}
        )
    return replace(options, graph_mode="none")


def compare_with_server(endpoint: Endpoint, suite: Suite) -> ReferenceResult:
    _require_same_kind(suite.endpoint.route, endpoint.route, "The reference")
    if isinstance(suite, VectorSuite):
        return suite.compare_with(endpoint.pool(suite.texts))
    assert isinstance(suite, CheckSuite)
    return score_on_server(endpoint, suite)


def score_on_server(endpoint: Endpoint, suite: CheckSuite) -> ReferenceResult:
    """Has a second server score the candidate's tokens.

    The noise is what the same comparison shows on that server's own tokens.
    """
    config, traces = suite.config, suite.traces
    require_same_tokens(suite.prompts, tokenized(endpoint, config), "the reference")
    comparison = compare(zip(traces, endpoint.score(traces), strict=True))
    own = endpoint.generate(suite.prompts, config.tokens)
    itself = ComparisonResult(
        "", compare(zip(own, endpoint.score(own), strict=True)), widest_limits(config.tolerance)
    )
    if itself.passed:
        return ReferenceResult(comparison, measured_noise(itself.comparison), endpoint.words)
    note = (
        "The reference's decoding disagrees with its own prefill, so it has a fault too. Try --reference cpu."
    )
    return ReferenceResult(comparison, Noise(), endpoint.words, (note,))


def validate_reference(reference: Reference, suite: Suite, names: Sequence[str]) -> None:
    """Refuses a baseline of another model, kind or tokenizer. `names` are those of the candidate."""
    if (baseline := reference.baseline) is None:
        return
    baseline.require_model(*names)
    _require_same_kind(suite.endpoint.route, baseline.route, "The baseline")
    if isinstance(baseline, Baseline) and isinstance(suite, CheckSuite):
        require_same_tokens(suite.prompts, [trace.prompt for trace in baseline.traces], "the baseline")


def answers_of(route: Route) -> str:
    """The word for what a route answers with."""
    return "tokens" if route.generates else "embeddings" if route is Route.EMBEDDING else "scores"


def _require_same_kind(ours: Route, theirs: Route, other: str) -> None:
    if answers_of(ours) != answers_of(theirs):
        raise UsageError(
            f"{other} has {answers_of(theirs)}, and the server gives {answers_of(ours)}.",
            "Both must run the model with the same --runner and --convert.",
        )


@dataclass(frozen=True)
class CpuReference:
    python: Path
    model: str
    machine: Host
    dtype: str = "auto"
    revision: str | None = None
    trust_remote_code: bool = False
    overrides: Mapping[str, Any] = field(default_factory=dict)
    on_head: Callable[..., Mapping[str, Any]] | None = None
    """With --hosts, this has the head node answer, which has the model and the engine's interpreter."""

    @classmethod
    def for_launch(cls, launch: Launch, model: str | None) -> "CpuReference":
        """The reference for a launch.

        It refuses now what would otherwise fail only after the engine has run.
        """
        if launch.nodes:
            on_head = partial(ask_head, launch, dict[str, Any], "cpu_reference", model=model)
            on_head(sequences=None)
            asking = partial(on_head, deadline=LONG_DEADLINE)
            return cls(Path(), model or launch.model.argument, launch.machine, on_head=asking)
        facts, python, machine = launch.model.facts, launch.target.python, launch.machine
        if model is None and launch.quantized:
            raise UsageError(
                f"transformers cannot read the quantised weights of {launch.model.name} on a CPU.",
                "Name the unquantised model with --reference-model, and allow for the loss with --tolerance.",
            )
        need, have = 2 * (facts.weight_bytes or 0), psutil.virtual_memory().total
        if need > have:
            raise UsageError(
                f"In float32 the model needs {need / 2**30:.0f} GB, and this host has {have / 2**30:.0f} GB.",
                _OTHERWISE,
            )
        assert python is not None
        chosen = {name: value for name, value in launch.config.env.items() if value is not None}
        return cls(
            python,
            _existing(model, machine) if model else launch.model.argument,
            replace(machine, environ={**machine.environ, **launch.secret_env, **chosen}),
            launch.dtype,
            launch.revision if model is None else None,
            launch.trust_remote_code,
            launch.hf_overrides,
        )

    @classmethod
    def for_server(cls, model: str, python: str | None, machine: Host) -> "CpuReference":
        """The reference for a server that we did not launch."""
        installation = read_installation(python, machine)
        if missing := [name for name in ("torch", "transformers") if name not in installation.versions]:
            raise UsageError(
                f"--reference cpu needs {' and '.join(missing)}, which {installation.python} lacks.",
                "Give --python an interpreter that has them.",
            )
        return cls(installation.python, _existing(model, machine), machine)

    def answer(self, sequences: Sequence[object], folder: Path) -> Mapping[str, Any]:
        """What `ascend_runtime.cpu_reference` says of these pairs of a prompt and its continuation."""
        if self.on_head:
            return self.on_head(sequences=sequences)
        request = {
            "model": self.model,
            "revision": self.revision,
            "modelscope": is_on(self.machine.environ.get(USE_MODELSCOPE)),
            "trust_remote_code": self.trust_remote_code,
            "overrides": self.overrides,
            "dtype": self.dtype,
            "top_k": TOP_K,
            "sequences": sequences,
        }
        path = python_path(virtual=False, inherited=self.machine.environ.get("PYTHONPATH"))
        # Without autoload, torch leaves torch_npu and the chips alone.
        env = {**self.machine.environ, "PYTHONPATH": path, "TORCH_DEVICE_BACKEND_AUTOLOAD": "0"}
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            asked, answered = Path(scratch, "request.json"), Path(scratch, "answer.json")
            asked.write_text(json.dumps(request))
            argv = [str(self.python), "-m", "ascend_runtime.cpu_reference", str(asked), str(answered)]
            fix = f"Name weights that transformers reads with --reference-model. Or: {_OTHERWISE}"
            run_logged("The cpu reference", argv, env, self.machine.cwd, folder / "cpu.log", fix)
            return dict(json.loads(answered.read_text()))

    def score(self, traces: Sequence[Trace], folder: Path) -> ReferenceResult:
        answer = self.answer([(trace.prompt.tokens, trace.tokens) for trace in traces], folder)
        exact, rounded = (list(map(_scored, traces, answer[key])) for key in ("exact", "rounded"))
        if not all(step.is_valid for trace in (*exact, *rounded) for step in trace.steps):
            raise CannotTell("The cpu reference itself gives NaN.", "Check the model's weights.")
        return ReferenceResult(
            compare(zip(traces, exact, strict=True)),
            measured_noise(compare(zip(rounded, exact, strict=True))),
            {int(token): word for token, word in answer["words"].items()},
        )


def _scored(trace: Trace, tops: Sequence[Mapping[str, float]]) -> Trace:
    by_id = ({int(token): value for token, value in top.items()} for top in tops)
    return Trace(trace.prompt, tuple(map(TokenStep, trace.tokens, by_id)))


def _existing(model: str, machine: Host) -> str:
    path = machine.user_path(model)
    if path.is_dir():
        return str(path)
    if model.startswith(("/", ".", "~")):
        raise UsageError(
            f"There is no model folder {model} on this host.", "Give --reference-model its folder or hub id."
        )
    return model
