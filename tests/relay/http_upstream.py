"""The scripted server over Streamable HTTP at /mcp, and over HTTP+SSE at /sse."""

import asyncio
import secrets

from aiohttp import web

from tests.relay.upstream import Conversation


class HttpUpstream:
    def __init__(self, server, streams):
        self.server = server
        self.streams = streams
        self.sessions = {}
        self.port = 0
        self.tasks = set()
        # Answers a POST in the server's place, unless it returns None.
        self.intercept = None

    async def start(self):
        app = web.Application(client_max_size=2**26)
        app.router.add_post("/mcp", self.post)
        app.router.add_get("/mcp", self.get)
        app.router.add_delete("/mcp", self.delete)
        app.router.add_get("/sse", self.old_get)
        app.router.add_post("/messages/{session}", self.old_post)
        self.runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.01)
        await self.runner.setup()
        await web.TCPSite(self.runner, "127.0.0.1", self.port).start()
        self.port = self.runner.addresses[0][1]

    async def stop(self):
        self.sessions.clear()
        for task in self.tasks:
            task.cancel()
        if self.runner.server:
            await self.runner.cleanup()

    def run(self, work):
        task = asyncio.create_task(work)
        self.tasks.add(task)
        return task

    def conversation(self, request):
        if (session := request.headers.get("Mcp-Session-Id")) not in self.sessions:
            raise web.HTTPNotFound
        return self.sessions[session]

    async def post(self, request):
        message, headers = await request.json(), {"Set-Cookie": "visitor=1"}
        if self.intercept and (response := self.intercept(request, message)) is not None:
            return response
        modern = "Mcp-Method" in request.headers
        conversation = Conversation(self.server)
        if message.get("method") == "initialize":
            headers["Mcp-Session-Id"] = secrets.token_hex(8)
            self.sessions[headers["Mcp-Session-Id"]] = conversation
        elif not modern:
            conversation = self.conversation(request)
        lines = asyncio.Queue()
        seen = {name.lower(): value for name, value in request.headers.items()}
        work = self.run(conversation.receive(message, lines.put_nowait, seen))
        work.add_done_callback(lambda _: lines.put_nowait(None))
        try:
            if "id" not in message or "method" not in message:
                return web.Response(status=202)
            if self.streams or message["method"] == "subscriptions/listen":
                return await stream(request, lines, headers)
            await asyncio.wait([work])
            *_, answer, _ = [lines.get_nowait() for _ in range(lines.qsize())]
            return web.Response(text=answer, content_type="application/json", headers=headers)
        finally:
            if modern:
                work.cancel()

    async def get(self, request):
        lines = asyncio.Queue()
        self.conversation(request).announce = lines.put_nowait
        return await stream(request, lines)

    async def delete(self, request):
        self.sessions.pop(request.headers["Mcp-Session-Id"], None)
        return web.Response()

    async def old_get(self, request):
        session, lines = secrets.token_hex(8), asyncio.Queue()
        self.sessions[session] = Conversation(self.server)
        self.sessions[session].announce = lines.put_nowait
        return await stream(request, lines, first=f"event: endpoint\ndata: /messages/{session}\n\n")

    async def old_post(self, request):
        conversation = self.sessions[request.match_info["session"]]
        self.run(conversation.receive(await request.json(), conversation.announce))
        return web.Response(status=202)


async def stream(request, lines, headers=None, first=": hello\r\n\r\n"):
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream", **(headers or {})})
    await response.prepare(request)
    await response.write(first.encode())
    while (line := await lines.get()) is not None:
        await response.write(f"event: message\r\ndata: {line}\r\n\r\n".encode())
    return response
