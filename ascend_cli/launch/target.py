"""Where a launch will run: which chips, which release, which interpreter."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from ascend_cli.base.errors import UsageError
from ascend_cli.base.findings import Finding, error, overrule, refuse_errors
from ascend_cli.hardware.families import Family, Soc, parse_soc, typical_soc
from ascend_cli.hardware.host import Host
from ascend_cli.hardware.inventory import VISIBLE_DEVICES, Inventory
from ascend_cli.knowledge.releases import DEFAULT_RELEASE, Release, known_release, planned_release
from ascend_cli.knowledge.versions import parse_version
from ascend_cli.launch import operators
from ascend_cli.launch.config_schema import ConfigSchema, read_config_schema, stored_config_schema
from ascend_cli.launch.installation import Installation, read_installation
from ascend_cli.launch.operators import Resolution, TierOptions
from ascend_cli.launch.options import Changes, LaunchOptions, changed
from ascend_cli.launch.traits import LaunchTraits
from ascend_cli.launch.virtual_engine import VirtualEngine, virtual_engine
from ascend_cli.launch.vllm_flags import vllm_flags
from ascend_runtime.graph_rules import GraphMode

_WITHOUT_NPU = "`ascend doctor` checks this host. To run without an NPU, add --virtual 310p3."
_ELSEWHERE = "To plan for another machine, use `ascend serve --dry-run` with --soc."


@dataclass(frozen=True)
class Target:
    soc: Soc
    release: Release
    dry_run: bool = False
    virtual: bool = False
    # The environment that we build for a virtual launch, unless --python names another.
    virtual_engine: VirtualEngine | None = None
    # This is None for our own virtual environments, and when planning for another machine.
    installation: Installation | None = None
    # This is None for a virtual launch, and when planning for another machine.
    inventory: Inventory | None = None
    # The inventory before ASCEND_RT_VISIBLE_DEVICES hid any chip. A run's later launches reuse it.
    all_chips: Inventory | None = None
    notes: tuple[str, ...] = ()
    # The refusals of the chips that --ignore-check has turned into warnings.
    problems: tuple[Finding, ...] = ()

    @property
    def chip_name(self) -> str:
        return f"virtual {self.soc.name}" if self.virtual else self.soc.name

    @property
    def python(self) -> Path | None:
        source = self.virtual_engine or self.installation
        return source.python if source else None

    @property
    def config_schema(self) -> ConfigSchema | None:
        """The config keys and environment variables that this release reads, where they are known."""
        folder = self.installation.folders.get("vllm_ascend") if self.installation else None
        return (folder and read_config_schema(folder)) or stored_config_schema(self.release)

    @property
    def vllm_flags(self) -> frozenset[str] | None:
        """The long flags of this engine's `vllm serve`, without their dashes, where they are known."""
        if self.installation is None:
            return vllm_flags(parse_version(self.release.vllm or ""), None)
        version = parse_version(self.installation.versions.get("vllm", ""))
        return vllm_flags(version, self.installation.folders.get("vllm"))

    def has(self, package: str) -> bool:
        """Whether the engine has this optional package. Another machine is taken to have it."""
        return package in self.installation.versions if self.installation else not self.virtual

    def resolve(
        self,
        mode: GraphMode,
        tier_options: TierOptions,
        dense: bool = False,
        speculation: str | None = None,
        traits: LaunchTraits | None = None,
    ) -> Resolution:
        vllm = self.installation.versions.get("vllm") if self.installation else None
        family, release = self.soc.family, self.release.version
        return operators.resolve(
            family,
            release,
            mode,
            tier_options,
            dense=dense,
            speculation=speculation,
            vllm=vllm,
            traits=traits,
        )

    def command(self, name: str, module: str) -> list[str]:
        """The command that runs a program of the engine.

        It prefers the script, because `-m` would import from the working folder first.
        """
        if self.virtual_engine:
            return [str(self.virtual_engine.python.with_name(name))]
        if self.installation is None:
            return [name]
        script = self.installation.scripts / name
        return [str(script)] if script.exists() else [str(self.installation.python), "-m", module]


def find_target(
    options: LaunchOptions,
    machine: Host,
    dry_run: bool,
    changes: Changes | None = None,
    recipe_family: Family | None = None,
    all_chips: Inventory | None = None,
) -> Target:
    """Finds where a launch will run.

    `changes` are the launch's own changes to the environment variables. Giving `all_chips` saves asking npu-
    smi again.
    """
    if options.virtual is not None:
        target = _virtual(options, machine)
    else:
        visible = changed(machine.environ, changes or {}).get(VISIBLE_DEVICES)
        target = _real(options, machine, visible, dry_run, recipe_family, all_chips)
    notes = target.notes
    if build := target.release.build:
        notes += (f"vllm-ascend {build} is a development build, and is planned as {target.release}.",)
    return replace(target, dry_run=dry_run, notes=notes)


