import pytest

from tests.connect.homes import Home


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A scratch home folder, so that no test meets a real client's files."""
    home = Home(tmp_path / "it's my home")
    for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME", "XDG_CONFIG_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(home.path))
    monkeypatch.setenv("REMIT_HOME", str(tmp_path / "data"))
    monkeypatch.chdir(home.project)
    return home
