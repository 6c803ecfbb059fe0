"""A server on this host that someone else started: its launch and its evidence, as a run's folder keeps them.

Nothing here ends or signals the server, and nothing of ours has to be installed in it.
"""

import contextlib
import json
import os
import platform
import pwd
import re
import shutil
from dataclasses import replace
from pathlib import Path

from ascend_cli import __version__
from ascend_cli.base import shell
from ascend_cli.base.errors import UsageError
from ascend_cli.base.folders import cache_folder, noting_loss, write_whole
from ascend_cli.base.secrets import redact, redact_argv, redactor
from ascend_cli.client.request_log import without_content
from ascend_cli.hardware.detect import ask_npu_smi
from ascend_cli.hardware.families import soc_of
from ascend_cli.hardware.host import Host, read_software
from ascend_cli.hardware.inventory import VISIBLE_DEVICES, Inventory
from ascend_cli.launch.environment import Inherited, inherited_from, without_our_paths
from ascend_cli.launch.flags import lookup, merge_flags
from ascend_cli.launch.installation import ENGINE_PACKAGES, packages_in
from ascend_cli.launch.network import LOOPBACK
from ascend_cli.launch.operators import SYNC
from ascend_cli.launch.options import API_KEY, LaunchOptions
from ascend_cli.launch.recipe import RECIPE, VERSION, Recipe
from ascend_cli.launch.script.importer import import_command
from ascend_cli.launch.stored import SNAPSHOT, kept_versions, save_launch
from ascend_cli.logs.launches import LaunchNotes, logged_launch
from ascend_cli.monitor import evidence
from ascend_cli.monitor.discovery import ServerProcess
from ascend_cli.monitor.outcome import Evidence
from ascend_cli.monitor.processes import TracingRights, own_pid, proc_text
from ascend_cli.monitor.server_log import find_log
from ascend_runtime import plan
from ascend_runtime.graph_rules import GraphMode
from ascend_runtime.reports import VARIABLE as REPORTS_VARIABLE
from ascend_runtime.reports import Report, read_reports
from ascend_runtime.stacks import start_time

LOG = "engine.log"

_SITE = re.compile(r"/\S+/(?:site|dist)-packages(?=/)")
_CHIP_DEADLINE, _NPU_SMI_DEADLINE = 3.0, 8.0
# Python reads a byte that is no UTF-8 as one of these.
_NO_TEXT = re.compile("[\udc80-\udcff]")
_VIRTUAL_SOC, _VIRTUAL_FAULTS = "ASCEND_VIRTUAL_SOC", "ASCEND_VIRTUAL_FAULTS"
# A launch on the virtual NPU sets these itself.
_OF_THE_VIRTUAL_NPU = re.compile(r"ASCEND_VIRTUAL_(?:SOC|FAMILY|DEVICES|FAULTS)")


