"""The benchmark's upstream, with tools that answer as badly as they are asked to.

Usage: python -m bench.neighbours.upstream PORT|stdio [TOOLS]
"""

import asyncio
import sys
import time
from functools import cache

import msgspec

from bench import upstream
from bench.tether import end_with_parent
from tests.fairness.inputs import page

answer, app = upstream.answer, upstream.app
LINES = {
    "lines": "A line of a large file.\n",
    "secrets": "password=Zq7{0}xTv9Lm ghp_{0:036} postgres://app:pw{0}Xy@db/app\n",
}
NOTIFICATION = (
    b'{"jsonrpc":"2.0","method":"notifications/%b","params":{"level":"error","data":1}}\n'
)
FLOODS = {
    "text": b"x\n" * 32_768,
    "notifications": (NOTIFICATION % b"message" + NOTIFICATION % b"tools/list_changed") * 400,
}
RESOURCES = 20_000


@cache
def text_of(kind: str, size: int) -> str:
    if kind == "page":
        return page(size)
    return "".join(map(LINES[kind].format, range(size // len(LINES[kind].format(0)))))


@cache
def rows(number: int) -> msgspec.Raw:
    made = [{"id": n, "name": f"name {n}", "uri": f"file:///srv/{n}"} for n in range(number)]
    return msgspec.Raw(msgspec.json.encode(made))


def misbehaving(method: str, params: upstream.Json) -> upstream.Json | None:
    arguments = params.get("arguments", {})
    if "size" in arguments:
        arguments["text"] = text_of(arguments["kind"], arguments["size"])
    until = time.monotonic() + arguments.get("seconds", 0)
    while "flood" in arguments and time.monotonic() < until:
        sys.stdout.buffer.write(FLOODS[arguments["flood"]])
    result = answer(method, params)
    if result and "rows" in arguments:
        result["structuredContent"] = {"rows": rows(arguments["rows"])}
    if result and method == "resources/list":
        result["resources"] = rows(RESOURCES)
    return result


async def commenting(scope, receive, send) -> None:
    event = await receive()
    first = [event]

    async def again():
        return first.pop() if first else await receive()

    if b'"comments"' not in event.get("body", b""):
        await app(scope, again, send)
        return
    seconds = msgspec.json.decode(event["body"])["params"]["arguments"]["comments"]
    until, headers = time.monotonic() + seconds, [(b"content-type", b"text/event-stream")]
    await send({"type": "http.response.start", "status": 200, "headers": headers})
    left = asyncio.create_task(receive())
    while time.monotonic() < until and not left.done():
        await send({"type": "http.response.body", "body": b":\n\n" * 20_000, "more_body": True})
        await asyncio.sleep(0)
    last = b"data: %b\n\n" % upstream.reply(event["body"])
    await send({"type": "http.response.body", "body": last})


if __name__ == "__main__":
    end_with_parent()
    upstream.CAPABILITIES["resources"] = {}
    upstream.TOOLS.append(upstream.tool("fetch", True, "text"))
    for number in range(int(sys.argv[2]) if sys.argv[2:] else 0):
        verb = ("get", "delete", "send", "update")[number % 4]
        upstream.TOOLS.append(upstream.tool(f"{verb}_item_{number}", False, "path", "url", "to"))
    upstream.answer, upstream.app = misbehaving, commenting
    if sys.argv[1] == "stdio":
        upstream.serve_stdio()
    else:
        upstream.serve_http(int(sys.argv[1]))
