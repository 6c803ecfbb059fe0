"""The launch against this machine: its wheels, chips and ports."""

import errno
from collections.abc import Iterator

from ascend_cli.hardware.inventory import VISIBLE_DEVICES
from ascend_cli.launch import ports
from ascend_cli.launch.launch import Launch
from ascend_cli.launch.problems import Problem, error, warning


def build(launch: Launch) -> Iterator[Problem]:
    target = launch.target
    built_for = target.installation.built_for if target.installation else None
    if target.virtual or built_for in (None, target.soc.family):
        return
    elsewhere = target.inventory is None and not launch.options.python
    wanted = target.soc.capabilities
    yield (warning if elsewhere else error)(
        "built-for-another-family",
        f"This vllm-ascend was built for {built_for}, and the chip is {target.soc} ({target.soc.family}).",
        f"Use the image quay.io/ascend/vllm-ascend:v{target.release}{wanted.image_suffix}, "
        f"or build vllm-ascend from source with SOC_VERSION={wanted.build_soc_version}.",
    )


def release(launch: Launch) -> Iterator[Problem]:
    found, installation = launch.release, launch.target.installation
    if found.within("<0.11"):
        yield warning(
            "release-too-old",
            f"ascend writes the flags of vllm-ascend 0.11 and later, and {found} may reject some.",
            "Upgrade vllm-ascend.",
        )
    elif not found.is_known:
        yield warning(
            "release-not-known", f"vllm-ascend {found} is not in the release matrix of this ascend."
        )
    # `check_ascend_device_type` in its utils.py.
    if launch.soc.name == "Ascend910_9363" and found.within("<=0.23"):
        message = f"vllm-ascend {found} does not know {launch.soc}, and stops at its SoC version."
        yield error("soc-too-new", message, "Use a later release.")
    vllm = installation.versions.get("vllm", "").partition("+")[0] if installation else None
    if found.vllm and vllm and vllm != found.vllm:
        yield warning(
            "vllm-mismatch",
            f"vllm-ascend {found} was made for vLLM {found.vllm}, and {vllm} is installed.",
            "`ascend doctor` shows whether their interfaces still fit.",
        )
    if launch.parallelism.ray and not launch.target.has("ray"):
        yield error(
            "no-ray", "The launch uses Ray, which the engine's environment lacks.", "Install `ray` there."
        )


def chips(launch: Launch) -> Iterator[Problem]:
    inventory, needed = launch.target.inventory, launch.parallelism.local_ranks
    if inventory is None:
        listed = launch.wish.env.get(VISIBLE_DEVICES)
        if listed and not launch.virtual and (seen := listed.count(",") + 1) < needed:
            message = f"The launch needs {needed} chips, and {VISIBLE_DEVICES} names {seen}."
            yield error("too-few-chips", message, "Name more, or lower --tensor-parallel-size.")
        return
    if len(inventory.chips) < needed:
        hidden = f" {VISIBLE_DEVICES} hides {len(inventory.hidden)} more." if inventory.hidden else ""
        yield error(
            "too-few-chips",
            f"The launch needs {needed} chips on this node (tensor x pipeline x local data parallel size), "
            f"and it has {len(inventory.chips)}.{hidden}",
            "Lower --tensor-parallel-size, give the container more devices, or use several nodes.",
        )
    for chip in inventory.chips[:needed]:
        if chip.health not in (None, "OK"):
            yield warning("chip-health", f"{chip.label} reports {chip.health}.", "`ascend doctor` says more.")


def address(launch: Launch) -> Iterator[Problem]:
    if launch.headless:
        return
    if not ports.is_loopback(launch.host) and not launch.api_key:
        message = f"Anyone who can reach {launch.host}:{launch.port} can use this server."
        yield warning("open-server", message, "Set VLLM_API_KEY, or give --api-key.")
    if launch.target.dry_run:
        return
    try:
        ports.try_port(launch.host, launch.port)
    except (OSError, TypeError, UnicodeError) as failure:
        if getattr(failure, "errno", None) == errno.EADDRINUSE:
            message = f"Port {launch.port} on {launch.host} is in use."
            yield error("port-busy", message, "End the server that has it, or choose another with --port.")
        else:
            reason = getattr(failure, "strerror", None) or failure
            message = f"Cannot listen on {launch.host}:{launch.port}: {reason}."
            yield error(
                "bad-address", message, "Give --host an address of this machine, and --port one above 1023."
            )
