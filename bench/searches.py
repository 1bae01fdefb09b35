"""What it costs to look for the secret files that a search would open."""

import asyncio
import tempfile
import time
from pathlib import Path

from bench.rig import Rig, print_table
from remit.catalog.profiles import profile_rows
from remit.catalog.setting import Setting
from remit.gateway.analysis import analyse_call

COMMANDS = ("rg key", "grep -rn key .", "grep -rn key --exclude=.env .", "cat src/*/*")


def searches(_rig: Rig | None = None) -> None:
    """Judging a search in a project of 5,000 files, beside a node_modules of 60,000 entries."""
    with tempfile.TemporaryDirectory() as folder:
        top = Path(folder)
        for parent, folders in (("node_modules", 6000), ("src", 500), (".git", 1)):
            for number in range(folders):
                (inside := top / parent / str(number)).mkdir(parents=True)
                for name in range(9):
                    (inside / f"{name}.js").touch()
        (top / ".env").write_text("KEY=1\n")
        (top / ".gitignore").write_text(".env\nnode_modules\n")
        # A folder's listing is kept only once the folder has been still for a moment.
        time.sleep(2)
        rows = [(command, *asyncio.run(_timed(command, folder))) for command in COMMANDS]
    print_table(("Command", "First, CPU ms", "Again, CPU ms", "Opens a secret"), *rows)


async def _timed(command: str, cwd: str) -> tuple[str, str, bool]:
    row, times = profile_rows("shell")["bash"], []
    await analyse_call("bash", row, {"command": "ls"}, Setting(cwd=cwd), local_files=True)
    for _ in range(2):
        started = time.process_time()
        found = await analyse_call(
            "bash", row, {"command": command}, Setting(cwd=cwd), local_files=True
        )
        times.append(f"{(time.process_time() - started) * 1000:.0f}")
    return times[0], times[1], any(resource.secret for resource in found.resources)
