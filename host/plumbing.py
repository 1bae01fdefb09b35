"""Run git to ask it something, so that a repository's own settings start no program."""

import os
import shutil
import subprocess
import time

from remit.host.folders import TooLarge

# Git is stopped after this much work, and what it has listed by then counts.
CPU_SECONDS = 2
SECONDS = 8
# Found once, so that a program which an agent later puts on the PATH is not run.
_GIT = shutil.which("git")
_INERT = [f"{name}=false" for name in ("core.fsmonitor", "log.showSignature", "diff.relative")]
_ENVIRONMENT = {"GIT_ALLOW_PROTOCOL": "", "GIT_NO_LAZY_FETCH": "1", "GIT_OPTIONAL_LOCKS": "0"}


class Git:
    def __init__(self, folder: str, home: str = "~") -> None:
        self.folder, self._home, self._deadline = folder, home, time.monotonic() + SECONDS

    def __call__(self, *words: str, given: str = "") -> bytes:
        if not _GIT:
            return b""
        settings = (word for setting in _INERT for word in ("-c", setting))
        limited = ("/bin/sh", "-c", f'ulimit -c 0; ulimit -t {CPU_SECONDS}; exec "$@"', "-")
        environment = _ENVIRONMENT | {"HOME": os.path.expanduser(self._home)}
        if words[0] == "diff" and "--cached" not in words:
            # Some ranges make it compare the files themselves, through the repository's filters.
            environment["GIT_INDEX_FILE"] = "/nonexistent/index"
        try:
            return subprocess.run(
                [*limited, _GIT, *settings, *words], cwd=self.folder, input=os.fsencode(given),
                env=environment, capture_output=True,
                timeout=self._deadline - time.monotonic(),
            ).stdout  # fmt: skip
        except subprocess.TimeoutExpired:
            raise TooLarge from None
        except (OSError, ValueError):
            return b""
