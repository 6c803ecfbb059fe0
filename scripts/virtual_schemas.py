"""Writes the virtual NPU's schemas from the vendor's wheels: `python -m scripts.virtual_schemas`.

It takes each operator that the releases' Python names, or that has a portable form.
"""

import re
from pathlib import Path

from ascend_runtime.operators import PORTABLE
from ascend_virtual.schemas import FOLDER
from testkit.wheels import RELEASE_LIBRARIES, registered_schemas, wheel_site

HEADER = "# scripts/virtual_schemas.py wrote this file from the vendor's wheels. It holds {}.\n"
# Operators are named as attributes, and in the strings that `getattr` is given.
NAMED = re.compile(r"(?:torch_npu|ops\.npu|\.atb)\.(?!atb\b)(\w+)|\b(_?npu_\w+)")


def named_in(folder: Path) -> set[str]:
    texts = (path.read_text(errors="replace") for path in folder.rglob("*.py"))
    return {first or second for text in texts for first, second in NAMED.findall(text)}


def schemas_of(release: str, names: set[str]) -> set[str]:
    portable = {name.partition(".")[0] for name in PORTABLE}
    lines = {}
    for namespace, (own, *older) in RELEASE_LIBRARIES[release].items():
        for library in (*older, own):
            for overload, schema in registered_schemas(*library).items():
                name = overload.partition(".")[0]
                named = library == own and (namespace == "_C_ascend" or name in names)
                if named or f"{namespace}::{name}" in portable:
                    lines[namespace, overload] = f"{namespace}::{schema}"
    return set(lines.values())


def main() -> None:
    names = {"empty_with_format", "get_npu_format"}
    for libraries in RELEASE_LIBRARIES.values():
        names |= named_in(wheel_site(libraries["npu"][0][0]) / "torch_npu/dynamo/npugraph_ex")
        for wheel, _ in libraries["_C_ascend"]:
            names |= named_in(wheel_site(wheel) / "vllm_ascend")
    schemas = {release: schemas_of(release, names) for release in RELEASE_LIBRARIES}
    common = set.intersection(*schemas.values())
    files = {"common": ("what the releases share", common)}
    files |= {release: (f"what only {release} has", lines - common) for release, lines in schemas.items()}
    for name, (what, lines) in files.items():
        (FOLDER / f"{name}.txt").write_text(HEADER.format(what) + "".join(f"{x}\n" for x in sorted(lines)))


if __name__ == "__main__":
    main()
