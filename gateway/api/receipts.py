"""`POST /v1/results`: how an allowed call ended, told by the caller that ran it."""

import base64
import time
from typing import Any, TypeVar

import msgspec
from msgspec import UNSET, Struct

from remit.errors import Refused
from remit.gateway.api.request import ApiRequest, Json
from remit.gateway.conversations import in_session
from remit.gateway.decision import Decision
from remit.gateway.results import is_watched, masker_of, report, take_in
from remit.gateway.state import Gateway
from remit.gateway.tokens import Caller
from remit.pdp.audit.records import Status
from remit.pdp.config.model import Count, Model
from remit.pdp.observe import Origin, origin_of
from remit.pdp.session.meters import daily_ceilings
from remit.pdp.session.shown import OutputKind
from remit.store.reports import has_result

MAX_REMEMBERED_REPORTS = 16_384

Sealed = TypeVar("Sealed", bound=Struct)


class Receipt(Struct, array_like=True):
    position: int
    upstream: str
    at: float
    source: str
    untrusted: bool
    own_marks: tuple[int, ...] = ()
    session: str = ""
    masks: bool = False
    kind: OutputKind = ""


class Result(Model, frozen=True):
    receipt: str
    # Left out while the call still runs, to show output that comes early.
    status: Status | None = None
    output: Any = UNSET
    # In bytes, for a caller that keeps the output to itself.
    size: Count = 0
    # Treat the output as untrusted, whatever the tool's row says.
    untrusted: bool = False
    # The caller will show the answer's `output`, if it has one, in place of this.
    mask: bool = False


def seal(gateway: Gateway, caller: Caller, value: Struct) -> str:
    """Text that only `unseal` can read, and only for the holder of the same token."""
    purpose = f"{type(value).__name__}/{caller.connection or caller.delegation}"
    return base64.b64encode(gateway.db.keys.seal(purpose, msgspec.msgpack.encode(value))).decode()


def unseal(gateway: Gateway, caller: Caller, text: str, shape: type[Sealed]) -> Sealed:
    purpose = f"{shape.__name__}/{caller.connection or caller.delegation}"
    try:
        plain = gateway.db.keys.unseal(purpose, base64.b64decode(text))
        return msgspec.msgpack.decode(plain, type=shape)
    except ValueError:
        raise Refused(f"This {shape.__name__.lower()} was not given to this session.") from None


def receipt_for(gateway: Gateway, decision: Decision) -> str:
    assert decision.call, "only an allowed call has a receipt"
    origin = origin_of(
        decision.call, decision.position, gateway.mark, watched=is_watched(gateway, decision)
    )
    of_output = (origin.source, origin.untrusted, origin.own_marks)
    receipt = Receipt(
        decision.position, decision.upstream, time.time(), *of_output, decision.caller.session
    )
    receipt.masks = masker_of(gateway, decision) is not None
    receipt.kind = origin.kind
    return seal(gateway, decision.caller, receipt)


class Results:
    def __init__(self) -> None:
        # Results are written a moment after they are accepted, so the log alone would not do.
        self._reported: dict[int, None] = {}
        # The kinds masked so far in the output of calls that still run.
        self._masked: dict[int, tuple[str, ...]] = {}

    async def accept(self, request: ApiRequest) -> Json:
        """A call gets one result record. Output is noted however often it is shown."""
        gateway, caller, result = request.gateway, request.caller, request.body(Result)
        receipt = unseal(gateway, caller, result.receipt, Receipt)
        caller = in_session(caller, receipt.session)
        raw = b"" if result.output is UNSET else msgspec.json.encode(result.output)
        answer: Json = {"recorded": False}
        if raw or result.size or result.untrusted:
            untrusted = receipt.untrusted or result.untrusted
            origin = Origin(
                receipt.source, receipt.position, untrusted, receipt.own_marks, receipt.kind
            )
            masks = receipt.masks and result.mask
            masker = gateway.rulebook.maskers.get(receipt.upstream) if masks else None
            seen = await take_in(gateway, caller.session, origin, raw or None, masker)
            if seen.output:
                answer["output"] = msgspec.Raw(seen.output)
                self._note_masked(receipt.position, seen.masked)
        if not result.status or not await self._is_first(gateway, receipt.position):
            return answer
        daily = daily_ceilings(gateway.rulebook.config, caller.person, caller.agents)
        decision = Decision("allow", (), caller, None, (caller.session, *daily))
        decision.position, decision.upstream = receipt.position, receipt.upstream
        decision.admitted = time.monotonic() - max(0, time.time() - receipt.at)
        decision.masked = self._masked.pop(receipt.position, ())
        report(gateway, decision, result.status, max(result.size, len(raw)))
        await gateway.keeper.ended(receipt.position)
        return answer | {"recorded": True}

    def _note_masked(self, position: int, kinds: tuple[str, ...]) -> None:
        if len(self._masked) >= MAX_REMEMBERED_REPORTS:
            del self._masked[next(iter(self._masked))]
        self._masked[position] = tuple(sorted({*kinds, *self._masked.get(position, ())}))

    async def _is_first(self, gateway: Gateway, position: int) -> bool:
        if await has_result(gateway.db, position) or position in self._reported:
            return False
        if len(self._reported) >= MAX_REMEMBERED_REPORTS:
            del self._reported[next(iter(self._reported))]
        self._reported[position] = None
        return True
