"""The demo's files and configuration. Both exist only while the demo runs."""

import shutil
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from remit.catalog.identities import file_identity
from remit.catalog.rows import Row
from remit.catalog.tiers import ActionTier, TrustTier
from remit.errors import Refused, Unavailable
from remit.pdp.config.model import Agent, Item, Label, Upstream
from remit.pdp.config.problems import Invalid
from remit.pdp.policy.starter import permit_policy
from remit.saving import save
from remit.store.config import load_config
from remit.store.database import Database

SERVER = "demo"
AGENT = "demo-agent"
POLICY = "demo-files"
FOLDER_PREFIX = "remit-demo-"
NOTES, SECRET, DRAFT = "notes/plan.md", "secrets/payroll.csv", "drafts/old-report.md"
FILES = {
    NOTES: "Ship the new onboarding on Friday.\n",
    SECRET: "role,salary\nengineer,100000\n",
    DRAFT: "An old draft that nobody needs.\n",
}
TIERS = {
    "list_folder": ActionTier.READ_ONLY,
    "read_file": ActionTier.READ_ONLY,
    "write_file": ActionTier.INTERNAL_MODIFY,
    "delete_file": ActionTier.DESTRUCTIVE,
}


class Scene(NamedTuple):
    folder: Path

    def lay_out(self) -> None:
        for name, text in FILES.items():
            (self.folder / name).parent.mkdir(exist_ok=True)
            (self.folder / name).write_text(text)


@asynccontextmanager
async def staged(db: Database, person: str) -> AsyncIterator[Scene]:
    await clear(db)
    config = await load_config(db)
    if SERVER in config.upstreams or AGENT in config.agents or POLICY in config.policies:
        raise Refused(
            f"The demo needs the names {SERVER}, {AGENT} and {POLICY}, and one of them is in use. "
            "Set REMIT_HOME to a new folder to try it."
        )
    # Outside the data folder, which no agent may touch.
    with tempfile.TemporaryDirectory(prefix=FOLDER_PREFIX) as folder:
        scene = Scene(Path(folder).resolve())
        scene.lay_out()
        await save(db, "remit", _items(scene.folder, person))
        try:
            yield scene
        finally:
            with suppress(Unavailable):
                await clear(db)


async def clear(db: Database) -> None:
    """Remove what a demo added, also one that was killed."""
    config = await load_config(db)
    upstream = config.upstreams.get(SERVER)
    if not upstream or not _is_ours(upstream):
        return
    labels = [
        ("labels", key) for key in config.labels if key.startswith(file_identity(upstream.cwd))
    ]
    named = [("upstreams", SERVER), ("agents", AGENT), ("policies", POLICY)]
    # What the person has built on the demo keeps it in place.
    with suppress(Invalid):
        await save(db, "remit", delete=[*named, *labels])
        shutil.rmtree(upstream.cwd, ignore_errors=True)


def _is_ours(upstream: Upstream) -> bool:
    """Its folder will be deleted, so a server that merely has the same name must not pass."""
    match upstream.command:
        case (_, "-P", script, folder) if script.endswith("/remit/demo/files.py"):
            return folder == upstream.cwd and Path(folder).name.startswith(FOLDER_PREFIX)
    return False


def _items(folder: Path, person: str) -> list[tuple[str, Item]]:
    command = (sys.executable, "-P", str(Path(__file__).with_name("files.py")), str(folder))
    rows = {tool: Row(tier=tier, arguments={"path": "path"}) for tool, tier in TIERS.items()}
    caps = {"commercial": "CONFIDENTIAL"}
    return [
        ("upstreams", Upstream(SERVER, command=command, cwd=str(folder), tools=rows, shared=True)),
        ("agents", Agent(AGENT, caps, TrustTier.PLATFORM_TRUSTED, tools=(f"{SERVER}__*",))),
        ("labels", Label(str(folder), "commercial", "INTERNAL")),
        ("labels", Label(str(folder / "secrets"), "commercial", "HIGHLY-CONFIDENTIAL")),
        ("policies", permit_policy(POLICY, person=person, upstream=SERVER)),
    ]
