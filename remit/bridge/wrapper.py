"""Stands between a client and a server on the person's machine, and asks for each decision."""

import asyncio
import json
import os
from contextlib import suppress
from typing import Any

from remit.bridge.child import Child, environment_for
from remit.bridge.confinement import confined
from remit.bridge.lists import Lists
from remit.bridge.session import Session
from remit.bridge.stdio import RequestId, StdioServer, id_in, is_modern, refusal
from remit.catalog.masking.masker import Masker
from remit.catalog.profiles import base_folder, recognise
from remit.gateway.upstreams.requester import TASKS_EXTENSION
from remit.pdp.config.masking import secrets_of
from remit.pdp.config.model import Upstream
from remit.sdk import sessionfile
from remit.sdk.client import Decision, Status
from remit.sdk.errors import RemitError, Unreachable
from remit.sdk.outage import Outage
from remit.wire import jsonrpc
from remit.wire.jsonrpc import Failure, Json, Message, RpcError
from remit.wire.methods import LISTS, UNCACHED, as_judged, kept_private, name_in, not_served
from remit.wire.parsing import MAX_BODY_BYTES, check_message, malformed, parse

INTRODUCTIONS = ("initialize", "server/discover")
# These neither act nor read. Any method that is not here, listed or decided is refused.
HARMLESS = (*INTRODUCTIONS, "ping", "logging/setLevel", jsonrpc.LISTEN)
NOTIFICATIONS = tuple(
    f"notifications/{name}" for name in ("initialized", "progress", "roots/list_changed")
)
MAX_OPEN_REPORTS = 32
MAX_PAGES = 1000


