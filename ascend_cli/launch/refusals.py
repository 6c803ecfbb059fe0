"""The ids of the checks that can refuse a launch, each of which `--ignore-check` can overrule."""

from collections.abc import Collection, Iterable

from ascend_cli.base.findings import Finding, overrule
from ascend_cli.base.names import choose

REFUSALS = (
    "310p-kv-transfer",
    "310p-v2-runner",
    "bad-address",
    "batch-too-small",
    "built-for-another-family",
    "context-too-long",
    "dtype",
    "head-elsewhere",
    "head-size",
    "kv-cache-dtype",
    "launch-blocking-with-graphs",
    "memory",
    "misspelt-flag",
    "model-absent",
    "no-mla",
    "no-model-config",
    "no-npu",
    "no-proxy",
    "no-ray",
    "no-route-to-head",
    "not-virtual",
    "piecewise-without-compile",
    "pipeline-parallel-layers",
    "plugin-excluded",
    "port-busy",
    "recipe-family",
    "roles-differ",
    "roles-overlap",
    "soc-mismatch",
    "soc-too-new",
    "stream-budget",
    "task-queue-with-graphs",
    "tensor-parallel-heads",
    "tier-cannot-serve",
    "too-few-chips",
    "unknown-config-key",
    "v2-runner-only",
)
# Those of the checks before a start on several nodes.
NODE_REFUSALS = (
    *(f"nodes-differ-{kind}" for kind in ("hardware", "version", "variable", "flag", "model")),
    *(f"nodes-share-{what}" for what in ("chip", "port", "ranks")),
    "kv-address-is-local",
    *("nodes-use-loopback", "node-lacks-address", "node-lacks-interface", "node-port-busy"),
    *("npu-link-down", "npu-tls-differs"),
)


def with_ignored(problems: Iterable[Finding], ignored: Collection[str]) -> tuple[Finding, ...]:
    """Applies `--ignore-check` to a launch's problems. An id that no check has is a usage error.

    A check that finds nothing may be named, because one command line serves many hosts and trials.
    """
    found = tuple(problems)
    known = dict.fromkeys((*REFUSALS, *NODE_REFUSALS, *(problem.id for problem in found)))
    for typed in ignored:
        choose(typed, known, "check")
    return overrule(found, ignored)