def _supported(soc: Soc) -> Soc:
    if not soc.capabilities.supported:
        raise UsageError(
            f"vllm-ascend does not run on {soc} ({soc.capabilities.products}).",
            "It needs a 310P, A2, A3 or A5. To try ascend without one, use --virtual 310p3.",
        )
    return soc


def _virtual(options: LaunchOptions, machine: Host) -> Target:
    soc = _supported(parse_soc(options.virtual or ""))
    if options.soc is not None and parse_soc(options.soc) != soc:
        raise UsageError("--virtual and --soc name different chips.", "Leave out --soc.")
    if options.python is None:
        engine = virtual_engine(options.engine, machine.environ)
        return Target(soc, known_release(engine.release), virtual=True, virtual_engine=engine)
    installation = read_installation(options.python, machine)
    return Target(soc, _installed(installation, options.engine), virtual=True, installation=installation)


def _real(
    options: LaunchOptions,
    machine: Host,
    visible: str | None,
    dry_run: bool,
    recipe_family: Family | None,
    all_chips: Inventory | None,
) -> Target:
    if options.faults:
        raise UsageError(
            "--fault works only on the virtual NPU.", "Add --virtual 310p3, or leave out --fault."
        )
    soc = _supported(parse_soc(options.soc)) if options.soc is not None else None
    if dry_run and soc and options.engine and not options.python:
        return Target(soc, planned_release(options.engine))
    installation = read_installation(options.python, machine)
    inventory = None
    notes = []
    problems: tuple[Finding, ...] = ()
    if not (dry_run and soc):
        all_chips = all_chips or _find_all_chips(installation.python, machine)
        inventory = all_chips.restricted(visible)
        if dry_run and recipe_family and not (inventory.chips or inventory.hidden):
            soc, inventory = _supported(typical_soc(recipe_family)), None
            notes.append(f"No NPU here, so this plan is for the recipe's {soc}. --soc chooses another.")
        else:
            problems = overrule(_against(inventory, soc) if soc else (), options.ignored_checks)
            refuse_errors(problems)
            soc = soc or _supported(_detected(inventory, dry_run))
            inventory = inventory if inventory.chips else None
    assert soc is not None
    other_release = (
        options.engine and not _is_named(installation.release, options.engine) if dry_run else False
    )
    if dry_run and not options.python and (other_release or not installation.release):
        if not options.engine:
            notes.append(
                f"No vllm-ascend here, so this plan is for {DEFAULT_RELEASE}. --engine chooses another."
            )
        release = planned_release(options.engine or DEFAULT_RELEASE)
        return Target(soc, release, inventory=inventory, notes=tuple(notes), problems=problems)
    release = _installed(installation, options.engine)
    return Target(
        soc,
        release,
        installation=installation,
        inventory=inventory,
        all_chips=all_chips,
        notes=tuple(notes),
        problems=problems,
    )


def _find_all_chips(python: Path, machine: Host) -> Inventory:
    from ascend_cli.hardware.detect import detect

    return detect(python, replace(machine, environ=changed(machine.environ, {VISIBLE_DEVICES: None})))


def _against(inventory: Inventory, named: Soc) -> Iterator[Finding]:
    """What the detected chips say against the chip that --soc names."""
    if not inventory.chips:
        yield error("no-npu", _no_npu(inventory), f"{_WITHOUT_NPU} {_ELSEWHERE}")
    elif inventory.family not in (None, named.family):
        yield error(
            "soc-mismatch",
            f"--soc names {named}, but the chips here are {inventory.family}.",
            f"Leave out --soc. {_ELSEWHERE}",
        )


def _no_npu(inventory: Inventory) -> str:
    return " ".join(["No Ascend NPU is available.", *inventory.missing])


def _detected(inventory: Inventory, dry_run: bool) -> Soc:
    if not inventory.chips:
        other_way = (
            "To plan for another machine, add --soc."
            if dry_run
            else "If there is one, add --soc and --ignore-check no-npu."
        )
        raise UsageError(_no_npu(inventory), f"{_WITHOUT_NPU} {other_way}")
    if soc := inventory.planning_soc:
        return soc
    raise UsageError(
        f"The chips here ({inventory.chips[0].name or 'no name found'}) are of no family that ascend knows.",
        "`ascend soc` shows what was found. If they are a 310P, A2, A3 or A5, name them with --soc.",
    )


def _is_named(release: Release | None, typed: str) -> bool:
    return release is not None and typed.removeprefix("v") in (release.version, release.build)


def _installed(installation: Installation, wanted: str | None) -> Release:
    release = installation.release
    if release is None or "vllm" not in installation.versions:
        raise UsageError(
            f"{installation.python} has no {'vLLM' if release else 'vllm-ascend'}.",
            "Run ascend in a vllm-ascend container, or give --python the interpreter that has the engine.",
        )
    if wanted and not _is_named(release, wanted):
        raise UsageError(
            f"--engine asks for vllm-ascend {wanted}, but {installation.python} has {release}.",
            "Leave out --engine: it chooses a release only for the virtual NPU and for planning elsewhere.",
        )
    return release
