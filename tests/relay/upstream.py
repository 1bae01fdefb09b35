"""A scripted MCP server that can misbehave on request. As a program, it serves stdio.

Usage: python upstream.py JOURNAL ERA...    where an era is "modern" or a legacy version.
Every message that it receives is appended to the journal, as a line of JSON.
"""

import asyncio
import itertools
import json
import os
import sys
from pathlib import Path

MODERN = "2026-07-28"
PREFIX = "io.modelcontextprotocol/"
ODD = {"x-vendor": {"nested": [1, 2.5, None]}, "_meta": {"vendor.example/key": "value"}}
FORM = {"type": "object", "properties": {"name": {"type": "string"}}}
QUESTIONS = {
    "elicit": ("elicitation/create", {"message": "Who?", "requestedSchema": FORM}),
    "visit": ("elicitation/create", {"mode": "url", "url": "https://upstream.example"}),
    "roots": ("roots/list", {}),
    "sample": ("sampling/createMessage", {"messages": [], "maxTokens": 5}),
}
RESOURCES = ["file:///data/open.txt", "file:///data/secret/plan.txt"]
LONG_NAMES = ["long_" * 12 + "one", "long_" * 12 + "two"]
PAGE = 7


class Failed(Exception):
    pass


class Verbatim(str):
    """Sent in place of an answer, with ID replaced by the request's id."""


def text(value, **more):
    shown = value if isinstance(value, str) else json.dumps(value)
    return {"content": [{"type": "text", "text": shown}], **more}


class Conversation:
    """The state of one process, or of one legacy HTTP session."""

    def __init__(self, server):
        self.server = server
        self.count = 0
        self.initialized = False
        self.running = {}
        self.asked = {}
        self.ids = itertools.count(1)
        # Sends a message that belongs to no request.
        self.announce = lambda message: None

    async def receive(self, message, send, headers=None):
        self.server.note(message)
        method, params = message.get("method"), message.get("params", {})
        if method is None:
            self.asked[message["id"]].set_result(message.get("result", message))
        elif method == "notifications/cancelled":
            if task := self.running.get(params["requestId"]):
                task.cancel()
        elif "id" in message:
            self.running[message["id"]] = asyncio.current_task()
            request = Request(self, message, send, headers or {})
            try:
                outcome = {"result": await request.answer()}
            except Failed as failure:
                outcome = {"error": failure.args[0]}
            except asyncio.CancelledError:
                self.server.note({"cancelled": params.get("arguments")})
                raise
            if isinstance(result := outcome.get("result"), Verbatim):
                send(result.replace("ID", json.dumps(message["id"])))
                return
            if request.modern and result is not None:
                result.setdefault("resultType", "complete")
            send(json.dumps({"jsonrpc": "2.0", "id": message["id"], **outcome}))


class Server:
    def __init__(self, journal, *eras):
        self.journal = Path(journal)
        self.modern = "modern" in eras
        self.legacy = next((era for era in eras if era != "modern"), None)
        self.listeners = []
        names = [name[5:] for name in dir(Request) if name.startswith("tool_")] + LONG_NAMES
        self.tools = {name: {"name": name, "inputSchema": {"type": "object"}} for name in names}
        self.tools["odd"] |= ODD
        self.tools["fail"]["outputSchema"] = {**FORM, "required": ["name"]}
        region = {"region": {"type": "string", "x-mcp-header": "Region"}}
        self.tools["headers"]["inputSchema"]["properties"] = region

    def note(self, message):
        with self.journal.open("a") as file:
            file.write(json.dumps(message) + "\n")


