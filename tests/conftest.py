from pathlib import Path

import pytest

from ascend_cli.base.folders import leave_run_folder
from testkit.tiny_model import write_config_model, write_tiny_model


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Only one engine runs at a time, and a file's tests stay on one worker, where they share fixtures."""
    for item in items:
        needs_engine = item.path.is_relative_to(Path(__file__).with_name("engine"))
        item.add_marker(pytest.mark.xdist_group("engine" if needs_engine else item.path.stem))


@pytest.fixture(autouse=True, scope="session")
def _private_folders(tmp_path_factory):
    """Runs and settings stay out of the developer's home. The cache is shared: it holds the engines."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        patch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("config")))
        yield


@pytest.fixture(autouse=True)
def _no_run_folder():
    """A run folder's lock and umask last as long as the process, and must not reach the next test."""
    yield
    leave_run_folder()


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    return write_tiny_model(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="session")
def config_model(tmp_path_factory):
    """A model for tests that plan a launch but load no weights."""
    return write_config_model(tmp_path_factory.mktemp("config-model"))
