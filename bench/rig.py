"""The processes that scenarios measure, and the load that drives them. All on loopback."""

import json
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import venv
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property
from http.client import HTTPConnection
from pathlib import Path
from typing import NamedTuple

import httpx
import psutil

from remit.admin.signin import KEY_FIELD, KEY_HEADER
from remit.configfile.loader import load
from remit.configfile.writer import dump
from tests.support import ROOT, eventually
from tests.support.ports import free_port, listens
from tests.support.running import PROGRAM, Remit

BENCH = ROOT / "bench"
TOOLS = ROOT / ".tools"
ERAS = ("2026-07-28", "2025-11-25")
READ_FILE = ("read_file", {"path": "/srv/app/src/{n}.py"})
# Like the first run's agents. Remit reads all that such an agent is shown.
ROUTINE_AGENT = {
    "name": "routine",
    "trust": "PLATFORM_TRUSTED",
    "caps": "none",
    "budget": {"calls": 10**8},
    "routine": ["workspace", "confined", "remote_reads", "localhost", "dependencies"],
}
# Or the load generator takes longer to map memory for a 1 MB answer than Remit to relay it.
KEEP_HEAP = {"MALLOC_TRIM_THRESHOLD_": str(2**28), "MALLOC_MMAP_THRESHOLD_": str(2**25)}


class Endpoint(NamedTuple):
    url: str
    pid: int
    # What it puts before the upstream's tool names.
    prefix: str = ""
    token: str = ""


