"""The options that name a server, and those that say what load to send it."""

from dataclasses import dataclass
from typing import Annotated

from ascend_cli.base.options import Option, seconds

Url = Annotated[
    str | None, Option("--url", "URL", "A running OpenAI-compatible server, in place of a launch.")
]
ApiKey = Annotated[str | None, Option("--api-key", "KEY", "The server's key. Default: $OPENAI_API_KEY.")]
StallTimeout = Annotated[
    float | None,
    seconds("--stall-timeout", "Call a hang after this long without progress. Default: by the pace seen."),
]


@dataclass(frozen=True)
class LoadOptions:
    """The values are as typed. `workload.read_workload` checks them."""

    duration: Annotated[
        str | None, Option("--duration", "TIME", "Send for this long. Default: one round of the mix.")
    ] = None
    requests: Annotated[int | None, Option("--requests", "N", "Send this many requests.")] = None
    concurrency: Annotated[
        int | None, Option("--concurrency", "N", "Keep this many in flight, in place of the mix's waves.")
    ] = None
    rate: Annotated[
        float | None,
        Option("--rate", "N", "Requests a second, at random times, in place of the mix's waves."),
    ] = None
    seed: Annotated[
        int | None, Option("--seed", "N", "The same seed gives the same requests. Default: 0.")
    ] = None
    prompts: Annotated[
        str | None, Option("--prompts", "FILE|-", "Your own prompts: one a line, or JSON Lines.")
    ] = None
    replay: Annotated[
        str | None, Option("--replay", "FILE", "Send an earlier run's workload.json or failure.json again.")
    ] = None
    only: Annotated[
        tuple[str, ...], Option("--only", "KIND", "Only requests of this kind, such as sampled. Repeatable.")
    ] = ()
    skip: Annotated[tuple[str, ...], Option("--skip", "KIND", "No requests of this kind. Repeatable.")] = ()
    peak: Annotated[
        int | None, Option("--peak", "N", "The mix's full batch. Default: max_num_seqs, or 32 with --url.")
    ] = None
    long_prompt: Annotated[
        int | None, Option("--long-prompt", "N", "The most tokens in a generated prompt. Default: 10000.")
    ] = None
