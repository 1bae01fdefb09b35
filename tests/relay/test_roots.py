"""The real filesystem server takes roots in place of its folders."""

import asyncio

import pytest

from remit.catalog.profiles import base_folder
from remit.gateway.upstreams.roots import fixed_roots, has_fixed_roots, look_for_folders
from remit.pdp.config.model import Policy, Upstream
from tests.relay.rig import LEGACY, said
from tests.support import require_npm


async def test_roots_widen_nothing_and_the_file_that_is_judged_is_the_one_opened(rig):
    script = require_npm("@modelcontextprotocol/server-filesystem") / "dist" / "index.js"
    top, a, b, link = rig.folder, rig.folder / "a", rig.folder / "b", rig.folder / "links" / "l"
    for folder in (top, a, b, link.parent):
        folder.mkdir(exist_ok=True)
        (folder / "where.txt").write_text(str(folder))
        (folder / "secret.txt").write_text("secret")
    link.symlink_to(a)
    node, wrapped = ("node", str(script)), ("sh", "-c", f'exec node "{script}" "{a}"')
    # The command and `cwd`; then the folders that are served, and where relative paths start.
    cases = {
        "folder": ((*node, a), "", [a], a),
        "wider-cwd": ((*node, "a"), top, [a], a),
        "cwd-alone": (node, b, [b], b),
        "several": ((*node, a, b), top, [a, b], None),
        "wrapped": (wrapped, top, [a], None),
        "linked": ((*node, link), top, [link, a], a),
    }
    upstreams = [
        Upstream(
            name, command=tuple(map(str, command)), cwd=str(cwd), profile="filesystem", shared=True
        )
        for name, (command, cwd, _, _) in cases.items()
    ]
    secrets = (f'Resource::"file://{folder}/secret.txt"' for folder in (a, b))
    forbid = "".join(f"forbid (principal, action, resource == {secret});" for secret in secrets)
    await rig.put(*upstreams, Policy(name="secrets", cedar=forbid))

    async def check(name, _command, _cwd, folders, base):
        client = await rig.raw(LEGACY, name, capabilities={"roots": {}})
        listed = said(await client.call("list_allowed_directories")).splitlines()[1:]
        assert listed == list(map(str, folders)), name
        assert "outside allowed" in said(await client.call("read_file", path=f"{top}/where.txt"))
        relative = await client.call("read_file", path="where.txt")
        assert said(relative) == str(base) if base else "_meta" in relative["result"], name
        for path in ("secret.txt", f"../{(base or a).name}/secret.txt"):
            answer = await client.call("read_file", path=path)
            assert answer["result"]["_meta"]["remit/decision"]["outcome"] == "deny", (name, path)

    await asyncio.gather(*(check(name, *case) for name, case in cases.items()))


def test_the_filesystem_server_is_known_without_its_profile():
    command = ("npx", "-y", "@modelcontextprotocol/server-filesystem", "/srv/app")
    assert has_fixed_roots(Upstream("up", command=command))
    assert fixed_roots(Upstream("up", command=command, cwd="/srv")) == {"roots": []}
    assert base_folder("", command, "/srv", None) == "/srv/app"


@pytest.mark.parametrize("words", [["a"], ["--root=a"], ["-c", "serve 'a' --quiet"]])
def test_an_unknown_server_that_is_given_a_folder_gets_no_roots(tmp_path, words):
    (tmp_path / "a").mkdir()
    upstream = Upstream("up", command=("serve", *words), cwd=str(tmp_path))
    given = Upstream("up", command=("serve", str(tmp_path)))
    other = Upstream("up", command=("serve", "--quiet"), cwd=str(tmp_path))
    assert fixed_roots(other) == {"roots": []}
    for each in (upstream, given, other):
        look_for_folders(each)
    assert fixed_roots(upstream) == {"roots": []}
    assert has_fixed_roots(given)
    assert fixed_roots(other) == {"roots": [{"uri": tmp_path.as_uri()}]}
