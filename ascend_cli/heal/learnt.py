"""What healing has learnt about one launch, and the folder in which it outlives the process."""

import contextlib
import difflib
import hashlib
import json
import shutil
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import ConfigDict, TypeAdapter

from ascend_cli.base import output
from ascend_cli.base.errors import UsageError
from ascend_cli.base.files import FileFormat
from ascend_cli.base.folders import state_folder, write_whole
from ascend_cli.base.secrets import redact
from ascend_cli.bisect.clues import Clues
from ascend_cli.bisect.trials import Sample, Switch
from ascend_cli.launch.launch import Launch
from ascend_cli.launch.recipe_writing import format_recipe, recipe_of

FILE, RECIPE, DIFFERENCE = "learnt.json", "recipe.yaml", "recipe.diff"


@dataclass(frozen=True)
class LearntWorkaround:
    switch: Switch
    reason: str
    run: str
    """The folder of the failure that it answers."""
    signature: str
    suspects: tuple[str, ...] = ()
    """The operators that the recorder suspected of that failure."""
    confirmed_by: str = ""
    """The folder of the bisect that confirmed it. Until then it is provisional."""

    @property
    def status(self) -> str:
        return "confirmed" if self.confirmed_by else "provisional"

    def to_json(self) -> dict[str, str]:
        switch = self.switch
        facts = {"reason": self.reason, "cost": switch.price, "status": self.status, "run": self.run}
        return {"name": switch.name, **facts}


@dataclass(frozen=True)
class Outage:
    """The latest failure, and what has been tried against it."""

    run: str
    """The folder of the start whose requests are replayed."""
    signature: str
    clues: Clues
    attempts: int = 0
    """The restarts since the service was last well for long."""
    changes: int = 0
    """How often the launch was changed."""
    ruled_out: tuple[str, ...] = ()
    harmful: tuple[str, ...] = ()
    """The switches under which the engine gave wrong output or did not start."""
    safest_tried: bool = False
    came_back: bool = False
    provoked: bool = False
    """Whether the replay has been seen to bring the failure back."""
    unchecked: bool = True
    """Whether the next start still has to pass the replay."""


@dataclass(frozen=True)
class Learnt:
    """The names of the fields are keys of the file."""

    __pydantic_config__ = ConfigDict(extra="forbid")

    version: int
    model: str
    port: int
    chip: str
    release: str
    workarounds: tuple[LearntWorkaround, ...] = ()
    outage: Outage | None = None
    sample: Sample | None = None
    """The greedy output of the first start that was healthy."""


LEARNT = FileFormat(
    "record of what healing learnt", 1, Learnt, "`ascend workarounds --clear all` removes it."
)


def learnt_folder() -> Path:
    return state_folder() / "heal"


class LearntStore:
    """The folder of one launch. No trouble with it stops the service."""

    def __init__(self, launch: Launch) -> None:
        self._launch = launch
        # A launch without roles keeps the folder that it had before recipes had those keys.
        ignored = {"families", "releases", "notes", *(() if launch.roles else ("roles", "proxy"))}
        recipe = recipe_of(launch, "").model_dump(mode="json", exclude=ignored)
        described = json.dumps([recipe, launch.options.faults, *launch.options.role_options], sort_keys=True)
        self.folder = learnt_folder() / hashlib.sha256(described.encode()).hexdigest()[:12]

    def load(self, drop_stale: bool = True) -> Learnt:
        """A record is stale if it is of another release or chip, or of this service with another launch."""
        launch = self._launch
        chip = f"virtual {launch.soc.name}" if launch.virtual else launch.soc.name
        release = launch.release.build or launch.release.version
        found = fresh = Learnt(LEARNT.version, redact(launch.served_model), launch.port, chip, release)
        for folder, stored in all_learnt():
            if isinstance(stored, UsageError):
                if folder == self.folder:
                    output.warn(f"Healing starts afresh. {stored.message}")
            elif folder != self.folder:
                if drop_stale and (stored.model, stored.port) == (fresh.model, fresh.port):
                    _drop(folder, "the launch has changed")
            elif (stored.chip, stored.release) == (chip, release):
                found = replace(stored, port=launch.port)
            elif drop_stale:
                _drop(folder, f"it was for vllm-ascend {stored.release} on a {stored.chip}")
        return found

    def save(self, learnt: Learnt, healed: Launch) -> Learnt:
        """Returns what was saved, which has any confirmation that a bisect has added meanwhile."""
        with contextlib.suppress(UsageError):
            stored = {(w.switch, w.run): w for w in LEARNT.load(self.folder / FILE).workarounds}
            known = (stored.get((w.switch, w.run), w) for w in learnt.workarounds)
            learnt = replace(learnt, workarounds=tuple(known))
        before, after = (format_recipe(recipe_of(launch, "healed")) for launch in (self._launch, healed))
        lines = difflib.unified_diff(before.splitlines(True), after.splitlines(True), "as given", "healed")
        try:
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
            _write(self.folder, learnt)
            write_whole(self.folder / RECIPE, after)
            write_whole(self.folder / DIFFERENCE, "".join(lines))
        except (OSError, UsageError) as error:
            why = error.message if isinstance(error, UsageError) else f"{self.folder}: {error.strerror}."
            output.warn(f"What healing has learnt will not outlive this process. {why}")
        return learnt


def runs_needed() -> list[Path]:
    """The folders of the failures that healing replays, or that its workarounds answer."""
    needed = []
    with contextlib.suppress(OSError, RuntimeError):
        for _, learnt in all_learnt():
            if isinstance(learnt, Learnt):
                needed += [workaround.run for workaround in learnt.workarounds]
                needed += [learnt.outage.run] if learnt.outage else []
    return list(map(Path, needed))


def all_learnt() -> Iterator[tuple[Path, Learnt | UsageError]]:
    """Each launch's folder, with its record or the reason why that cannot be read."""
    for path in sorted(learnt_folder().glob(f"*/{FILE}")):
        try:
            yield path.parent, LEARNT.load(path)
        except UsageError as error:
            yield path.parent, error


def confirm(run: str, cure: Collection[str], bisect: Path) -> list[str]:
    """Marks the workarounds for this run's failure that a bisect has found to be its cure, and names them."""
    names: list[str] = []
    for folder, learnt in all_learnt():
        if isinstance(learnt, UsageError):
            continue
        own = [w for w in learnt.workarounds if Path(w.run).resolve() == Path(run).resolve()]
        if cure and set(cure) <= {workaround.switch.name for workaround in own}:
            marked = (
                replace(w, confirmed_by=str(bisect)) if w in own and w.switch.name in cure else w
                for w in learnt.workarounds
            )
            _write(folder, replace(learnt, workarounds=tuple(marked)))
            names += cure
    return names


def _write(folder: Path, learnt: Learnt) -> None:
    # A logprob may be minus infinity, which only Python's own encoder keeps.
    write_whole(folder / FILE, json.dumps(TypeAdapter(Learnt).dump_python(learnt)) + "\n")


def _drop(folder: Path, why: str) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    output.note(output.visible(f"What healing had learnt is dropped, since {why}."))
