"""A server's answers, kept with the protocol that gave them."""

import hashlib
import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from ascend_cli.accuracy.comparison import TOP_K, Noise, Prompt, Trace, compare_by_prompt
from ascend_cli.accuracy.suite import CheckSuite, ReferenceResult
from ascend_cli.base.errors import UsageError
from ascend_cli.base.folders import write_whole
from ascend_cli.base.names import fold
from ascend_cli.base.secrets import redact
from ascend_cli.base.text import read_text

KIND = "ascend accuracy baseline"
VERSION = 1
LARGEST_FILE = 256 << 20

_AGAIN = "Copy it again, or save a new one with `ascend accuracy --save FILE`."


class _BaselinePart(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class BaselineProtocol(_BaselinePart):
    """Greedy decoding past the end-of-text token, with all prompts in one batch."""

    model: str
    texts: dict[str, dict[str, Any]] = Field(min_length=1)
    tokens: Annotated[int, Field(ge=1)]
    top_k: int
    seed: int


class Baseline(_BaselinePart):
    origin: str
    """The server that gave it, for people to read."""
    protocol: BaselineProtocol
    noise: Noise
    traces: tuple[Trace, ...]
    words: dict[int, str]

    @model_validator(mode="after")
    def _whole(self) -> "Baseline":
        if sorted(trace.prompt.name for trace in self.traces) != sorted(self.protocol.texts):
            raise ValueError("its answers are not those to its prompts")
        if not all(trace.steps and all(step.is_valid for step in trace.steps) for trace in self.traces):
            raise ValueError("an answer is empty, or holds impossible logprobs")
        return self

    @classmethod
    def of(cls, suite: CheckSuite, model: str, origin: str) -> "Baseline":
        config = suite.config
        texts = {name: dict(text) for name, text in config.texts.items()}
        taken = {token for trace in suite.batched for token in trace.tokens}
        return cls(
            origin=redact(origin),
            protocol=BaselineProtocol(
                model=model, texts=texts, tokens=config.tokens, top_k=TOP_K, seed=config.seed
            ),
            noise=suite.own_noise,
            traces=tuple(suite.batched),
            words={token: word for token, word in suite.result.words.items() if token in taken},
        )

    def reference_result(self, traces: Sequence[Trace]) -> ReferenceResult:
        return ReferenceResult(compare_by_prompt(traces, self.traces), self.noise, self.words)

    def require_model(self, *names: str) -> None:
        """One model lies in different folders on different hosts, so only the name's last part counts."""
        saved = self.protocol.model
        if _short_name(saved) not in map(_short_name, names):
            raise UsageError(
                f"The baseline is of {saved}, not of {names[0]}.",
                f"If they are meant to agree, as a copy or quantised form is, add --reference-model {saved}",
            )


def require_same_tokens(ours: Sequence[Prompt], theirs: Sequence[Prompt], other: str) -> None:
    for one in ours:
        if one not in theirs:
            raise UsageError(
                f"The server and {other} make different tokens of the prompt {one.name}.",
                "They must have the same tokenizer and chat template.",
            )


def _short_name(model: str) -> str:
    parts = PurePosixPath(model).parts or ("",)
    # The Hugging Face cache: models--OWNER--NAME/snapshots/COMMIT. ModelScope's writes a dot as ___.
    name = parts[-3].rpartition("--")[2] if parts[-2:-1] == ("snapshots",) and len(parts) > 2 else parts[-1]
    return fold(name.replace("___", "."))


def require_writable(path: Path) -> None:
    """Before the run, so that its result is not lost at the end."""
    if os.path.lexists(path):
        raise UsageError(
            f"{path} exists, and --save overwrites nothing.", "Give a new name, or remove it first."
        )
    if not (path.parent.is_dir() and os.access(path.parent, os.W_OK | os.X_OK)):
        raise UsageError(f"Cannot write to {path.parent}.", "Give --save a file in a folder that exists.")


def save_baseline(baseline: Baseline, path: Path) -> None:
    content = baseline.model_dump(mode="json")
    stored = {"kind": KIND, "version": VERSION, "sha256": _digest(baseline), **content}
    # ASCII, so that no editor's or reader's idea of encodings and control characters can change it.
    write_whole(path, json.dumps(stored, indent=1) + "\n")


def load_baseline(path: Path) -> Baseline:
    stored = _read_json(path)
    if not isinstance(stored, dict) or stored.pop("kind", None) != KIND:
        raise UsageError(f"{path} is not a baseline.", "`ascend accuracy --save FILE` writes one.")
    if (version := stored.pop("version", None)) != VERSION:
        raise UsageError(
            f"{path} is a baseline of version {version!r}, and this ascend reads version {VERSION}.",
            "Use the same ascend-npu-cli on both hosts.",
        )
    digest = stored.pop("sha256", None)
    try:
        baseline = Baseline.model_validate(stored)
    except ValidationError as error:
        raise UsageError(f"The baseline {path} is damaged: {_describe(error.errors()[0])}.", _AGAIN) from None
    if digest != _digest(baseline):
        raise UsageError(
            f"The baseline {path} is damaged or was edited: its checksum does not match.", _AGAIN
        )
    if baseline.protocol.top_k != TOP_K:
        raise UsageError(
            f"{path} holds the top {baseline.protocol.top_k} logprobs, not the top {TOP_K}.", _AGAIN
        )
    return baseline


def _read_json(path: Path) -> Any:
    text = read_text(path, LARGEST_FILE)
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        if text.startswith("version https://git-lfs"):
            raise UsageError(f"{path} is a Git LFS pointer, not a baseline.", "Run `git lfs pull`.") from None
        what = "damaged or cut short" if KIND in text else "not a baseline"
        raise UsageError(f"{path} is {what}: it is not JSON ({error}).", _AGAIN) from None


def _digest(baseline: Baseline) -> str:
    """Of the values, not the text, so that a file may be indented or have its line ends changed."""
    return hashlib.sha256(json.dumps(baseline.model_dump(mode="json"), sort_keys=True).encode()).hexdigest()


def _describe(fault: Mapping[str, Any]) -> str:
    where, what = ".".join(map(str, fault["loc"])), fault["msg"].removeprefix("Value error, ")
    return f"{where}: {what}" if where else what
