"""A session's first call reads that session's rows, however many other sessions there are."""

from remit.store.sessions import load_states

SESSIONS = 60
ROWS_READ = (
    "SELECT sum(seq_tup_read + idx_tup_fetch) FROM pg_stat_xact_user_tables"
    " WHERE relname IN ('delegations', 'approvals', 'books')"
)


async def test_other_sessions_are_not_read(world, db, superuser):
    for _ in range(SESSIONS):
        session = await world.session()
        assert (await session.call("mail", to="a@example.com")).outcome == "pending"
    runtime = await db.pool.fetchval("SELECT quote_ident(current_user)")
    # The runtime role may not read the counters.
    async with superuser.transaction():
        before = await superuser.fetchval(ROWS_READ)
        await superuser.execute(f"SET LOCAL enable_seqscan = off; SET LOCAL ROLE {runtime}")
        [stored] = (await load_states(superuser, [session.id])).values()
        await superuser.execute("RESET ROLE")
        assert 0 < await superuser.fetchval(ROWS_READ) - before < SESSIONS / 2
    assert (len(stored.delegations), len(stored.approvals)) == (1, 1)
