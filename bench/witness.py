"""The benchmark's upstream, which also writes down the path of each call before it answers.

Usage: python -m bench.witness FILE PORT|stdio
Nothing is buffered, so kill -9 loses no line. Over stdio, a call's `seconds` delays its answer,
and the answer's text is the process's id.
"""

import os
import sys
import time

from bench import upstream
from bench.tether import end_with_parent

answer = upstream.answer


def witnessing(method: str, params: upstream.Json) -> upstream.Json | None:
    if method == "tools/call":
        arguments = params["arguments"]
        os.write(seen, f"{arguments['path']}\n".encode())
        if delay := arguments.get("seconds"):
            time.sleep(delay)
        arguments["text"] = str(os.getpid())
    return answer(method, params)


if __name__ == "__main__":
    seen = os.open(sys.argv[1], os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    upstream.answer = witnessing
    if sys.argv[2] == "stdio":
        upstream.serve_stdio()
    else:
        end_with_parent()
        upstream.serve_http(int(sys.argv[2]))
