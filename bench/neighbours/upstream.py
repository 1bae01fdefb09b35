"""The benchmark's upstream, with tools that answer as badly as they are asked to.

Usage: python -m bench.neighbours.upstream PORT|stdio [TOOLS]
"""

import asyncio
import sys
import time
from functools import cache
from itertools import chain, repeat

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
    "batches": b"[%b]\n" % b",".join([NOTIFICATION.strip() % b"message"] * 100),
    "huge batch": b"[%b{}]\n" % (b"{}," * 2_000_000),
}
PIECE_BYTES = 2**18
LONGEST_SECONDS = 30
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
    until = time.monotonic() + LONGEST_SECONDS
    while "flood" in arguments and time.monotonic() < until:
        sys.stdout.buffer.write(FLOODS[arguments["flood"]])
    result = answer(method, params)
    if result and "rows" in arguments:
        result["structuredContent"] = {"rows": rows(arguments["rows"])}
    if result and method == "resources/list":
        result["resources"] = rows(RESOURCES)
    return result


@cache
def large_answer(kind: str, size: int) -> bytes:
    """All that follows the id."""
    content = [{"type": "text", "text": text_of(kind, size)}]
    result = {"content": content, "isError": False, "resultType": "complete"}
    return b',"result":%b}' % msgspec.json.encode(result)


async def streaming(scope, receive, send) -> None:
    """In pieces, so that a hundred unread answers cost this process nothing."""
    event = await receive()
    first, body = [event], event.get("body", b"")

    async def again():
        return first.pop() if first else await receive()

    if event.get("more_body") or not (b'"comments"' in body or b'"size"' in body):
        await app(scope, again, send)
        return
    request = msgspec.json.decode(body)
    arguments = request["params"]["arguments"]
    if "size" in arguments:
        kind, rest = b"application/json", large_answer(arguments["kind"], arguments["size"])
        pieces = chain(
            [b'{"jsonrpc":"2.0","id":%d' % request["id"]],
            (rest[at : at + PIECE_BYTES] for at in range(0, len(rest), PIECE_BYTES)),
        )
    else:
        kind, pieces = b"text/event-stream", repeat(b":\n\n" * 20_000)
    await send({"type": "http.response.start", "status": 200, "headers": [(b"content-type", kind)]})
    left, until = asyncio.create_task(receive()), time.monotonic() + LONGEST_SECONDS
    for piece in pieces:
        if left.done() or time.monotonic() > until:
            break
        await send({"type": "http.response.body", "body": piece, "more_body": True})
        await asyncio.sleep(0)
    await send({"type": "http.response.body"})


if __name__ == "__main__":
    end_with_parent()
    upstream.CAPABILITIES["resources"] = {}
    upstream.TOOLS.append(upstream.tool("fetch", True, "text"))
    for number in range(int(sys.argv[2]) if sys.argv[2:] else 0):
        verb = ("get", "delete", "send", "update")[number % 4]
        upstream.TOOLS.append(upstream.tool(f"{verb}_item_{number}", False, "path", "url", "to"))
    upstream.answer, upstream.app = misbehaving, streaming
    if sys.argv[1] == "stdio":
        upstream.serve_stdio()
    else:
        upstream.serve_http(int(sys.argv[1]))
