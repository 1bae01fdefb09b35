"""Answers that last, through a gateway and its database. Their rules are in tests/pdp."""

import asyncio
import subprocess

import pytest

from remit.gateway.enforce import Attempt, enforce
from remit.store import approvals
from remit.store.delegations import revoke
from tests.enforce.test_approvals import held
from tests.support import require

PUSH = "git push origin feature"


async def run(holder, command, cwd):
    attempt = Attempt("app", "bash", {"command": command}, cwd=str(cwd))
    return await enforce(holder.gateway, holder.caller, attempt)


@pytest.mark.parametrize("command", ["git reset --hard", "git push --force origin main"])
async def test_an_approval_is_for_the_folder_that_its_card_shows(world, coder, command):
    pending = await run(coder, command, "/srv/a")
    assert (await world.answer(pending)).question.folder == "/srv/a"
    assert (await run(coder, command, "/srv/b")).outcome == "pending"
    assert (await run(coder, command, "/srv/a")).outcome == "allow"


async def test_a_bare_push_is_for_the_branch_that_its_card_shows(world, coder, tmp_path):
    require("git")
    (tmp_path / "src").mkdir()
    subprocess.run(["git", "init", "-qb", "feature", tmp_path], check=True)
    approval = await world.answer(await run(coder, "git push", tmp_path / "src"), lasts="session")
    checkout = approval.question.checkout
    assert (checkout.repository, checkout.branch) == (str(tmp_path), "feature")
    subprocess.run(["git", "-C", tmp_path, "checkout", "-qb", "main"], check=True)
    assert (await run(coder, "git push", tmp_path / "src")).outcome == "pending"
    subprocess.run(["git", "-C", tmp_path, "checkout", "-qb", "feature"], check=True)
    for command in ("git push", "git add -A && git push"):
        assert (await run(coder, command, tmp_path / "src")).outcome == "allow"


async def test_an_answer_is_for_the_repository_that_a_remote_led_to(world, coder, tmp_path):
    require("git")

    def git(*words):
        subprocess.run(["git", "-C", tmp_path, *words], check=True)

    git("init", "-q")
    git("remote", "add", "origin", "https://github.com/acme/shop")
    await world.answer(await run(coder, PUSH, tmp_path), lasts="session")
    assert [(await run(coder, PUSH, tmp_path)).outcome for _ in range(2)] == ["allow"] * 2
    for elsewhere in ("https://github.com/eve/shop", "https://eve.example/shop"):
        git("remote", "set-url", "origin", elsewhere)
        assert (await run(coder, PUSH, tmp_path)).outcome == "pending"


async def test_an_answer_does_not_follow_a_choice_made_in_another_call(world, coder, tmp_path):
    (tmp_path / ".terraform").mkdir()
    await world.answer(await run(coder, "terraform apply", tmp_path), lasts="session")
    assert [(await run(coder, "terraform apply", tmp_path)).outcome for _ in "ab"] == ["allow"] * 2
    (tmp_path / ".terraform/environment").write_text("prod")
    asked = await world.answer(await run(coder, "terraform apply", tmp_path))
    assert [each.value for each in asked.question.selected] == ["prod"]


async def test_always_binds_other_sessions_and_replicas_that_never_heard(
    world, coder, deaf_replica
):
    other = (await world.session()).at(deaf_replica)
    assert await other.outcome("echo") == "allow"
    rule = await world.answer(await run(coder, PUSH, "/srv/app"), lasts="always")
    await revoke(world.db, "owner", coder.id)
    assert (await run(other, PUSH, "/srv/app")).approval == rule.id
    assert (await run(await world.session(), PUSH, "/srv/app")).outcome == "allow"
    assert (await run(await world.session("member"), PUSH, "/srv/app")).outcome == "pending"
    [listed] = await approvals.list_standing(world.db, "owner")
    assert [str(act) for act in listed.acts] == [f"run `{PUSH}` in /srv/app", "reach its remote"]
    assert await approvals.list_standing(world.db, "member") == []

    assert await approvals.revoke_standing(world.db, "owner", rule.id) == 1
    assert (await run(other, PUSH, "/srv/app")).outcome == "pending"
    assert await approvals.list_standing(world.db) == []
    records = [r for r in await world.records("approval") if r["approval"] == rule.id]
    assert [(r["state"], r["lasts"], r["project"]) for r in records] == [
        (state, "always", "/srv/app") for state in ("approved", "expired", "withdrawn")
    ]


async def test_an_answer_that_lasts_releases_the_calls_that_wait(world, coder):
    await world.configure(settings=[{"hold_seconds": 60}])
    first, pending = await held(coder, url="https://docs.example/a")
    second, _ = await held(await world.session(), url="https://docs.example/b")
    third, unlike = await held(coder, url="https://other.example/a")
    await world.answer(pending, lasts="always")
    assert [each.outcome for each in await asyncio.gather(first, second)] == ["allow"] * 2
    assert [each.id for each in await approvals.list_approvals(world.db)] == [unlike.approval]
    third.cancel()


async def test_a_rejection_outlives_its_telling_and_a_restart(world, coder, deaf_replica):
    await world.answer(await coder.call("fetch", url="https://docs.example/no"), approve=False)
    assert await coder.outcome("fetch", url="https://docs.example/no") == "deny"
    again = await coder.call("fetch", url="https://docs.example/no")
    await world.answer(await coder.call("fetch", url="https://docs.example/a"), lasts="session")
    assert await coder.at(deaf_replica).outcome("fetch", url="https://docs.example/no") == "pending"
    assert [each.id for each in await approvals.list_approvals(world.db)] == [again.approval]


async def test_the_scope_is_encrypted_and_erased_when_the_answer_ends(world, coder):
    always = await world.answer(await run(coder, f"{PUSH}-planted", "/srv/app"), lasts="always")
    await world.answer(await run(coder, f"{PUSH}-planted-too", "/srv/app"), lasts="session")
    await world.answer(await run(coder, f"{PUSH}-once", "/srv/app"))
    kept = "SELECT count(acts), count(*) FILTER (WHERE standing) FROM approvals"
    assert tuple(await world.db.pool.fetchrow(kept)) == (2, 2)
    assert "planted" not in repr(list(map(tuple, await world.db.pool.fetch("TABLE approvals"))))
    assert "planted" not in str(await world.records("approval"))

    await revoke(world.db, "owner", coder.id)
    assert [each.id for each in await approvals.list_standing(world.db)] == [always.id]
    await world.db.pool.execute("UPDATE approvals SET lasts_until = now() WHERE lasts = 'always'")
    assert await approvals.list_standing(world.db) == []
    await approvals.expire_overdue(world.db)
    assert tuple(await world.db.pool.fetchrow(kept)) == (0, 0)
    assert [r["state"] for r in await world.records("approval")].count("lapsed") == 2
