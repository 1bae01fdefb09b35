"""What a client would have filled in comes along with its server."""

import json
from types import SimpleNamespace

from remit.connect.clients import APPS
from remit.connect.imports import survey

API = SimpleNamespace(
    running=SimpleNamespace(gateway_url="http://127.0.0.1:8470"),
    post=lambda *_: {"edits": [{"action": "create"}]},
)


def test_values_come_from_the_shell_a_file_and_the_person(tmp_path, monkeypatch):
    monkeypatch.setenv("TOKEN", "t0ken")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    (tmp_path / ".env").write_bytes(b'\xef\xbb\xbfexport A="1"\r\n')
    entry = {"command": "x", "envFile": "${workspaceFolder}/.env", "env": {"K": "${input:key}"}}
    entry |= {"env_vars": ["TOKEN", "NEVER_SET"], "disabledTools": ["rm"]}
    app = APPS["vscode"](tmp_path, tmp_path)
    app.shared.file.parent.mkdir()
    app.shared.file.write_text(json.dumps({"servers": {"a": entry}}))
    ((_, why),) = survey(app, API, project=True).left
    assert "${input:key}" in why
    (moved,) = survey(app, API, project=True, ask={"input:key": "k3y"}.get).imports
    assert moved.upstream.env == {"A": "1", "TOKEN": "t0ken", "K": "k3y"}
    assert (moved.upstream.exclude_tools, moved.unset) == (("rm",), ("NEVER_SET",))
