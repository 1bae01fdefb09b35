"""The benchmark's upstream, with a tool that answers as badly as it is asked to.

Usage: python -m bench.neighbours.upstream PORT|stdio
"""

import sys
import time
from functools import cache

import msgspec

from bench import upstream
from tests.fairness.inputs import page

answer, app = upstream.answer, upstream.app


@cache
def text_of(kind: str, size: int) -> str:
    return page(size) if kind == "page" else "A line of a large file.\n" * (size // 24)


def misbehaving(method: str, params: upstream.Json) -> upstream.Json | None:
    arguments = params.get("arguments", {})
    if "size" in arguments:
        arguments["text"] = text_of(arguments["kind"], arguments["size"])
    until = time.monotonic() + arguments.get("flood", 0)
    while time.monotonic() < until:
        sys.stdout.buffer.write(b"x\n" * 32_768)
    return answer(method, params)


async def commenting(scope, receive, send) -> None:
    event = await receive()

    async def again():
        return event

    if b'"comments"' not in event.get("body", b""):
        await app(scope, again, send)
        return
    seconds = msgspec.json.decode(event["body"])["params"]["arguments"]["comments"]
    until, headers = time.monotonic() + seconds, [(b"content-type", b"text/event-stream")]
    await send({"type": "http.response.start", "status": 200, "headers": headers})
    while time.monotonic() < until:
        await send({"type": "http.response.body", "body": b":\n\n" * 20_000, "more_body": True})
    last = b"data: %b\n\n" % upstream.reply(event["body"])
    await send({"type": "http.response.body", "body": last})


if __name__ == "__main__":
    upstream.TOOLS.append(upstream.tool("fetch", True, "text"))
    upstream.answer, upstream.app = misbehaving, commenting
    if sys.argv[1] == "stdio":
        upstream.serve_stdio()
    else:
        upstream.serve_http(int(sys.argv[1]))
