"""Installed versions against the release matrix, and against the rules in the knowledge."""

from collections.abc import Iterator

from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from ascend_cli.diagnosis.findings import Finding, Severity
from ascend_cli.diagnosis.knowledge import Knowledge
from ascend_cli.diagnosis.schema import Rule
from ascend_cli.diagnosis.stack import Stack
from ascend_cli.hardware.software import huawei_version
from ascend_cli.launch.releases import RELEASES, Release, installed_release, within
from ascend_cli.tiers.known_faults import KnownFault, faults_for

# Further from its tag than this, a build probably follows the main branch, which follows a newer vLLM.
_NEAR_TAG_COMMITS = 30


def release_of(stack: Stack) -> Release | None:
    """For a development build, the release that it follows: 0.11.1.dev6 is six commits after 0.11.0."""
    if (version := stack.version("vllm-ascend")) is None:
        return None
    if version.dev is not None:
        tag = version.base_version
        if version.pre:
            tag += f"{version.pre[0]}{version.pre[1] - 1}"
        elif version.post is None:
            tag = f"{version.major}.{version.minor}.{max(version.micro - 1, 0)}"
        if (earlier := installed_release(tag)).is_known:
            return earlier
    return installed_release(str(version))


def is_matching_pair(stack: Stack) -> bool:
    release, vllm = release_of(stack), stack.version("vllm")
    return bool(release and release.vllm and vllm and _number(vllm) == _number(Version(release.vllm)))


def matrix(stack: Stack, knowledge: Knowledge) -> Iterator[Finding]:
    if (release := release_of(stack)) is None:
        yield knowledge.skipped("release-matrix", "no_version", name="vllm-ascend")
        return
    yield from _vllm(stack, release, knowledge)
    if not release.is_known:
        known = f"{RELEASES[-1]} - {RELEASES[0]}"
        yield knowledge.finding(
            "release-not-known", _listed(stack, "vllm-ascend"), release=release, known=known
        )
        return
    wanted = {"cann": release.cann, "torch": release.torch, "torch-npu": release.torch_npu}
    if stack.family and stack.family.capabilities.triton:
        wanted["triton-ascend"] = release.triton_ascend
    for name, text in wanted.items():
        if text is not None:
            yield from _paired(stack, release, name, text, knowledge)
    python = stack.version("python")
    if python and release.python and python not in SpecifierSet(release.python):
        values = {"release": release, "found": python, "wanted": release.python}
        yield knowledge.finding("python-version", _listed(stack, "python"), None, **values)


def _vllm(stack: Stack, release: Release, knowledge: Knowledge) -> Iterator[Finding]:
    vllm, plugin = stack.version("vllm"), stack.version("vllm-ascend")
    if vllm is None or plugin is None:
        yield knowledge.skipped("release-matrix", "no_version", name="vllm")
        return
    evidence = _listed(stack, "vllm", "vllm-ascend")
    values = {
        "release": release,
        "found": vllm,
        "wanted": release.vllm,
        "plugin": plugin,
        "commits": plugin.dev,
    }
    if release.vllm is None:
        if vllm.release[:2] != plugin.release[:2] and vllm.dev is None and plugin.dev is None:
            values["wanted"] = plugin.base_version
            yield knowledge.finding("vllm-mismatch", evidence, Severity.WARNING, **values)
    elif not is_matching_pair(stack):
        sure = vllm.dev is None and (plugin.dev or 0) <= _NEAR_TAG_COMMITS
        advice = "vllm-mismatch" if plugin.dev is None else "vllm-mismatch-dev-build"
        yield knowledge.finding(advice, evidence, None if sure else Severity.WARNING, **values)
    if (claimed := (stack.variables or {}).get("VLLM_VERSION")) is not None:
        try:
            stale = vllm.dev is None and _number(Version(claimed)) != _number(vllm)
        except InvalidVersion:
            stale = True
        if stale:
            yield knowledge.finding("stale-vllm-version", f"VLLM_VERSION={claimed}\n{evidence}", found=vllm)


