"""A tenant's configuration, in the form that files, the API and the database share."""

from datetime import datetime
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from remit.catalog.masking.personal import PersonalData
from remit.catalog.programs.spec import Program
from remit.catalog.routine import Routine
from remit.catalog.rows import Row
from remit.catalog.tiers import ActionTier, TrustTier

# No double underscore and none at the end, so `<upstream>__<tool>` splits one way only.
UpstreamName = Annotated[str, Meta(pattern=r"^[A-Za-z0-9]+([_-][A-Za-z0-9]+)*\Z", max_length=40)]
Name = Annotated[str, Meta(pattern=r"^\w([\w .@+-]*\w)?\Z", max_length=100)]
PersonId = Annotated[str, Meta(pattern=r"^[^\s\x00-\x1f\x7f]+\Z", max_length=320)]
Word = Annotated[str, Meta(pattern=r"^[A-Za-z][A-Za-z0-9_-]*\Z", max_length=64)]
# A person's id, or a group's name after `group:`.
Subject = Annotated[
    str, Meta(pattern=r"^(group:[^\x00-\x1f\x7f]+|[^\s\x00-\x1f\x7f]+)\Z", max_length=320)
]
# A tool's full name, or a prefix of names followed by `*`.
ToolPattern = Annotated[str, Meta(pattern=r"^([^*\s]+\*?|\*)\Z", max_length=300)]
# A name or an address, perhaps after `*.` and before a port.
HostPattern = Annotated[str, Meta(pattern=r"^((\*\.)?[\w.-]+|\[[\da-fA-F:]+\])(:\d{1,5})?\Z")]
Group = Annotated[str, Meta(pattern=r"^[^\s\x00]([^\x00\n]*[^\s\x00])?\Z", max_length=500)]
Text = Annotated[str, Meta(min_length=1, max_length=2000)]
Count = Annotated[int, Meta(ge=0, le=2**53)]
Amount = Annotated[float, Meta(ge=0, le=2**53)]
HoldSeconds = Annotated[float, Meta(ge=0, le=3600)]
Seconds = Annotated[float, Meta(gt=0, le=86_400)]
Role = Literal["admin", "auditor", "member"]
Language = Literal["cedar", "json", "rego", "xacml"]
WebhookEvent = Literal["approval", "alert", "checkpoint"]
Threshold = Literal[
    "REASONING", "READ_ONLY", "INTERNAL_MODIFY", "EXTERNAL_COMMS", "DESTRUCTIVE", "never"
]

MAX_DISTINCT_RESOURCES = 10_000
GROUP_PREFIX = "group:"
DEFAULT_TRUST_TABLE = {
    ActionTier.REASONING: TrustTier.UNVERIFIED,
    ActionTier.READ_ONLY: TrustTier.UNVERIFIED,
    ActionTier.INTERNAL_MODIFY: TrustTier.REGISTERED,
    ActionTier.EXTERNAL_COMMS: TrustTier.CERTIFIED,
    ActionTier.DESTRUCTIVE: TrustTier.PLATFORM_TRUSTED,
}


