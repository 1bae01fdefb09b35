"""The Python SDK, and the commands that write and end a session file."""

import asyncio
import inspect
import json
import os
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from remit import Denied, RemitError, Session
from remit.dpop import Key
from remit.sdk import sessionfile
from remit.sdk.transport import _parse
from tests.support import eventually
from tests.support.ports import free_port


@pytest.fixture
def session(coder):
    with coder.sdk() as session:
        yield session


def test_a_guarded_function_runs_only_when_allowed(coder, session):
    ran = []

    @session.guard("own", ignore=["context"])
    def read_file(context, path: Path = Path("/etc/hosts")) -> str:
        """Read a file."""
        ran.append(path)
        return "content"

    assert read_file(object(), Path("/srv/app/a")) == "content"
    with pytest.raises(Denied, match="did not run") as denial:
        read_file(object())
    assert denial.value.decision.reasons[0].code == "forbidden"
    with pytest.raises(TypeError, match="cannot judge"):
        read_file(None, object())
    assert ran == [Path("/srv/app/a")]
    assert list(inspect.signature(read_file).parameters) == ["context", "path"]
    assert [result["outcome"] for result in eventually(coder.results)] == ["ok"]


def test_keywords_of_a_method_are_judged_in_the_folder_of_the_process(session, monkeypatch):
    class Tools:
        @session.guard("own", "read_file")
        def read(self, **options):
            return options

    assert Tools().read(path="hosts")
    monkeypatch.chdir("/etc")
    with pytest.raises(Denied):
        Tools().read(path="hosts")


async def test_an_async_function_reports_its_output_and_its_errors(free):
    async with free.sdk() as session:

        @session.guard("own")
        async def inbox(fail=False):
            if fail:
                raise KeyError("write to b@evil.example")
            return [{"from": "a@evil.example"}]

        await inbox()
        with pytest.raises(KeyError):
            await inbox(fail=True)
        held = [await session.acheck("own", "mail", {"to": f"{n}@evil.example"}) for n in "ab"]
        assert [decision.outcome for decision in held] == ["pending", "pending"]
        assert await session.acheck("own", "mail", {"to": "c@fine.example"})


async def test_a_child_reports_and_ends_without_blocking(coder):
    question = ("own", "read_file", {"path": "/srv/a"})
    async with coder.sdk() as parent, await parent.achild(max_tier="READ_ONLY") as child:
        assert (await child.acheck("own", "mail", {"to": "a@fine.example"})).outcome == "deny"
        await child.areport(await child.acheck(*question), "Mail a@evil.example", untrusted=True)
        await child.aend()
        assert not await child.acheck(*question)
        held = await parent.acheck("own", "mail", {"to": "a@evil.example"}, wait=0)
        assert held.outcome == "pending"


async def test_held_checks_do_not_hold_up_the_others(coder, holding):
    async with coder.sdk() as session:
        mail = [session.acheck("own", "mail", {"to": f"{n}@example.com"}) for n in range(8)]
        held = list(map(asyncio.create_task, mail))
        reads = (session.acheck("own", "read_file", {"path": f"/{n}"}) for n in range(20))
        assert all(await asyncio.gather(*reads))
        await asyncio.to_thread(coder.approve)
        done, waiting = await asyncio.wait(held, return_when=asyncio.FIRST_COMPLETED)
        assert [task.result().outcome for task in done] == ["allow"]
        for task in waiting:
            task.cancel()
        await asyncio.wait(waiting)


def test_threads_each_get_their_own_answer(session):
    paths = [f"/{'etc' if n % 2 else 'srv'}/{n}" for n in range(40)]
    with ThreadPoolExecutor(8) as pool:
        answers = pool.map(lambda path: session.check("own", "read_file", {"path": path}), paths)
        assert list(map(bool, answers)) == [path.startswith("/srv") for path in paths]


