"""Stores an installation of release 0.1.0: python -m tests.upgrade.make VENV_OF_THE_RELEASE

The release runs as it is, except that its sessions and approvals last a century.
Every key in the result was made for it, and guards nothing.
"""

import json
import shutil
import sys
import tarfile
from pathlib import Path

import httpx

from tests.support.running import Remit
from tests.upgrade.stored import HERE, ORIGIN, environment_in, outcome, until_up

LONG_LIVED = """
import datetime, sys
import gateway.admission, pdp.minting
for module in (gateway.admission, pdp.minting):
    module.timedelta = lambda **_: datetime.timedelta(days=36500)
from remit.__main__ import main
main()
"""
CLIENTS = ("claude-code", "codex", "cursor", "gemini")


def settle(remit, verb, **body):
    newest = max(remit.pending(), key=lambda approval: approval["created_at"])
    remit.api("POST", f"/v1/approvals/{newest['id']}/{verb}", body).raise_for_status()


def sub_agent(remit, token, **bounds):
    form = {
        "grant_type": "urn:ietf:params:oauth:grant-type:token-exchange",
        "subject_token_type": "urn:ietf:params:oauth:token-type:access_token",
        "subject_token": token,
    }
    metadata = httpx.get(f"{remit.gateway_url}/.well-known/oauth-authorization-server").json()
    return httpx.post(metadata["token_endpoint"], data=form | bounds).json()["access_token"]


def use(remit):
    """Gives each session's token."""
    sessions = {name: remit.session("clerk") for name in ("spent", "asking", "tainted", "revoked")}
    tokens = {name: session["token"] for name, session in sessions.items()}
    tokens["ann"] = remit.session("clerk", person="ann")["token"]
    tokens["child"] = sub_agent(remit, tokens["spent"], scope="shop__key shop__refund")
    assert outcome(remit, tokens["spent"], "key") == "terces-derots-a"
    outcome(remit, tokens["child"], "refund", amount=90)
    outcome(remit, tokens["tainted"], "read", path="/srv/inbox")
    remit.run("revoke", sessions["revoked"]["delegation"])
    for amount, verb in enumerate(("approve", "reject", None)):
        assert outcome(remit, tokens["asking"], "send", amount=amount) == "pending"
        if verb:
            settle(remit, verb)
    tokens["standing"] = remit.session("clerk")["token"]
    outcome(remit, tokens["standing"], "send", amount=7)
    settle(remit, "approve", standing=True)
    outcome(remit, tokens["standing"], "send", amount=7)
    return tokens


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def main(release):
    folder = Path(ORIGIN)
    (folder / "home" / "project").mkdir(parents=True)
    (folder / "venv").symlink_to(release)
    program = (folder / "venv/bin/python", "-c", LONG_LIVED)
    home = folder / "home"
    with Remit(home / ".remit", environment_in(folder), program, home / "project") as remit:
        remit.up().run("apply", HERE / "installation.yaml")
        until_up(remit)
        for client in CLIENTS:
            remit.run("connect", client, "--yes")
        (folder / "tokens.json").write_text(json.dumps(use(remit), indent=2))
        (folder / "export.yaml").write_text(remit.run("export").stdout)
        remit.run("backup", folder / "backup.tar")
        (folder / "audit.jsonl").write_text(remit.run("audit", "export").stdout)
        (folder / "audit.key").write_text(remit.run("audit", "key").stdout)
    for name in ("server.log", "data/postmaster.opts"):
        (home / ".remit/postgres" / name).unlink()
    with tarfile.open(HERE / "0.1.0.tar.xz", "w:xz", preset=9) as archive:
        for path in (home, *sorted(folder.glob("*.*"))):
            archive.add(path, path.name, filter=anonymous)
    shutil.rmtree(folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
