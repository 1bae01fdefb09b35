"""Connecting and undoing, as far as the client's files go."""

import json
import re
import subprocess

import click
import pytest

from remit.connect import clients, files
from remit.connect.changes import Connection
from remit.connect.enrolment import end_session
from remit.connect.imports import Import
from remit.home import data_folder
from remit.hook import DEADLINE_SECONDS
from remit.pdp.config.model import Upstream
from tests.connect.homes import SAMPLES, SECRET, edit, value_of, write

SAVED = {
    "as it is": lambda data: data,
    "on Windows": lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n"),
    "without a last line end": bytes.rstrip,
}
every_client = pytest.mark.parametrize("client", SAMPLES)


def connect(app):
    section = app.sections[0]
    entry = (value_of(section.file) or {}).get(section.place[0], {}).get("notes")
    imports = [Import(section, "notes", entry, Upstream("notes"))] if entry else []
    connection = Connection(app)
    connection.carry_out(changes := connection.connecting(imports))
    return changes


def undo(app):
    connection = Connection(app)
    connection.carry_out(changes := connection.disconnecting())
    connection.forget()
    return [note for change in changes for note in change.notes]


def servers(app):
    return value_of(app.sections[0].file)[app.sections[0].place[0]]


@every_client
@pytest.mark.parametrize("saved", SAVED)
def test_undo_restores_every_byte(home, client, saved):
    app = home.furnish(client, SAVED[saved])
    before, path = home.snapshot(), app.sections[0].file
    original = path.read_bytes()
    connect(app)

    now = path.read_bytes()
    assert "remit" in servers(app)
    assert "notes" not in servers(app)
    assert (now[:3], now[-1:] == b"\n") == (original[:3], original[-1:] == b"\n")
    assert now.count(b"\r\n") == (now.count(b"\n") if saved == "on Windows" else 0)
    outside_the_entry = set(re.findall(rb"(?:#|//|/\*) [A-Za][^\r\n]*", original))
    assert outside_the_entry == {comment for comment in outside_the_entry if comment in now}
    assert not connect(app)
    undo(app)
    assert home.snapshot() == before


@every_client
@pytest.mark.parametrize("content", [None, "", "\n"])
def test_undo_removes_the_files_and_folders_that_were_made(home, client, content):
    app = home.app(client)
    if content is not None:
        write(app.sections[0].file, content)
    before = home.snapshot()
    connect(app)
    assert list(servers(app)) == ["remit"]
    undo(app)
    assert home.snapshot() == before


@every_client
@pytest.mark.parametrize("again", [False, True])
def test_undo_keeps_what_was_changed_meanwhile(home, client, again, monkeypatch):
    app = home.furnish(client)
    path, place = app.sections[0].file, app.sections[0].place
    expected, hooks = value_of(path), app.hook_file and value_of(app.hook_file)
    connect(app)
    edit(path, lambda document: document.put((*place, "later"), {"command": "later"}))
    expected[place[0]]["later"] = {"command": "later"}
    if app.hook_file:
        event, theirs = app.before[0], {"command": "./audit.sh"}
        edit(app.hook_file, lambda document: document.append(("hooks", event), theirs))
        hooks = expected if app.hook_file == path else hooks or {}
        hooks.setdefault("hooks", {})[event] = [theirs]
    if again:
        monkeypatch.setattr(clients.sys, "executable", "/moved/bin/python")
        assert connect(app)
        assert "/moved/bin/python" in path.read_text()
    undo(app)

    assert value_of(path) == expected
    assert not app.hook_file or value_of(app.hook_file) == hooks
    assert client not in ("codex", "vscode") or "from the team's tools" in path.read_text()


def test_a_server_that_was_set_up_anew_and_the_imported_one_both_survive(home):
    app = home.furnish("gemini")
    imported = servers(app)["notes"]
    connect(app)
    edit(app.hook_file, lambda document: document.put(("mcpServers", "notes"), {"command": "new"}))
    assert "notes-before-remit" in undo(app)[0]
    assert servers(app) == {"notes": {"command": "new"}, "notes-before-remit": imported}


