import pytest

from testkit.tiny_model import write_config_model, write_tiny_model


@pytest.fixture(autouse=True, scope="session")
def _private_folders(tmp_path_factory):
    """Runs and settings stay out of the developer's home. The cache is shared: it holds the engines."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        patch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("config")))
        yield


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    return write_tiny_model(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="session")
def config_model(tmp_path_factory):
    """A model for tests that plan a launch but load no weights."""
    return write_config_model(tmp_path_factory.mktemp("config-model"))
