"""Starting Remit at login: a systemd user unit, or a launchd agent."""

import os
import plistlib
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from remit.errors import Refused

UNIT = "remit.service"
LABEL = "local.remit"


class Manager(NamedTuple):
    file: Path
    # Succeeds only if the manager is there for this user.
    probe: Sequence[str]
    start: Sequence[Sequence[str]]
    stop: Sequence[str]
    log: str


def manager(data_folder: Path) -> Manager:
    if sys.platform == "darwin":
        file, domain = Path.home() / f"Library/LaunchAgents/{LABEL}.plist", f"gui/{os.getuid()}"
        return Manager(
            file,
            ("launchctl", "print", domain),
            [("launchctl", "bootstrap", domain, str(file))],
            ("launchctl", "bootout", f"{domain}/{LABEL}"),
            str(data_folder / "service.log"),
        )
    config = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    control = ("systemctl", "--user")
    return Manager(
        config / "systemd/user" / UNIT,
        (*control, "show", "--property=Version"),
        [(*control, "daemon-reload"), (*control, "enable", "--now", UNIT)],
        (*control, "disable", "--now", UNIT),
        "`journalctl --user -u remit`",
    )


def definition(manager: Manager, command: Sequence[str], environment: Mapping[str, str]) -> bytes:
    if manager.file.suffix == ".plist":
        return plistlib.dumps(
            {
                "Label": LABEL,
                "ProgramArguments": list(command),
                "EnvironmentVariables": dict(environment),
                "WorkingDirectory": str(Path.home()),
                "RunAtLoad": True,
                "KeepAlive": {"SuccessfulExit": False},
                # Otherwise macOS throttles it, and every call of an agent waits for it.
                "ProcessType": "Interactive",
                "StandardOutPath": manager.log,
                "StandardErrorPath": manager.log,
            }
        )
    lines = [
        "[Unit]",
        "Description=Remit, the gateway for AI agents",
        "",
        "[Service]",
        # The colon keeps a `$` as it is.
        f"ExecStart={_quoted(':' + command[0])} {' '.join(map(_quoted, command[1:]))}",
        *(f"Environment={_quoted(f'{name}={value}')}" for name, value in environment.items()),
        "Restart=on-failure",
        "RestartSec=5",
        "# Remit stops its database and its servers itself, in order.",
        "KillMode=mixed",
        "",
        "[Install]",
        "WantedBy=default.target",
    ]
    return os.fsencode("\n".join(lines) + "\n")


def _quoted(word: str) -> str:
    escapes = {"\\": "\\\\", '"': '\\"', "%": "%%", "\n": "\\n", "\r": "\\r"}
    return '"' + "".join(escapes.get(character, character) for character in word) + '"'


def run(command: Sequence[str]) -> None:
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    except FileNotFoundError:
        raise Refused(f"This machine has no {command[0]}. Run `remit up` instead.") from None
    if done.returncode:
        raise Refused(f"`{' '.join(command)}` failed: {(done.stderr or done.stdout).strip()}")