class Wrapper(StdioServer):
    def __init__(self, session: Session, upstream: str, command: tuple[str, ...]) -> None:
        super().__init__()
        self._session, self._upstream, self._command = session, upstream, command
        self._started = Upstream(upstream, command=command, env=environment_for(session.path))
        self._lists = Lists(session, upstream)
        self._listing = asyncio.Lock()
        # Running calls whose output is untrusted, and the last message that is held for them.
        self._untrusted: list[tuple[Outage, Decision]] = []
        self._showing: asyncio.Task[None] | None = None
        # Apart from the slots, which held calls can fill.
        self._reports = asyncio.Semaphore(MAX_OPEN_REPORTS)
        self._masker = Masker(frozenset(secrets_of(self._started)))
        # Whether messages between answers are masked, which follows the latest decision.
        self._masks = True
        self._client_has_roots = False

    async def open(self) -> None:
        self._child = Child(*await confined(self._started, self._session), self._from_child)
        await self._child.transport.open()
        self._watching = asyncio.create_task(self._child.lost.wait())
        # After the requests that were waiting have had their answers.
        later = asyncio.get_running_loop().call_later
        self._watching.add_done_callback(lambda _: later(0.1, self.stop))

    async def close(self) -> None:
        """Raises Failure if the server had ended by itself."""
        ended = self._child.failure
        await self._child.close()
        await self._session.close()
        if ended:
            raise ended

    def take(self, line: bytes) -> None:
        try:
            if len(line) > MAX_BODY_BYTES:
                raise malformed(f"The request is larger than {MAX_BODY_BYTES >> 20} MiB.")
            message = check_message(parse(line))
        except RpcError as error:
            self.write(jsonrpc.answer(id_in(line), error))
            return
        # Each message is built anew, so that nothing rides along beside what was checked.
        method = message.get("method")
        if method is None:
            outcome = "error" if "error" in message else "result"
            self._client_has_roots |= "roots" in jsonrpc.object_at(message, "result")
            answer = {"jsonrpc": "2.0", "id": message["id"], outcome: message[outcome]}
            self._child.tell(jsonrpc.encode(answer))
        elif "id" in message:
            self.start(self._answer(message["id"], method, message["params"]), message["id"])
        elif method == "notifications/cancelled":
            self.cancel(message["params"].get("requestId"))
        elif method in NOTIFICATIONS:
            self._child.tell(jsonrpc.notification(method, message["params"]))

    async def _answer(self, request_id: RequestId, method: str, params: Json) -> None:
        outcome: Json | RpcError
        try:
            if method in jsonrpc.NAMED_BY:
                outcome = await self._call(method, _without_tasks(params))
            elif method in LISTS or method in HARMLESS:
                outcome = await self._pass_on(request_id, method, params)
            else:
                raise not_served(method)
        except RpcError as error:
            outcome = error
        except Failure as failure:
            outcome = refusal(method, params, f"The upstream {self._upstream} {failure}.")
        except RemitError as error:
            outcome = refusal(method, params, str(error))
        if self._showing:
            await asyncio.wait([self._showing])
        self.write(jsonrpc.answer(request_id, outcome))

    async def _pass_on(self, request_id: RequestId, method: str, params: Json) -> Json:
        tag = {jsonrpc.SUBSCRIPTION_KEY: request_id}
        if method == jsonrpc.LISTEN:
            wanted = jsonrpc.object_at(params, "notifications").items()
            kinds = {name: value for name, value in wanted if name.endswith("ListChanged")}
            params = {"notifications": kinds, "_meta": jsonrpc.object_at(params, "_meta") | tag}
        result = jsonrpc.decode_result(await self._child.request(method, params))
        if method in LISTS:
            result = await self._lists.filtered(method, result)
            result |= UNCACHED if is_modern(params) else {}
        elif method in INTRODUCTIONS:
            _withdraw_what_is_refused(jsonrpc.object_at(result, "capabilities"))
        elif jsonrpc.SUBSCRIPTION_KEY in jsonrpc.object_at(result, "_meta"):
            result["_meta"] |= tag
        return result

    async def _call(self, method: str, params: Json) -> Json | RpcError:
        self._client_has_roots |= any(
            isinstance(response, dict) and "roots" in response
            for response in jsonrpc.object_at(params, "inputResponses").values()
        )
        tool, arguments = as_judged(method, name_in(method, params), params)
        question: Json = {"tool": tool, "arguments": arguments}
        async with self.slots:
            if method == "tools/call" and await self._has_changed(tool, params):
                question["changed"] = True
            question |= {
                "upstream": self._upstream,
                "cwd": await self._base_folder(),
                "private": sessionfile.private_paths(self._session.path),
            }
            client = await self._session.client()
            outage = Outage(self._session.path, client.credentials.delegation)
            decision = await client.arun(outage.deciding(question))
        if not decision:
            return refusal(method, params, decision.message, _meta_of(decision))
        # An approved read is delivered whole, and says nothing about other messages.
        self._masks = decision.mask or bool(decision.approval) or not decision.receipt
        result, output = await self._run(outage, decision, method, params)
        status: Status = "error" if result is None or output.get("isError") is True else "ok"
        # A task of its own, so that the result is recorded even if the client leaves now.
        reporting = self.start(self._report(outage, decision, status, output))
        masks = decision.mask or not decision.receipt
        seen = await asyncio.shield(reporting) if decision.untrusted_output or masks else {}
        # What the gateway could not be shown is masked here, by all that needs no configuration.
        masked = seen.get("output", output) if seen or not masks else self._masked(output)
        if result is None:
            return RpcError.relayed(masked)
        if masked is not output:
            result = masked | {key: result[key] for key in jsonrpc.HANDLES if key in result}
        return kept_private(result) if method == "resources/read" and is_modern(params) else result

    def _masked(self, value: Any) -> Any:
        return self._masker.value(value, set())

    async def _has_changed(self, tool: str, params: Json) -> bool:
        """A client may call without listing, and an administrator may have accepted the change."""
        async with self._listing:
            if self._lists.stale or tool in self._lists.changed:
                self._lists.stale = False
                meta = jsonrpc.object_at(params, "_meta")
                envelope = {key: meta[key] for key in jsonrpc.ENVELOPE_KEYS & meta.keys()}
                asking: Json = {"_meta": envelope} if envelope else {}
                try:
                    for _ in range(MAX_PAGES):
                        listed = _plain(await self._child.request("tools/list", asking))
                        page = await self._lists.filtered("tools/list", listed)
                        if not page.get("nextCursor"):
                            break
                        asking["cursor"] = page["nextCursor"]
                except RpcError:
                    pass  # It lists no tools.
                except BaseException as error:
                    self._lists.stale = True
                    if not isinstance(error, Unreachable):
                        raise
        return tool in self._lists.changed

    async def _run(
        self, outage: Outage, decision: Decision, method: str, params: Json
    ) -> tuple[Json | None, Json]:
        """The result as it came and as values, or else None and the server's error."""
        if decision.untrusted_output:
            self._untrusted.append((outage, decision))
        try:
            result = await self._child.request(method, params)
            return result, _plain(result)
        except RpcError as error:
            return None, error.body
        except (Failure, asyncio.CancelledError) as error:
            status: Status = "failed" if isinstance(error, Failure) else "cancelled"
            self.start(self._report(outage, decision, status, None))
            raise
        finally:
            if decision.untrusted_output:
                self._untrusted.remove((outage, decision))

    async def _report(
        self, outage: Outage, decision: Decision, status: Status | None, output: object
    ) -> Json:
        client = self._session.latest
        with suppress(RemitError):
            client = await self._session.client(may_sign_in=False)
        assert client
        async with self._reports:
            return await client.arun(outage.reporting(decision, status, output))

    async def _base_folder(self) -> str | None:
        """Some servers start relative paths from a folder that they were given, or from a root."""
        try:
            profile = await self._lists.profile()
        except Unreachable:
            profile = recognise(self._command, "") or ""
        command = () if self._client_has_roots else self._command
        return base_folder(profile, command, os.getcwd(), os.path.expanduser("~"))

    def _from_child(self, message: Message) -> None:
        self._lists.stale |= jsonrpc.LIST_CHANGES.get(message.method or "") == "tools"
        shown: Json = {"jsonrpc": "2.0", "method": message.method}
        shown |= {} if message.id is None else {"id": message.id}
        if (params := message.params) is not None:
            shown["params"] = self._masked(params) if self._masks else params
        if self._untrusted or (self._showing and not self._showing.done()):
            self._showing = self.start(self._show(shown, self._showing, list(self._untrusted)))
        else:
            self.write(jsonrpc.encode(shown))

    async def _show(
        self,
        message: Json,
        earlier: asyncio.Task[None] | None,
        sources: list[tuple[Outage, Decision]],
    ) -> None:
        """Nothing says which running call a message comes from, so it counts for each."""
        if earlier:
            await asyncio.wait([earlier])
        for outage, decision in sources:
            await self._report(outage, decision, None, message)
        self.write(jsonrpc.encode(message))


def _plain(result: Json) -> Json:
    try:
        return dict(json.loads(jsonrpc.encode(result)))
    except (ValueError, RecursionError) as error:
        raise Failure(f"sent a malformed result ({error})") from None


def _meta_of(decision: Decision) -> Json:
    reasons = [reason._asdict() for reason in decision.reasons]
    meta = {"outcome": decision.outcome, "reasons": reasons, "record": decision.record}
    held = {"approval": decision.approval, "url": decision.url} if decision.approval else {}
    return {"remit/decision": meta | held}


def _without_tasks(params: Json) -> Json:
    """A task's result would be fetched by a method that is not decided."""
    capabilities = jsonrpc.object_at(jsonrpc.object_at(params, "_meta"), jsonrpc.CAPABILITIES_KEY)
    jsonrpc.object_at(capabilities, "extensions").pop(TASKS_EXTENSION, None)
    params.pop("task", None)
    return params


def _withdraw_what_is_refused(capabilities: Json) -> None:
    for name in ("completions", "tasks", "extensions", "experimental"):
        capabilities.pop(name, None)
    jsonrpc.object_at(capabilities, "resources").pop("subscribe", None)
