"""The `--additional-config` keys and `VLLM_ASCEND_*` environment variables that a release reads.

They come from the installed source. To plan without it, a release's entry names a file, which
`scripts/read_release.py` writes.
"""

import ast
import functools
import json
import re
from dataclasses import dataclass
from pathlib import Path

from ascend_cli.knowledge.releases import Release

# The inner keys of these groups are checked too. Each group maps to the class that reads it.
_GROUPS = {
    "ascend_compilation_config": "AscendCompilationConfig",
    "ascend_fusion_config": "AscendFusionConfig",
}
_KEY = re.compile(r"""additional_config(?:\.get\(|\.setdefault\(|\[|,)\s*["'](\w+)["']""")
_TESTED_KEY = re.compile(r"""["'](\w+)["'] (?:not )?in [\w.]*additional_config""")
_VARIABLE = re.compile(r"""["'](VLLM_ASCEND_[A-Z0-9_]+)["']""")


@dataclass(frozen=True)
class ConfigSchema:
    # Inner keys are dotted: `ascend_compilation_config.fuse_norm_quant`.
    keys: frozenset[str]
    variables: frozenset[str]
    # Whether an unknown key stops the engine. Otherwise it is ignored without a word.
    strict: bool

    def keys_of(self, group: str) -> frozenset[str]:
        """The keys inside a group; none where they are not known."""
        return frozenset(key.partition(".")[2] for key in self.keys if key.startswith(f"{group}."))


@functools.cache
def read_config_schema(package: Path) -> ConfigSchema | None:
    """Read the schema from the folder of `vllm_ascend`. The result is None if its source cannot be read."""
    keys: set[str] = set()
    variables: set[str] = set()
    try:
        config = (package / "ascend_config.py").read_text(errors="replace")
        tree = ast.parse(config)
        for path in package.rglob("*.py"):
            if "_cann_ops_custom" not in path.parts and (data := path.read_bytes()):
                if b"additional_config" in data:
                    text = data.decode(errors="replace")
                    keys.update(_KEY.findall(text), _TESTED_KEY.findall(text))
                if b"VLLM_ASCEND_" in data:
                    variables.update(_VARIABLE.findall(data.decode(errors="replace")))
    except (OSError, SyntaxError):
        return None
    classes = {node.name: node for node in tree.body if isinstance(node, ast.ClassDef)}
    keys.update(_fields(classes.get("AscendConfig")), _set_aside(tree))
    for group, name in _GROUPS.items():
        keys.update(f"{group}.{key}" for key in _fields(classes.get(name)) | _arguments(classes.get(name)))
    strict = re.search(r"""extra=["']forbid""", config) is not None
    return ConfigSchema(frozenset(key for key in keys if key[0] != "_"), frozenset(variables), strict)


def stored_config_schema(release: Release) -> ConfigSchema | None:
    if release.config_schema is None:
        return None
    stored = json.loads(release.config_schema.read_bytes())
    return ConfigSchema(frozenset(stored["keys"]), frozenset(stored["variables"]), stored["strict"])


def stored_text(schema: ConfigSchema, version: str) -> str:
    table = {"strict": schema.strict, "keys": sorted(schema.keys), "variables": sorted(schema.variables)}
    return json.dumps({"wheel": version, **table}, indent=1) + "\n"


def _fields(node: ast.ClassDef | None) -> set[str]:
    return (
        {ast.unparse(line.target) for line in node.body if isinstance(line, ast.AnnAssign)} if node else set()
    )


def _arguments(node: ast.ClassDef | None) -> set[str]:
    names = set(re.findall(r"kwargs\.get\('(\w+)'", ast.unparse(node))) if node else set()
    for line in node.body if node else ():
        if isinstance(line, ast.FunctionDef) and line.name == "__init__":
            names.update(argument.arg for argument in line.args.args[1:])
    return names


def _set_aside(tree: ast.Module) -> set[str]:
    """The keys that a strict release takes out of the mapping before it validates the rest."""
    return {
        item.value
        for node in ast.walk(tree)
        if isinstance(node, ast.Assign) and getattr(node.targets[0], "id", "") == "_NON_USER_INPUT_KEYS"
        for item in ast.walk(node.value)
        if isinstance(item, ast.Constant) and isinstance(item.value, str)
    }
