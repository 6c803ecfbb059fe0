import pytest

from ascend_cli.doctor.files import examine_files
from ascend_cli.knowledge import load as knowledge_base
from ascend_cli.knowledge.load import Language


@pytest.fixture(autouse=True)
def _english(monkeypatch):
    monkeypatch.setenv("LC_ALL", "C.UTF-8")


@pytest.fixture(scope="session")
def knowledge():
    return knowledge_base.bundled(Language.EN)


@pytest.fixture
def examine(tmp_path, knowledge):
    """Examine each text, or bytes, as a file of its own."""

    def examine(*contents):
        paths = [tmp_path / f"file{number}" for number in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return examine_files(list(map(str, paths)), knowledge)

    return examine
