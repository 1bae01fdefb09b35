"""Checks the audit chain, in the database or in an export, and names the first bad record."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import asyncpg
import jwt
import msgspec
from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePublicKey
from msgspec import Struct

from store.audit import head
from store.audit.chain import Checkpoint, Damage, Walk, when
from store.audit.checkpoints import PRUNING, Checkpoints, opened
from store.audit.export import Line, parse_line
from store.audit.index import stored
from store.audit.summary import BLOCK, COLUMNS, Summary, summarise
from store.database import Database
from store.errors import Refused

PublicKeys = Mapping[str, EllipticCurvePublicKey]


class Verification(Struct, frozen=True):
    ok: bool
    # How many were found sound.
    records: int
    checkpoints: int
    bad_seq: int | None
    message: str


class Searchable(Struct, gc=False):
    """The fields of a record that the table repeats as columns."""

    at: datetime
    kind: str
    session: str | None = None
    person: str | None = None
    agent: str | None = None
    tool: str | None = None
    outcome: str | None = None
    decision: int | None = None


class Progress(Struct, frozen=True):
    checked: int
    total: int


_searchable = msgspec.json.Decoder(Searchable).decode
_Block = tuple[list[asyncpg.Record], Summary | None]


async def verify(db: Database, folder: Path) -> Verification:
    [result] = [step async for step in verifying(db, folder) if isinstance(step, Verification)]
    return result


async def verifying(
    db: Database, folder: Path, witnessed: Sequence[str] = ()
) -> AsyncIterator[Progress | Verification]:
    """Check every link and summary, the folder's checkpoints and those kept elsewhere.

    The verdict comes last. Calls may go on meanwhile.
    """
    checkpoints = Checkpoints(db, folder)
    walk, pruning = checkpoints.walk_after(), None
    try:
        pruning = await checkpoints.pruning()
        walk = checkpoints.walk_after(pruning)
        for checkpoint in await checkpoints.read():
            walk.expect(checkpoint)
        await db.load_keys()
        await asyncio.to_thread(_expect, walk, witnessed, db.keys.public_keys)
        newest, newest_hash = await head(db)
        await _check_none(db, "seq <= $1", walk.start, "before the chain's start")
        async for _ in check_through(db, walk, newest):
            yield Progress(walk.seq - walk.start, newest - walk.start)
        walk.finish()
        if walk.hash != newest_hash:
            raise Damage(walk.signed + 1, "The chain does not end in the hash that its head holds.")
        await _check_none(
            db, "seq > greatest($1, (SELECT seq FROM heads))", newest, "past the head"
        )
    except Damage as damage:
        if await _pruned_since(checkpoints, pruning):
            async for step in verifying(db, folder, witnessed):
                yield step
        else:
            yield _damaged(walk, damage)
    else:
        yield _intact(walk, pruning)


async def check_through(db: Database, walk: Walk, last: int) -> AsyncIterator[list[asyncpg.Record]]:
    """Lead the walk to a position, giving the checked rows of each block. Raises Damage."""
    # The database reads the next block while this one is checked.
    coming = asyncio.create_task(_read_block(db, walk.seq + 1, last))
    try:
        while walk.seq < last:
            block = (walk.seq + 1) // BLOCK
            end = min((block + 1) * BLOCK - 1, last)
            rows, summary = await coming
            coming = asyncio.create_task(_read_block(db, end + 1, last))
            await asyncio.to_thread(_check_block, walk, block, end, rows, summary)
            yield rows
    finally:
        await asyncio.gather(coming, return_exceptions=True)


def verify_export(
    lines: Iterable[bytes], key_set: bytes, witnessed: Sequence[str] = ()
) -> Verification:
    """Check what `remit audit export` wrote, with nothing but the public keys."""
    keys = _keys_in(key_set)
    walk: Walk | None = None
    pruning = None
    try:
        for number, text in enumerate(lines, start=1):
            if not text.strip():
                continue
            due = walk.seq + 1 if walk else None
            if not (line := parse_line(text)):
                raise Damage(due, f"Line {number} is not a record as Remit exports it.")
            try:
                if walk is None:
                    walk, pruning = _beginning(line, keys)
                    _expect(walk, witnessed, keys)
                if line.checkpoint:
                    walk.expect(opened(line.checkpoint, keys))
            except ValueError:
                raise Damage(None, f"Line {number} was not signed with these keys.") from None
            walk.step(line.seq, line.hash, line.body)
        if walk is None:
            raise Damage(None, "The export holds no records.")
        walk.finish()
        if walk.signed < walk.seq:
            unsigned = f"Records {walk.signed + 1} to {walk.seq} are not signed"
            raise Damage(walk.signed + 1, f"{unsigned}: the export's end was cut or added to.")
    except Damage as damage:
        return _damaged(walk or Walk(0, b""), damage)
    return _intact(walk, pruning)


def _beginning(line: Line, keys: PublicKeys) -> tuple[Walk, Checkpoint | None]:
    if not line.previous:
        raise Damage(None, f"The export's start, before record {line.seq}, is missing.")
    if not line.pruned:
        return Walk(line.seq - 1, line.previous), None
    pruning = opened(line.pruned, keys, PRUNING)
    return Walk(pruning.seq, bytes.fromhex(pruning.hash)), pruning


def _expect(walk: Walk, tokens: Iterable[str], keys: PublicKeys) -> None:
    for token in tokens:
        try:
            walk.expect(opened(token, keys))
        except ValueError:
            raise Damage(None, "One of the given checkpoints has another chain's key.") from None


async def _pruned_since(checkpoints: Checkpoints, pruning: Checkpoint | None) -> bool:
    with suppress(Damage):
        return await checkpoints.pruning() != pruning
    return False


async def _read_block(db: Database, first: int, last: int) -> _Block:
    """The rows from `first` to its block's end, and their summary unless `last` comes sooner."""
    end = (first // BLOCK + 1) * BLOCK - 1
    async with db.connection() as connection:
        rows = await connection.fetch(
            f"SELECT {COLUMNS}, body, hash FROM audit WHERE seq BETWEEN $1 AND $2 ORDER BY seq",
            first,
            min(end, last),
        )
        return rows, await stored(connection, first // BLOCK) if end <= last else None


def _check_block(
    walk: Walk, block: int, end: int, rows: list[asyncpg.Record], summary: Summary | None
) -> None:
    first = walk.seq + 1
    for seq, at, kind, session, person, agent, tool, outcome, decision, body, claimed in rows:
        walk.step(seq, claimed, encoded := body.encode())
        columns = Searchable(at, kind, session, person, agent, tool, outcome, decision)
        try:
            agrees = _searchable(encoded) == columns
        except msgspec.DecodeError:
            agrees = False
        if not agrees:
            raise Damage(seq, f"Record {seq} was changed: its columns differ from its content.")
    if walk.seq < end:
        raise Damage(walk.seq + 1, f"Records {walk.seq + 1} to {end} are missing.")
    if summary and summary != summarise(block, rows):
        raise Damage(
            first,
            f"The summary of records {first} to {end} was changed, so searches may miss them. "
            f"Remit makes it again once block {block} is deleted from the table audit_blocks.",
        )


async def _check_none(db: Database, condition: str, bound: int, where: str) -> None:
    async with db.connection() as connection:
        seq = await connection.fetchval(f"SELECT min(seq) FROM audit WHERE {condition}", bound)
    if seq is not None:
        raise Damage(max(seq, 1), f"Record {seq} was added behind Remit's back: it lies {where}.")


def _keys_in(key_set: bytes) -> dict[str, EllipticCurvePublicKey]:
    try:
        found = jwt.PyJWKSet.from_json(key_set.decode("utf-8-sig")).keys
    except (ValueError, AttributeError, TypeError, jwt.PyJWTError):
        raise Refused("The key file is not what `remit audit key` prints.") from None
    return {str(k.key_id): k.key for k in found if isinstance(k.key, EllipticCurvePublicKey)}


def _damaged(walk: Walk, damage: Damage) -> Verification:
    sound = min(walk.seq, damage.seq - 1 if damage.seq else walk.signed) - walk.start
    return Verification(False, max(sound, 0), walk.checkpoints, damage.seq, str(damage))


def _intact(walk: Walk, pruning: Checkpoint | None) -> Verification:
    count = walk.seq - walk.start
    message = f"The audit chain is intact: {count:,} record{'s' * (count != 1)}"
    if walk.start:
        message += f", starting at record {walk.start + 1}"
    if walk.checkpoints:
        message += f", signed up to record {walk.signed}."
    else:
        message += ". There is no checkpoint, so a cut tail would not show."
    if pruning:
        message += f" Remit pruned the earlier ones at {when(pruning)}."
    elif walk.start:
        message += " The earlier ones are left out, and nothing here says that they were pruned."
    return Verification(True, count, walk.checkpoints, None, message)
