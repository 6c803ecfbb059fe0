"""How many ranks a launch has, and how many of them run on this node."""

from dataclasses import dataclass

from ascend_cli.launch.flags import Flags, count


@dataclass(frozen=True)
class Parallelism:
    tensor: int
    pipeline: int
    data: int
    # Workers on this node, and so the chips that it needs.
    local_ranks: int
    # Workers that report to this node's `ascend`: with Ray, those of all nodes.
    reporting_ranks: int
    ray: bool


def read_parallelism(flags: Flags, nodes: int) -> Parallelism:
    """`nodes` is how many the recipe has."""
    tensor, pipeline, data = (
        count(flags, f"{kind}-parallel-size") for kind in ("tensor", "pipeline", "data")
    )
    replica = tensor * pipeline * count(flags, "prefill-context-parallel-size")
    if "ray" in (flags.get("distributed-executor-backend"), flags.get("data-parallel-backend")):
        # Without a recipe, the cluster's shape is not known, and one chip may be all that this node gives.
        return Parallelism(
            tensor, pipeline, data, max(1, replica * data // nodes) if nodes else 1, replica * data, True
        )
    if str(flags.get("data-parallel-size-local")) == "0":
        local = 0
    elif (spread := count(flags, "nnodes")) > 1:
        local = max(1, replica * data // spread)
    else:
        local = replica * count(
            flags, "data-parallel-size-local", 1 if "data-parallel-rank" in flags else data
        )
    return Parallelism(tensor, pipeline, data, local, local, False)