class Model(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    pass


class Budget(Model, frozen=True):
    """Limits on use. A dimension left out is unlimited, unless it has a default."""

    calls: Count | None = None
    calls_per_tier: dict[ActionTier, Count] = {}
    calls_per_tool: dict[ToolPattern, Count] = {}
    calls_per_minute: Count | None = None
    resources: Annotated[int, Meta(ge=0, le=MAX_DISTINCT_RESOURCES)] | None = None
    bytes_read: Count | None = None
    active_seconds: Amount | None = None
    spend: Amount | None = None
    repeats: Count | None = None


class Approvers(Model, frozen=True):
    """So many different people, of these groups or named here, must approve a held call."""

    groups: tuple[Group, ...] = ()
    people: tuple[PersonId, ...] = ()
    # Whether the person whom the agent acts for counts, if they are one of those.
    self: bool = False
    count: Annotated[int, Meta(ge=1, le=10)] = 1

    def __post_init__(self) -> None:
        if not self.groups and self.count > (len({*self.people}) or self.self):
            raise ValueError("too few could approve: name the approvers' `groups` or `people`")

    @property
    def is_own(self) -> bool:
        """Whether this is just the person whom the agent acts for."""
        return not (self.groups or self.people)

    @property
    def names(self) -> tuple[str, ...]:
        return (*(GROUP_PREFIX + group for group in self.groups), *self.people)

    def __str__(self) -> str:
        if self.is_own:
            return "the person whom the agent acts for"
        if self.count == 1:
            return " or ".join((*(f"a member of {group}" for group in self.groups), *self.people))
        return f"{self.count} people out of {', '.join((*self.groups, *self.people))}"


class Workload(Model, frozen=True):
    """The tokens that a CI system or a cluster gives to one job."""

    issuer: Text
    subject: Text
    # Further claims that a token must have, with exactly these values.
    claims: dict[str, str | int | bool] = {}


class Service(Model, frozen=True):
    """What makes a principal a program with no person behind it."""

    # A person's id, or `group:` and a group's name.
    sponsor: Text
    agent: Name
    # Left out, they are its sponsor.
    approvers: Approvers | None = None
    # In PEM, for assertions that it signs itself.
    public_keys: tuple[str, ...] = ()
    workloads: tuple[Workload, ...] = ()


class Person(Model, frozen=True):
    id: PersonId
    name: str = ""
    roles: tuple[Role, ...] = ("member",)
    groups: tuple[str, ...] = ()
    enabled: bool = True
    daily: Budget | None = None
    service: Service | None = None
    attributes: dict[Word, Annotated[str, Meta(max_length=1000)]] = {}


class Relation(Model, frozen=True):
    prefix: str
    relation: Word
    subject: Subject


class RelationSet(Model, frozen=True):
    """The subjects that hold each relation to a prefix."""

    prefix: str
    holders: dict[Word, tuple[Subject, ...]]


class NestedGroup(Model, frozen=True):
    """Whoever is in one of the included groups is in this one too."""

    name: Group
    includes: tuple[Group, ...]


class UpstreamOAuth(Model, frozen=True):
    account: Literal["shared", "person"] = "person"
    client_id: str = ""
    client_secret: str = ""
    scopes: tuple[str, ...] = ()


class Confine(Model, frozen=True):
    """All that a server may change, and all that it may reach."""

    folders: tuple[Annotated[str, Meta(pattern=r"^[^\x00]+\Z")], ...] = ()
    hosts: tuple[HostPattern, ...] = ()


class Upstream(Model, frozen=True):
    """A source of tools. With neither `url` nor `command`, its caller runs them and only asks."""

    name: UpstreamName
    url: str = ""
    command: tuple[str, ...] = ()
    env: dict[str, str] = {}
    headers: dict[str, str] = {}
    oauth: UpstreamOAuth | None = None
    cwd: str = ""
    home: str = ""
    dialect: str = ""
    profile: str = ""
    tools: dict[str, Row] = {}
    # The only tools that are served, and those that never are.
    include_tools: tuple[str, ...] | None = None
    exclude_tools: tuple[str, ...] = ()
    # Skips detection of the protocol version.
    protocol: str = ""
    shared: bool = False
    timeout: Seconds = 300
    concurrency: Annotated[int, Meta(ge=1, le=10_000)] = 128
    mask_credentials: bool = True
    mask_personal: tuple[PersonalData, ...] = ()
    # Regular expressions, by the name that records give them.
    mask_patterns: dict[Name, str] = {}
    # True keeps a `command` from Remit, and narrows it where its profile knows how.
    confine: bool | Confine = True

    def serves(self, tool: str) -> bool:
        included = self.include_tools is None or tool in self.include_tools
        return included and tool not in self.exclude_tools

    @property
    def per_person(self) -> bool:
        return self.oauth is not None and self.oauth.account == "person"


class Pins(Model, frozen=True):
    """The definitions of an upstream's tools and prompts as they were when accepted."""

    upstream: UpstreamName
    tools: dict[str, dict[str, Any]] = {}
    # None until they are first seen.
    prompts: dict[str, dict[str, Any]] | None = None
    instructions: str | None = None
    # No tool has been accepted yet, so a profile may still accept those that it knows.
    awaits_tools: bool = False
    # The tools that someone left out or withdrew, each with the row that it had then.
    declined: dict[str, Row] = {}


class Agent(Model, frozen=True):
    name: Name
    caps: dict[str, str] | Literal["none"]
    trust: TrustTier = TrustTier.UNVERIFIED
    enabled: bool = True
    tools: tuple[ToolPattern, ...] = ()
    escalate_at: Threshold = "EXTERNAL_COMMS"
    budget: Budget = Budget()
    daily: Budget | None = None
    max_session_hours: Annotated[float, Meta(gt=0, le=24 * 366)] = 24 * 30
    allow_bearer: bool = False
    hold_seconds: HoldSeconds | None = None
    outage_cache_minutes: Annotated[int, Meta(ge=0, le=15)] = 0
    routine: tuple[Routine, ...] = ()
    # Only their members may use it. Left out, anyone may.
    groups: tuple[Group, ...] = ()
    # Left out, the person whom it acts for approves.
    approvers: Approvers | None = None


class Toolset(Model, frozen=True):
    """Tools from any upstreams, served at `/mcp/<name>`."""

    name: UpstreamName
    tools: Annotated[tuple[ToolPattern, ...], Meta(min_length=1, max_length=5000)]


class Hierarchy(Model, frozen=True):
    name: Name
    levels: Annotated[tuple[Name, ...], Meta(min_length=1)]


class Label(Model, frozen=True):
    prefix: str
    hierarchy: str
    level: str


class Policy(Model, frozen=True):
    """Written in exactly one of the four languages."""

    name: Name
    description: str = ""
    cedar: str = ""
    json: str = ""
    rego: str = ""
    xacml: str = ""
    enabled: bool = True
    expires: Annotated[datetime, Meta(tz=True)] | None = None

    def __post_init__(self) -> None:
        if sum(map(bool, (self.cedar, self.json, self.rego, self.xacml))) != 1:
            raise ValueError("a policy needs exactly one of `cedar`, `json`, `rego` and `xacml`")

    @property
    def language(self) -> Language:
        return "cedar" if self.cedar else "json" if self.json else "rego" if self.rego else "xacml"

    @property
    def source(self) -> str:
        return self.cedar or self.json or self.rego or self.xacml


class Settings(Model, frozen=True):
    # The least trust that may attempt each tier. A tier left out needs PLATFORM_TRUSTED.
    trust_table: dict[ActionTier, TrustTier] = field(default_factory=DEFAULT_TRUST_TABLE.copy)
    floor: ActionTier = ActionTier.EXTERNAL_COMMS
    max_depth: Annotated[int, Meta(ge=1, le=32)] = 5
    hold_seconds: HoldSeconds = 45
    approval_seconds: Seconds = 900
    # How long a masked copy of each call's arguments is kept. With 0, none is made.
    keep_arguments_days: Annotated[int, Meta(ge=0, le=3650)] = 0


class Webhook(Model, frozen=True):
    name: Name
    url: str
    # Signs each message. Slack checks no signature, so its format may go without.
    secret: str = ""
    format: Literal["json", "slack"] = "json"
    events: Annotated[tuple[WebhookEvent, ...], Meta(min_length=1)] = ("approval", "alert")
    # Of approvals, only those that are asked of these groups. Left out, all.
    groups: tuple[Group, ...] = ()


Item = (
    Webhook
    | Person
    | NestedGroup
    | Upstream
    | Pins
    | Toolset
    | Agent
    | Hierarchy
    | Label
    | RelationSet
    | Policy
    | Program
    | Settings
)

# Each kind of item: its section in a configuration file, and the field that names it.
KINDS: dict[str, tuple[type[Item], str]] = {
    "people": (Person, "id"),
    "groups": (NestedGroup, "name"),
    "upstreams": (Upstream, "name"),
    "pins": (Pins, "upstream"),
    "toolsets": (Toolset, "name"),
    "agents": (Agent, "name"),
    "hierarchies": (Hierarchy, "name"),
    "labels": (Label, "prefix"),
    "relations": (RelationSet, "prefix"),
    "policies": (Policy, "name"),
    "candidates": (Policy, "name"),
    "programs": (Program, "name"),
    "webhooks": (Webhook, "name"),
    "settings": (Settings, ""),
}


class Config(Struct, frozen=True):
    epoch: int = 0
    people: dict[str, Person] = {}
    groups: dict[str, NestedGroup] = {}
    upstreams: dict[str, Upstream] = {}
    pins: dict[str, Pins] = {}
    toolsets: dict[str, Toolset] = {}
    agents: dict[str, Agent] = {}
    hierarchies: dict[str, Hierarchy] = {}
    labels: dict[str, Label] = {}
    relations: dict[str, RelationSet] = {}
    policies: dict[str, Policy] = {}
    # Policies on trial: each is judged in place of the live one of its name, and enforces nothing.
    candidates: dict[str, Policy] = {}
    programs: dict[str, Program] = {}
    webhooks: dict[str, Webhook] = {}
    settings: Settings = Settings()
    # How many times each item has been saved, by kind and key.
    versions: dict[tuple[str, str], int] = {}
    # How many of the epochs changed more than the stored relations.
    revision: int = 0
    # For each group, those that it is nested in, however deeply.
    enclosing: dict[str, tuple[str, ...]] = {}

    def groups_of(self, person: str) -> tuple[str, ...]:
        """The groups that they are listed in, and those that include these."""
        own = found.groups if (found := self.people.get(person)) else ()
        if not self.enclosing:
            return own
        return tuple(dict.fromkeys((*own, *(g for o in own for g in self.enclosing.get(o, ())))))


def key_of(kind: str, item: Item) -> str:
    name = KINDS[kind][1]
    return str(getattr(item, name)) if name else ""