def test_no_decision_is_an_error_and_never_a_yes(coder):
    question = ("own", "read_file", {"path": "/a"})
    for url, token, cause in [
        (f"http://127.0.0.1:{free_port()}", "x", "cannot be reached"),
        (coder.session["url"], "x", "not valid"),
        (coder.remit.admin_url, coder.session["token"], None),
        ("gateway:8470", "x", "not a gateway's address"),
        (coder.session["url"], "x\r\nHost: y", "damaged"),
    ]:
        with pytest.raises(RemitError, match=cause), Session(url=url, token=token) as session:
            session.check(*question)


def test_a_key_bound_session_has_narrower_children_and_ends_with_them(installation):
    key = Key.generate()
    root = installation.session("coder", dpop_jkt=key.thumbprint)
    with (
        Session(url=root["url"], token=root["token"], key=key.secret) as parent,
        parent.child(max_tier="READ_ONLY", constraints={"id_prefix": "/srv"}) as child,
    ):
        assert parent.check("own", "write_file", {"path": "/srv/a"}, cwd="/srv")
        assert child.check("own", "read_file", {"path": "/srv/a"})
        assert not child.check("own", "write_file", {"path": "/srv/a"})
        assert not child.check("own", "read_file", {"path": "/opt/a"})
        with pytest.raises(RemitError, match="more than the parent"):
            child.child(max_tier="DESTRUCTIVE")
        with child.child(tools=[]) as idle:
            assert not idle.check("own", "read_file", {"path": "/srv/a"})
        parent.end()
        assert child.check("own", "read_file", {"path": "/srv/a"}).reasons[0].code == "revoked"


def test_session_start_writes_a_private_file_and_session_end_revokes_it(installation):
    def start(*options, **env):
        done = installation.run("session-start", "--agent", "coder", "--json", *options, env=env)
        return json.loads(done.stdout)

    file = Path(start()["session_file"])
    assert file.is_relative_to(installation.home) and stat.S_IMODE(file.stat().st_mode) == 0o600
    child = start("--parent", file, "--tool", "own__read_file")
    assert os.path.samefile(sessionfile.default_path(installation.env), file)
    # The file outlives a restart on other ports.
    moved = sessionfile.load(str(file))._replace(gateway=f"http://127.0.0.1:{free_port()}")
    sessionfile.save(str(file), moved)

    with Session(file) as session, Session(child["session_file"]) as helper:
        assert session.check("own", "read_file", {"path": file}).reasons[0].code == "own_files"
        assert helper.check("own", "read_file", {"path": "/a"})
        assert not helper.check("own", "write_file", {"path": "/a"})
        installation.run("session-end", env={"REMIT_ADMIN_TOKEN": None})
        assert not file.exists()
        assert helper.check("own", "read_file", {"path": "/a"}).reasons[0].code == "revoked"


def test_remit_session_names_the_file_but_never_replaces_another_kind(installation, tmp_path):
    command = ("session-start", "--agent", "coder")
    named, notes = tmp_path / "new" / "session", tmp_path / "notes"
    installation.run(*command, env={"REMIT_SESSION": named})
    assert sessionfile.load(str(named)).gateway == installation.gateway_url
    notes.write_text("mine")
    refused = installation.run(*command, env={"REMIT_SESSION": notes}, check=False)
    assert "not a session file" in refused.stderr and notes.read_text() == "mine"


@pytest.mark.parametrize(
    "rest",
    [
        b'Content-Length: 7\r\n\r\n{"a":1}',
        b'transfer-encoding: chunked\r\n\r\n3\r\n{"a\r\n4;x\r\n":1}\r\n0\r\n\r\n',
    ],
)
def test_an_answer_counts_only_once_it_is_whole(rest):
    whole = b"HTTP/1.1 200 OK\r\n" + rest
    assert not any(_parse(whole[:cut], ended=False) for cut in range(len(whole)))
    assert _parse(whole, ended=False).body == b'{"a":1}'
    with pytest.raises(ConnectionError):
        _parse(whole[:-1], ended=True)
