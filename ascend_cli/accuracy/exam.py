"""What to check, and what is known of the server that is checked."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from ascend_cli.accuracy.checks import GROUPS
from ascend_cli.accuracy.prompts import Texts
from ascend_cli.launch.flags import count
from ascend_cli.launch.launch import Launch

TOKENS = 24
DRAWS = 512

_LOGGED_STEP = re.compile(rb"Chunked prefill is enabled with max_num_batched_tokens=(\d+)")


@dataclass(frozen=True)
class Exam:
    texts: Texts = field(repr=False)
    groups: tuple[str, ...] = tuple(GROUPS)
    tokens: int = TOKENS
    seed: int = 0
    draws: int = DRAWS
    tolerance: float = 1.0
    stall_timeout: float | None = None


def exam_arguments(
    seed: int, prompts: str | None, tolerance: float, reference_model: str | None
) -> list[str]:
    """The options that `ascend accuracy` and `ascend bisect` share, where they are not at their defaults."""
    values = {
        "--seed": str(seed) if seed else None,
        "--prompts": prompts,
        "--tolerance": f"{tolerance:g}" if tolerance != 1 else None,
        "--reference-model": reference_model,
    }
    return [word for option, value in values.items() if value for word in (option, value)]


@dataclass(frozen=True)
class Shape:
    """How the server batches. The defaults are for one that we did not launch."""

    capture_sizes: tuple[int, ...] | None = None
    most_sequences: int = 256
    step_tokens: int | None = None
    """The most tokens in one step."""
    chunks: bool = True
    drafts: int | None = None
    """Speculative tokens a step."""

    @classmethod
    def of(cls, launch: Launch, log: Path | None = None) -> "Shape":
        """vLLM's own choice of a step's size depends on the device, so it is read from the log."""
        logged = _LOGGED_STEP.search(log.read_bytes()) if log else None
        speculates = "speculative-config" in launch.flags
        return cls(
            launch.capture_sizes,
            launch.max_num_seqs,
            int(logged[1]) if logged else count(launch.flags, "max-num-batched-tokens", 0) or None,
            launch.flags.get("enable-chunked-prefill") is not False,
            count(launch.flags, "speculative-config.num_speculative_tokens") if speculates else 0,
        )
