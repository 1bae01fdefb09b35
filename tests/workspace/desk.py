"""A scratch home with projects in it, and a gateway that judges calls there. None is run."""

import os
import subprocess
from unittest.mock import AsyncMock, patch

from msgspec.structs import replace

from remit.gateway.conversations import in_conversation
from remit.gateway.enforce import Attempt, enforce
from remit.gateway.state import Gateway
from remit.hook.conversation import conversation_of
from remit.saving import ensure_defaults, save
from remit.store import delegations
from tests.enforce.world import INSTALLATION, World, items
from tests.support import require
from tests.surfaces.clients import CLIENTS

CONFIG = {
    "upstreams": [{"name": client, "profile": client} for client in CLIENTS],
    # Only policies hold this agent.
    "agents": [
        {"name": "free", "trust": "PLATFORM_TRUSTED", "caps": "none", "escalate_at": "never"}
    ],
    "policies": [{"name": "all", "cedar": "permit (principal, action, resource);"}],
    "settings": [{"hold_seconds": 0}],
}


def furnish(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def git(folder, *words):
    who = ("-c", "user.name=Dev", "-c", "user.email=dev@example.com")
    environment = {"PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": os.devnull}
    subprocess.run(
        [require("git"), *who, *words], cwd=folder, env=environment, check=True, capture_output=True
    )


class Desk(World):
    async def start(self, db, home):
        self.db, self.home = db, home
        (home / ".remit").mkdir()
        with patch("remit.saving.check_policies", AsyncMock(return_value=[])):
            await save(db, "owner", items(**CONFIG))
            await ensure_defaults(db)
        self.installation = replace(INSTALLATION, home=str(home), data_folder=f"{home}/.remit")
        self.gateway = Gateway(db, self.installation)
        await self.enter_async_context(self.gateway.running())
        self.connection = await self.connect()
        return self

    async def connect(self, *requested, connects=True):
        root = await delegations.start_session(
            self.db, "owner", self.gateway.rulebook, "owner", "free", *requested, connects=connects
        )
        return (await self.holder(root)).caller

    def project(self, name="app", files=None):
        folder = furnish(self.home / "code" / name, {"README.md": "Hello\n", **(files or {})})
        git(folder, "init", "-q")
        return folder

    def talk(self, start, id="one", client="claude-code", holder=None):
        return Talk(self, holder or self.connection, client, id, start)


class Talk:
    def __init__(self, desk, holder, client, id, start):
        self.gateway, self.holder, self.client, self.id = desk.gateway, holder, client, id
        self.desk, self.cwd = desk, str(start)

    async def enter(self, continues=()):
        raw = {"session_id": self.id, "conversation_id": self.id}
        said = conversation_of(self.client, raw, self.cwd)
        folders = (said["project"] or "", tuple(said["folders"]))
        return await in_conversation(
            self.gateway, self.holder, said["id"], *folders, "", tuple(said["temporary"]), continues
        )

    async def call(self, tool, **arguments):
        attempt = Attempt(self.client, tool, arguments, cwd=self.cwd)
        return await enforce(self.gateway, await self.enter(), attempt)

    async def holds(self, call):
        """The rules that hold a command line, or a tool with its arguments."""
        tool, arguments = ("Bash", {"command": call}) if isinstance(call, str) else call
        decision = await self.call(tool, **arguments)
        assert decision.outcome != "deny", decision.message
        if decision.outcome == "pending":
            # Only so many can wait at once.
            await self.desk.answer(decision, False)
            await self.call(tool, **arguments)
        return {reason.setting.removeprefix("policies/") for reason in decision.reasons}

    async def check(self, by, held, free):
        missed = [call for call in held if not await self.holds(call) & by]
        needless = [(call, rules) for call in free if (rules := await self.holds(call))]
        assert not (missed or needless), f"Missed: {missed}\nNeedless: {needless}"
