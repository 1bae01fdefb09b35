"""Home folders with the files of each client, as people keep them."""

import os
from pathlib import Path

from remit.connect import files
from remit.connect.clients import APPS

SECRET = "a-value-that-is-secret"
# For each client, the sample for its list of servers and the one for its hooks.
SAMPLES = {
    "claude-code": ("claude-state.json", "claude-settings.json"),
    "codex": ("codex-config.toml", None),
    "cursor": ("cursor-mcp.json", "cursor-hooks.json"),
    "gemini": ("gemini-settings.json", None),
    "vscode": ("vscode-mcp.json", None),
}


class Home:
    def __init__(self, path):
        self.path, self.project = path, path / "project"
        (self.project / ".git").mkdir(parents=True)

    def app(self, client):
        return APPS[client](self.path, self.project)

    def furnish(self, client, saved_as=lambda data: data):
        app = self.app(client)
        for path, sample in zip(
            (app.sections[0].file, app.hook_file), SAMPLES[client], strict=True
        ):
            if sample:
                write(path, saved_as((Path(__file__).parent / "samples" / sample).read_bytes()))
        return app

    def snapshot(self):
        """Every folder, link and file, with its mode and bytes."""
        return {
            path: os.readlink(path)
            if path.is_symlink()
            else (path.stat().st_mode, path.is_file() and path.read_bytes())
            for path in self.path.rglob("*")
        }


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)


def value_of(path):
    with files.opened(path, files.read(path)) as document:
        return document.get(())


def edit(path, change):
    with files.opened(path, files.read(path)) as document:
        change(document)
    write(path, document.text)
