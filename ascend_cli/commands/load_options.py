"""The options that say what load to send."""

from typing import Annotated, Any

import typer


def _option(name: str, metavar: str, help: str) -> Any:
    return typer.Option(name, metavar=metavar, help=help, show_default=False)


DurationOption = Annotated[
    str | None, _option("--duration", "TIME", "Send for this long. Default: one round of the mix.")
]
RequestsOption = Annotated[int | None, _option("--requests", "N", "Send this many requests.")]
ConcurrencyOption = Annotated[
    int | None, _option("--concurrency", "N", "Keep this many in flight, in place of the mix's waves.")
]
RateOption = Annotated[
    float | None, _option("--rate", "N", "Requests a second, at random times, in place of the mix's waves.")
]
SeedOption = Annotated[
    int | None, _option("--seed", "N", "The same seed gives the same requests. Default: 0.")
]
PromptsOption = Annotated[
    str | None, _option("--prompts", "FILE|-", "Your own prompts: one a line, or JSON Lines.")
]
ReplayOption = Annotated[
    str | None, _option("--replay", "FILE", "Send an earlier run's workload.json or failure.json again.")
]
OnlyOption = Annotated[
    list[str] | None, _option("--only", "KIND", "Only requests of this kind, such as sampled. Repeatable.")
]
SkipOption = Annotated[list[str] | None, _option("--skip", "KIND", "No requests of this kind. Repeatable.")]
PeakOption = Annotated[
    int | None, _option("--peak", "N", "The mix's full batch. Default: max_num_seqs, or 32 with --url.")
]
LongPromptOption = Annotated[
    int | None, _option("--long-prompt", "N", "The most tokens in a generated prompt. Default: 10000.")
]
