"""An upstream that runs as a child process and speaks JSON lines."""

import asyncio
import os
import re
import shutil
import signal
from collections.abc import Callable
from contextlib import suppress
from io import BytesIO
from subprocess import DEVNULL, PIPE
from time import perf_counter
from typing import cast

from remit.errors import Unavailable
from remit.gateway.load import LARGE_RESULT_BYTES, ROOM_SECONDS
from remit.gateway.upstreams.confinement import plan_for
from remit.gateway.upstreams.floods import SLICE_BYTES, SLICE_SECONDS, rest_after
from remit.gateway.upstreams.roots import command_of, look_for_folders
from remit.gateway.upstreams.tasks import wait_for
from remit.gateway.upstreams.transport import Headers, Receiver
from remit.host.threads import on_disk
from remit.pdp.checks.protection import Installation
from remit.pdp.config.model import Upstream
from remit.wire.huge import with_room
from remit.wire.jsonrpc import MAX_MESSAGE_BYTES, Failure, Message, SessionGone, decode_messages

# What programs need to find their files and reach the network. Nothing else is inherited.
INHERITED = (
    "HOME", "LANG", "LC_ALL", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "TZ", "USER",
    "NODE_EXTRA_CA_CERTS", "SSL_CERT_DIR", "SSL_CERT_FILE",
)  # fmt: skip
# Reads a process group's id, then waits for its input to close. The kernel closes it however the
# gateway ends, so the group (a launcher such as npx and all that it started) ends too.
GUARD = 'read group; read _; [ -n "$group" ] && kill -s KILL -- "-$group"'
GRACE_SECONDS = 1
LAST_WORDS_SECONDS = 0.1
# Of text before a message on its line.
MAX_STRAY_BYTES = 2**18
_LOOKS_LIKE_ANSWER = re.compile(rb'\s*(\{.*?"(jsonrpc|result|error)"|\[\s*\{.*?"jsonrpc")\s*:')
_HAS_METHOD = re.compile(rb'\s*\{[^{\[]*"method"\s*:\s*"')
_MESSAGE_START = re.compile(rb'\{\s*"(?:jsonrpc|id|result|error|method)"\s*:')
_LABEL = re.compile(rb"[:=<>]\s*\Z|sen[dt]|rec[ev]|resp|repl|\bgot\b|debug", re.IGNORECASE)
_REQUEST_ID = re.compile(rb'"id"\s*:\s*(\d{1,18})')


def _checked_command(upstream: Upstream) -> tuple[str, ...]:
    """Starting a process waits for its folder and its program, so they are tried here first."""
    if upstream.cwd and not os.path.isdir(upstream.cwd):
        raise Failure(f"could not be started: its folder {upstream.cwd} does not exist")
    look_for_folders(upstream)
    command = command_of(upstream)
    shutil.which(command[0], path=upstream.env.get("PATH"))
    return command


