"""Where the person's own package managers say that they install from. Remit keeps no list."""

import hashlib
import os
import re
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit
from zipfile import BadZipFile, ZipFile

from remit.host.confinement.memo import remembered

SECONDS = 20
# pip's built-in index sends its files from a second host, which only its code names.
_PIP_DEFAULTS = (
    "from pip._internal.models.index import PyPI;"
    "print(PyPI.simple_url, 'https://' + PyPI.file_storage_domain)"
)
_PIP_INDEXES = re.compile(r"(?m)^\S*(?:index-url|find-links)=.*")
_CARGO_SOURCES = re.compile(r"""(?m)^[^#\n]*["']sparse\+([^"']+)""")
_CARGO_DOWNLOADS = re.compile(r'"dl"\s*:\s*"([^"]+)')
_MAVEN_JAR = "maven-model-builder*.jar"
_MAVEN_URLS = re.compile(r"<url>\s*([^<\s]+)")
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
            pool.submit(ask, "dotnet", "nuget", "list", "source", "--format", "short"),
            pool.submit(_cargo, environment),
            pool.submit(_maven, environment),
        ]
    said = [answer.result() for answer in answers]
    said += (value for name, value in environment.items() if re.match(r"UV_\w*INDEX", name))
    return sorted({authority(url) for url in _URL.findall(" ".join(said))} - {""})


def _cargo(environment: dict[str, str]) -> str:
    """It has no command for this, but keeps a folder for each index that the person has used."""
    home = Path(environment.get("CARGO_HOME") or f"{environment.get('HOME')}/.cargo")
    said = _CARGO_SOURCES.findall(_text(home / "config.toml"))
    for file in home.glob("registry/index/*/config.json"):
        said += _CARGO_DOWNLOADS.findall(_text(file))
        # An index in git shares its host with all else that is there.
        if not (file.parent / ".git").exists():
            said.append(f"https://{file.parent.name.rpartition('-')[0]}")
    return " ".join(said)


def _maven(environment: dict[str, str]) -> str:
    """The person's mirrors and repositories, and the one in the model that all projects inherit."""
    home = Path(f"{environment.get('HOME')}/.m2")
    jars = list(home.glob(f"wrapper/dists/**/lib/{_MAVEN_JAR}"))
    if program := shutil.which("mvn", path=environment.get("PATH", "")):
        top = Path(program).resolve().parent.parent
        jars += (jar for lib in ("lib", "libexec/lib") for jar in top.glob(f"{lib}/{_MAVEN_JAR}"))
    texts = [_text(home / "settings.xml")]
    for jar in jars[:1]:
        with suppress(OSError, KeyError, BadZipFile), ZipFile(jar) as archive:
            texts.append(archive.read("org/apache/maven/model/pom-4.0.0.xml").decode())
    return " ".join(_MAVEN_URLS.findall(re.sub(r"(?s)<!--.*?-->", "", " ".join(texts))))


def _text(file: Path) -> str:
    return file.read_text(errors="replace") if os.access(file, os.R_OK) else ""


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
