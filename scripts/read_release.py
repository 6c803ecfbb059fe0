"""Reads a release of vllm-ascend, without importing it, and prints our entry for it and the hooks that miss.

    python scripts/read_release.py vllm_ascend-X.whl vllm-Y.tar.gz [--write]

Each of the two is a wheel, a source archive, or a folder that holds the package and its metadata.
"""

import argparse
import ast
import inspect
import re
import sys
import tarfile
import tempfile
import zipfile
from collections.abc import Iterable, Iterator
from email import message_from_bytes
from email.message import Message
from pathlib import Path, PurePosixPath

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from ascend_cli.base.errors import UsageError
from ascend_cli.doctor.drift.guards import Function
from ascend_cli.doctor.drift.sources import ENGINE, PLUGIN, Sources
from ascend_cli.knowledge.releases import FOLDER, RELEASES, Feature, Release
from ascend_cli.launch import config_schema, vllm_flags
from ascend_cli.launch.installation import package_folder
from ascend_cli.launch.release_source import read_features
from ascend_runtime import vllm_worker
from ascend_runtime.catalogue import CATALOGUE
from ascend_runtime.engine_hooks import Misfit, Replacement, with_parameters
from ascend_runtime.sampling import REPLACEMENTS
from ascend_runtime.triton_twins import TWINS

_WORKER = f"{PLUGIN}.worker.worker.NPUWorker"
_WORKER_METHODS = (*vllm_worker._STAGES, "execute_model", "sample_tokens")
# The names that the runtime reads or changes in vLLM's modules.
_NAMES = (("vllm.v1.worker.worker_base", "WorkerBase"), ("vllm.envs", "environment_variables"))
_AWAITED = re.compile(r'when_imported\(\s*"(vllm[\w.]+)"')
_METADATA = ("METADATA", "PKG-INFO")


def unpacked(given: Path, package: str, scratch: Path) -> tuple[Path, Message]:
    """The folder of a package, and its metadata."""
    root = given
    if not given.is_dir():
        root = scratch / package
        for name, data in _members(given):
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(data)
    # A source archive has one more folder at its top.
    for top in (root, *root.glob(f"{package}-*")):
        metadata = [*top.glob(f"{package}-*.dist-info/METADATA"), *top.glob("PKG-INFO")]
        if metadata and (top / package / "__init__.py").is_file():
            return top / package, message_from_bytes(metadata[0].read_bytes())
    raise UsageError(f"{given} does not hold the package {package} and its metadata.")


def _members(archive: Path) -> Iterator[tuple[str, bytes]]:
    try:
        if zipfile.is_zipfile(archive):
            with zipfile.ZipFile(archive) as wheel:
                yield from ((name, wheel.read(name)) for name in wheel.namelist() if _is_wanted(name))
            return
        with tarfile.open(archive) as source:
            for member in source:
                if member.isfile() and _is_wanted(member.name) and (file := source.extractfile(member)):
                    yield member.name, file.read()
    except (OSError, EOFError, tarfile.TarError, zipfile.BadZipFile) as error:
        raise UsageError(f"{archive} is not a wheel or a source archive that can be read.") from error


def _is_wanted(name: str) -> bool:
    path = PurePosixPath(name)
    inside = not path.is_absolute() and ".." not in path.parts
    return inside and (path.suffix == ".py" or path.name in _METADATA)


def entry(metadata: Message, vllm: Version, found: dict[Feature, bool], before: Release) -> Iterator[str]:
    """The lines for releases.yaml. A feature that has no mark in the source is kept as it was."""
    requirements = map(Requirement, metadata.get_all("Requires-Dist", []))
    pins = {
        canonicalize_name(r.name): pin.version.partition("+")[0] for r in requirements for pin in r.specifier
    }
    readme = str(metadata.get_payload())
    cann, python = re.search(r"CANN == ([\w.]+)", readme), re.search(r"- Python ([<>=][<>=\d., ]+)", readme)
    made_for = {
        "vllm": vllm.public,
        "cann": cann and cann[1],
        **{
            name.replace("-", "_"): pins.get(canonicalize_name(name))
            for name in ("torch", "torch-npu", "triton-ascend")
        },
        "python": re.sub(r"^(==3\.\d+)$", r"\1.*", python[1].replace(" ", ""))
        if python
        else metadata["Requires-Python"],
    }
    yield f'- version: "{metadata["Version"]}"'
    yield "  made_for: {" + ", ".join(f'{key}: "{value or "?"}"' for key, value in made_for.items()) + "}"
    yield f"  features: [{', '.join(f.value for f in Feature if found.get(f, before.has(f)))}]"
    yield f"  config_schema: {metadata['Version']}.json"


def changes(what: str, old: Iterable[str], new: Iterable[str]) -> Iterator[str]:
    for verb, names in (("added", set(new) - set(old)), ("removed", set(old) - set(new))):
        if names:
            yield f"{what} {verb}: {', '.join(sorted(names))}"


