"""The process that stays outside a sandbox while anything runs in it."""

import _signal  # type: ignore[import-not-found]
import _thread
import os
import stat
import sys
import time

from remit.host.confinement import output
from remit.host.confinement.environment import confined_environment
from remit.host.confinement.guards import Guards, Holder, inherited
from remit.host.confinement.network import V4, WATCH_SECONDS, Bridge, Side, Socket
from remit.host.confinement.plan import CANNOT_RUN, Plan
from remit.host.confinement.running import Running, inheritable, silence

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from remit.host.confinement.proxy import Proxy

CWD_DESCRIPTOR = 9
# A path can vanish between being looked at and being mounted, and bubblewrap then gives up.
START_ATTEMPTS = 3
CRASHES = (_signal.SIGSEGV, _signal.SIGABRT, _signal.SIGBUS, _signal.SIGFPE, _signal.SIGILL)
NESTED = "If the client has a sandbox of its own, ask it to run this command outside that one."


def supervise(plan: Plan, guards: Guards, command: list[str], signals: int, status: int) -> None:
    """Ends the process. `signals` and `status` are pipes from and to the launcher."""
    supervisor = Supervisor(plan, guards, signals, status)
    try:
        supervisor.run(command)
    except Exception as error:
        supervisor.fail(str(error))
    finally:
        supervisor.clean_up()
        os._exit(0)


