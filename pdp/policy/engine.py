"""What a policy language implements.

A language is a module with `compile_policy(policy, home) -> CompiledPolicy`, which raises
`PolicyError` for a policy that it cannot use. `home` is the folder that `~` stands for.
"""

from typing import Protocol

from pdp.policy.document import Document
from pdp.policy.request import Answer

# The literal pieces of a text pattern, with any run of characters between each two:
# ("", "/.ssh/", "") is Cedar's `*/.ssh/*`, and ("", ".pem") is "ends with .pem".
Pattern = tuple[str, ...]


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

    def evaluate(self, document: Document) -> Answer:
        """Name the rules that apply. A failure goes into `errors`. Any thread may call this."""
