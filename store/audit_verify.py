"""Checks the audit chain, in the database or in an export, and names the first bad record."""

import asyncio
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path

import asyncpg
import jwt
import msgspec
from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePublicKey
from msgspec import Struct

from store.audit import MAX_SEQ, batches, head
from store.audit_export import parse_line
from store.chain import Damage, Walk
from store.checkpoints import Checkpoints, opened
from store.database import Database
from store.errors import Refused
from store.records import genesis


class Verification(Struct, frozen=True):
    ok: bool
    # How many were found sound.
    records: int
    checkpoints: int
    bad_seq: int | None
    message: str


class Searchable(Struct):
    """The fields of a record that the table repeats as columns."""

    at: datetime
    kind: str
    session: str | None = None
    person: str | None = None
    agent: str | None = None
    tool: str | None = None
    outcome: str | None = None
    decision: int | None = None


_COLUMNS = ", ".join(("seq", "hash", "body", *Searchable.__struct_fields__))
_searchable = msgspec.json.Decoder(Searchable).decode


async def verify(db: Database, folder: Path) -> Verification:
    """Check every link, and the checkpoints in the data folder. Calls may go on meanwhile."""
    walk = Walk(0, genesis(db.tenant))
    try:
        for checkpoint in await Checkpoints(db, folder).read():
            walk.expect(checkpoint)
        newest, newest_hash = await head(db)
        async for rows in batches(db, -MAX_SEQ - 1, newest, _COLUMNS):
            await asyncio.to_thread(_check_rows, walk, rows)
        if walk.seq < newest:
            raise Damage(walk.seq + 1, f"Records {walk.seq + 1} to {newest} are missing.")
        walk.finish()
        if walk.hash != newest_hash:
            raise Damage(walk.signed + 1, "The chain does not end in the hash that its head holds.")
        await _check_nothing_follows(db)
    except Damage as damage:
        return _damaged(walk, damage)
    return _intact(walk)


def verify_export(lines: Iterable[bytes], key_set: bytes) -> Verification:
    """Check what `remit audit export` wrote, with nothing but the public keys."""
    keys = _keys_in(key_set)
    walk = None
    try:
        for number, text in enumerate(lines, start=1):
            if not text.strip():
                continue
            due = walk.seq + 1 if walk else None
            if not (line := parse_line(text)):
                raise Damage(due, f"Line {number} is not a record as Remit exports it.")
            walk = walk or Walk(line.seq - 1, line.previous)
            if line.checkpoint:
                try:
                    walk.expect(opened(line.checkpoint, keys))
                except ValueError:
                    raise Damage(None, f"Line {number} was not signed with these keys.") from None
            if due is None and not line.previous:
                raise Damage(None, f"The export's start, before record {line.seq}, is missing.")
            walk.step(line.seq, line.hash, line.body)
        if walk is None:
            raise Damage(None, "The export holds no records.")
        walk.finish()
        if walk.signed < walk.seq:
            unsigned = f"Records {walk.signed + 1} to {walk.seq} are not signed"
            raise Damage(walk.signed + 1, f"{unsigned}: the export's end was cut or added to.")
    except Damage as damage:
        return _damaged(walk or Walk(0, b""), damage)
    return _intact(walk)


def _check_rows(walk: Walk, rows: list[asyncpg.Record]) -> None:
    for seq, claimed, body, *columns in rows:
        walk.step(seq, claimed, body.encode())
        try:
            agrees = _searchable(body) == Searchable(*columns)
        except msgspec.DecodeError:
            agrees = False
        if not agrees:
            raise Damage(seq, f"Record {seq} was changed: its columns differ from its content.")


async def _check_nothing_follows(db: Database) -> None:
    async with db.connection() as connection:
        seq = await connection.fetchval(
            "SELECT min(seq) FROM audit WHERE seq > (SELECT seq FROM heads)"
        )
    if seq is not None:
        raise Damage(seq, f"Record {seq} was added behind Remit's back: it lies past the head.")


def _keys_in(key_set: bytes) -> dict[str, EllipticCurvePublicKey]:
    try:
        found = jwt.PyJWKSet.from_json(key_set.decode("utf-8-sig")).keys
    except (ValueError, AttributeError, TypeError, jwt.PyJWTError):
        raise Refused("The key file is not what `remit audit key` prints.") from None
    return {str(k.key_id): k.key for k in found if isinstance(k.key, EllipticCurvePublicKey)}


def _damaged(walk: Walk, damage: Damage) -> Verification:
    sound = min(walk.seq, damage.seq - 1 if damage.seq else walk.signed) - walk.start
    return Verification(False, max(sound, 0), walk.checkpoints, damage.seq, str(damage))


def _intact(walk: Walk) -> Verification:
    count = walk.seq - walk.start
    message = f"The audit chain is intact: {count:,} record{'s' * (count != 1)}"
    if walk.start:
        message += f", starting at record {walk.start + 1}"
    if walk.checkpoints:
        message += f", signed up to record {walk.signed}."
    else:
        message += ". There is no checkpoint, so a cut tail would not show."
    return Verification(True, count, walk.checkpoints, None, message)