class Supervisor:
    def __init__(self, plan: Plan, guards: Guards, signals: int, status: int) -> None:
        self._plan, self._signals, self._status = plan, signals, status
        self._guards = guards
        self._placeholders, self._subfolders = guards.placeholders, guards.subfolders
        self._bridge: Bridge | None = None
        self._proxy: Proxy | None = None
        self._outputs: list[output.Stream] = []
        self._refusals: dict[str, str] = {}
        self._restored: list[str] = []
        self._lock, self._loading = _thread.allocate_lock(), _thread.allocate_lock()
        self._sandbox: Running | None = None
        self._cwd, self._announcement = 0, ""
        self._reported = self._over = self._killed = False

    def run(self, command: list[str]) -> None:
        plan = self._plan
        if self._guards.problem:
            raise OSError(self._guards.problem)
        streams = self._streams()
        if plan.cwd_link:
            self._cwd, entrance = os.pipe()
            streams[CWD_DESCRIPTOR] = inheritable(entrance)
            command[-1] = f"trap '{{ pwd >&{CWD_DESCRIPTOR}; }} 2>/dev/null' EXIT; {command[-1]}"
        sandbox, proxy_port = self._start(set(streams.values()))
        for descriptor in set(streams.values()):
            os.close(descriptor)
        environment, withheld = confined_environment(plan, proxy_port)
        try:
            sandbox.order(command, environment, streams, self._guards.limits_sockets)
        except BrokenPipeError:
            self._over = True
        for stream in self._outputs:
            stream.start()
        # Whichever thread it interrupts, the signal's number goes to the sandbox.
        os.set_blocking(sandbox.orders, False)
        _signal.set_wakeup_fd(sandbox.orders)
        _signal.signal(_signal.SIGTERM, lambda *_: None)
        _thread.start_new_thread(self._pass_signals, (sandbox,))
        if self._subfolders:
            _thread.start_new_thread(self._subfolders.watch, ())
        if not plan.open_network:
            _thread.start_new_thread(self._watch, ())
        if not (report := os.read(sandbox.reports, 32)):
            self.fail(sandbox.complaint() or ("" if self._killed else "it ended early"))
            return
        status, lingers = map(int, report.split())
        lingers = lingers and not plan.is_server
        if lingers:
            self._update()
        self._conclude(status, withheld, lingers=bool(lingers))
        if lingers:
            self._report(status)
            sandbox.wait()
        self.clean_up()
        self._report(status)

    def fail(self, why: str) -> None:
        if self._reported:
            return
        advice = "" if self._plan.is_server else f" {NESTED}"
        self.clean_up()
        if why:
            _tell(f"Remit's sandbox did not start, so nothing ran: {why}.{advice}\n")
        self._report(CANNOT_RUN if why else -_signal.SIGKILL)

    def _end(self) -> None:
        if self._sandbox:
            self._sandbox.kill()
            self._sandbox.wait()

    def clean_up(self) -> None:
        self._end()
        if drafts := self._guards.drafts:
            drafts.keep()
            drafts.remove()
        for stream in self._outputs:
            stream.drain()
        with self._lock:
            self._over = True
            if self._bridge:
                self._bridge.close()
            self._restore()
            if self._placeholders:
                self._placeholders.release()
            if os.path.exists(self._announcement):
                os.unlink(self._announcement)
        if self._subfolders:
            self._subfolders.disarm(last=True, with_notes=True)

    def _streams(self) -> dict[int, int]:
        """For each descriptor that the command gets, the one that takes it into the sandbox."""
        plan, streams = self._plan, {0: _input()}
        # Only a part of a line has redirections that a shell outside has made.
        for descriptor in inherited():
            if plan.line or plan.is_server or not stat.S_ISFIFO(os.fstat(descriptor).st_mode):
                os.close(descriptor)
            else:
                streams[descriptor] = descriptor
        streams = {wanted: inheritable(descriptor) for wanted, descriptor in streams.items()}
        merged = os.path.sameopenfile(1, 2) and not plan.is_server
        for descriptor in (2, 1):
            if merged and descriptor == 1:
                streams[1] = streams[2]
            elif plan.is_server or (descriptor == 1 and not plan.line):
                streams[descriptor] = inheritable(os.dup(descriptor))
            else:
                self._outputs.append(output.Stream(descriptor, plan))
                streams[descriptor] = inheritable(self._outputs[-1].entrance)
        silence(0, 1)
        return streams

    def _start(self, streams: set[int]) -> tuple[Running, int]:
        """Also gives the proxy's port."""
        plan, guards, outside, proxy_port = self._plan, self._guards, Side(Socket), 0
        if sys.platform != "linux":
            from remit.host.confinement import seatbelt

            proxy_port = self._open_proxy(outside) if guards.own_network else 0
            self._sandbox = _started(lambda: seatbelt.arguments(plan, proxy_port), plan)
            return self._sandbox, proxy_port
        services = outside.services() if guards.own_network else set()
        self._sandbox = sandbox = _joined(guards, plan, streams) or _started(guards.arguments, plan)
        if guards.own_network:
            bridge = Bridge(plan, sandbox.channel, outside)
            try:
                proxy_port = self._open_proxy(bridge.inside)
                bridge.private.add(proxy_port)
                bridge.mirror(services, set())
            except OSError as error:
                sandbox.kill()
                raise OSError(sandbox.complaint() or error) from None
            self._bridge = bridge
        return sandbox, proxy_port

    def _open_proxy(self, side: Side) -> int:
        return int(side.listen((V4, 0), self._serve_proxy).getsockname()[1])

    def _serve_proxy(self, client: Socket) -> None:
        with self._loading:
            from remit.host.confinement.proxy import Proxy

            self._proxy = self._proxy or Proxy(self._plan, self._refusals)
        self._proxy.serve(client)
        while self._plan.is_server and self._refusals:
            _tell(f"Remit: {self._refusals.popitem()[1]}\n")

    def _pass_signals(self, sandbox: Running) -> None:
        try:
            while numbers := os.read(self._signals, 16):
                os.write(sandbox.orders, numbers)
        except OSError:
            return
        if not self._reported:
            self._killed = True
            sandbox.kill()

    def _watch(self) -> None:
        while not self._over:
            time.sleep(WATCH_SECONDS)
            self._update()

    def _update(self) -> None:
        with self._lock:
            self._restore()
            try:
                if self._bridge and not self._over:
                    self._bridge.update()
                    self._announce()
            except OSError:
                return

    def _restore(self) -> None:
        if self._placeholders:
            self._restored += self._placeholders.restore()
            if self._subfolders:
                self._subfolders.also_watch(self._placeholders.lost())

    def _announce(self) -> None:
        holder, parent = self._guards.holder, self._sandbox and self._sandbox.joined
        if holder and holder.jobs and parent and not self._announcement:
            from remit.host.confinement.other_jobs import announce

            self._announcement = announce(holder.jobs, parent)

    def _conclude(self, status: int, withheld: list[str], *, lingers: bool) -> None:
        plan = self._plan
        for stream in self._outputs:
            stream.drain(last=not lingers)
        if plan.is_server:
            return
        if not lingers:
            self._end()
        with self._lock:
            self._restore()
            self._restored += self._placeholders.move_over() if self._placeholders else ()
        if self._guards.drafts:
            self._restored += self._guards.drafts.keep()
        if plan.cwd_link:
            _link_cwd(self._cwd, plan.cwd_link)
        if -status in CRASHES:
            # The client's shell would have said so.
            _tell(f"{_signal.strsignal(-status)}\n")
        tail = b"\n".join(stream.tail for stream in self._outputs)
        found = output.obstacles(plan, tail, withheld, failed=status != 0)
        kept = self._subfolders.disarm(last=not lingers) if self._subfolders else []
        self._restored += self._subfolders.mended if self._subfolders else ()
        undone = list(dict.fromkeys(self._restored))[: output.MAX_NAMED]
        found += [f"Its change to {path} was undone." for path in undone]
        if kept:
            names = ", ".join(kept[: output.MAX_NAMED])
            found.append(f"Settings and git hooks that appeared were set aside, as {names}.")
        _tell(output.notice(found, self._refusals) + f"{plan.remark}\n" * bool(plan.remark))
        if lingers and "$!" in plan.line:
            _tell(
                f"\nRemit: process ids differ in the sandbox. `kill {os.getpid()}` ends this job.\n"
            )

    def _report(self, status: int) -> None:
        if not self._reported:
            self._reported = True
            silence(2)
            try:
                os.write(self._status, b"%d" % status)
            except BrokenPipeError:
                return


