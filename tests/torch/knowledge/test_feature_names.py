"""Every name in the map of features is a name of some release."""

import re
from importlib.util import find_spec
from pathlib import Path

import pytest

from ascend_cli.knowledge import load as knowledge_base
from ascend_cli.knowledge.load import Language
from ascend_cli.knowledge.schema import CONDITION
from ascend_cli.logs.suspects import snake_case
from ascend_runtime.sampling import REPLACEMENTS
from testkit.wheels import TORCH_NPU, wheel_site

WHEELS = (
    *("vllm-ascend==0.23.0", "vllm-ascend==0.35.0rc1", "vllm-ascend==0.11.0", "vllm==0.23.0"),
    *(TORCH_NPU, "triton-ascend==3.2.0"),
)
# These are read by libraries that no wheel holds, or are worked out by the doctor.
ELSEWHERE = {"graph-mode", "writers", "mentions", "chip", "step", "HCCL_OP_EXPANSION_MODE"}
# The proxies lie among the examples of vllm-ascend's repository.
EXAMPLES = {"proxy_server_example.py"}


def keys(values):
    for name, value in values.items():
        yield name
        yield from keys(value) if isinstance(value, dict) else ()


@pytest.mark.slow
def test_every_name_exists_in_some_release():
    knowledge = knowledge_base.bundled(Language.EN)
    features, switches = knowledge.features.values(), knowledge.switches.values()
    conditions = [c for feature in features for c in (*feature.enabled, *feature.signs)]
    conditions += [c for switch in switches for c in (*switch.when, *switch.enabled, *switch.unless)]
    paths = (CONDITION.fullmatch(condition)["setting"].split(".") for condition in conditions)
    settings = {part for path in paths if path[0] not in ELSEWHERE for part in path}
    settings |= {name for switch in switches for name in (*keys(switch.change.flags), *switch.change.env)}
    settings |= {part for switch in switches if switch.key for part in switch.key.path.split(".")}
    settings = {name.replace("-", "_") for name in settings - ELSEWHERE}
    names = {name for feature in features for name in feature.names}
    modules = {part for feature in features for part in (*feature.modules, *feature.wrappers)} - EXAMPLES
    torch = Path(find_spec("torch").origin).parent
    modules = {
        part for part in modules if not (torch.parent / part).exists() or not part.startswith("torch/")
    }
    for wheel in WHEELS:
        files = list(wheel_site(wheel).rglob("*.py"))
        listing = "\n".join(map(str, files))
        modules = {part for part in modules if part not in listing}
        if names or settings:
            text = listing + "".join(file.read_text(errors="replace") for file in files)
            identifiers = set(re.findall(r"\w+", text))
            words = snake_case(" ".join(identifiers).replace(" ", " 0 "))
            names = {name for name in names if f"_{name}_" not in words}
            spellings = {name: (name.replace("_", " "), name.replace("_", ".", 1)) for name in names}
            names = {name for name in names if "_" not in name or not any(s in text for s in spellings[name])}
            settings -= identifiers
    assert sorted(modules | names | settings) == []


def test_the_table_names_the_functions_that_the_samplers_replace():
    replaced = {
        name: tuple(f"{module.replace('.', '/')}.py:{path.rpartition('.')[2]}" for module, path in one.sites)
        for name, one in REPLACEMENTS.items()
    }
    assert knowledge_base.bundled(Language.EN).odds.replaces == replaced