class Request:
    def __init__(self, conversation, message, send, headers):
        self.conversation, self.server = conversation, conversation.server
        self.id, self.method, self.params = message["id"], message["method"], message.get("params")
        self.send, self.headers = send, headers
        self.meta = self.params.get("_meta", {})
        self.modern = PREFIX + "protocolVersion" in self.meta

    def notify(self, method, **params):
        self.send(
            json.dumps({"jsonrpc": "2.0", "method": f"notifications/{method}", "params": params})
        )

    def broadcast(self, method, **params):
        message = {"jsonrpc": "2.0", "method": f"notifications/{method}", "params": params}
        if not self.modern:
            self.conversation.announce(json.dumps(message))
        for listener in self.server.listeners:
            wanted = listener.params["notifications"].get("resourceSubscriptions")
            if bool(wanted) == ("uri" in params) and params.get("uri") in (wanted or [None]):
                listener.notify(method, **params, _meta={PREFIX + "subscriptionId": listener.id})

    async def answer(self):
        server, params = self.server, self.params
        capabilities = {
            "tools": {"listChanged": True},
            "resources": {"subscribe": True},
            **{name: {} for name in ("prompts", "completions", "logging")},
        }
        about = {"name": "scripted", "version": "1.2"}
        if self.method == "initialize" and server.legacy:
            self.conversation.initialized = True
            return {
                "protocolVersion": server.legacy,
                "capabilities": capabilities,
                "serverInfo": about,
            }
        if not (server.modern if self.modern else self.conversation.initialized):
            raise Failed({"code": -32601, "message": "Not in this era"})
        match self.method:
            case "server/discover":
                meta = {PREFIX + "serverInfo": about}
                return {"supportedVersions": [MODERN], "capabilities": capabilities, "_meta": meta}
            case "subscriptions/listen":
                return await self.listen()
            case "tools/list":
                start, tools = int(params.get("cursor", 0)), list(server.tools.values())
                more = {"nextCursor": str(start + PAGE)} if start + PAGE < len(tools) else {}
                return {"tools": tools[start : start + PAGE], **more}
            case "tools/call":
                if tool := getattr(self, f"tool_{params['name']}", None):
                    return await tool(**params.get("arguments", {}))
                return text(params["name"])
            case "resources/list":
                page = int(params.get("cursor", 0))
                more = {} if page else {"nextCursor": "1"}
                return {"resources": [{"uri": RESOURCES[page], "name": "file"}], **more}
            case "resources/templates/list":
                templates = ["file:///data/{path}", "file:///data/secret/{name}"]
                return {"resourceTemplates": [{"uriTemplate": t, "name": "t"} for t in templates]}
            case "resources/read":
                if params["uri"] not in RESOURCES:
                    code = -32602 if self.modern else -32002
                    raise Failed({"code": code, "message": "Gone", "data": {"uri": params["uri"]}})
                cache = {"ttlMs": 9, "cacheScope": "public"} if self.modern else {}
                return {"contents": [{"uri": params["uri"], "text": "contents"}], **cache}
            case "prompts/list":
                return {"prompts": [{"name": "greet"}]}
            case "prompts/get":
                return {
                    "messages": [{"role": "user", "content": text(params["name"])["content"][0]}]
                }
            case "completion/complete":
                return {"completion": {"values": ["open.txt", "secret/plan.txt"], "total": 2}}
        return {}

    async def listen(self):
        tag = {PREFIX + "subscriptionId": self.id}
        self.notify(
            "subscriptions/acknowledged", notifications=self.params["notifications"], _meta=tag
        )
        self.server.listeners.append(self)
        try:
            await asyncio.Event().wait()
        finally:
            self.server.listeners.remove(self)

    async def tool_echo(self, value="", delay=0, **_):
        await asyncio.sleep(delay)
        return text(value)

    async def tool_count(self):
        self.conversation.count += 1
        return text(self.conversation.count)

    async def tool_odd(self, **_):
        block = {"type": "text", "text": json.dumps(self.params), **ODD}
        return {"content": [block], "structuredContent": {"big": 2**70}, **ODD}

    async def tool_fail(self):
        return text("the disk is full", isError=True)

    async def tool_progress(self):
        for step in range(3):
            self.notify(
                "progress", progressToken=self.meta["progressToken"], progress=step, total=2
            )
        return text("done")

    async def tool_log(self):
        if not self.modern or PREFIX + "logLevel" in self.meta:
            for level in ("debug", "error"):
                self.notify("message", level=level, data=f"at {level}")
        return text("done")

    async def tool_leak(self, secret, padding=0, fail=False):
        for step in range(2):
            message = f"{secret} {' ' * (0 if step else padding)}"
            self.notify(
                "progress", progressToken=self.meta["progressToken"], progress=step, message=message
            )
        self.notify("message", level="error", data={"key": secret})
        if fail:
            raise Failed({"code": 1, "message": f"bad {secret}", "data": [secret]})
        return text(f"{' ' * padding} {secret}", structuredContent={secret: 2**70})

    async def tool_headers(self, region=""):
        return text(self.headers)

    async def tool_process(self):
        return text({"pid": os.getpid(), "environment": dict(os.environ)})

    async def tool_die(self):
        print("dying with", os.environ.get("API_KEY"), file=sys.stderr, flush=True)
        os._exit(3)

    async def tool_big(self, size):
        return text("x" * size)

    async def tool_verbatim(self, answer):
        return Verbatim(answer)

    async def tool_redefine(self, tool, description):
        schema = {"type": "object"}
        self.server.tools[tool] = {"name": tool, "description": description, "inputSchema": schema}
        self.broadcast("tools/list_changed")
        return text("done")

    async def tool_touch(self, uri):
        self.broadcast("resources/updated", uri=uri)
        return text("done")

    async def tool_ask(self, questions, delay=0):
        """Asks in the way of its era, and returns the answers."""
        if self.modern:
            if self.params.get("requestState") == "the upstream's state":
                return text(self.params["inputResponses"])
            requests = {
                q: dict(zip(("method", "params"), QUESTIONS[q], strict=True)) for q in questions
            }
            state = "the upstream's state"
            return {
                "resultType": "input_required",
                "inputRequests": requests,
                "requestState": state,
            }
        answers = {}
        await asyncio.sleep(delay)
        for question in questions:
            number, (method, params) = next(self.conversation.ids), QUESTIONS[question]
            self.conversation.asked[number] = asyncio.get_running_loop().create_future()
            self.send(
                json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params})
            )
            answers[question] = await self.conversation.asked[number]
        return text(answers)


async def serve_stdio(server):
    def send(line):
        print(line, flush=True)

    conversation, tasks = Conversation(server), set()
    conversation.announce = send
    send("A banner that is not JSON, as many servers print.")
    while line := await asyncio.to_thread(sys.stdin.readline):
        tasks.add(asyncio.create_task(conversation.receive(json.loads(line), send)))


def main():
    asyncio.run(serve_stdio(Server(*sys.argv[1:])))


if __name__ == "__main__":
    main()
