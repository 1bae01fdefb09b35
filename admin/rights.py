"""What each role may do, and who is asking."""

from enum import Enum
from typing import Literal

from msgspec import Struct

from remit.admin.panel import Panel, panel_of
from remit.pdp.approvals.model import Approval
from remit.pdp.config.model import Config, Person, Role
from remit.store.api_keys import ApiKey, Scope


class Right(Enum):
    """Every route names one. The value finishes the sentence "Your role does not let you …"."""

    PUBLIC = "sign in"
    SEE_OWN = "see your own sessions, approvals and activity"
    ACT = "start or stop sessions, or settle approvals"
    SEE_ALL = "see the configuration or other people's activity"
    CONFIGURE = "change the configuration"


ROLE_RIGHTS: dict[Role, frozenset[Right]] = {
    "admin": frozenset(Right),
    "auditor": frozenset({Right.SEE_OWN, Right.SEE_ALL}),
    "member": frozenset({Right.SEE_OWN, Right.ACT}),
}
# What an API key's owner must have, to give it each scope.
SCOPE_RIGHTS: dict[Scope, Right] = {
    "read": Right.SEE_OWN,
    "stop": Right.ACT,
    "sessions": Right.ACT,
    "configure": Right.CONFIGURE,
}
# What an API key needs for an operation. None if no key can do it.
NeededScope = Scope | Literal["any"] | None
CHANGING = frozenset({Right.ACT, Right.CONFIGURE})

Credential = Literal["none", "browser", "admin token", "read token", "api key", "login"]


class Unauthenticated(Exception):
    pass


class Forbidden(Exception):
    pass


class Visitor(Struct, frozen=True):
    person: Person
    credential: Credential
    key: ApiKey | None = None

    def may(self, right: Right) -> bool:
        if self.on_disk and right in CHANGING:
            return False
        return right is Right.PUBLIC or any(right in ROLE_RIGHTS[r] for r in self.person.roles)

    def require(self, right: Right) -> None:
        if self.may(right):
            return
        if self.credential == "none":
            raise Unauthenticated("Sign in, or send a bearer token for the admin API.")
        raise Forbidden(f"Your role does not let you {right.value}.")

    def require_scope(self, scope: NeededScope) -> None:
        if self.key and scope not in ("any", *self.key.scopes):
            lack = f"This key lacks the scope `{scope}`." if scope else "No API key can do this."
            raise Forbidden(lack)

    @property
    def on_disk(self) -> bool:
        """Whether the credential is one that Remit stores where an agent might find it."""
        return self.credential in ("read token", "login")

    @property
    def proven(self) -> bool:
        """Whether the credential is one that an agent on this machine cannot have come by."""
        return self.credential in ("browser", "admin token")

    @property
    def confined_to(self) -> str | None:
        """The one person whose sessions, approvals and activity are visible, or None for all."""
        return None if self.may(Right.SEE_ALL) else self.person.id

    def sees(self, person: str) -> bool:
        return self.confined_to in (None, person)

    def may_stop(self, person: str) -> bool:
        """Whether the visitor may take away what this person's agents hold or ask for."""
        return self.may(Right.CONFIGURE) or self.may_grant(person)

    def panel(self, approval: Approval, config: Config) -> Panel:
        return panel_of(approval, self.person, self.may(Right.ACT), config)

    def may_grant(self, person: str) -> bool:
        return self.may(Right.ACT) and person == self.person.id


NOBODY = Visitor(Person("", roles=()), "none")
READER = Visitor(Person("", roles=("auditor",)), "read token")