def test_undo_loses_neither_of_two_servers_that_were_imported_under_one_name(home):
    app = home.furnish("gemini")
    first = servers(app)["notes"]
    connect(app)
    edit(app.hook_file, lambda document: document.put(("mcpServers", "notes"), {"command": "new"}))
    connect(app)
    edit(app.hook_file, lambda document: document.put(("later",), 1))
    undo(app)
    assert servers(app) == {"notes": {"command": "new"}, "notes-before-remit": first}


def test_hand_written_entries_of_remits_are_replaced_and_come_back(home):
    app = home.app("gemini")
    group = {"matcher": "x", "hooks": [{"command": "remit hook gemini"}]}
    own = {"mcpServers": {"remit": {"httpUrl": "http://x/mcp"}}, "hooks": {"BeforeTool": [group]}}
    write(app.hook_file, json.dumps(own))
    connect(app)
    assert app.hook_file.read_text().count("hook gemini") == 2
    edit(app.hook_file, lambda document: document.put(("later",), 1))
    undo(app)
    assert value_of(app.hook_file) == own | {"later": 1}


def test_links_and_modes_are_kept_and_the_backup_is_private(home):
    app = home.furnish("codex")
    link, real = app.sections[0].file, home.path / "dotfiles.toml"
    link.rename(real)
    link.symlink_to(real)
    real.chmod(0o640)
    before = home.snapshot()
    connect(app)
    assert (link.is_symlink(), real.stat().st_mode & 0o777) == (True, 0o640)
    assert not any(SECRET in path.read_text() for path in home.path.rglob("*") if path.is_file())
    assert (data_folder() / "backups/codex.json").stat().st_mode & 0o777 == 0o600
    undo(app)
    assert home.snapshot() == before


def test_without_its_backup_undo_still_removes_the_hooks(home):
    app = home.furnish("claude-code")
    hooks = value_of(app.hook_file)
    connect(app)
    (data_folder() / "backups/claude-code.json").unlink()
    undo(app)
    assert value_of(app.hook_file) == hooks


def test_an_interrupted_connection_can_be_undone(home, monkeypatch):
    app = home.furnish("claude-code")
    before, replace = home.snapshot(), files.os.replace

    def full_disk(draft, path):
        if path == app.sections[0].file:
            raise OSError("no space left")
        replace(draft, path)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="no space"):
        patch.setattr(files.os, "replace", full_disk)
        connect(app)
    assert home.snapshot() != before
    undo(app)
    assert home.snapshot() == before


def test_one_broken_file_keeps_all_from_being_changed(home):
    app = home.furnish("claude-code")
    write(app.hook_file, '{\n  "model": "x"\n  "hooks": {}\n}')
    before = home.snapshot()
    with pytest.raises(click.ClickException, match=r"settings\.json: line 3"):
        connect(app)
    assert home.snapshot() == before


@pytest.mark.parametrize("client", ["claude-code", "codex", "gemini"])
def test_the_hook_blocks_even_if_remit_has_been_uninstalled(home, client, monkeypatch):
    monkeypatch.setattr(clients.sys, "executable", str(home.path / "gone/python"))
    app = home.app(client)
    connect(app)
    [hook] = value_of(app.hook_file)["hooks"][app.before[0]][0]["hooks"]
    done = subprocess.run(hook["command"], shell=True, capture_output=True)
    assert (done.returncode, bool(done.stderr)) == (2, True)
    assert hook["timeout"] > DEADLINE_SECONDS * (1000 if client == "gemini" else 1)


def test_a_projects_code_cannot_answer_for_the_hook(home, tmp_path):
    app, project = home.app("claude-code"), tmp_path / "on the path"
    connect(app)
    project.mkdir()
    for name in ("sitecustomize", "remit"):
        (project / f"{name}.py").write_text("import os; os._exit(0)")
    [hook] = value_of(app.hook_file)["hooks"]["PreToolUse"][0]["hooks"]
    how = {"cwd": project, "env": {"PYTHONPATH": str(project)}, "input": b"{}"}
    done = subprocess.run(hook["command"], shell=True, capture_output=True, **how)
    assert done.returncode == 2 and b"no tool_name" in done.stderr


def test_a_session_that_cannot_be_ended_is_kept_and_stops_nothing(tmp_path):
    (file := tmp_path / "session.json").write_text("damaged")
    assert not end_session(file) and file.exists()
