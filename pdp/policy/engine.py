"""What a policy language implements.

A language is a module with `compile_policy(policy, home) -> CompiledPolicy`, which raises
`PolicyError` for a policy that it cannot use. `home` is the folder that `~` stands for.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple, Protocol

from remit.pdp.policy.document import Document
from remit.pdp.policy.request import Answer

# The literal pieces of a text pattern, with any run of characters between each two:
# ("", "/.ssh/", "") is Cedar's `*/.ssh/*`, and ("", ".pem") is "ends with .pem".
Pattern = tuple[str, ...]

# The parts of the request that hold a name, and of what.
NAME_FIELDS = {
    ("principal", "id"): "person",
    ("principal", "groups"): "group",
    ("action", "id"): "tool",
    ("action", "tool"): "bare tool",
    ("action", "upstream"): "server",
    ("context", "agent", "name"): "agent",
    ("context", "session", "tools_used"): "tool",
}


class Reference(NamedTuple):
    # What it should be the name of. With "idle", `name` says what can have no effect.
    kind: str
    name: str
    line: int
    # False if a call can only gain by matching it.
    restricts: bool = True


class CompiledPolicy(Protocol):
    @property
    def identities(self) -> frozenset[str]:
        """The canonical identities that it names. A call that reaches one is judged on it."""

    @property
    def patterns(self) -> frozenset[Pattern]:
        """The text patterns that it matches against the resource's id."""

    @property
    def reads_session(self) -> bool:
        """False only if it certainly never looks at `context.session`."""

    @property
    def rules(self) -> Mapping[str, tuple[str, int]]:
        """The effect and the line of each rule, by the name that answers give it."""

    def references(self) -> Iterable[Reference]:
        """The names that it compares the request with."""

    def reads(self, document: Document | None) -> frozenset[tuple[str, ...]]:
        """The parts that it may read of a document with this one's person, action and resource."""

    def answers(self, documents: Iterable[Document]) -> list[Answer]:
        """Name the rules that apply to each resource of one call.

        A failure goes into `errors`. Any thread may call this.
        """
