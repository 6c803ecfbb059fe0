"""Installing ascend into a vllm-ascend image must change no version that is installed there."""

import re
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]
# Python 3.10 has no tomllib.
LISTED = re.search(r"^dependencies = \[(.*?)^\]", (ROOT / "pyproject.toml").read_text(), re.S | re.M)[1]
OURS = [Requirement(text) for text in re.findall(r'"(.+)"', LISTED)]
PINS = [*sorted(ROOT.glob("ascend_cli/launch/pins/*/requirements.txt")), ROOT / "requirements/dev.txt"]


def test_dependencies_have_lower_bounds_only():
    assert {tuple(bound.operator for bound in ours.specifier) for ours in OURS} == {(">=",)}


@pytest.mark.parametrize("path", PINS, ids=lambda path: path.parent.name)
def test_every_pinned_version_satisfies_our_bound(path):
    bounds = {canonicalize_name(ours.name): ours.specifier for ours in OURS}
    pinned = re.findall(r"^([\w.-]+)==(\S+)", path.read_text(), re.M)
    shared = [(name, version) for name, version in pinned if name in bounds]
    assert shared
    assert [pin for pin in shared if not bounds[pin[0]].contains(pin[1], prereleases=True)] == []


def test_every_dependency_is_pinned_for_development():
    pinned = re.findall(r"^([\w.-]+)==", PINS[-1].read_text(), re.M)
    assert {canonicalize_name(ours.name) for ours in OURS} <= set(pinned)
