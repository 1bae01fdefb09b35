"""Follows an audit chain record by record, wherever it is read from."""

from datetime import datetime

from msgspec import Struct

from remit.pdp.audit.records import link


class Damage(Exception):
    """`seq` is the first record that can no longer be trusted, if one can be named."""

    def __init__(self, seq: int | None, message: str) -> None:
        super().__init__(message)
        self.seq = seq


class Checkpoint(Struct, frozen=True):
    """A signed statement of the chain's hash at one position."""

    seq: int
    hash: str
    at: datetime
    token: str


class Walk:
    def __init__(self, seq: int, previous: bytes) -> None:
        self.start = self.seq = self.signed = seq
        self.hash = previous
        self.checkpoints = 0
        self._ahead: dict[int, list[Checkpoint]] = {}

    def expect(self, checkpoint: Checkpoint) -> None:
        if checkpoint.seq > self.seq:
            self._ahead.setdefault(checkpoint.seq, []).append(checkpoint)

    def expected(self) -> list[int]:
        return sorted(self._ahead)

    def step(self, seq: int, claimed: bytes, body: bytes) -> None:
        expected = self.seq + 1
        if seq != expected:
            found = f"record {seq} is in its place"
            raise Damage(expected, f"Record {expected} is missing: {found}.")
        if link(self.hash, seq, body) != claimed:
            raise Damage(seq, f"Record {seq} was changed: it does not match its hash.")
        self.reach(seq, claimed)

    def reach(self, seq: int, claimed: bytes) -> None:
        """Move on to a record whose links hold. None that is `expected` may be passed over."""
        if seq in self._ahead:
            for checkpoint in self._ahead.pop(seq):
                if checkpoint.hash != claimed.hex():
                    raise Damage(
                        self.signed + 1,
                        f"The chain was rewritten between records {self.signed + 1} and {seq}: it "
                        f"does not match the checkpoint signed at {when(checkpoint)}.",
                    )
            self.signed = seq
            self.checkpoints += 1
        self.seq, self.hash = seq, claimed

    def finish(self) -> None:
        if self._ahead:
            last = self._ahead[max(self._ahead)][0]
            raise Damage(
                self.seq + 1,
                f"Records {self.seq + 1} to {last.seq} are missing: the checkpoint signed at "
                f"{when(last)} counts {last.seq}.",
            )


def when(checkpoint: Checkpoint) -> str:
    return f"{checkpoint.at:%Y-%m-%d %H:%M:%S %Z}"
