"""Remit with its guards taken out, to show that the fault harness can fail."""

import itertools
from contextlib import suppress

import asyncpg

from remit.__main__ import main
from remit.gateway.mcp import rounds
from remit.store import approvals, ledger

send, sent = rounds.send, itertools.count()


async def admit_unchecked(connection, epoch, states, drafts):
    """Spends in memory alone, and goes on when the log refuses."""
    records = [draft.record for draft in drafts if draft.record]
    with suppress(asyncpg.RaiseError):
        return await connection.fetchval("SELECT append_records($1)", records)
    return 1


async def send_again(*arguments):
    if next(sent) % 50 == 0:
        await send(*arguments)
    return await send(*arguments)


async def find_none_stale(connection, batch, states):
    return set()


async def leave_unused(connection, *approvals):
    pass


if __name__ == "__main__":
    ledger._admit = admit_unchecked
    ledger._stale_states = find_none_stale
    approvals.update = leave_unused
    rounds.send = send_again
    main()
