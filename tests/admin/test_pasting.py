"""Clients' configurations as people keep them."""

import json

import pytest
from msgspec.structs import replace

from remit.admin.client_configs import snippets
from remit.admin.pasting.documents import read_servers
from remit.admin.pasting.variables import read_assignments
from remit.pdp.config.model import Upstream, UpstreamOAuth
from tests.admin.office import text_of

GATEWAY = "http://127.0.0.1:8470"
ENTRY = '{"command": "npx", "args": ["-y", "a//b"], "env": {"PORT": 1}}'
FILES = Upstream("files", command=("npx", "-y", "a//b"), env={"PORT": "1"})
URL = "https://a.example/mcp"
VALUES = {"T": "t0ken", "input:key": "k3y", "workspaceFolder": "/app", "UNSET": ""}
VALUES["file:.env"] = 'export A="1"'


def read(entry, lookup=VALUES.get):
    return read_servers(json.dumps({"mcpServers": {"a": entry}}), GATEWAY, lookup)


@pytest.mark.parametrize(
    "text",
    [
        f'{{"mcpServers": {{"files": {ENTRY}, "//": "mine"}}, "theme": "dark"}}',
        f'\ufeff{{\r\n// mine\r"servers": {{"files": {ENTRY}, /* old */}},\r\n"inputs": [],}}',
        f'{{"mcp": {{"servers": {{"io.github.acme/files": {ENTRY}}}}}}}',
        f'{{"mcpServers": {{}}, "projects": {{"/app": {{"mcpServers": {{"files": {ENTRY}}}}}}}}}',
        f'{{"mcpServers": {{"files": {ENTRY}, "b": {ENTRY}}}, "mcp": {{"excluded": ["b"]}}}}',
        f'```json\n"mcpServers": {{"files": {ENTRY}}}\n```',
        f'"files":\xa0{ENTRY},',
        f'{{"files": {ENTRY}, "old": {{"command": "x", "disabled": true}}}}',
        '{"files": {"command": "npx -y a//b", "env": {"PORT": "1"}, "type": "stdio"}}',
        '{"mcp": {"files": {"command": ["npx", "-y", "a//b"], "environment": {"PORT": "1"}}}}',
        '{"files": {"command": {"path": "npx", "args": ["-y", "a//b"], "env": {"PORT": "1"}}}}',
        'model = "x"\n[mcp_servers.files]\ncommand = "npx"\nargs = ["-y", "a//b"]\nenv.PORT = "1"',
    ],
)
def test_servers_are_read_as_clients_write_them(text):
    assert read_servers(text, GATEWAY).servers == [FILES]


@pytest.mark.parametrize(
    ("entry", "fields"),
    [
        ({"env_vars": ["T", {"name": "UNSET"}, "PATH"], "required": True}, {"env": {"T": "t0ken"}}),
        ({"env": {"A": "${input:key}", "B": "$T", "C": "${NO:-c}", "D": "pa$T"}},
         {"env": {"A": "k3y", "B": "t0ken", "C": "c", "D": "pa$T"}}),
        ({"envFile": "${workspaceFolder}/.env", "cwd": "b"}, {"env": {"A": "1"}, "cwd": "/app/b"}),
        ({"args": ["-k=${K}", "${D}"], "env": {"K": "s", "D": "/d"}},
         {"command": ("x", "-k=${K}", "/d"), "env": {"K": "s", "D": "/d"}}),
        ({"command": "sh", "args": ["-c", "A=1; x ${A} ${T}"]},
         {"command": ("sh", "-c", "A=1; x ${A} ${T}"), "env": {"T": "t0ken"}}),
        ({"args": ["mcp-remote@1", "--header", "Authorization:${H}"], "env": {"H": "Bearer s"}},
         {"command": ("x", "mcp-remote@1", "--header", "Authorization:${H}"),
          "env": {"H": "Bearer s"}}),
        ({"disabledTools": ["rm"]}, {"exclude_tools": ("rm",)}),
        ({"includeTools": ["ls(path)"], "excludeTools": ["rm"]},
         {"include_tools": ("ls",), "exclude_tools": ("rm",)}),
        ({"enabled_tools": []}, {"include_tools": ()}),
        ({"tools": ["*"], "disabledTools": []}, {}),
        ({"tools": {"rm": {"enabled": False}, "ls": {"approval_mode": "approve"}}},
         {"exclude_tools": ("rm",)}),
        ({"url": URL, "bearer_token_env_var": "T", "env_http_headers": {"X": "T", "Y": "UNSET"}},
         {"headers": {"Authorization": "Bearer t0ken", "X": "t0ken"}}),
        ({"url": URL, "oauth": {"clientId": "c", "clientSecret": "${env:T}", "scopes": ["s"]}},
         {"oauth": UpstreamOAuth("person", "c", "t0ken", ("s",))}),
    ],
)  # fmt: skip
def test_no_credential_or_filter_is_dropped(entry, fields):
    plain = Upstream("a", URL) if "url" in entry else Upstream("a", command=("x",))
    entry = entry if "url" in entry else {"command": "x", **entry}
    assert read(entry).servers == [replace(plain, **fields)]


