"""Checks the audit chain, in the database or in an export, and names the first bad record."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import aclosing, suppress
from pathlib import Path

import jwt
from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePublicKey
from msgspec import Struct

from remit.audit.checking import check_through
from remit.audit.checkpoints import PRUNING, Checkpoints, opened
from remit.audit.export import Line, parse_line
from remit.errors import Refused
from remit.pdp.audit.chain import Checkpoint, Damage, Walk, when
from remit.store.audit import first_stray, head
from remit.store.database import Database

PublicKeys = Mapping[str, EllipticCurvePublicKey]


class Verification(Struct, frozen=True):
    ok: bool
    # How many were found sound.
    records: int
    checkpoints: int
    bad_seq: int | None
    message: str


class Progress(Struct, frozen=True):
    checked: int
    total: int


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
        await _check_none(db, "before the chain's start", walk.start)
        async with aclosing(check_through(db, walk, newest)) as blocks:
            async for _ in blocks:
                yield Progress(walk.seq - walk.start, newest - walk.start)
        walk.finish()
        if walk.hash != newest_hash:
            raise Damage(walk.signed + 1, "The chain does not end in the hash that its head holds.")
        await _check_none(db, "past the head", newest)
    except Damage as damage:
        if await _pruned_since(checkpoints, pruning):
            async for step in verifying(db, folder, witnessed):
                yield step
        else:
            yield _damaged(walk, damage)
    else:
        yield _intact(walk, pruning)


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


async def _check_none(db: Database, where: str, bound: int) -> None:
    seq = await first_stray(db, where, bound)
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
