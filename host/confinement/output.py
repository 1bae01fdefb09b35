"""Carry a confined command's output to its client, and say when the sandbox got in its way."""

import _thread
import os
import select
import time

from remit.host.confinement import quick_mask
from remit.host.confinement.plan import OUTSIDE_MARK, Plan, is_within

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Protocol

    class Masked(Protocol):
        def feed(self, chunk: bytes) -> bytes: ...
        def flush(self) -> bytes: ...


CHUNK_BYTES = 65_536
# A command that ends this soon after it begins to print, and prints this little, is masked at once.
QUICK_SECONDS, QUICK_BYTES = 0.05, 32_768
MAX_CHUNKS = 32
SILENCE_SECONDS = 0.2
TAIL_BYTES = 16_384
MAX_NAMED = 5
_REFUSED = ("permission denied", "eacces", "operation not permitted")
_ABSENT = ("no such file", "enoent")
_NOT_A_FILE = ("unsupported file type", "can only add regular files")
_IS_FOLDER = ("is a directory", "eisdir")
_BUSY = ("resource busy", "ebusy", "cross-device link")
_OTHER_DEVICE = ("cross-device link", "exdev")
_NO_ROUTE = ("is unreachable", "enetunreach", "name resolution", "eai_again", "resolve host")
_NOT_EMPTY = ("directory is not empty", "files that could conflict", "not an empty directory")


class Stream:
    """One of the client's streams, and the pipe or terminal that the command has in its place."""

    def __init__(self, target: int, plan: Plan) -> None:
        self.tail = b""
        self._target, self._plan = os.dup(target), plan
        self._masked: Masked | None = None
        self._source, self.entrance = _terminal_like(target) if os.isatty(target) else os.pipe()
        os.set_blocking(self._source, False)
        self._turn, self._open = _thread.allocate_lock(), True

    def start(self) -> None:
        _thread.start_new_thread(self._follow, ())

    def drain(self, *, wholly: bool = True, last: bool = False) -> None:
        """Pass on what has been written so far. A background job may never stop writing."""
        with self._turn:
            if not self._open:
                return
            try:
                ended = self._pass_on(last)
                if self._masked and (wholly or ended):
                    write_all(self._target, self._masked.flush())
            except OSError:
                ended = True
            if ended:
                self._close()

    def _pass_on(self, last: bool) -> bool:
        """Whether the output has ended. All that the client sees of the command passes here."""
        for _ in range(MAX_CHUNKS):
            try:
                data = os.read(self._source, CHUNK_BYTES)
            except BlockingIOError:
                return False
            except OSError:
                data = b""
            if not data:
                return True
            self.tail = (self.tail + data)[-TAIL_BYTES:]
            if self._plan.masker and not self._masked:
                if last and len(data) < QUICK_BYTES and (shown := self._quickly_masked(data)):
                    write_all(self._target, shown)
                    continue
                module, *arguments = self._plan.masker
                self._masked = __import__(module, fromlist=["_"]).masked_stream(*arguments)
            write_all(self._target, self._masked.feed(data) if self._masked else data)
        return False

    def _quickly_masked(self, data: bytes) -> bytes:
        try:
            return quick_mask.masked(data, *self._plan.quick_mask) if self._plan.quick_mask else b""
        except OSError:
            return b""

    def _follow(self) -> None:
        """A prompt has no line end, so what masking holds back is let go after a silence."""
        ready = False
        while self._open:
            try:
                patience = SILENCE_SECONDS if ready else None
                ready = bool(select.select([self._source], [], [], patience)[0])
            except OSError:
                return
            if self._plan.quick_mask and not self.tail:
                time.sleep(QUICK_SECONDS)
            self.drain(wholly=not ready)

    def _close(self) -> None:
        self._open = False
        os.close(self._source)
        os.close(self._target)


def write_all(descriptor: int, data: bytes) -> None:
    while data:
        try:
            data = data[os.write(descriptor, data) :]
        except BlockingIOError:
            time.sleep(0.005)


def _terminal_like(terminal: int) -> tuple[int, int]:
    import termios

    outer, inner = os.openpty()
    modes = termios.tcgetattr(inner)
    modes[1] &= ~termios.OPOST
    termios.tcsetattr(inner, termios.TCSANOW, modes)
    termios.tcsetwinsize(inner, termios.tcgetwinsize(terminal))
    return outer, inner


