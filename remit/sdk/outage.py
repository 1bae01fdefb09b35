"""The outage cache: decisions that may be used again while the gateway is unreachable.

The gateway says which ones, and for how long. Each use is on disk before the call runs, and is
handed in before the next decision is asked for.
"""

import os
import time
from contextlib import suppress

from . import client
from .client import Decision, Json, Post, Status, Steps
from .errors import Rejected, RemitError, Unreachable
from .light import dumps, loads, sha256
from .sessionfile import state_folder, sync_folder, write_private

USES_PER_REQUEST = 100
SWEEP_ONE_IN = 64
SESSION_OVER = {"revoked", "expired", "broken_chain"}


def fingerprint(*parts: object) -> str:
    """A file name that is equal for equal JSON values."""
    return sha256(dumps(parts, sort_keys=True)).hexdigest()[:40]


def names_in(folder: str) -> list[str]:
    """The finished files of a folder: one that is being written has a dot in its name."""
    try:
        return sorted(name for name in os.listdir(folder) if "." not in name)
    except FileNotFoundError:
        return []


def remove(path: str) -> None:
    with suppress(FileNotFoundError):
        os.unlink(path)


def now_and_then() -> bool:
    return os.urandom(1)[0] % SWEEP_ONE_IN == 0


class Outage:
    def __init__(self, session_file: str, delegation: str) -> None:
        # A session file can be written anew for another delegation.
        folder = f"{state_folder(session_file)}/{os.path.basename(delegation)}"
        self._cache, self._spool = f"{folder}/cache", f"{folder}/spool"
        self._results = f"{folder}/results"

    def deciding(self, question: Json, seconds: float | None = None) -> Steps[Decision]:
        """Like `client.deciding`, with the cache behind it."""
        try:
            yield from self.handing_in()
            answer = yield from client.asking(question, seconds)
        except Unreachable:
            if self._reuse(question):
                return Decision("allow")
            raise
        self._note(question, answer)
        return client.decision_of(answer)

    def reporting(
        self, decision: Decision, status: Status | None, output: object = None
    ) -> Steps[Json]:
        """Like `client.reporting`. A result that cannot be told now is told later."""
        try:
            return (yield from client.reporting(decision, status, output))
        except (Unreachable, Rejected):
            result = client.without_output(client.result_of(decision, status, output, False))
            write_private(f"{self._results}/{_unique()}", dumps(result), durable=True)
            return {}

    def handing_in(self) -> Steps[None]:
        """Put what has been spooled into the audit chain and the session's history."""
        for path in (f"{self._results}/{name}" for name in names_in(self._results)):
            try:
                yield Post("/v1/results", read_json(path))
            except Rejected as error:
                if error.status != 400:
                    raise
            remove(path)
        names = names_in(self._spool)
        for start in range(0, len(names), USES_PER_REQUEST):
            paths = [f"{self._spool}/{name}" for name in names[start : start + USES_PER_REQUEST]]
            yield Post("/v1/spool", {"uses": [use for use in map(read_json, paths) if use]})
            for path in paths:
                remove(path)

    def _entry(self, question: Json, epoch: int) -> str:
        call = [
            question.get(key) for key in ("upstream", "tool", "arguments", "cwd", "conversation")
        ]
        return f"{self._cache}/{epoch}-{fingerprint(*call)}"

    def _newest_epoch(self) -> int:
        """Epochs are marked by files of their own, so parallel hooks cannot lower the newest."""
        return max((int(name) for name in names_in(self._cache) if name.isdigit()), default=-1)

    def _note(self, question: Json, answer: Json) -> None:
        reuse, epoch = answer.get("reuse"), answer.get("epoch", 0)
        if not reuse and not os.path.isdir(self._cache):
            return
        over = any(reason["code"] in SESSION_OVER for reason in answer.get("reasons", ()))
        if over or epoch > self._newest_epoch():
            write_private(f"{self._cache}/{epoch}", b"", durable=True)
            for name in names_in(self._cache):
                if "-" in name or int(name) < epoch:
                    remove(f"{self._cache}/{name}")
        if reuse:
            entry = dumps({"at": time.time(), **reuse})
            write_private(self._entry(question, epoch), entry)
            if now_and_then():
                self._drop_expired()
        else:
            remove(self._entry(question, epoch))

    def _drop_expired(self) -> None:
        for path in (f"{self._cache}/{name}" for name in names_in(self._cache) if "-" in name):
            if not _is_current(read_json(path)):
                remove(path)

    def _reuse(self, question: Json) -> bool:
        entry = read_json(self._entry(question, self._newest_epoch()))
        if not _is_current(entry):
            return False
        use = {"id": _unique(), "at": time.time()}
        record = dumps(use | {"voucher": entry["voucher"]})
        try:
            write_private(f"{self._spool}/{use['id']}", record, durable=True)
            # The folders above the spool may all be new.
            for above in ("..", "../..", "../../.."):
                sync_folder(f"{self._spool}/{above}")
        except OSError as error:
            raise RemitError(f"The gateway is down, and the spool failed: {error}.") from None
        return True


def _unique() -> str:
    """Sorts by time."""
    return f"{time.time_ns():016x}{os.urandom(8).hex()}"


def _is_current(entry: Json) -> bool:
    return bool(entry) and bool(0 <= time.time() - entry["at"] < entry["seconds"])


def read_json(path: str) -> Json:
    try:
        with open(path, "rb") as file:
            return dict(loads(file.read()))
    except (FileNotFoundError, ValueError, TypeError):
        return {}