def _joined(guards: Guards, plan: Plan, streams: set[int]) -> Running | None:
    """Worth a second try, as only a command that joins can signal other jobs or draft settings."""
    if not guards.holder:
        return None
    if (sandbox := Running()).join(guards.holder, streams):
        return sandbox
    guards.holder = Holder(guards, plan)
    return sandbox if (sandbox := Running()).join(guards.holder, streams) else None


def _started(arguments: "Callable[[], list[str]]", plan: Plan) -> Running:
    for _ in range(START_ATTEMPTS):
        if (sandbox := Running()).start(arguments(), plan.skipped_ids):
            return sandbox
    raise OSError(sandbox.failure)


def _input() -> int:
    """An open file could be opened anew for writing, through /proc. So a pipe takes its place."""
    if stat.S_IFMT(os.fstat(0).st_mode) not in (stat.S_IFREG, stat.S_IFDIR):
        return os.dup(0)
    source, (outlet, inlet) = os.dup(0), os.pipe()

    def feed() -> None:
        try:
            while data := os.read(source, output.CHUNK_BYTES):
                output.write_all(inlet, data)
        except OSError:
            pass
        os.close(inlet)

    _thread.start_new_thread(feed, ())
    return outlet


def _tell(text: str) -> None:
    try:
        output.write_all(2, text.encode(errors="replace"))
    except OSError:
        return


def _link_cwd(pipe: int, link: str) -> None:
    os.set_blocking(pipe, False)
    try:
        folder = os.read(pipe, 4097).removesuffix(b"\n")
    except BlockingIOError:
        folder = b""
    if (
        os.path.isabs(folder)
        and os.path.isdir(folder)
        and os.access(os.path.dirname(link), os.W_OK)
    ):
        os.symlink(folder, link + ".new")
        os.replace(link + ".new", link)
