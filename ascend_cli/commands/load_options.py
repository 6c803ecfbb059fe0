"""The options that say what load to send."""

from typing import TYPE_CHECKING, Annotated

from ascend_cli.commands.option_groups import Command, option, with_group

if TYPE_CHECKING:
    from ascend_cli.load.choices import LoadChoices


def _read(
    duration: Annotated[
        str | None, option("--duration", "TIME", "Send for this long. Default: one round of the mix.")
    ] = None,
    requests: Annotated[int | None, option("--requests", "N", "Send this many requests.")] = None,
    concurrency: Annotated[
        int | None, option("--concurrency", "N", "Keep this many in flight, in place of the mix's waves.")
    ] = None,
    rate: Annotated[
        float | None,
        option("--rate", "N", "Requests a second, at random times, in place of the mix's waves."),
    ] = None,
    seed: Annotated[
        int | None, option("--seed", "N", "The same seed gives the same requests. Default: 0.")
    ] = None,
    prompts: Annotated[
        str | None, option("--prompts", "FILE|-", "Your own prompts: one a line, or JSON Lines.")
    ] = None,
    replay: Annotated[
        str | None, option("--replay", "FILE", "Send an earlier run's workload.json or failure.json again.")
    ] = None,
    only: Annotated[
        list[str] | None, option("--only", "KIND", "Only requests of this kind, such as sampled. Repeatable.")
    ] = None,
    skip: Annotated[
        list[str] | None, option("--skip", "KIND", "No requests of this kind. Repeatable.")
    ] = None,
    peak: Annotated[
        int | None, option("--peak", "N", "The mix's full batch. Default: max_num_seqs, or 32 with --url.")
    ] = None,
    long_prompt: Annotated[
        int | None, option("--long-prompt", "N", "The most tokens in a generated prompt. Default: 10000.")
    ] = None,
) -> "LoadChoices":
    from ascend_cli.load.choices import LoadChoices

    return LoadChoices(
        duration=duration,
        requests=requests,
        concurrency=concurrency,
        rate=rate,
        seed=seed,
        prompts=prompts,
        replay=replay,
        only=tuple(only or ()),
        skip=tuple(skip or ()),
        peak=peak,
        long_prompt=long_prompt,
    )


def with_load_options(command: Command) -> Command:
    """The command's `load` gets a `LoadChoices`."""
    return with_group(command, "load", _read)