class Stdio(asyncio.SubprocessProtocol):
    def __init__(
        self,
        upstream: Upstream,
        installation: Installation,
        on_stderr: Callable[[bytes], None],
        receiver: Receiver,
    ) -> None:
        self._upstream, self._installation = upstream, installation
        self._on_stderr = on_stderr
        self._receiver = receiver
        self._line = BytesIO()
        # What has come while reading waits, and the time spent on other lines than answers.
        self._unread: bytes | None = None
        self._spent = 0.0
        self._must_wait: Callable[[], bool] | None = None
        self._closed = False
        self._has_spoken = False
        self._exited = asyncio.Event()
        self._guard: asyncio.subprocess.Process | None = None
        self._process: asyncio.SubprocessTransport | None = None

    async def open(self) -> None:
        upstream = self._upstream
        inherited = {name: os.environ[name] for name in INHERITED if name in os.environ}
        home = {"HOME": upstream.home} if upstream.home else {}
        environment = inherited | home | upstream.env
        try:
            command = await on_disk(_checked_command, upstream)
            plan = await on_disk(plan_for, upstream, self._installation, environment, patience=6)
            if plan:
                command, variables = plan.starting(command)
                environment |= variables
            self._guard = await asyncio.create_subprocess_exec(
                *("/bin/sh", "-c", GUARD),
                stdin=PIPE,
                stdout=DEVNULL,
                stderr=DEVNULL,
                env={},
                start_new_session=True,
            )
            self._process, _ = await asyncio.get_running_loop().subprocess_exec(
                lambda: self,
                *command,
                env=environment,
                cwd=upstream.cwd or None,
                start_new_session=True,
            )
        except Unavailable:
            raise Failure("could not be started: a disk or mount does not answer") from None
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", None) or error
            raise Failure(f"could not be started: {upstream.command[0]}: {cause}") from None
        assert self._guard.stdin
        self._guard.stdin.write(b"%d\n" % self._process.get_pid())
        self._stdin = cast(asyncio.WriteTransport, self._process.get_pipe_transport(0))

    async def send(self, body: bytes, headers: Headers, request_id: int | None = None) -> None:
        if self._exited.is_set() or self._stdin.is_closing():
            await wait_for(self._exited, LAST_WORDS_SECONDS)
            raise SessionGone(self._ending())
        if self._stdin.get_write_buffer_size() > MAX_MESSAGE_BYTES:
            raise Failure("has stopped reading its input")
        self._stdin.write(body + b"\n")

    async def listen(self, headers: Headers) -> None:
        """Its output is always being read."""

    async def close(self) -> None:
        """Ask it to end by closing its input, then insist."""
        self._closed = True
        if process := self._process:
            self._stdin.close()
            for insist in (signal.SIGTERM, signal.SIGKILL):
                await wait_for(self._exited, GRACE_SECONDS)
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.get_pid(), insist)
            await self._exited.wait()
            process.close()
        if guard := self._guard:
            with suppress(ProcessLookupError):
                guard.kill()
            await guard.communicate(b"")

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd != 1:
            self._on_stderr(data)
            if len(data) > SLICE_BYTES and (pipe := self._pipe(fd)):
                pipe.pause_reading()
                asyncio.get_running_loop().call_later(SLICE_SECONDS, self._resume, fd)
        elif self._unread is not None:
            self._unread += data
        elif not self._closed:
            self._take(data)

    def _take(self, data: bytes) -> None:
        """Read lines until a slice of time has gone, or the session's results must wait."""
        start = 0
        while not (self._must_wait and self._must_wait()):
            self._must_wait = None
            if start == len(data):
                return
            if (end := data.find(b"\n", start)) < 0:
                self._keep(data[start:])
                return
            line, start = data[start:end], end + 1
            if self._line.tell():
                self._line.write(line)
                line, self._line = self._line.getvalue(), BytesIO()
            began = perf_counter()
            if self._read(line):
                continue
            self._spent += perf_counter() - began
            if self._spent > SLICE_SECONDS:
                break
        self._unread = data[start:]
        if pipe := self._pipe(1):
            pipe.pause_reading()
        rest, self._spent = rest_after(self._spent) or ROOM_SECONDS, 0
        asyncio.get_running_loop().call_later(rest, self._go_on)

    def _keep(self, unfinished: bytes) -> None:
        self._line = with_room(self._line)
        self._line.write(unfinished)
        if self._line.tell() > MAX_MESSAGE_BYTES:
            self._line = BytesIO()
            self._receiver.lose(Failure(f"sent a line of over {MAX_MESSAGE_BYTES >> 20} MiB"))

    def _go_on(self) -> None:
        data, self._unread = self._unread or b"", None
        if not self._closed:
            self._take(data)
        if self._unread is None:
            self._resume(1)

    def _pipe(self, fd: int) -> asyncio.ReadTransport | None:
        pipe = self._process and self._process.get_pipe_transport(fd)
        return cast(asyncio.ReadTransport, pipe) if pipe and not pipe.is_closing() else None

    def _resume(self, fd: int) -> None:
        if pipe := self._pipe(fd):
            pipe.resume_reading()

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd == 1:
            self._end_soon()

    def process_exited(self) -> None:
        self._exited.set()
        self._end_soon()

    def _end_soon(self) -> None:
        """Output, its end and the exit status arrive in any order."""
        asyncio.get_running_loop().call_later(LAST_WORDS_SECONDS, self._end)

    def _end(self) -> None:
        if self._unread is None:
            self._receiver.lose(Failure(self._ending()))
        else:
            self._end_soon()

    def _ending(self) -> str:
        status = self._process.get_returncode() if self._process else None
        if status is None:
            return "closed its input or output"
        return f"was ended by signal {-status}" if status < 0 else f"exited with status {status}"

    def _read(self, line: bytes) -> bool:
        """Whether it answered a request."""
        try:
            messages = decode_messages(line)
        except Failure as failure:
            if not (messages := self._after_stray_text(line)):
                self._read_garbage(line, failure)
        self._has_spoken |= bool(messages)
        if len(line) > LARGE_RESULT_BYTES:
            self._must_wait = self._receiver.weigh(messages, len(line))
        answered = False
        for message in messages:
            answered = self._receiver.receive(message)
        return answered

    def _after_stray_text(self, line: bytes) -> list[Message]:
        """A banner or a progress mark with no newline runs into the message that follows it."""
        found = _MESSAGE_START.search(line, endpos=MAX_STRAY_BYTES)
        if not found or not found.start() or b'"jsonrpc"' not in line:
            return []
        stray = line[: found.start()]
        # After a label, it is a log of some message, perhaps from another conversation.
        if self._has_spoken and _LABEL.search(stray[-40:]):
            return []
        try:
            messages = decode_messages(line[found.start() :])
        except Failure:
            return []
        self._on_stderr(b"(on stdout) %b\n" % stray)
        return [each for each in messages if not (each.method and each.id is not None)]

    def _read_garbage(self, line: bytes, failure: Failure) -> None:
        """Many servers print stray text, which is no fault. A broken answer fails its call."""
        if not _LOOKS_LIKE_ANSWER.match(line, endpos=200) or _HAS_METHOD.match(line, endpos=200):
            if line.strip():
                self._on_stderr(b"(on stdout) %b\n" % line)
        elif found := _REQUEST_ID.search(line[:40]) or _REQUEST_ID.search(line[-40:]):
            self._receiver.settle(int(found[1]), failure)
        else:
            self._receiver.lose(failure)
