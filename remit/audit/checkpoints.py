"""Signed checkpoints, kept outside the database so that it cannot cut or rewrite its own chain."""

import asyncio
import logging
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import jwt
import msgspec
from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePublicKey
from jwt.algorithms import ECAlgorithm

from remit.audit.background import follow_aside
from remit.errors import Unavailable
from remit.host.datafolder import try_lock, write_private
from remit.pdp.audit.chain import Checkpoint, Damage, Walk
from remit.pdp.audit.records import genesis
from remit.store.audit import batches, head
from remit.store.audit.pruning import last_pruning
from remit.store.database import Database

log = logging.getLogger("remit")

AUDIENCE = "remit audit checkpoint"
# Of the statement that the records up to a position were pruned. No checkpoint can pass for one.
PRUNING = "remit audit pruning"
INTERVAL_SECONDS = 3
LAST_SECONDS = 5
MAX_KEPT = 64


def public_keys(db: Database) -> dict[str, Any]:
    """All that an auditor needs to check an export, as a JSON Web Key Set."""
    keys = db.keys.public_keys.items()
    return {"keys": [{**ECAlgorithm.to_jwk(key, as_dict=True), "kid": kid} for kid, key in keys]}


def signed(db: Database, seq: int, link: bytes, audience: str = AUDIENCE) -> str:
    claims = {"seq": seq, "hash": link.hex(), "at": datetime.now(UTC).isoformat()}
    return db.keys.sign({"tenant": db.tenant, **claims}, audience)


def opened(
    token: str, keys: Mapping[str, EllipticCurvePublicKey], audience: str = AUDIENCE
) -> Checkpoint:
    """Raises ValueError unless one of the keys signed this checkpoint."""
    try:
        key = keys[jwt.get_unverified_header(token)["kid"]]
        claims = jwt.decode(token, key, ["ES256"], audience=audience)
    except (KeyError, jwt.PyJWTError):
        raise ValueError("not signed by any of the keys") from None
    return msgspec.convert({**claims, "token": token}, Checkpoint)


async def follow(db: Database, walk: Walk, last: int) -> None:
    """Check the links alone, up to a position."""
    async for rows in batches(db, walk.seq, last):
        for seq, claimed, body in rows:
            walk.step(seq, claimed, body.encode())


class Checkpoints:
    """One tenant's file: a checkpoint a line, oldest first. Processes may share it."""

    def __init__(self, db: Database, folder: Path) -> None:
        self._db = db
        self.path = folder / "checkpoints" / f"{db.tenant}.jwt"
        # As of the last `advance`: the newest checkpoint, and what kept it from signing another.
        self.newest: Checkpoint | None = None
        self.damage = ""

    async def read(self) -> list[Checkpoint]:
        return [await self._open(token) for token in self._tokens()]

    async def pruning(self) -> Checkpoint | None:
        """The last record that was pruned, if any was."""
        row = await last_pruning(self._db)
        with suppress(Damage):
            found = row and await self._open(row["token"], PRUNING)
            if not row or (found and found.seq == row["seq"]):
                return found or None
        raise Damage(1, "The oldest records were removed without Remit's signature.")

    def walk_after(self, *known: Checkpoint | None) -> Walk:
        """From the latest of these, or else from the chain's very start."""
        start = max(filter(None, known), key=lambda checkpoint: checkpoint.seq, default=None)
        if start is None:
            return Walk(0, genesis(self._db.tenant))
        return Walk(start.seq, bytes.fromhex(start.hash))

    async def advance(self, *, in_worker: bool = False) -> None:
        """Sign the chain's head.

        Raises Damage instead unless every link from the last checkpoint holds. So the newest
        checkpoint vouches for all earlier ones, and those can be thinned out.
        """
        async with self._turn():
            tokens = self._tokens()
            self.newest = await self._open(tokens[-1]) if tokens else None
            walk = self.walk_after(self.newest, await self.pruning())
            newest = await head(self._db)
            if in_worker:
                await follow_aside(self._db, walk, newest[0])
            await follow(self._db, walk, newest[0])
            if (walk.seq, walk.hash) != newest:
                raise Damage(None, "The chain does not continue from the last checkpoint.")
            if walk.seq > walk.start:
                latest = signed(self._db, walk.seq, walk.hash)
                lines = "".join(f"{token}\n" for token in _thinned([*tokens, latest]))
                await asyncio.to_thread(write_private, self.path, lines.encode())
                self.newest = await self._open(latest)

    @asynccontextmanager
    async def kept(self) -> AsyncIterator[None]:
        """Advance every few seconds, and once more at the end."""
        keeper = asyncio.create_task(self._keep())
        try:
            yield
        finally:
            keeper.cancel()
            await asyncio.wait([keeper])
            with suppress(Damage, Unavailable, OSError):
                await asyncio.wait_for(self.advance(), LAST_SECONDS)

    async def _keep(self) -> None:
        reported = ""
        while True:
            try:
                with suppress(Unavailable):
                    await self.advance(in_worker=True)
                    self.damage = ""
            except (Damage, OSError) as error:
                self.damage = str(error) if isinstance(error, Damage) else self.damage
                if str(error) != reported:
                    log.error(
                        "No audit checkpoint was written. %s See `remit audit verify`.", error
                    )
                reported = str(error)
            await asyncio.sleep(INTERVAL_SECONDS)

    @asynccontextmanager
    async def _turn(self) -> AsyncIterator[None]:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with self.path.with_suffix(".lock").open("ab") as lock:
            while not try_lock(lock):
                await asyncio.sleep(0.05)
            yield

    def _tokens(self) -> list[str]:
        return self.path.read_text("utf-8-sig", "replace").split() if self.path.exists() else []

    async def _open(self, token: str, audience: str = AUDIENCE) -> Checkpoint:
        with suppress(ValueError):
            return opened(token, self._db.keys.public_keys, audience)
        # Another process may have signed with a key that is newer than ours.
        await self._db.load_keys()
        try:
            return opened(token, self._db.keys.public_keys, audience)
        except ValueError:
            raise Damage(
                None,
                f"A checkpoint in {self.path} was not signed with this database's keys: either "
                "the file was edited or the database was replaced.",
            ) from None


def _thinned(tokens: list[str]) -> list[str]:
    half = MAX_KEPT // 2
    return tokens if len(tokens) <= MAX_KEPT else tokens[:half:2] + tokens[half:]
