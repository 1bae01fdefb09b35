import pytest

from tests.workspace.desk import Desk


@pytest.fixture
def home(tmp_path, monkeypatch):
    (home := tmp_path.resolve() / "home").mkdir()
    monkeypatch.setenv("HOME", str(home))
    for name in ("CLAUDE_PROJECT_DIR", "CLAUDE_CONFIG_DIR", "GEMINI_PROJECT_DIR", "TMPDIR"):
        monkeypatch.delenv(name, raising=False)
    return home


@pytest.fixture
async def desk(open_db, db, home):
    async with Desk() as desk:
        yield await desk.start(db, home)