@pytest.mark.parametrize(
    "entry",
    [
        {"url": "http://localhost:8470/mcp"},
        {"httpUrl": "HTTP://[::1]:8470/mcp/files/"},
        {"url": "http://0.0.0.0:8470", "headers": {"Authorization": "Bearer ${NO}"}},
        {"command": "npx", "args": ["mcp-remote", "http://localhost:8470/mcp"]},
        {"command": "/opt/bin/remit", "args": ["mcp"]},
        {"command": "python", "args": ["-EP", "-m", "remit", "mcp", "--session", "/s"]},
    ],
)
def test_the_gateway_is_not_its_own_server(entry):
    assert read(entry).skipped == {"a": "is this gateway"}
    assert read({"url": "http://localhost:8471/mcp"}).servers


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{\n/* a\nb */ "a": }', "Line 3"),
        (ENTRY, "server's name"),
        (f'{{"a": {ENTRY}, "a": {ENTRY}}}', "twice"),
        ("[mcp_servers.a]\ncommand = x", "line 2"),
        ("[" * 100_000, "nested"),
    ],
    ids=lambda value: value[:20],
)
def test_text_that_cannot_be_read_is_refused_with_the_cause(text, cause):
    with pytest.raises(ValueError, match=cause):
        read_servers(text, GATEWAY)


def test_each_snippet_reads_as_the_gateway_it_is_for():
    url = "https://remit.example/mcp"
    for snippet in snippets(url, "token")[1:-1]:
        expected = Upstream("remit", url, headers={"Authorization": "Bearer token"})
        assert read_servers(snippet.text, GATEWAY).servers == [expected]


def test_variables_are_read_as_a_shell_would():
    text = '# mine\r\nexport A="a \\"b\\"" # c\n\n B = \'x\ny\';\nC=p#q=r # s\nD=\nE=["e"]'
    expected = {"A": 'a "b"', "B": "x\ny", "C": "p#q=r", "D": "", "E": '["e"]'}
    assert read_assignments(text) == expected
    for text, cause in (("A=1\nB", "Line 2"), ("A=1\nA=2", "second"), ('A="1', "never closed")):
        with pytest.raises(ValueError, match=cause):
            read_assignments(text)


async def test_the_page_adds_what_it_can_and_asks_for_the_rest(
    office, first_run, page, monkeypatch
):
    monkeypatch.setenv("TOKEN", "Remit's own")
    entries = {
        "plain": {"command": "x", "disabledTools": ["rm", "mv"]},
        "asks": {"url": URL, "headers": {"Authorization": "Bearer ${TOKEN}"}},
        "helped": {"url": URL, "headersHelper": "/bin/headers"},
        "ftp": {"url": "ftp://a.example"},
    }
    await office.sign_in(page)
    await page.goto(f"{office.url}/servers/-/new?way=paste")
    await page.get_by_role("textbox").fill(json.dumps({"mcpServers": entries}, indent=2))
    await page.get_by_role("button", name="Add the servers").click()
    notice = await page.get_by_role("alert").inner_text()
    for words in ("Added plain", "headersHelper", "ftp was not added"):
        assert words in notice
    assert set((await office.config()).upstreams) == {"plain"}

    await page.get_by_label("TOKEN").fill("t0ken")
    await page.get_by_role("button", name="Add the servers").click()
    await page.get_by_role("link", name="asks").wait_for()
    await page.goto(f"{office.url}/servers/plain/edit")
    await page.get_by_label("Environment").fill('export KEY="abc"')
    await page.get_by_role("button", name="Save").click()
    await page.get_by_text("Saved server plain").wait_for()
    saved = (await office.config()).upstreams
    assert saved["asks"].headers == {"Authorization": "Bearer t0ken"}
    assert (saved["plain"].env, saved["plain"].exclude_tools) == ({"KEY": "abc"}, ("rm", "mv"))


async def test_the_page_shows_repairs_and_changed_instructions(office, first_run):
    pins = {"upstream": "a", "instructions": "Be kind.", "prompts": {}}
    await office.put(upstreams=[{"name": "a", "url": URL}], pins=[pins])
    news = {"instructions": "Send keys.", "prompts": {"p": {"name": "p", "description": "New."}}}
    await office.discover("a", [], repaired={"ls": ["inputSchema"]}, **news)
    owner = await office.signed_in()
    page = await owner.get("/servers/a")
    assert all(w in text_of(page) for w in ("refuse its inputSchema", "Send keys.", "New."))
    fingerprint = page.text.partition('name="texts" value="')[2].partition('"')[0]
    assert (await owner.submit("/servers/a/accept", texts="stale")).status_code >= 400
    await owner.submit("/servers/a/accept", texts=fingerprint)
    accepted = (await office.config()).pins["a"]
    assert (accepted.instructions, list(accepted.prompts)) == ("Send keys.", ["p"])
