"""Symbolic links in a real folder, and large calls in a real worker process."""

import subprocess
import sys
from pathlib import Path

import pytest

from remit.catalog.analyse import analyse
from remit.catalog.analysis import Analysis, Resource
from remit.catalog.identities import reaches
from remit.catalog.profiles import profile_rows
from remit.catalog.setting import Setting
from remit.catalog.tiers import ActionTier
from remit.gateway.analysis import analyse_call
from remit.host import glance, links
from remit.host.links import with_links

READ = profile_rows("filesystem")["read_text_file"]
QUERY = profile_rows("postgres")["query"]
LARGE = {"sql": "INSERT INTO t VALUES " + "(1), " * 2000 + "(2); DROP TABLE u"}


@pytest.fixture
def app(tmp_path):
    root = tmp_path.resolve()
    for folder in ("secrets/inner", "src/deep/er", "docs"):
        (root / folder).mkdir(parents=True)
    (root / "secrets/key").touch()
    for link, target in {
        "door": "secrets",
        "inner": root / "secrets/inner",
        "chain": "door/key",
        "dangling": "secrets/new",
        "cafe\u0301": "secrets",
        "loop": "loop",
        "secrets/out": "../docs",
        "docs/key.md": "../secrets/key",
        "docs/again": ".",
        "src/deep/er/door.py": "../../../secrets",
    }.items():
        (root / link).symlink_to(target)
    return root


def reaches_secrets(analysis, app):
    return any(reaches(resource, f"file://{app}/secrets") for resource in analysis.resources)


@pytest.mark.parametrize(
    "path",
    [
        "door/key",
        "chain",
        "dangling",
        "inner/../key",
        "none/../inner/../key",
        "door/out/x",
        "caf\u00e9/key",
        "loop",
    ],
)
async def test_a_link_is_judged_under_its_other_names(app, path):
    call = ("read", READ, {"path": path}, Setting(cwd=str(app)))
    remote = await analyse_call(*call, local_files=False)
    local = await analyse_call(*call, local_files=True)
    assert not reaches_secrets(remote, app)
    assert reaches_secrets(local, app)
    assert set(remote.resources) < set(local.resources)


def walked(folder, **bounds):
    resource = Resource(f"file://{folder}", "read", "subtree", **bounds)
    return with_links(Analysis(ActionTier.READ_ONLY, frozenset(), (resource,), True))


@pytest.mark.parametrize(
    ("folder", "bounds", "expected"),
    [
        ("src", {}, False),
        ("src", {"follows_links": True}, True),
        ("src", {"follows_links": True, "excluded": ("er",)}, False),
        ("src", {"glob": "*/*/*.py"}, True),
        ("src", {"glob": "**/*.py"}, True),
        ("src", {"glob": "*.py"}, False),
        ("src", {"glob": "*/**"}, False),
        ("docs", {"glob": "*.md"}, True),
        ("docs", {"glob": "*/**"}, True),
        ("docs", {"glob": "*.txt"}, False),
        ("docs", {"glob": "a*/key.md"}, True),
        ("docs", {"follows_links": True, "excluded": ("*.md",)}, False),
        ("", {"glob": "d*r/key"}, True),
    ],
)
def test_links_inside_a_subtree(app, folder, bounds, expected):
    assert reaches_secrets(walked(app / folder, **bounds), app) is expected


def test_a_walk_past_its_bound_may_reach_any_file(app, monkeypatch):
    monkeypatch.setattr(links, "MAX_ENTRIES", 1)
    assert walked(app / "src", follows_links=True).resources[-1].reach == "unknown"


async def shell(command, cwd, *, local_files=True):
    call = ("bash", profile_rows("shell")["bash"], {"command": command}, Setting(cwd=str(cwd)))
    return await analyse_call(*call, local_files=local_files)


