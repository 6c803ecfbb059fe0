"""What `--reference` can name, and how a second server gives its opinion."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum
from pathlib import Path

from ascend_cli.accuracy.baseline import Baseline, load_baseline, require_same_tokens
from ascend_cli.accuracy.checks import Judged
from ascend_cli.accuracy.comparison import compare
from ascend_cli.accuracy.endpoint import Endpoint
from ascend_cli.accuracy.exam import TOKENS, Exam
from ascend_cli.accuracy.examination import Examination, Opinion, tokenized
from ascend_cli.accuracy.limits import Noise, measured_noise, widest_limits
from ascend_cli.accuracy.prompts import choose_texts
from ascend_cli.errors import UsageError
from ascend_cli.launch.options import LaunchOptions
from ascend_cli.load.server import Server
from ascend_cli.names import did_you_mean, fold
from ascend_cli.secrets import redact


class Kind(str, Enum):
    EAGER = "eager"
    CPU = "cpu"
    NONE = "none"
    URL = "url"
    BASELINE = "baseline"


_WORDS = {kind.value: kind for kind in (Kind.EAGER, Kind.CPU, Kind.NONE)}
_TITLES = {Kind.EAGER: "the same launch in eager mode", Kind.CPU: "transformers in float32 on the CPU"}


@dataclass(frozen=True)
class Reference:
    kind: Kind
    word: str
    """What names it again, from any folder."""
    server: Server | None = None
    baseline: Baseline | None = None

    def __str__(self) -> str:
        if self.baseline:
            return f"the baseline {self.word} ({self.baseline.origin})"
        return _TITLES.get(self.kind, self.word)


def read_reference(typed: str, api_key: str | None = None, model: str | None = None) -> Reference:
    if kind := _WORDS.get(fold(typed)):
        return Reference(kind, kind.value)
    path = Path(typed.strip()).expanduser()
    if "://" in typed or (typed.partition("/")[0].rpartition(":")[2].isdecimal() and ":" in typed):
        try:
            server = Server.at(typed, api_key, model)
        except UsageError as error:
            raise UsageError(error.message.replace("--url", "--reference"), error.fix) from None
        return Reference(Kind.URL, server.root, server=server)
    if typed.strip() and (path.suffix or "/" in typed or path.exists()):
        return Reference(Kind.BASELINE, str(path.absolute()), baseline=load_baseline(path))
    raise UsageError(
        f"Unknown reference {redact(typed)!r}.",
        f"{did_you_mean(typed, _WORDS)}Give eager, cpu, none, a URL or a baseline file.",
    )


def exam_for(reference: Reference, seed: int | None, prompts: str | None, tokens: int | None) -> Exam:
    """A baseline's protocol fills in what was not given, and must match what was."""
    if reference.baseline is None:
        return Exam(choose_texts(seed or 0, prompts), tokens=tokens or TOKENS, seed=seed or 0)
    saved = reference.baseline.protocol
    mismatches = {
        "other prompts than --prompts": prompts is not None and choose_texts(0, prompts) != saved.texts,
        f"--tokens {saved.tokens}, not {tokens}": tokens not in (None, saved.tokens),
        f"--seed {saved.seed}, not {seed}": seed not in (None, saved.seed),
    }
    if found := [what for what, differs in mismatches.items() if differs]:
        raise UsageError(
            f"The baseline {reference.word} was saved with {' and '.join(found)}.",
            "Leave that option out, since the baseline brings its own, or save a new baseline.",
        )
    return Exam(saved.texts, tokens=saved.tokens, seed=saved.seed)


def eager_options(options: LaunchOptions) -> LaunchOptions:
    return replace(options, graph_mode="none")


def server_opinion(endpoint: Endpoint, examined: Examination) -> Opinion:
    """It scores the candidate's tokens. Its noise is what the same comparison shows on its own tokens."""
    exam, traces = examined.exam, examined.traces
    require_same_tokens(examined.prompts, tokenized(endpoint, exam), "the reference")
    comparison = compare(zip(traces, endpoint.score(traces), strict=True))
    own = endpoint.generate(examined.prompts, exam.tokens)
    itself = Judged("", compare(zip(own, endpoint.score(own), strict=True)), widest_limits(exam.tolerance))
    if itself.passed:
        return Opinion(comparison, measured_noise(itself.comparison), endpoint.words)
    note = (
        "The reference's decoding disagrees with its own prefill, so it has a fault too. Try --reference cpu."
    )
    return Opinion(comparison, Noise(), endpoint.words, (note,))


def admit(reference: Reference, examined: Examination, names: Sequence[str]) -> None:
    """Refuses a baseline of another model or tokenizer. `names` are those that the candidate goes by."""
    if reference.baseline:
        reference.baseline.require_model(*names)
        require_same_tokens(
            examined.prompts, [trace.prompt for trace in reference.baseline.traces], "the baseline"
        )
