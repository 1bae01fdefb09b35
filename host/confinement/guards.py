"""What must be in place before a sandbox is made. It loads little, so that bubblewrap starts soon.

The supervisor is forked and loaded while bubblewrap works.
"""

import _socket
import os
import sys

from remit.host.confinement import bubblewrap, landlock
from remit.host.confinement.placeholders import Placeholders
from remit.host.confinement.plan import LAUNCHER, Plan
from remit.host.confinement.subfolders import Subfolders

TYPE_CHECKING = False
if TYPE_CHECKING:
    from remit.host.confinement.git_drafts import GitDrafts

# Waiting for a child, a shell also reaps orphans. It ends when its input does.
HOLDER = ("/bin/sh", "-c", "trap '' PIPE; until (echo; read _; exit 0); do :; done")
HOLDER_PROCESSES = 2


class Guards:
    def __init__(self, plan: Plan) -> None:
        """Never raises. If there is a `problem`, what has been set up must still be taken down."""
        self._plan, self.problem = plan, ""
        self.subfolders: Subfolders | None = None
        self.placeholders: Placeholders | None = None
        self.drafts: GitDrafts | None = None
        self.holder: Holder | None = None
        try:
            self.own_network = not plan.open_network and _has_network()
            self.limits_sockets = not plan.open_network and landlock.can_limit_unix_sockets()
            if plan.watched:
                self.subfolders = Subfolders(plan)
            if sys.platform == "linux":
                self.placeholders = Placeholders(plan)
                if plan.git_indexes:
                    from remit.host.confinement.git_index import pass_over_hidden

                    pass_over_hidden(plan)
                if self.own_network and not plan.is_server:
                    self.drafts = _drafts(plan) if plan.git_configs else None
                    self.holder = Holder(self, plan)
        except Exception as error:
            self.problem = str(error) or repr(error)

    def arguments(self, covers: dict[str, str] | None = None) -> list[str]:
        return bubblewrap.arguments(
            self._plan,
            own_network=self.own_network,
            cover_sockets=not (self._plan.open_network or self.limits_sockets),
            staging=self.placeholders.staging if self.placeholders else "",
            covers=covers,
        )


class Holder:
    """A sandbox in which a shell only waits, for a command to join it."""

    def __init__(self, guards: Guards, plan: Plan) -> None:
        actions: list[tuple[object, ...]] = [(os.POSIX_SPAWN_CLOSE, each) for each in inherited()]
        self.covers: dict[str, str] = {}
        self.links = guards.drafts.links if guards.drafts else {}
        self.jobs = plan.cache and f"{plan.cache}.jobs"
        program, *words = guards.arguments(self.covers)
        (self.info, informer), (self.ready, announcer) = os.pipe(), os.pipe()
        holding, self.lifeline = os.pipe()
        os.set_inheritable(informer, True)
        actions += [(os.POSIX_SPAWN_DUP2, holding, 0), (os.POSIX_SPAWN_DUP2, announcer, 1)]
        # If it fails, the other way in is tried, and that tells the cause.
        actions.append((os.POSIX_SPAWN_OPEN, 2, os.devnull, os.O_WRONLY, 0))
        words = [program, "--new-session", "--info-fd", str(informer), *words, *HOLDER]
        # The shell ignores these. By them `host.jobs` knows the jobs that it has adopted.
        words += [LAUNCHER[-1], f"{plan.state}/"]
        self.process = os.posix_spawn(program, words, {}, file_actions=actions, setpgroup=0)
        for descriptor in (informer, announcer, holding):
            os.close(descriptor)


def inherited() -> list[int]:
    """Python marks all that it opens itself as not inheritable."""
    numbers = (int(name) for name in os.listdir("/dev/fd"))
    return [number for number in numbers if number > 2 and _is_inheritable(number)]


def _is_inheritable(descriptor: int) -> bool:
    """One was the listing's own, and a thread may have closed another."""
    try:
        return os.get_inheritable(descriptor)
    except OSError:
        return False


def close_all_but(*kept: int) -> None:
    for descriptor in {*map(int, os.listdir("/dev/fd"))} - {*kept}:
        # One of them was the listing's own, and this does not mind.
        os.closerange(descriptor, descriptor + 1)


def _drafts(plan: Plan) -> "GitDrafts | None":
    """Inside a client's own sandbox there may be nowhere to put them."""
    from remit.host.confinement.git_drafts import GitDrafts

    try:
        return GitDrafts(plan)
    except OSError:
        plan.git_configs = ()
        return None


def _has_network() -> bool:
    """A client's own sandbox may forbid sockets. Then no network can be made, or is needed."""
    try:
        _socket.socket().close()
    except PermissionError:
        return False
    return True
