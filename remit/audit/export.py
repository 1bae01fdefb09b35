"""The audit log as JSON Lines.

A line is the record's own JSON, byte for byte, with the chain's fields added at its end. So tools
read it as plain JSON, and the hashes can still be checked without the database.
"""

import re
from collections.abc import AsyncIterator
from pathlib import Path

from msgspec import Struct

from remit.audit.checkpoints import Checkpoints
from remit.pdp.audit.chain import Damage
from remit.pdp.audit.records import genesis
from remit.store.audit import MAX_SEQ, batches, hash_at, head
from remit.store.database import Database

_CHAIN_FIELDS = re.compile(
    rb'(\d{1,18}),"hash":"([0-9a-f]{64})"'
    rb'(?:,"previous":"([0-9a-f]{64})")?(?:,"pruned":"([\w.-]+)")?'
    rb'(?:,"checkpoint":"([\w.-]+)")?}'
)


class Line(Struct, frozen=True):
    body: bytes
    seq: int
    hash: bytes
    # The hash that the first line links to.
    previous: bytes
    # On the first line of a pruned chain: the signed statement of that.
    pruned: str
    checkpoint: str


async def export_lines(db: Database, folder: Path, after: int = 0) -> AsyncIterator[bytes]:
    """The records after a position, in chunks. The last carries a checkpoint that signs them all.

    A damaged chain is exported too, but unsigned.
    """
    checkpoints, pruning = Checkpoints(db, folder), None
    try:
        pruning = await checkpoints.pruning()
        await checkpoints.advance()
        kept = await checkpoints.read()
        newest = kept[-1].seq if kept else 0
    except Damage:
        kept = []
        newest, _ = await head(db)
    signed = {checkpoint.seq: checkpoint.token for checkpoint in kept}
    after = min(max(after, 0), MAX_SEQ)
    opening = f',"previous":"{(await hash_at(db, after) or genesis(db.tenant)).hex()}"'
    if pruning and after <= pruning.seq:
        after, opening = pruning.seq, f',"previous":"{pruning.hash}","pruned":"{pruning.token}"'
    async for rows in batches(db, after, newest):
        lines = []
        for seq, link, body in rows:
            signature = f',"checkpoint":"{signed[seq]}"' if seq in signed else ""
            lines.append(f'{body[:-1]},"seq":{seq},"hash":"{link.hex()}"{opening}{signature}}}\n')
            opening = ""
        yield "".join(lines).encode()


def parse_line(text: bytes) -> Line | None:
    start, _, end = text.removeprefix(b"\xef\xbb\xbf").strip().rpartition(b',"seq":')
    if not (found := _CHAIN_FIELDS.fullmatch(end)):
        return None
    seq, link, previous, *tokens = (group.decode() for group in found.groups(b""))
    return Line(start + b"}", int(seq), bytes.fromhex(link), bytes.fromhex(previous), *tokens)
