"""The one path of every tools/call, prompts/get and resources/read: find, decide, relay."""

import asyncio
from functools import partial

import msgspec
from msgspec import Raw

from remit.errors import Unavailable
from remit.gateway.enforce import Attempt, Decision, enforce, report, report_output, suspend
from remit.gateway.load import holds_huge_result
from remit.gateway.mcp import rounds
from remit.gateway.mcp.destinations import Destination, find, find_again
from remit.gateway.mcp.exchange import Exchange
from remit.gateway.mcp.paused import modern_question
from remit.gateway.mcp.reply import RETRY_AFTER
from remit.gateway.mcp.rounds import Round
from remit.gateway.results import is_watched, masker_of
from remit.gateway.tracing import traced
from remit.gateway.upstreams import masking
from remit.pdp.audit.records import Status
from remit.wire import huge, jsonrpc
from remit.wire.jsonrpc import Failure, Fields, Json, RpcError
from remit.wire.methods import kept_private, refusal

MAX_ROUNDS = 100
COMPLETE = Raw(b'"complete"')
INPUT_REQUIRED = Raw(b'"input_required"')
TRUE = Raw(b"true")


@traced
async def call(exchange: Exchange) -> Json:
    gateway = exchange.hub.gateway
    try:
        target = await find(exchange)
        turn, remarks = rounds.resumed(exchange), ""
        for _ in range(MAX_ROUNDS):
            attempt = Attempt(
                target.upstream, target.tool, target.arguments, target.withheld, turn.ticket
            )
            decision = await enforce(gateway, exchange.caller, attempt, partial(_hold, exchange))
            exchange.held = False
            if decision.outcome != "allow":
                return refusal(
                    exchange.method,
                    exchange.modern,
                    decision.message,
                    {"remit/decision": decision.meta()},
                )
            result = await _relay(exchange, target, turn, decision)
            remarks = decision.remarks or remarks if decision.approval else remarks
            if result.get("resultType") != INPUT_REQUIRED:
                if remarks:
                    _add_text(result, f"From Remit: {remarks}")
                return _in_clients_era(exchange, result)
            # One approval covers the whole call, yet every round is decided and recorded.
            ticket = await suspend(gateway, decision)
            step = await rounds.proceed(exchange, target, result, ticket)
            if not isinstance(step, Round):
                return step
            turn = step
        raise Failure(f"asked for input over {MAX_ROUNDS} times")
    except Failure as failure:
        return refusal(
            exchange.method, exchange.modern, f"The upstream {target.upstream} {failure}."
        )
    except Unavailable as error:
        exchange.reply.extra_headers = (RETRY_AFTER,)
        return refusal(exchange.method, exchange.modern, str(error))


async def _hold(exchange: Exchange, decision: Decision) -> None:
    exchange.held = True
    if exchange.reply.gone:
        exchange.cancel()
    exchange.heartbeat(decision.message)


async def _relay(
    exchange: Exchange, target: Destination, turn: Round, decision: Decision
) -> Fields:
    gateway = exchange.hub.gateway
    if decision.untrusted_output:
        exchange.screen = partial(report_output, gateway, decision)
    try:
        if target.server and target.server.retired:
            target = await find_again(exchange, target)
        result = await rounds.send(exchange, target, turn)
        if gateway.load.results and holds_huge_result():
            output = await huge.encode_object(masking.maskable(result))
        else:
            output = jsonrpc.encode(masking.maskable(result))
    except RpcError as error:
        body = jsonrpc.encode(error.body)
        if masked := await _observed(exchange, target, decision, "error", body):
            error.body = msgspec.json.decode(masked)
        return _translate_error(exchange, error)
    except BaseException as error:
        cancelled = isinstance(error, asyncio.CancelledError)
        report(gateway, decision, "cancelled" if cancelled else "failed", 0)
        raise
    status: Status = "error" if result.get("isError") == TRUE else "ok"
    masked = await _observed(exchange, target, decision, status, output)
    if not exchange.scope:
        exchange.hub.links.note(exchange.session, target.upstream, masked or output)
    return masking.with_masked(result, masked) if masked else result


async def _observed(
    exchange: Exchange, target: Destination, decision: Decision, status: Status, output: bytes
) -> bytes | None:
    """Takes in and records how the call ended. Returns the output if anything in it is masked."""
    gateway = exchange.hub.gateway
    masker = masker_of(gateway, decision)
    if masker and target.server and (accounts := target.server.accounts):
        account = accounts.find(decision.caller.person)
        masker = masker.knowing([account.tokens.access]) if account else masker
    try:
        await gateway.keeper.ended(decision.position)
        if masker and len(output) <= masking.INLINE_BYTES and masker.is_clean(output):
            masker = None
        if not (masker or exchange.screen or is_watched(gateway, decision)):
            return None
        seen = await report_output(gateway, decision, output, masker)
        decision.masked = seen.masked
        return seen.output
    except Unavailable as error:
        raise Failure(f"ran the call, but its result cannot be passed on. {error.cause}") from None
    except (ValueError, RecursionError) as error:
        raise masking.unmaskable(error) from None
    finally:
        report(gateway, decision, status, len(output))


def _add_text(result: Fields, text: str) -> None:
    """After a tool's own content. Other results have no place for it."""
    content = bytes(result.get("content", b"")).strip()
    if content.startswith(b"["):
        blocks = msgspec.json.decode(content, type=list[Raw])
        result["content"] = Raw(jsonrpc.encode([*blocks, {"type": "text", "text": text}]))


def _in_clients_era(exchange: Exchange, result: Fields) -> Json:
    if not exchange.modern:
        result.pop("resultType", None)
        if (structured := result.get("structuredContent")) and not jsonrpc.is_object(structured):
            del result["structuredContent"]
        return result
    result.setdefault("resultType", COMPLETE)
    if exchange.method == "resources/read":
        return kept_private(result)
    return result


def _translate_error(exchange: Exchange, error: RpcError) -> Fields:
    """Raise the upstream's error as the client's era has it, unless that is as a result."""
    data = jsonrpc.object_at(error.body, "data")
    if exchange.method == "resources/read":
        if exchange.modern and error.code == jsonrpc.RESOURCE_NOT_FOUND:
            error.body["code"] = jsonrpc.INVALID_PARAMS
        elif not exchange.modern and error.code == jsonrpc.INVALID_PARAMS and "uri" in data:
            error.body["code"] = jsonrpc.RESOURCE_NOT_FOUND
    links = data.get("elicitations")
    if (
        exchange.modern
        and error.code == jsonrpc.URL_ELICITATION_REQUIRED
        and isinstance(links, list)
    ):
        exchange.check_can_answer("elicitation/create", {"mode": "url"})
        questions = {
            f"link-{number}": modern_question("elicitation/create", link)
            for number, link in enumerate(links)
            if isinstance(link, dict)
        }
        return {"resultType": INPUT_REQUIRED, "inputRequests": Raw(jsonrpc.encode(questions))}
    raise error
