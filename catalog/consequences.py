"""Why a call's tier is what it is, sorted by the kind of routine that could excuse each part."""

from collections.abc import Callable
from typing import NamedTuple

from msgspec import Struct

from remit.catalog.identities import ANY_FILE
from remit.catalog.routine import Consequence, Outgoing, Routine, is_local_service
from remit.catalog.tiers import ActionTier

# The evidence of code that Remit cannot read.
UNREAD = frozenset(
    {"runs_script", "outside_script", "fresh_script", "unknown_program", "unknown_usage"}
    | {"inline_code", "piped_code", "computed_command", "loads_code", "changes_programs"}
    | {"unparsed", "too_large", "runs_code"}
)
_OWN_CODE = frozenset({"inline_code", "piped_code", "computed_command", "fresh_script"})


class Raised(NamedTuple):
    """One step up in tier, not yet sorted.

    `code` is that of its evidence, or says where a program's tier came from: "described" is its
    own, "option" that of an option which says what it does, "matched" that of a `when`, "stated"
    that of any other option, "tenant" an administrator's, and "task" that of a task's name.
    An "address" is a URL, which is `about` as it was written.
    """

    tier: ActionTier
    code: str = ""
    about: str = ""


Sorter = Callable[[Raised], Routine | None]


def plain_kind(raised: Raised) -> Routine | None:
    """What can be said without knowing which program acts."""
    if raised.code in UNREAD:
        return "confined"
    if raised.about.startswith(ANY_FILE) and raised.code in ("writes", "deletes"):
        # Undo keeps working files, and nothing of git's own.
        is_history = raised.code == "deletes" and "/.git/" in f"{raised.about}/"
        return None if is_history and not raised.about.endswith(".lock") else "workspace"
    return "localhost" if raised.code == "sends" and is_local_service(raised.about) else None


class Consequences(Struct, eq=False):
    """Whatever nobody sorts is not routine."""

    raised: list[Raised] = []
    sorted: dict[Consequence, None] = {}
    outgoing: dict[Outgoing, None] = {}
    # How many parts need the sandbox and lie in no command of `confine_at`; how many need
    # what the sandbox withholds.
    unread: int = 0
    host_needs: int = 0
    confine_at: dict[int, None] = {}
    # Each git command with hooks that lies in no command of `confine_at` or `hooks_at`: its words,
    # if confining only its hooks would do, and whether it needs the person's credentials. If it
    # does not, it counts as unread.
    hooked: list[tuple[list[str], bool]] = []
    hooks_at: dict[int, None] = {}
    frees_hooks: bool = False
    has_unread: bool = False
    runs_elsewhere: bool = False
    installs: bool = False
    # It runs a script or inline code, which would share an install's way to the registry.
    has_script: bool = False
    builds: bool = False
    writes_git: bool = False
    # What the line has done so far: fetched from an address; read a file or a variable, which
    # a computed word could then hold; set a variable that turns a client elsewhere.
    downloads: bool = False
    holds_data: bool = False
    steered: bool = False

    def confine(self) -> None:
        self.unread += 1
        self.has_unread = True

    def settle(self, start: int, kind_of: Sorter = plain_kind, *, elsewhere: bool = False) -> None:
        """Sort what has been raised since there were `start` entries."""
        for raised in self.raised[start:]:
            kind = kind_of(raised)
            self.has_script |= raised.code in _OWN_CODE
            self.sorted[Consequence(raised.tier, kind)] = None
            runs_here = raised.code in UNREAD and raised.code != "unknown_usage" and not elsewhere
            if runs_here or kind in ("confined", "dependencies"):
                self.confine()
        del self.raised[start:]
