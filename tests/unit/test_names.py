"""A class name has one meaning in the repository, so that a search for it finds one thing."""

import ast
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_no_class_name_is_defined_twice():
    places = defaultdict(list)
    for path in (*ROOT.glob("ascend_cli/**/*.py"), *ROOT.glob("runtime/**/*.py")):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ClassDef):
                places[node.name].append(f"{path.relative_to(ROOT)}:{node.lineno}")
    assert {"SearchConfig", "Plan", "VirtualChip"} <= places.keys()
    assert {name: found for name, found in places.items() if len(found) > 1} == {}
