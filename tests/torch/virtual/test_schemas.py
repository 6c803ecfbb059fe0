"""The virtual NPU's operators have the signatures that the vendor's wheels register."""

import pytest

from ascend_runtime.operators import PORTABLE
from ascend_virtual import schemas
from ascend_virtual.schemas import RELEASES, vendor_schemas
from testkit.wheels import RELEASE_LIBRARIES, registered_schemas


@pytest.mark.parametrize("release", RELEASES)
def test_each_schema_is_a_string_in_the_releases_library(release):
    real = {
        f"{namespace}::{schema}"
        for namespace, libraries in RELEASE_LIBRARIES[release].items()
        for library in libraries
        for schema in registered_schemas(*library).values()
    }
    ours = set(vendor_schemas(release, with_310p=False))
    assert len(ours) > 150
    assert ours - real == set()


def test_every_portable_operator_is_a_kernel():
    dispatched = {name for name in PORTABLE if not name.startswith("fla_npu::")}
    assert dispatched <= {line.partition("(")[0] for line in vendor_schemas()}


@pytest.mark.parametrize(
    ("installed", "release"),
    [("0.18.0rc1", "0.23.0"), ("0.26.0rc1", "0.23.0"), ("0.35.0rc1", "0.35.0rc1"), ("1.2.dev3", "0.35.0rc1")],
)
def test_the_installed_engine_chooses_the_schemas(monkeypatch, installed, release):
    monkeypatch.setattr(schemas.metadata, "version", lambda name: installed)
    assert schemas.installed_release.__wrapped__() == release