class Rig(ExitStack):
    """Each process starts when a scenario first asks for it, and stops when the rig closes."""

    # How long an audit log to measure with.
    records: int
    # How long to soak, and what orders the faults and races.
    minutes: float
    seed: int

    def __init__(
        self, seconds: float, rounds: int, clients: int, stdio: bool = False, tools: int = 0
    ) -> None:
        """`stdio` and `tools` say how the upstream is reached, and how many tools it lists."""
        super().__init__()
        self.seconds, self.rounds, self.clients = seconds, rounds, clients
        self.tools = tools
        self.command = [sys.executable, str(BENCH / "upstream.py"), "stdio"] if stdio else []
        TOOLS.mkdir(exist_ok=True)
        # Not in /tmp, which may be memory, where fsync costs nothing.
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(dir=TOOLS)))
        # Calls that reached the upstream while Remit was under load.
        self.relayed = 0
        # Calls that Remit allowed for a caller that runs the tool itself.
        self.asked = 0

    def variant(self, **upstream) -> "Rig":
        return Rig(self.seconds, self.rounds, self.clients, **upstream)

    @cached_property
    def upstream(self) -> Endpoint:
        return self._serve(sys.executable, BENCH / "upstream.py", after=[str(self.tools)])

    @cached_property
    def peer(self) -> Endpoint:
        upstream = shlex.join(self.command) or self.upstream.url
        return self._serve(_peer_python(), BENCH / "peer.py", upstream)

    @cached_property
    def relay(self) -> Endpoint:
        return self._serve(sys.executable, "-P", BENCH / "relay.py", self.upstream.url)

    @cached_property
    def config(self) -> Path:
        """The reference configuration, pointed at this rig's upstream."""
        document = load(BENCH / "remit.yaml").document()
        [upstream] = document["upstreams"]
        upstream["tools"]["large"] = upstream["tools"]["read_file"]
        if self.tools:
            upstream["tools"]["*"] = upstream["tools"]["read_file"]
        if self.command:
            # One process for all clients, as the peer has.
            upstream |= {"url": "", "cwd": "", "command": self.command, "shared": True}
        else:
            upstream["url"] = self.upstream.url
        path = self.folder / "remit.yaml"
        path.write_text(dump(document))
        return path

    @cached_property
    def installation(self) -> Remit:
        return self.enter_context(Remit(self.folder / "home")).up("--config", self.config)

    @cached_property
    def remit(self) -> Endpoint:
        session = self.installation.session("coder")
        return Endpoint(session["url"], self.installation.process.pid, "bench__", session["token"])

    def load(self, target: Endpoint, call=READ_FILE, **options) -> dict[str, float]:
        """One run of load.py, whose options these are. A wrong answer ends the benchmark."""
        tool, arguments = call
        options = {
            "tool": target.prefix + tool,
            "arguments": json.dumps(arguments),
            "seconds": self.seconds,
            "clients": self.clients,
            "pid": target.pid,
            **({"header": f"Authorization: Bearer {target.token}"} if target.token else {}),
            **options,
        }
        flags = [f"--{name}={value}" for name, value in options.items()]
        before = self._upstream_calls()
        command = [sys.executable, BENCH / "load.py", target.url, *flags]
        run = subprocess.run(command, stdout=subprocess.PIPE, env=os.environ | KEEP_HEAP)
        if run.returncode:
            raise SystemExit(f"{target.url} gave wrong answers: {run.stdout.decode()}")
        if target.token:
            self.relayed += self._upstream_calls() - before
        return json.loads(run.stdout)

    def alternate(self, *targets: Endpoint, call=READ_FILE, **options) -> list[dict[str, float]]:
        """Each target's median figures, from runs that take turns so that noise hits all alike."""
        rounds = [[self.load(t, call, **options) for t in targets] for _ in range(self.rounds)]
        return [
            {name: round(statistics.median(run[name] for run in runs), 2) for name in runs[0]}
            for runs in zip(*rounds, strict=True)
        ]

    def check_audit(self) -> str:
        """Every call that Remit relayed must have its record, in a chain that verifies."""
        command, env = [*PROGRAM, "audit", "export"], self.installation.env
        with subprocess.Popen(command, env=env, stdout=subprocess.PIPE) as export:
            decisions = (r for r in map(json.loads, export.stdout) if r["kind"] == "decision")
            allowed = sum(record["outcome"] == "allow" for record in decisions) - self.asked
        if allowed != self.relayed:
            raise SystemExit(f"{self.relayed:,} calls were relayed, but {allowed:,} were recorded.")
        verdict = self.installation.run("audit", "verify").stdout.strip()
        return f"{allowed:,} calls reached the upstream, and each has its record. {verdict}"

    def _upstream_calls(self) -> int:
        if self.command:
            return 0
        with closing(HTTPConnection(self.upstream.url.split("/")[2])) as connection:
            connection.request("GET", "/count")
            return int(connection.getresponse().read())

    def _serve(self, *command: str | Path, after=()) -> Endpoint:
        port = free_port()
        process = self.enter_context(subprocess.Popen([*command, str(port), *after]))
        self.callback(process.terminate)
        eventually(lambda: listens(port), 60)
        return Endpoint(f"http://127.0.0.1:{port}/mcp", process.pid)


@contextmanager
def signed_in(remit: Remit) -> Iterator[httpx.Client]:
    """A browser of the first administrator's."""
    key = "k" * 64
    options = {"trust_env": False, "timeout": 60, "follow_redirects": True}
    with httpx.Client(base_url=remit.admin_url, headers={KEY_HEADER: key}, **options) as browser:
        home = browser.post(remit.sign_in_link(), data={KEY_FIELD: key})
        if "/sign-out" not in home.text:
            raise SystemExit("Signing in did not lead to a page.")
        yield browser


def resident_megabytes(pid: int) -> int:
    return round(psutil.Process(pid).memory_info().rss / 1e6)


def print_table(*rows: tuple[object, ...]) -> None:
    """Markdown, with the first row as the heading."""
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    for row in (rows[0], tuple("-" * width for width in widths), *rows[1:]):
        print("|", " | ".join(map(str.ljust, map(str, row), widths)), "|", flush=True)


def _peer_python() -> Path:
    """The peer has its own environment, since it needs other versions of Remit's libraries."""
    folder, wanted = TOOLS / "peer", BENCH / "peer-requirements.txt"
    python, installed = folder / "bin" / "python", folder / wanted.name
    if not installed.exists() or installed.read_text() != wanted.read_text():
        venv.create(folder, clear=True, symlinks=True, with_pip=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", "-r", wanted], check=True)
        installed.write_text(wanted.read_text())
    return python