def obstacles(plan: Plan, output: bytes, withheld: list[str], *, failed: bool) -> list[str]:
    """What the output shows that the sandbox refused. A pipe hides a failure, so most count always.

    `withheld` are the variables that the command did not get.
    """
    text = output.decode(errors="replace")
    lower, found = text.lower(), []
    refused = "read-only file system" in lower or "EROFS" in text
    stopped = refused or _has(lower, _REFUSED)
    if spares := [spare for cache, spare in plan.spare_caches.items() if stopped and cache in text]:
        os.makedirs(spares[0], exist_ok=True)
        found.append("It now has a cache of its own to download to, so first repeat it as it is.")
    elif refused:
        found.append(
            "It may write only in the workspace and temporary folders, and not to git's or a "
            "client's settings, or a file with a hard link elsewhere."
        )
    complaints = _lines_with(text, _REFUSED + _BUSY)
    if complaints and (named := _named(plan.hidden, complaints)):
        found.append(f"It may not read or move {named}.")
    # The home folder is named in nearly every complaint.
    guarded = tuple(p for p in (*plan.reserved, *plan.read_only) if p != os.path.expanduser("~"))
    if complaints and (named := _named(guarded, complaints)):
        found.append(f"It may not change or move {named}.")
    unread = _lines_with(text, _NOT_A_FILE)
    if unread and (named := _named(plan.hidden, unread)):
        found.append(f"It may not read {named}. As a call of its own, `git add` can.")
    if failed and _has(lower, _OTHER_DEVICE):
        found.append("The temporary folders are other file systems, so copy files from there.")
    absent = _lines_with(text, _ABSENT) if failed else ""
    if absent and (inside := [p for p in plan.hidden if f"/{os.path.basename(p)}/" in absent]):
        found.append(f"To it, {', '.join(inside[:MAX_NAMED])} looks empty.")
    misread = ".mcp.json" in text and _has(lower, _IS_FOLDER)
    if plan.reserved and (misread or _has(lower, _NOT_EMPTY)):
        found.append("While it runs, empty folders hold the names of the clients' settings.")
    if failed and _has(lower, _NO_ROUTE):
        found.append("It reaches other hosts only through the proxy in HTTPS_PROXY.")
    if failed and (".sock" in lower or "socket" in complaints.lower() or "connect" in complaints):
        found.append("It cannot reach Unix sockets outside, such as Docker's or an SSH agent's.")
    if failed and "no such process" in lower:
        found.append("It can signal only this project's confined jobs, by their own ids.")
    if "no new privileges" in lower or "sudo must be owned" in lower:
        found.append("It cannot become another user.")
    if failed and (ports := [str(port) for port in plan.closed_ports if _names_port(text, port)]):
        found.append(f"It cannot reach port {', '.join(ports)}.")
    if failed and (names := [name for name in withheld if name in text]):
        found.append(f"It does not get the variable {', '.join(names[:MAX_NAMED])}.")
    return found


def notice(found: list[str], refusals: dict[str, str]) -> str:
    lines = [f"Remit kept this command from {host}. {why}" for host, why in refusals.items()]
    if found:
        lines.append(
            f"Remit ran this command in a sandbox. {' '.join(found)} If it needs that, repeat it "
            f"with a last line `{OUTSIDE_MARK}`, and the person will be asked."
        )
    return "".join(f"\n{line}\n" for line in lines[-MAX_NAMED:])


def _has(text: str, signs: tuple[str, ...]) -> bool:
    return any(sign in text for sign in signs)


def _lines_with(text: str, signs: tuple[str, ...]) -> str:
    return "\n".join(line for line in text.splitlines() if _has(line.lower(), signs))


def _names_port(text: str, port: int) -> bool:
    afters = (text.split(f"{host}:{port}")[1:] for host in ("localhost", "127.0.0.1", "::1", "]"))
    return any(not after[:1].isdigit() for each in afters for after in each)


def _named(paths: tuple[str, ...], text: str) -> str:
    named = [path for path in paths if os.path.basename(path) in text and os.path.exists(path)]
    # Many projects have a `.env`.
    by_folder = [path for path in named if "/".join(path.split("/")[-2:]) in text]
    near = [path for path in named if is_within(path, os.getcwd())]
    bare = [path for path in named if f"/{os.path.basename(path)}" not in text]
    return ", ".join(list(dict.fromkeys(by_folder + near or bare))[:MAX_NAMED])
