"""Scenarios for callers that run a tool themselves: the hook and the SDK."""

import compileall
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from bench.rig import Rig, print_table
from remit import Session
from remit.dpop import Key
from remit.sdk import sessionfile
from remit.sdk.sessionfile import Credentials
from remit.sdk.transport import Transport
from tests.support import ROOT
from tests.support.running import ENVELOPE, PROTOCOL

HOOK_RUNS = 15
CHECKS = 300
CLAUDE_CODE = {
    "upstreams": [{"name": "claude-code", "profile": "claude-code"}],
    "policies": [
        {"name": "hooks", "cedar": 'permit (principal, action in Action::"claude-code", resource);'}
    ],
}


def hook(rig: Rig) -> None:
    """A whole `remit hook` process, from its start to its exit, with an allowed shell command."""
    rig.installation.apply(CLAUDE_CODE)
    # As pip does when it installs the package.
    compileall.compile_dir(ROOT / "remit", quiet=1)
    program = (sys.executable, "-EP", "-m", "remit")

    def process(*command: object) -> Callable[[int], object]:
        def run(n: int) -> None:
            event = {"tool_name": "Bash", "tool_input": {"command": f"cat src/{n}.py"}}
            event |= {"hook_event_name": "PreToolUse", "cwd": "/srv/app", "tool_use_id": str(n)}
            subprocess.run(list(map(str, command)), input=json.dumps(event).encode(), check=True)

        return run

    runs = {"python -c pass": process(sys.executable, "-c", "pass")}
    for name, key in (("bearer", None), ("DPoP", Key.generate())):
        file = session_file(rig, key)
        runs[f"hook, {name}"] = process(*program, "hook", "claude-code", "--session", file)
    _compare(runs, HOOK_RUNS * rig.rounds)
    rig.asked += 2 * HOOK_RUNS * rig.rounds


def sdk(rig: Rig) -> None:
    """One SDK check, beside the same call through the gateway from the same HTTP client."""
    gateway = Transport(rig.remit.url)
    headers = {
        "Authorization": f"Bearer {rig.remit.token}",
        "Content-Type": "application/json",
        "Accept": "application/json",
        "MCP-Protocol-Version": PROTOCOL,
        "Mcp-Method": "tools/call",
        "Mcp-Name": "bench__read_file",
    }

    def call(n: int) -> None:
        params = {"name": "bench__read_file", "arguments": {"path": f"/srv/app/src/{n}.py"}}
        message = {"jsonrpc": "2.0", "id": n, "method": "tools/call"}
        body = json.dumps(message | {"params": params | {"_meta": ENVELOPE}}).encode()
        if json.loads(gateway.post("/mcp", headers, body, 30).body)["result"]["isError"]:
            raise SystemExit("The gateway refused a call.")

    with Session(session_file(rig, None)) as session:

        def check(n: int) -> None:
            if not session.check("bench", "read_file", {"path": f"/srv/app/src/{n}.py"}):
                raise SystemExit("The gateway refused a check.")

        _compare({"gateway call": call, "SDK check": check}, CHECKS * rig.rounds)
    gateway.close()
    rig.relayed += CHECKS * rig.rounds
    rig.asked += CHECKS * rig.rounds


def session_file(rig: Rig, key: Key | None) -> Path:
    remit = rig.installation
    session = remit.session("coder", **({"dpop_jkt": key.thumbprint} if key else {}))
    path = remit.home / "sessions" / f"{session['delegation']}.json"
    secret = key.secret if key else ""
    credentials = Credentials(remit.gateway_url, session["token"], session["delegation"], secret)
    sessionfile.save(str(path), credentials)
    return path


def _compare(runs: dict[str, Callable[[int], object]], times: int) -> None:
    """They take turns, so that noise hits all alike. Ratios are to the first."""
    seconds: dict[str, list[float]] = {name: [] for name in runs}
    for n in range(times):
        for name, run in runs.items():
            began = time.perf_counter()
            run(n)
            seconds[name].append(time.perf_counter() - began)
    medians = {name: statistics.median(taken) for name, taken in seconds.items()}
    base = next(iter(medians.values()))
    rows = [(name, f"{s * 1e3:.2f}", f"{s / base:.2f}") for name, s in medians.items()]
    print_table(("What", "p50 ms", "Ratio"), *rows)
