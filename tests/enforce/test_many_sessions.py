"""A session's first call reads that session's rows, however many other sessions there are."""

from store.sessions import load_books

SESSIONS = 60
ROWS_READ = (
    "SELECT sum(seq_tup_read + idx_tup_fetch) FROM pg_stat_xact_user_tables"
    " WHERE relname IN ('delegations', 'approvals', 'books')"
)


async def test_other_sessions_are_not_read(world, db):
    for _ in range(SESSIONS):
        session = await world.session()
        assert (await session.call("mail", to="a@example.com")).outcome == "pending"
    async with db.connection() as connection, connection.transaction():
        before = await connection.fetchval(ROWS_READ)
        [stored] = (await load_books(connection, [session.id])).values()
        assert 0 < await connection.fetchval(ROWS_READ) - before < SESSIONS / 2
    assert (len(stored.delegations), len(stored.approvals)) == (1, 1)
