import asyncio
import random

from remit.store import kept_arguments
from remit.store.audit import get_record
from tests.admin.office import READ_TOKEN, text_of
from tests.support.planted import value

SECRET = value(random.Random(3), "alnum")


async def kept_call(office, holder, tool, **arguments):
    position = (await holder.call(tool, **arguments)).position
    digest = (await get_record(office.db, position)).body["digest"]
    async with asyncio.timeout(30):
        while not await kept_arguments.find(office.db, position, digest):
            await asyncio.sleep(0.02)
    return position


async def test_a_copy_is_kept_once_chosen_and_anothers_viewing_is_recorded(office, world):
    holder = await world.session("member")
    unkept = (await holder.call("bash", command="ls")).position
    await (await office.signed_in()).submit("/settings/keep-arguments")
    await world.configure(people=[{"id": "auditor", "roles": ["auditor"]}])
    kept = await kept_call(office, holder, "bash", command=f"API_TOKEN={SECRET} git push o topic-7")
    member, auditor = await office.signed_in("member"), await office.signed_in("auditor")

    assert "Not kept" in text_of(await member.get(f"/activity/{unkept}"))
    own = text_of(await member.get(f"/activity/{kept}"))
    assert "API_TOKEN=[redacted] git push o topic-7" in own and SECRET not in own
    assert "API_TOKEN=" not in text_of(await auditor.get(f"/activity/{kept}"))
    assert not await world.records("arguments-viewed")
    assert "o topic-7" in text_of(await auditor.get(f"/activity/{kept}/arguments"))
    [viewing] = await world.records("arguments-viewed")
    assert (viewing["actor"], viewing["person"], viewing["record"]) == ("auditor", "member", kept)
    on_disk = await office.client(READ_TOKEN).get(f"/v1/audit/records/{kept}/arguments")
    assert on_disk.status_code == 403


async def test_a_copy_is_encrypted_fits_only_its_record_and_expires(office, world, superuser):
    await (owner := await office.signed_in()).submit("/settings/keep-arguments")
    await world.gateway.catch_up()
    holder = await world.session()
    first = await kept_call(office, holder, "write", content="long " * 50_000, path="plan.txt")
    second = await kept_call(office, holder, "bash", command="ls")
    assert "more characters were not kept" in text_of(await owner.get(f"/activity/{first}"))

    table, tenant = "kept_arguments WHERE tenant = $1", office.db.tenant
    sealed = await superuser.fetchval(
        f"SELECT sealed FROM {table} AND decision = $2", tenant, first
    )
    assert b"plan.txt" not in sealed
    await superuser.execute(
        "UPDATE kept_arguments SET sealed = $2, kept_at = now() - interval '2 days'"
        " WHERE tenant = $1",
        *(tenant, sealed),
    )
    assert "does not match this record" in text_of(await owner.get(f"/activity/{second}"))
    for days, left in ((0, 2), (3, 2), (1, 0)):
        await kept_arguments.expire(office.db, days)
        assert await superuser.fetchval(f"SELECT count(*) FROM {table}", tenant) == left
