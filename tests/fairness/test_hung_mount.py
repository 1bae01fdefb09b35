"""A stand-in for a mount that hangs: every system call on a path in it waits."""

import asyncio
import os
import threading

import pytest
from msgspec.structs import replace

from remit.errors import Unavailable
from remit.gateway.enforce import Attempt, enforce
from remit.host import glance, links, mounts, threads
from remit.store.delegations import revoke
from tests.enforce.world import codes, label
from tests.support import eventually


@pytest.fixture
def mount(tmp_path, monkeypatch):
    folder, answering, on_loop = tmp_path.resolve() / "nfs", threading.Event(), []
    folder.mkdir()
    (tmp_path / "door").symlink_to(folder)

    def hanging(real):
        def call(path=".", *more, **options):
            if str(path).startswith((str(folder), f"{tmp_path}/door/")) and not answering.is_set():
                if threading.current_thread() is threading.main_thread():
                    on_loop.append(path)
                else:
                    answering.wait(60)
            return real(path, *more, **options)

        return call

    for name in ("lstat", "stat", "scandir", "listdir"):
        monkeypatch.setattr(os, name, hanging(getattr(os, name)))
    monkeypatch.setattr(mounts, "remote", frozenset({str(folder).lower()}))
    monkeypatch.setattr(mounts, "refresh", lambda: None)
    monkeypatch.setattr(threads, "DISK_SECONDS", 0.5)
    yield folder
    answering.set()
    assert not on_loop


@pytest.mark.parametrize("look", [glance._look, glance._on_the_disk], ids=["best", "portable"])
async def test_only_the_calls_that_touch_it_fail(world, mount, monkeypatch, look):
    monkeypatch.setattr(glance, "_look", look)

    def attempt(tool, cwd="", **arguments):
        return Attempt("app", tool, arguments, cwd=cwd, has_launcher=True)

    attempts = [
        attempt("read", path=f"{mount}/a"),
        attempt("read", path=f"{mount.parent}/door/a"),
        attempt("write", path=f"{mount}/a"),
        attempt("search", path=str(mount)),
        attempt("bash", command=f"rm -r {mount}/*"),
        attempt("bash", command="git commit -m x", cwd=str(mount)),
        attempt("bash", command="make", cwd=str(mount)),
    ]
    callers = [(await world.session()).caller for _ in attempts]
    attempts.append(attempt("echo"))
    callers.append(replace((await world.session()).caller, project=str(mount)))
    bystander = await world.session()
    stuck = [
        asyncio.create_task(enforce(world.gateway, *each))
        for each in zip(callers, attempts, strict=True)
    ]
    assert await bystander.outcome("read", path="/srv/app/a") == "allow"
    await revoke(world.db, "owner", bystander.id)
    assert codes(await bystander.call("echo")) == {"revoked"}
    for call in stuck:
        with pytest.raises(Unavailable, match="mount that the call uses does not answer"):
            await call


@pytest.mark.skipif(glance._look is glance._on_the_disk, reason="needs Linux 5.12's cached lookups")
async def test_one_that_the_table_of_mounts_calls_local_stops_nobody(world, mount, monkeypatch):
    monkeypatch.setattr(mounts, "remote", frozenset())
    for path in (f"{mount}/a", f"{mount.parent}/door/b"):
        with pytest.raises(Unavailable, match="does not answer"):
            await (await world.session()).call("read", path=path)
    in_project = replace((await world.session()).caller, project=str(mount))
    with pytest.raises(Unavailable, match="does not answer"):
        await enforce(world.gateway, in_project, Attempt("app", "echo", {}))


@pytest.mark.parametrize("look", [glance._look, glance._on_the_disk])
def test_a_glance_vouches_for_no_file_with_another_name(tmp_path, look):
    folder = tmp_path.resolve()
    for name in ("one", "two"):
        (folder / name).touch()
    (folder / "twin").hardlink_to(folder / "two")
    (folder / "door").symlink_to(folder)
    (folder / "dangling").symlink_to("nothing")
    for name in ("two", "twin", "door", "door/one", "door/nothing", "dangling", "dangling/a"):
        assert look(f"{folder}/{name}") == "unknown", name
    # An open file stays in the kernel's cache, which gives no answer while any mount changes.
    with (folder / "one").open():
        eventually(lambda: look(f"{folder}/one") == look(str(folder)) == "plain")
    assert look(f"{folder}/nothing/a") != "plain"


async def test_a_session_leaves_few_threads_hanging(world, coder, mount, monkeypatch):
    monkeypatch.setattr(threads, "MAX_STUCK_PER_SESSION", 2)
    before = threading.active_count()
    calls = (coder.call("read", path=f"{mount}/{n}") for n in range(50))
    ends = await asyncio.gather(*calls, return_exceptions=True)
    assert {type(end) for end in ends} == {Unavailable}
    assert threading.active_count() <= before + 4


async def test_a_label_on_it_does_not_stop_the_configuration(world, coder, mount, monkeypatch):
    monkeypatch.setattr(links, "MOUNT_SECONDS", 0.05)
    await world.configure(labels=[label(f"{mount}/{n}", "CONFIDENTIAL") for n in "ab"])
    assert await coder.outcome("echo") == "allow"


@pytest.mark.skipif(glance._look is glance._on_the_disk, reason="needs Linux 5.12's cached lookups")
def test_the_cache_is_used_although_it_refuses_at_first(monkeypatch):
    libc, refusals = glance.ctypes.PyDLL(None, use_errno=True), [-1]
    real = libc.syscall
    libc.syscall = lambda *words: refusals.pop() if refusals else real(*words)
    monkeypatch.setattr(glance.ctypes, "PyDLL", lambda *_, **__: libc)
    assert glance._from_the_cache() and not refusals
