"""The table of releases, and the version matcher."""

import json

import pytest
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from ascend_cli.knowledge.releases import DEFAULT_RELEASE, FOLDER, RELEASES, Feature, installed_release
from ascend_cli.knowledge.snapshot import SNAPSHOT, snapshot_text
from ascend_cli.knowledge.versions import within
from ascend_cli.launch.config_schema import stored_config_schema
from ascend_cli.launch.virtual_engine import PINS

# Where the source of the releases shows each feature.
RANGES = {
    Feature.CURRENT_FLAGS: ">=0.11",
    Feature.DEFAULT_GRAPHS: ">=0.11",
    Feature.STREAM_BUDGET: ">=0.11,<0.21",
    Feature.FULL_BECOMES_NONE: "==0.11.*",
    Feature.QUIET_ENDPOINTS: ">=0.18",
    Feature.FULL_AND_PIECEWISE: ">=0.21",
    Feature.LOG_PATH: ">=0.22.1",
    Feature.SOC_9363: ">=0.28",
    Feature.V2_RUNNER_ONLY: ">=0.35",
    Feature.ACCEPTS_LAUNCH_BLOCKING: ">=0.29",
    Feature.EXPANDABLE_SEGMENTS: ">=0.14",
    Feature.FIXED_KV_CACHE: ">=0.19.1",
    Feature.NO_NPUGRAPH_EX_ON_310P: ">=0.23",
    Feature.PIECEWISE_NPUGRAPH_EX: ">=0.35",
    Feature.OWN_SLOT_MAPPING: ">=0.26,<0.35",
    Feature.BREAKABLE_GRAPHS: ">=0.27.1",
    Feature.SUPER_KERNELS: ">=0.28",
    Feature.UNSCALED_YARN: ">=0.30",
}
VERSIONS = [
    f"0.{minor}.{micro}{suffix}"
    for minor in range(7, 38)
    for micro in (0, 1, 2)
    for suffix in ("", "rc1", "rc2.dev5+gabc", ".post1")
]


@pytest.mark.parametrize(
    ("version", "versions", "expected"),
    [
        ("0.23.0rc1", ">=0.23", True),
        ("0.23.0.dev4+gabc", ">=0.23", True),
        ("0.23.0rc1", "<0.23", False),
        ("0.18.0rc1", "==0.18.0", True),
        ("0.11.0rc3", "==0.11.*", True),
        ("0.18.0rc1", "==0.18.0rc1", True),
        ("0.18.0rc1+local", "<=0.18.0rc1", True),
        ("0.18.0", "==0.18.0rc1", False),
        ("0.18.0rc1", ">=0.18.0,<0.23.dev0", False),
        ("0.18.0rc1", "!=0.18.0rc1", False),
        ("0.18.0rc1", "", True),
        ("nightly", "", False),
    ],
)
def test_only_the_number_counts_unless_the_range_names_a_prerelease(version, versions, expected):
    assert within(version, versions) is expected


def test_every_version_has_the_features_that_the_ranges_gave_it():
    for version in VERSIONS:
        number = Version(version).base_version
        expected = {feature for feature, versions in RANGES.items() if number in SpecifierSet(versions)}
        assert installed_release(version).features & RANGES.keys() == expected, version


@pytest.mark.parametrize(
    ("version", "vllm", "taken_for", "needs"),
    [
        ("0.19.1rc2.dev1637+gabc", "0.29.0+empty", "0.29.0rc1", "0.29.0"),
        ("0.19.1rc2.dev7", "0.29.0", "0.29.0rc1", "0.29.0"),
        ("0.19.1rc2.dev7", "0.20.1", "0.19.1rc1", "0.19.1"),
        ("0.19.1rc2.dev90", "0.19.1", "0.19.1rc1", "0.19.1"),
        ("0.19.1rc2.dev1200", "0.27.0", "0.27.1rc1", "0.27.0"),
        ("0.19.1rc2.dev1700", "0.29.1rc1.dev44+gabc", "0.29.0rc1", "0.29.1rc1.dev44"),
        ("0.19.1rc2.dev2500", "0.33.0", "0.33.0", None),
        ("0.19.1rc2.dev2500", "0.1.dev1", "0.35.0rc1", None),
        ("0.1.dev1+gabc", "0.26.0", "0.26.0rc1", "0.26.0"),
        ("0.1.dev1+gabc", None, "0.35.0rc1", None),
        ("0.11.1.dev6", "0.13.0", "0.11.0", "0.11.0"),
        ("0.23.0.post2.dev3", "0.23.0", "0.23.0.post1", "0.23.0"),
        ("0.23.1.dev400", "0.20.2", "0.23.0", "0.23.0"),
        ("0.23.1.dev400", None, "0.23.0", "0.23.0"),
    ],
)
def test_a_development_build_is_taken_for_the_release_of_its_vllm(version, vllm, taken_for, needs):
    release = installed_release(version, vllm)
    assert (release.version, release.vllm, release.build) == (taken_for, needs, version)


def test_a_tagged_release_is_itself_beside_any_vllm():
    assert installed_release("0.19.1rc1", "0.29.0") in RELEASES
    assert installed_release("0.19.1rc1", "0.29.0").version == "0.19.1rc1"


def test_a_build_has_the_config_keys_of_its_number_only():
    assert stored_config_schema(installed_release("0.23.0.post1"))
    assert stored_config_schema(installed_release("0.23.1")) is None


def test_each_release_names_the_config_schema_of_its_own_number():
    for release in RELEASES:
        if release.config_schema is None:
            assert release.within("<0.18"), f"{release} needs a config_schema"
        else:
            wheel = json.loads(release.config_schema.read_text())["wheel"]
            assert (wheel, Version(wheel).base_version) == (release.config_schema.stem, release.number)
            assert stored_config_schema(release).keys
    assert set(FOLDER.glob("*.json")) == {release.config_schema for release in RELEASES} - {None}


def test_the_virtual_engines_are_those_with_pins():
    virtual = [release for release in RELEASES if release.virtual_pythons]
    assert {r.version for r in virtual} == {path.name for path in PINS.iterdir() if path.is_dir()}
    assert DEFAULT_RELEASE in {release.version for release in virtual}
    assert all(within(python, r.python) for r in virtual for python in r.virtual_pythons)
    assert len({release.version for release in RELEASES}) == len(RELEASES)


def test_the_snapshot_is_current():
    assert SNAPSHOT.read_text(encoding="utf-8") == snapshot_text(), "python -m ascend_cli.knowledge.snapshot"
