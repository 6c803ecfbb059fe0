"""The options of `ascend accuracy`, and the names of its checks."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from ascend_cli.base.options import Option, flag, seconds
from ascend_cli.client.options import ApiKey, Url
from ascend_cli.launch.options import LaunchOptions

GROUPS = {
    "reference": "against the reference",
    "decode": "decode against prefill",
    "batched": "batched against alone",
    "capture_sizes": "across capture sizes",
    "prefix_cache": "cache hit against miss",
    "chunked_prefill": "chunked against whole prefill",
    "speculation": "speculation on against off",
    "seed": "the same seed twice",
    "sampling": "draws against the model's distribution",
}
"""The checks that can be chosen. Every run also has `answers` and `repeat`, and --task adds `task`."""
GENERATION_GROUPS = ("decode", "speculation", "seed", "sampling")
"""These checks mean nothing for a pooling model."""
TOKENS = 24
DRAWS = 512


@dataclass(frozen=True, repr=False)
class AccuracyOptions:
    """The values are as typed, and None stands for an option that was not given."""

    launch: LaunchOptions = field(default_factory=LaunchOptions)
    url: Url = None
    api_key: ApiKey = None
    reference: Annotated[
        str | None,
        Option(
            "--reference",
            "REF",
            "eager, cpu, none, a server's URL, or a baseline file. Default: eager; with --url, none.",
        ),
    ] = None
    reference_model: Annotated[
        str | None, Option("--reference-model", "MODEL", "The reference's model, where it is another.")
    ] = None
    reference_key: Annotated[
        str | None, Option("--reference-key", "KEY", "The reference server's key. Default: $OPENAI_API_KEY.")
    ] = None
    locate: Annotated[
        bool, flag("--locate", "Name the first wrong operator or layer. The default reference is then none.")
    ] = False
    save: Annotated[
        Path | None, Option("--save", "FILE", "If all passes, save the answers as a baseline.")
    ] = None
    checks: Annotated[
        tuple[str, ...], Option("--check", "NAME", f"Run only these: {', '.join(GROUPS)}. Repeatable.")
    ] = ()
    skips: Annotated[tuple[str, ...], Option("--skip", "NAME", "Leave out a check. Repeatable.")] = ()
    prompts: Annotated[
        str | None,
        Option("--prompts", "FILE|-", "Your own prompts: one a line, or JSON Lines. Default: bundled ones."),
    ] = None
    tokens: Annotated[
        int | None,
        Option(
            "--tokens", "N", f"Tokens to generate for each prompt. Default: {TOKENS}.", least=2, most=1024
        ),
    ] = None
    seed: Annotated[
        int | None, Option("--seed", "N", "Picks the prompts and seeds. Default: 0.", least=0)
    ] = None
    draws: Annotated[
        int,
        Option(
            "--draws", "N", f"Tokens to draw for the sampling check. Default: {DRAWS}.", least=64, most=65536
        ),
    ] = DRAWS
    tolerance: Annotated[
        float,
        Option("--tolerance", "X", "Multiplies the limits on logprobs, embeddings and scores. Default: 1."),
    ] = 1.0
    step_tokens: Annotated[
        int | None,
        Option(
            "--step-tokens", "N", "With --url: the server's --max-num-batched-tokens.", least=8, most=2**20
        ),
    ] = None
    stall_timeout: Annotated[
        float | None,
        seconds("--stall-timeout", "Call a hang after this long without progress. Default: 120s."),
    ] = None
    tasks: Annotated[
        tuple[str, ...],
        Option("--task", "NAME|FILE", "An lm-eval task, such as gsm8k, or its file. Repeatable."),
    ] = ()
    limit: Annotated[int | None, Option("--limit", "N", "Score only a task's first N samples.", least=1)] = (
        None
    )
    fewshot: Annotated[
        int | None, Option("--fewshot", "N", "Examples before each question. Default: the recipe's.", least=0)
    ] = None
    chat_template: Annotated[
        bool | None,
        flag("--chat-template/--no-chat-template", "For tasks. Default: the recipe's, else none."),
    ] = None
    eval_python: Annotated[
        str | None, Option("--eval-python", "PATH", "The interpreter that has lm-eval, where it is not ours.")
    ] = None
