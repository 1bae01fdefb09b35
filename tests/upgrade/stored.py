"""What making a stored installation and opening it have in common."""

import os
import shlex
import sys
from pathlib import Path

from tests.support import eventually

HERE = Path(__file__).parent
# Where it was made. Its command lines and session files name this folder.
ORIGIN = "/tmp/remit-stored"


def environment_in(folder):
    """The person's home, and `shop-server` on the path."""
    program = folder / "bin" / "shop-server"
    program.parent.mkdir()
    server = shlex.quote((HERE / "server.py").read_text())
    program.write_text(f"#!/bin/sh\nexec {shlex.quote(sys.executable)} -I -c {server}\n")
    program.chmod(0o755)
    moved = dict.fromkeys(("CLAUDE_CONFIG_DIR", "CODEX_HOME", "XDG_CONFIG_HOME"))
    return {"HOME": folder / "home", "PATH": f"{program.parent}:{os.environ['PATH']}", **moved}


def until_up(remit):
    def shop():
        return next(s for s in remit.api("GET", "/v1/servers").json() if s["name"] == "shop")

    eventually(lambda: shop()["state"] == "up", 60)


def outcome(remit, token, tool, **arguments):
    """The text of an allowed call's result, or else "pending" or the codes of its denial."""
    session = {"url": f"{remit.gateway_url}/mcp", "token": token}
    result = remit.call(session, f"shop__{tool}", **arguments)["result"]
    if not result.get("isError"):
        return result["content"][0]["text"]
    decision = result["_meta"]["remit/decision"]
    codes = {reason["code"] for reason in decision["reasons"]}
    return "pending" if decision["outcome"] == "pending" else codes
