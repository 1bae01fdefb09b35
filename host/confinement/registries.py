"""Where the person's own package managers say that they install from. Remit keeps no list."""

import hashlib
import os
import re
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

from remit.host.confinement.memo import remembered

SECONDS = 20
# pip's built-in index sends its files from a second host, which only its code names.
_PIP_DEFAULTS = (
    "from pip._internal.models.index import PyPI;"
    "print(PyPI.simple_url, 'https://' + PyPI.file_storage_domain)"
)
_PIP_INDEXES = re.compile(r"(?m)^\S*(?:index-url|find-links)=.*")
_URL = re.compile(r"https?://[^\s'\",|\\]+")


def registry_hosts(environment: dict[str, str]) -> list[str]:
    """Each as `host:port`. The managers are asked in `/`, where no project has a say."""

    def ask(program: str, *words: str) -> str:
        if not (path := shutil.which(program, path=environment.get("PATH", ""))):
            return ""
        try:
            return subprocess.run(
                [path, *words], env=environment, cwd="/", input="", text=True, timeout=SECONDS,
                capture_output=True,
            ).stdout  # fmt: skip
        except (OSError, subprocess.TimeoutExpired):
            return ""

    def pip() -> str:
        stated = _PIP_INDEXES.findall(ask("python3", "-Im", "pip", "config", "list"))
        replaced = any(".index-url=" in line for line in stated)
        return " ".join([*stated, "" if replaced else ask("python3", "-Ic", _PIP_DEFAULTS)])

    with ThreadPoolExecutor() as pool:
        answers = [
            pool.submit(pip),
            pool.submit(ask, "npm", "config", "get", "registry"),
            pool.submit(ask, "yarn", "config", "get", "registry"),
            pool.submit(ask, "go", "env", "GOPROXY"),
            pool.submit(ask, "gem", "sources"),
        ]
    said = [answer.result() for answer in answers]
    said += (value for name, value in environment.items() if re.match(r"UV_\w*INDEX", name))
    return sorted({authority(url) for url in _URL.findall(" ".join(said))} - {""})


def remembered_registry_hosts(file: str, environment: dict[str, str]) -> list[str]:
    """Asked again each hour, and once the person has changed their settings in the usual ways."""
    home = environment.get("HOME", "")
    files = (f"{home}/{name}" for name in (".npmrc", ".config/pip/pip.conf", ".pip/pip.conf"))
    variables = hashlib.sha256(repr(sorted(environment.items())).encode()).digest()
    changed = [os.path.getmtime(each) for each in files if os.path.exists(each)]
    key = (variables, changed, time.time() // 3600)
    return remembered(file, key, lambda: registry_hosts(environment))


def authority(url: str) -> str:
    try:
        parts = urlsplit(url)
        host, port = parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80)
    except ValueError:
        return ""
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