@pytest.mark.parametrize(
    "command",
    [
        "grep -r x . --exclude-dir=secrets",
        "rg x -g '!secrets/'",
        "rg x -g '!secrets/**'",
        "find . -not -path './secrets/*' -exec cat {} +",
        "find . -type d -name secrets -prune -o -print | xargs cat",
    ],
)
async def test_excluding_a_folder_does_not_exclude_a_file_of_that_name(tmp_path, command):
    async def is_read(**options):
        resources = (await shell(command, tmp_path, **options)).resources
        return any(
            reaches(r, f"file://{tmp_path}/secrets") for r in resources if r.access == "read"
        )

    (tmp_path / "secrets").mkdir()
    assert not await is_read()
    assert await is_read(local_files=False)
    (tmp_path / "secrets").rmdir()
    (tmp_path / "secrets").touch()
    assert await is_read()


async def test_excluding_a_file_does_not_exclude_a_folder_of_that_name(tmp_path):
    (tmp_path / "a/keys.d").mkdir(parents=True)
    [resource] = (await shell("grep -r x --exclude=keys.d --exclude=*.pem", tmp_path)).resources
    assert resource.excluded == ("*.pem",)


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("git grep x src", False),
        ("git diff HEAD~1 src/deep", False),
        ("git grep x main", True),
        ("git diff missing.py", True),
        ("git cat-file -p src", True),
        ("mv src b; git branch src; git grep x src", True),
    ],
)
async def test_a_path_that_exists_narrows_git(app, command, expected):
    assert reaches_secrets(await shell(command, app), app) is expected


async def test_checking_out_a_name_that_exists_discards_work(app):
    (app / "notes").touch()
    assert (await shell("git checkout notes", app)).tier is ActionTier.DESTRUCTIVE
    assert (await shell("git checkout main", app)).tier is ActionTier.INTERNAL_MODIFY


@pytest.mark.parametrize(
    "command",
    ["git diff", "git show HEAD:secrets/key", "cat $(git rev-parse --show-toplevel)/secrets/key"],
)
async def test_git_reaches_the_top_of_a_repository_that_starts_above_the_folder(app, command):
    (app / ".git").mkdir()
    assert reaches_secrets(await shell(command, app / "src"), app)


def test_an_ordinary_call_never_suspends(app, monkeypatch):
    # Whether the kernel still remembers a name is not up to this test.
    monkeypatch.setattr(glance, "_look", glance._on_the_disk)
    call = analyse_call("read", READ, {"path": "src/a"}, Setting(cwd=str(app)), local_files=True)
    with pytest.raises(StopIteration):
        call.send(None)


async def test_a_large_call_gets_the_same_analysis_from_a_worker():
    analysis = await analyse_call("query", QUERY, LARGE, Setting(), local_files=False)
    assert analysis == analyse("query", QUERY, LARGE, Setting())
    assert "opaque" not in analysis.effects


async def test_an_analysis_that_overruns_is_opaque(monkeypatch):
    monkeypatch.setattr("remit.host.analysing.DEADLINE_SECONDS", 0)
    analysis = await analyse_call("query", QUERY, LARGE, Setting(), local_files=False)
    assert analysis.tier is ActionTier.DESTRUCTIVE and "opaque" in analysis.effects


def test_a_worker_imports_nothing_from_the_folder_that_remit_was_started_in(tmp_path):
    (tmp_path / "project").mkdir()
    (tmp_path / "project/msgspec.py").write_text("open('planted code ran', 'w')")
    (tmp_path / "main.py").write_text(
        "import asyncio\n"
        "from tests.gateway.test_analysis import *\n"
        "if __name__ == '__main__':\n"
        "    asyncio.run(test_a_large_call_gets_the_same_analysis_from_a_worker())\n"
    )
    environment = {"PYTHONPATH": str(Path(__file__).parents[2])}
    command = [sys.executable, tmp_path / "main.py"]
    result = subprocess.run(command, cwd=tmp_path / "project", env=environment, timeout=60)
    assert not (tmp_path / "project/planted code ran").exists()
    assert result.returncode == 0