def lost_hooks(sources: Sources) -> Iterator[str]:
    for name, replacement in {**TWINS, **REPLACEMENTS}.items():
        yield from (f"{name}: {problem}" for problem in _replacement_problems(sources, replacement))
    words = {word for text in sources.texts(PLUGIN).values() for word in re.findall(r"\w+", text)}
    for name in CATALOGUE:
        if name.partition("::")[0] not in ("triton", "sampler", "aten") and not _spellings(name) & words:
            yield f"{name}: vllm-ascend never names it"
    for method in _WORKER_METHODS:
        if sources.find(f"{_WORKER}.{method}") is None:
            yield f"{_WORKER}: it has no method {method}"
    if not words & {"cudagraph_dispatcher", "cudagraph_manager"}:
        yield "the graph mode in effect: no runner has a cudagraph_dispatcher or a cudagraph_manager"
    for module, name in _NAMES:
        if not _defines(sources, module, name):
            yield f"{module}: it has no {name}"
    runtime = "".join(path.read_text() for path in package_folder("ascend_runtime").rglob("*.py"))
    # The compiled library is not among the files that are read.
    for module in sorted(set(_AWAITED.findall(runtime)) - {f"{PLUGIN}.{PLUGIN}_C"}):
        if not sources.exists(module):
            yield f"{module}: there is no such module"


def _spellings(operator: str) -> set[str]:
    """torch_npu offers ATB's operators with and without a leading underscore."""
    name = operator.partition("::")[2]
    return {name, name.lstrip("_"), f"_{name}"}


def _defines(sources: Sources, module: str, name: str) -> bool:
    return sources.exists(module) and sources.has_name(module, name)


def _replacement_problems(sources: Sources, replacement: Replacement) -> Iterator[str]:
    sites = [(m, name) for m, name in replacement.sites if _defines(sources, m, name.partition(".")[0])]
    if not sites:
        yield "none of its sites exists"
    for module, name in sites:
        found = sources.find(f"{module}.{name}")
        if found and isinstance(found.node, Function):
            theirs = [argument.arg for argument in (*found.node.args.args, *found.node.args.kwonlyargs)]
            ours = replacement.variants.get(module, replacement.function)
            if hasattr(ours, "unused"):
                try:
                    replacement.fitted(module, with_parameters(theirs))
                except Misfit as misfit:
                    yield f"{module}.{name}: {misfit}"
            elif lacking := _not_taken(theirs, inspect.getfullargspec(inspect.unwrap(ours))):
                yield f"it does not take {', '.join(lacking)} of {module}.{name}"
    # The plugin may have copied or moved the original, which we would then replace in vain.
    for name in dict.fromkeys(name for _, name in replacement.sites):
        for other in sources.modules_with(PLUGIN, f"def {name}("):
            if (
                isinstance(other.bound.get(name), ast.FunctionDef)
                and (other.name, name) not in replacement.sites
            ):
                yield f"{other.name} defines {name} too, and is not among its sites"


def _not_taken(theirs: list[str], ours: inspect.FullArgSpec) -> list[str]:
    return [] if ours.varkw else [name for name in theirs if name not in (*ours.args, *ours.kwonlyargs)]


def report(plugin_path: Path, engine_path: Path, scratch: Path, write: bool) -> Iterator[str]:
    plugin, metadata = unpacked(plugin_path, PLUGIN, scratch)
    engine, engine_metadata = unpacked(engine_path, ENGINE, scratch)
    version, vllm = metadata["Version"], Version(engine_metadata["Version"])
    schema, flags = config_schema.read_config_schema(plugin), vllm_flags.read_flags(engine)
    if schema is None or flags is None:
        reader = "config_schema" if schema is None else "vllm_flags"
        raise UsageError(f"ascend_cli/launch/{reader}.py does not know the layout of this release.")
    with_keys = [release for release in RELEASES if release.config_schema]
    before = next((r for r in with_keys if Version(r.version) < Version(version)), with_keys[-1])
    folders = {PLUGIN: plugin, ENGINE: engine}
    found = read_features(folders)
    yield "# The entry. Compare its CANN with the release notes and the Dockerfile."
    yield from entry(metadata, vllm, found, before)
    yield f"\n# Changes since {before}"
    yield from changes(
        "Features", (f.value for f in found if before.has(f)), (f.value for f in found if found[f])
    )
    if old := config_schema.stored_config_schema(before):
        yield from changes("Config keys", old.keys, schema.keys)
        yield from changes("Variables", old.variables, schema.variables)
    yield from changes("Flags", vllm_flags.stored_flags().get(before.vllm or "", flags), flags)
    yield "\n# Hooks that do not attach"
    yield from lost_hooks(Sources(folders, Version(vllm.public)))
    if write:
        (FOLDER / f"{version}.json").write_text(config_schema.stored_text(schema, version))
        vllm_flags.STORED.write_text(vllm_flags.stored_text(vllm_flags.stored_flags() | {vllm.public: flags}))
        yield f"\nWrote {version}.json and {vllm_flags.STORED.name} in {FOLDER}."


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("vllm_ascend", type=Path)
    parser.add_argument("vllm", type=Path, help="the vLLM that it was made for")
    parser.add_argument("--write", action="store_true", help="store its config keys and vLLM's flags")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        try:
            print(*report(given.vllm_ascend, given.vllm, Path(scratch), given.write), sep="\n")
        except UsageError as error:
            sys.exit(error.message)


if __name__ == "__main__":
    main()
