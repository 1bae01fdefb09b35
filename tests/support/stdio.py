"""An MCP client that writes and reads raw lines, for what an SDK would hide or refuse to send."""

import json
import queue
import subprocess
import threading
from itertools import count

from tests.support.running import ENVELOPE, PROTOCOL


class Lines:
    """`remit mcp ARGUMENTS` as a child process."""

    def __init__(self, remit, *arguments, era=PROTOCOL, env=None, cwd=None):
        self.era, self.unclaimed = era, []
        self._ids, self._incoming = count(1), queue.Queue()
        self.process = subprocess.Popen(
            [*remit.program, "mcp", *map(str, arguments)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=remit._environment(env),
            cwd=cwd or remit.cwd,
        )
        threading.Thread(target=self._read, daemon=True).start()

    def __enter__(self):
        if self.era != PROTOCOL:
            # Without waiting for the answer, as a script would.
            self.opening = self.ask("initialize", protocolVersion=self.era, capabilities={})
            self.send(method="notifications/initialized")
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait(30)
        self.process.stdin.close()

    def write(self, line):
        self.process.stdin.write(line.encode() + b"\n")
        self.process.stdin.flush()

    def send(self, **message):
        self.write(json.dumps({"jsonrpc": "2.0", **message}))

    def ask(self, method, **params):
        """Send a request, and return its id."""
        meta = {"_meta": ENVELOPE} if self.era == PROTOCOL else {}
        self.send(id=(number := next(self._ids)), method=method, params=params | meta)
        return number

    def start(self, tool, /, **arguments):
        return self.ask("tools/call", name=tool, arguments=arguments)

    def expect(self, **fields):
        """The first message that has these fields."""
        while True:
            for message in self.unclaimed:
                if fields.items() <= message.items():
                    self.unclaimed.remove(message)
                    return message
            self.unclaimed.append(json.loads(self._incoming.get(timeout=60)))

    def request(self, method, **params):
        return self.expect(id=self.ask(method, **params))

    def call(self, tool, /, **arguments):
        return self.expect(id=self.start(tool, **arguments))["result"]

    def _read(self):
        with self.process.stdout as output:
            for line in output:
                self._incoming.put(line)
        self._incoming.put("The output has ended.")
