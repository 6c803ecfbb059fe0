"""The comparison of one installed vllm-ascend with one installed vLLM."""

import gc
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from ascend_cli.diagnosis.drift.difference import Difference
from ascend_cli.diagnosis.drift.imports import missing_imports
from ascend_cli.diagnosis.drift.loading import ENGINE, PLUGIN, plugin_modules
from ascend_cli.diagnosis.drift.signatures import misfits
from ascend_cli.diagnosis.drift.sources import Sources


@dataclass(frozen=True)
class Comparison:
    differences: tuple[Difference, ...]
    modules: int
    unreadable: tuple[Path, ...]


def compare(plugin: Path, engine: Path, vllm_version: Version | None) -> Comparison:
    """`vllm_version` is the one that the plugin's guards will see."""
    sources = Sources({PLUGIN: plugin, ENGINE: engine}, vllm_version)
    # Millions of syntax nodes live to the end, and the collector would go through them again and again.
    gc.disable()
    try:
        modules = plugin_modules(sources)
        found = (*missing_imports(sources, modules), *misfits(sources, modules))
    finally:
        gc.freeze()
        gc.enable()
    return Comparison(found, len(modules), tuple(sources.unreadable))
