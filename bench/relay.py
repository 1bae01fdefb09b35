"""The ceiling: Remit's HTTP server and client relaying bytes, with nothing read or checked.

Usage: python -P relay.py URL PORT
"""

import sys

import pyqwest
import uvicorn
from starlette.types import Receive, Scope, Send

from remit.gateway.upstreams.client import http_client, read_body

HEADERS = {"content-type": "application/json"}


def serve(upstream: str, port: int) -> None:
    client = http_client()

    async def app(_scope: Scope, receive: Receive, send: Send) -> None:
        body, more = b"", True
        while more:
            event = await receive()
            body, more = body + event.get("body", b""), event.get("more_body", False)
        request = pyqwest.Request("POST", upstream, pyqwest.Headers(HEADERS), body)
        response = await client.execute(request)
        answer = await read_body(response)
        headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(answer))]
        await send({"type": "http.response.start", "status": response.status, "headers": headers})
        await send({"type": "http.response.body", "body": answer})

    uvicorn.run(app, host="127.0.0.1", port=port, log_level="warning", lifespan="off")


if __name__ == "__main__":
    serve(sys.argv[1], int(sys.argv[2]))