class LocalServer:
    def __init__(self, process: ServerProcess, folder: Path, machine: Host) -> None:
        self.process, self.folder, self._machine = process, folder, machine
        self.environ = process.environ or {}
        self.log_path, self.reports_folder = folder / LOG, folder / "ranks"
        self.virtual = _VIRTUAL_SOC in self.environ
        self.versions: dict[str, str] = {}
        self.inventory = Inventory()
        self.recipe_path: Path | None = None
        self._missing: list[str] = []

    @property
    def model(self) -> str:
        """The name that requests carry."""
        flags, first = self.process.flags, next(iter(self.process.arguments or ()), "-")
        names = flags.get("served-model-name") or (flags.get("model", "") if first[:1] == "-" else first)
        return redact(str(names[0] if isinstance(names, list) else names))

    @property
    def command(self) -> str:
        """The command without its secrets."""
        arguments = self.process.arguments
        return "" if arguments is None else shell.join(redact_argv(["vllm", "serve", *arguments]))

    @property
    def fallbacks(self) -> dict[str, str]:
        return {name: tier.value for name, tier in self._plan().fallbacks.items()}

    def take_launch(self) -> None:
        """Stores the launch, and learns all that would be lost if the server ended."""
        process = self.process
        self._log = find_log(process, self._machine)
        self._python = self._interpreter()
        self._own_pids = [own_pid(pid) for pid in process.pids()]
        theirs = replace(self._machine, environ=self.environ)
        software = read_software(replace(theirs, root=process.root) if process.in_container else theirs)
        self.versions = {**packages_in(self._sites()), **({} if self.virtual else software.versions)}
        if soc := soc_of(self.environ.get(_VIRTUAL_SOC, "")):
            self.inventory = Inventory(soc.family, soc)
            if not soc.capabilities.triton:
                # The virtual NPU hides it from the engine, so it cannot do the harm that the doctor warns of.
                self.versions.pop("triton", None)
        else:
            chips = ask_npu_smi(self._hurried(_CHIP_DEADLINE))
            # npu-smi often hangs together with the device, and the PCI bus still tells the family.
            chips = replace(chips, family=chips.family or next(iter(self._machine.pci_families()), None))
            # A container numbers the chips that it was given anew.
            visible = None if process.in_container else self.environ.get(VISIBLE_DEVICES)
            self.inventory = chips.restricted(visible)
        if process.arguments is None:
            self._missing.append(
                f"No recipe: {process.title} is not below a `vllm serve`, whose arguments it would take."
            )
            return
        if config := process.flags.get("config"):
            self._missing.append(f"No recipe: its --config file {config} is gone, or cannot be read.")
            return
        if process.environ is None:
            lacking = TracingRights.over(process.pid, self._machine.in_container).lacking
            self._missing.append(
                f"The recipe lacks the server's variables, which could not be read. {lacking}"
            )
        try:
            self._save_launch(process.arguments)
        except UsageError as error:
            self._missing.append(redact(f"No recipe: {error.message}"))

    def describe(self) -> Evidence:
        soc = self.inventory.soc.name if self.inventory.soc else getattr(self.inventory.family, "value", "")
        facts = {
            "Model": self.model,
            "Process": f"{self.process.pid}{', in a container' if self.process.in_container else ''}",
            "Chip": f"virtual {soc}" if self.virtual else soc,
            **{name: self.versions.get(name, "") for name in ENGINE_PACKAGES},
            **{
                f"{name} version": self.versions.get(name, "")
                for name in ("driver", "firmware", "cann", "nnal")
            },
            "System": platform.platform(),
            "ascend": __version__,
        }
        return Evidence(
            {name: value for name, value in facts.items() if value},
            self.virtual,
            command=self.command,
            has_recipe=self.recipe_path is not None,
            missing=tuple(self._missing),
        )

    def collect(self, may_pause: bool) -> Evidence:
        process = self.process
        pids = process.pids()
        live = self._copy_reports()
        text, log_missing = self._log.read(self._machine)
        if text:
            write_whole(self.log_path, redactor()("\n".join(map(without_content, text.split("\n")))))
        source = evidence.Source(
            folder=self.folder / "evidence",
            pids=pids,
            main_process=process.title if process.arguments is None else "the API server",
            reports_folder=self.reports_folder,
            log_path=self.log_path,
            started_at=process.started_at,
            environment={"HOME": _home(process.uid), **self.environ},
            machine=None if self.virtual else self._hurried(_NPU_SMI_DEADLINE),
            secrets=(),
            live_reports=live,
            find=process.path,
            may_pause=may_pause,
            how_to_record="`ascend serve --record device` keeps one.",
            why_no_plog="" if process.environ else " Its place is known only to the server's user and root.",
            earlier_pids=self._own_pids,
        )
        found = evidence.collect(source, self.describe)
        return replace(found, missing=tuple(filter(None, (*found.missing, log_missing))))

    def reports(self) -> list[Report]:
        self._copy_reports()
        return read_reports(self.reports_folder)

    def _hurried(self, deadline: float) -> Host:
        return replace(self._machine, timeout=min(self._machine.timeout, deadline))

    def _copy_reports(self) -> Path | None:
        """Copies what the ranks of a server with our variables have recorded. Returns their own folder."""
        if not (named := self.environ.get(REPORTS_VARIABLE)):
            return None
        live, pids = self.process.path(named), self.process.pids()
        with contextlib.suppress(PermissionError):
            for report in read_reports(live):
                # The folder may also hold the files of earlier starts, and of other servers.
                is_anothers = report.pid not in pids and report.started == (start_time(report.pid) or -1)
                if report.written_at >= self.process.started_at and not is_anothers:
                    self._copy_files(live, report.stem)
        return live

    def _copy_files(self, live: Path, stem: str) -> None:
        with noting_loss(self.reports_folder):
            self.reports_folder.mkdir(exist_ok=True)
            for path in live.glob(f"{stem}.*"):
                if path.is_file() and not path.is_symlink():
                    with contextlib.suppress(FileNotFoundError):
                        shutil.copyfile(path, self.reports_folder / path.name)

    def _save_launch(self, arguments: tuple[str, ...]) -> None:
        process, inherited = self.process, self._inherited()
        env = {name: value for name, value in inherited.values.items() if not _is_toolkit_path(value)}
        secrets = {name: self.environ[name] for name in inherited.secrets}
        name = f"process {process.pid}"
        folder = process.cwd or str(self._machine.user_path("."))
        keys = import_command(name, arguments, env | secrets, folder, process.root, self._machine)
        recipe = RECIPE.validate({"version": VERSION, "name": "launch", **keys}, name)
        if recipe.model != self.model and "served-model-name" not in recipe.flags:
            recipe = recipe.model_copy(update={"flags": {**recipe.flags, "served-model-name": self.model}})
        notes = [*recipe.notes, *self._missing]
        if env != inherited.values:
            notes.append("CANN's own paths are left out. Source its set_env.sh first.")
        if process.in_container:
            notes.append("The server runs in a container, so its paths hold only there.")
        if not self.virtual and self._python:
            notes.append(f"Its interpreter is {self._python}. Give that with --python if it is not ours.")
        chosen = {**self.fallbacks, **dict.fromkeys(sorted(self._plan().synchronised), SYNC)}
        notes.append("It adds no workaround that the server lacked. `workarounds: true` adds the known ones.")
        changes = {
            "graph_mode": self._unstated_graph_mode(recipe),
            "fallbacks": tuple(f"{name}={tier}" for name, tier in chosen.items()),
            "workarounds": False,
            "notes": tuple(notes),
        }
        if process.api_key:
            inherited = replace(inherited, secrets=tuple(dict.fromkeys((*inherited.secrets, API_KEY))))
        soc = self.inventory.planning_soc
        stored = {
            "argv": redact_argv(process.argv),
            "model": self.model,
            "soc": soc and soc.name,
            "virtual": self.virtual,
            "engine": self.versions.get("vllm-ascend"),
            "fallbacks": self.fallbacks,
            "versions": kept_versions(self.versions),
            "attached": True,
        }
        save_launch(
            self.folder,
            recipe.model_copy(update=changes),
            self._options(),
            None if process.environ is None else inherited,
            (str(process.flags.get("host", LOOPBACK)), process.port),
            # Another user's process, or a container's, must not choose what this user runs.
            trusted=process.uid == os.geteuid() and not process.in_container,
            keys=stored,
        )
        self.recipe_path = self.folder / SNAPSHOT

    def _inherited(self) -> Inherited:
        """The server's variables, without those that a launch of ours adds by itself."""
        environ = {name: value for name, value in self.environ.items() if not _OF_THE_VIRTUAL_NPU.match(name)}
        found = inherited_from(without_our_paths(environ))
        values = {name: value for name, value in found.values.items() if not _NO_TEXT.search(name + value)}
        if left_out := [ascii(name) for name in found.values if name not in values]:
            self._missing.append(f"The recipe lacks the variables that are not UTF-8: {', '.join(left_out)}.")
        return replace(found, values=values)

    def _plan(self) -> plan.Plan:
        try:
            return plan.Plan.from_environment(self.environ) or plan.Plan()
        except plan.PlanError:
            return plan.Plan()

    def _unstated_graph_mode(self, recipe: Recipe) -> GraphMode | None:
        """The mode that the engine chose by itself, as its log shows. Our own default may be another."""
        flags = merge_flags(recipe.flags)
        if flags.get("enforce-eager") or lookup(flags, "compilation-config.cudagraph_mode"):
            return None
        notes = LaunchNotes()
        for number, line in enumerate(self._log.read(self._machine)[0].split("\n")):
            if " with config: " in line:
                notes.read(number, line)
        return logged_launch([notes], 2**62).graph_mode

    def _options(self) -> LaunchOptions:
        if not self.virtual:
            return LaunchOptions(python=self._python)
        faults: tuple[str, ...] = ()
        with contextlib.suppress(ValueError, TypeError):
            faults = tuple(map(str, json.loads(self.environ.get(_VIRTUAL_FAULTS, "[]"))))
        is_ours = self._python and Path(self._python).is_relative_to(cache_folder() / "engines")
        return LaunchOptions(
            virtual=self.environ[_VIRTUAL_SOC],
            faults=faults,
            engine=self.versions.get("vllm-ascend") if is_ours else None,
            python=None if is_ours else self._python,
        )

    def _interpreter(self) -> str | None:
        """The interpreter by the name that it was started with, since that tells a virtual environment."""
        process = self.process
        typed = process.argv[0] if process.arguments is not None else ""
        if not Path(typed).name.startswith("python"):
            return None
        folders = [""] if "/" in typed else self.environ.get("PATH", "").split(":")
        paths = (Path(process.cwd or "/", folder, typed) for folder in folders)
        return next((str(path) for path in paths if os.path.lexists(process.path(path))), None)

    def _sites(self) -> list[Path]:
        """The folders of packages that it was told of, has loaded from, or has beside its interpreter."""
        process = self.process
        told = filter(None, self.environ.get("PYTHONPATH", "").split(":"))
        loaded = _SITE.findall(proc_text(process.pid, "maps"))
        sites = [process.path(site) for site in dict.fromkeys([*told, *loaded])]
        with contextlib.suppress(OSError):
            if self._python:
                sites += process.path(self._python).parent.parent.glob("lib*/python3*/*-packages")
        return [site for site in sites if os.access(site, os.R_OK | os.X_OK)]


def _is_toolkit_path(value: str) -> bool:
    return bool(value) and all("/Ascend/" in entry for entry in value.split(":") if entry)


def _home(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_dir
    except KeyError:
        return "/"
