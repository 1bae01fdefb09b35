"""Notifications on this machine's desktop."""

import asyncio
import html
import os
import shutil
import sys
from contextlib import suppress
from subprocess import DEVNULL

SECONDS = 5
# The texts are arguments, so nothing in them is read as AppleScript.
_SCRIPT = "on run argv\ndisplay notification (item 2 of argv) with title (item 1 of argv)\nend run"


class Desktop:
    def __init__(self, path: str | None = None) -> None:
        # Found once, so that a program which an agent later puts on the PATH is not run.
        found = shutil.which("osascript" if sys.platform == "darwin" else "notify-send", path=path)
        self.program = found and os.path.abspath(found)

    async def notify(self, title: str, text: str) -> None:
        """Does nothing where there is no desktop."""
        if not self.program:
            return
        if self.program.endswith("osascript"):
            arguments = ["-e", _SCRIPT, "--", title, text]
        else:
            # The body may hold markup, and backslash escapes.
            body = html.escape(text, quote=False).replace("\\", "\\\\")
            arguments = ["--app-name=Remit", "--", title, body]
        with suppress(OSError):
            process = await asyncio.create_subprocess_exec(
                self.program, *arguments, stdin=DEVNULL, stdout=DEVNULL, stderr=DEVNULL
            )
            try:
                await asyncio.wait_for(process.wait(), SECONDS)
            except TimeoutError:
                process.kill()
                await process.wait()