def _paired(stack: Stack, release: Release, name: str, text: str, knowledge: Knowledge) -> Iterator[Finding]:
    found, wanted = stack.version(name), huawei_version(text) if name == "cann" else Version(text)
    if found is None or wanted is None:
        yield knowledge.skipped("release-matrix", "no_version", name=name)
        return
    # Builds of triton-ascend with a date are fixes of their release.
    if found == wanted or (name == "triton-ascend" and found.base_version == text):
        return
    # A newer CANN often works, and an older one lacks operators. torch-npu is built for one torch exactly.
    if name == "cann":
        grave = found.release[:2] < wanted.release[:2]
    else:
        grave = name != "triton-ascend" and found.release[:2] != wanted.release[:2]
    yield knowledge.finding(
        "cann-version" if name == "cann" else "package-version",
        _listed(stack, name, "vllm-ascend"),
        Severity.ERROR if grave else Severity.WARNING,
        name=name,
        found=stack.versions[name],
        wanted=text,
        release=release,
        suffix=stack.family.capabilities.image_suffix if stack.family else None,
    )


def build(stack: Stack, knowledge: Knowledge) -> Iterator[Finding]:
    if stack.family is None or not stack.family.capabilities.supported:
        yield knowledge.skipped("build-family", "no_family")
    elif stack.built_for is None:
        yield knowledge.skipped("build-family", "no_build_info")
    elif stack.built_for is not stack.family:
        wanted = stack.family.capabilities
        yield knowledge.finding(
            "built-for-another-family",
            f"vllm-ascend: {stack.built_for}\nNPU: {stack.inventory.soc or stack.family}",
            built=stack.built_for,
            family=stack.family,
            tag=f"v{release_of(stack) or 'VERSION'}{wanted.image_suffix}",
            soc=wanted.build_soc_version,
        )


def rules(stack: Stack, knowledge: Knowledge) -> Iterator[Finding]:
    for rule in knowledge.rules.values():
        if _holds(rule, stack):
            variables = {name: (stack.variables or {})[name] for name in rule.variables}
            evidence = [_listed(stack, *rule.versions), *(f"{k}={v}" for k, v in variables.items())]
            evidence += [f"NPU: {stack.inventory.soc or stack.family}"] * bool(rule.families)
            values = {name.replace("-", "_"): version for name, version in stack.versions.items()}
            yield knowledge.finding(rule, "\n".join(filter(None, evidence)), None, **values)


def _holds(rule: Rule, stack: Stack) -> bool:
    ranges = {**rule.versions, **({"vllm-ascend": rule.releases} if rule.releases else {})}
    variables = stack.variables or {}
    return (
        (not rule.families or stack.family in rule.families)
        and all((version := stack.version(name)) and within(version, text) for name, text in ranges.items())
        and all(
            name in variables and value.fullmatch(variables[name]) for name, value in rule.variables.items()
        )
    )


def known_faults(stack: Stack, knowledge: Knowledge) -> Iterator[Finding]:
    release, vllm = release_of(stack), stack.version("vllm")
    if stack.family is None:
        yield knowledge.skipped("known-faults", "no_family")
    elif release is None:
        yield knowledge.skipped("known-faults", "no_version", name="vllm-ascend")
    else:
        for fault in faults_for(stack.family, release.version, str(vllm) if vllm else None):
            # A fault of one graph mode troubles only those who choose that mode.
            severity = Severity.WARNING if fault.fallbacks else Severity.INFO
            evidence = f"{_listed(stack, 'vllm-ascend')}\nNPU: {stack.inventory.soc or stack.family}"
            yield fault_finding(fault, evidence, severity, knowledge)


def fault_finding(fault: KnownFault, evidence: str, severity: Severity, knowledge: Knowledge) -> Finding:
    cure = [f"--fallback {operator}={tier.value}" for operator, tier in fault.fallbacks.items()]
    cure += [f"--graph-mode {mode.name.lower()}" for mode in fault.graph_modes.values()]
    advice = knowledge.advice["known-fault"].model_copy(update={"id": fault.id, "source": fault.source})
    return knowledge.finding(advice, evidence, severity, reason=fault.reason, cure=" ".join(cure))


def _number(version: Version) -> tuple[int, int, int]:
    return version.major, version.minor, version.micro


def _listed(stack: Stack, *names: str) -> str:
    return "\n".join(f"{name} {stack.versions[name]}" for name in names)
