"""What the classifiers have found so far. Findings only ever add up."""

from msgspec import Struct, field

from remit.catalog.analysis import Access, Analysis, DiskQuery, Effect, Evidence, Resource
from remit.catalog.consequences import Consequences, Raised
from remit.catalog.identities import Unidentifiable, mail_identities, path_resource, url_resource
from remit.catalog.identities.urls import repository_at
from remit.catalog.pacing import pace
from remit.catalog.tiers import ActionTier

MAX_RESOURCES = 1000
MAX_EVIDENCE = 50

# The effect of a tier, when nothing more is known. Indexed by rank.
TIER_EFFECTS: tuple[Effect | None, ...] = (None, "reads", "writes", "sends", "destroys")
# The least tier, the effect and the evidence code of each way to touch a resource.
_ACCESSES: dict[Access, tuple[ActionTier, Effect | None, str]] = {
    "use": (ActionTier.REASONING, None, "uses"),
    "list": (ActionTier.READ_ONLY, "reads", "lists"),
    "read": (ActionTier.READ_ONLY, "reads", "reads"),
    "write": (ActionTier.INTERNAL_MODIFY, "writes", "writes"),
    "send": (ActionTier.EXTERNAL_COMMS, "sends", "sends"),
    "delete": (ActionTier.DESTRUCTIVE, "destroys", "deletes"),
}

_ROOT = Resource("machine:root")


class Findings(Struct, eq=False):
    """`source` is always the catalog's own name for what acts, never text from the arguments."""

    tier: ActionTier = ActionTier.REASONING
    effects: set[Effect] = set()
    # Dictionaries serve as sets that keep their order.
    resources: dict[Resource, None] = {}
    evidence: dict[Evidence, int] = {}  # to the rank of the tier that it shows
    faults: dict[Evidence, None] = {}
    programs: dict[str, None] = {}
    questions: dict[DiskQuery, None] = {}
    carries_data: bool = False
    queries: list[str] = []
    untrusted_output: bool = False
    # For a change that cannot be undone although its tier usually can.
    irreversible: bool = False
    consequences: Consequences = field(default_factory=Consequences)

    def raise_to(
        self, tier: ActionTier, effect: Effect | None = None, code: str = "", about: str = ""
    ) -> None:
        """Raise the tier and add an effect, by default the tier's own."""
        if tier.rank > 1:
            self.consequences.raised.append(Raised(tier, code, about))
        if tier.rank > self.tier.rank:
            self.tier = tier
        if effect := effect or TIER_EFFECTS[tier.rank]:
            self.effects.add(effect)

    def note(
        self,
        tier: ActionTier,
        code: str,
        source: str = "",
        resource: str = "",
        effect: Effect | None = None,
    ) -> None:
        """Raise the tier, with the evidence for it. `catalog.words` has a sentence per code."""
        self.raise_to(tier, effect, code, resource)
        self.evidence[Evidence(code, source, resource)] = tier.rank

    def opaque(self, code: str, source: str = "") -> None:
        """The effect cannot be read from the text."""
        self.note(ActionTier.DESTRUCTIVE, code, source, effect="opaque")

    def fault(self, code: str, source: str = "") -> None:
        """The call cannot be judged, and so is denied."""
        self.faults[Evidence(code, source)] = None

    def ran(self, program: str) -> None:
        self.programs[program] = None

    def mention(self, resource: Resource) -> None:
        """Add a resource without touching the tier or the evidence."""
        self.resources[resource] = None

    def touch(self, resource: Resource, source: str = "") -> None:
        """Add a resource with the tier, effect and evidence that its access implies."""
        self.resources[resource] = None
        if len(self.resources) > 4:
            pace()
        tier, effect, code = _ACCESSES[resource.access]
        self.note(tier, code, source, resource.id, effect)

    def path(
        self,
        text: str,
        access: Access,
        source: str,
        cwd: str | None,
        home: str | None,
        *,
        subtree: bool = False,
    ) -> None:
        """Touch a literal path, or record why it has no identity."""
        try:
            self.touch(path_resource(text, cwd, home, access, subtree=subtree), source)
        except Unidentifiable as error:
            self.fault(error.code, source)

    def url(
        self, text: str, source: str, *, file_access: Access = "read", written: str = ""
    ) -> None:
        """Contact a URL, or record why it has no identity. Without a scheme it is http."""
        try:
            resource = url_resource(text, file_access)
        except Unidentifiable as error:
            self.raise_to(ActionTier.EXTERNAL_COMMS)
            self.fault(error.code, source)
            return
        self.touch(resource, source)
        if resource.access == "send":
            self.raise_to(ActionTier.EXTERNAL_COMMS, None, "address", written or text)
            self.untrusted_output = True
            self.carries_data |= "@" in text
            if "github" in resource.id and (repository := repository_at(resource.id)):
                self.mention(Resource(repository, "read"))
            if "?" in text:
                self.queries.append(text.partition("?")[2].partition("#")[0])

    def mail(self, text: str, source: str) -> None:
        """Send to each address in a list of recipients."""
        self.raise_to(ActionTier.EXTERNAL_COMMS)
        self.carries_data = True
        try:
            for identity in mail_identities(text):
                self.touch(Resource(identity, "send"), source)
        except Unidentifiable as error:
            self.fault(error.code, source)

    def analysis(self, reversible: bool | None = None) -> Analysis:
        """Freeze the findings, with the weightiest evidence first."""
        resources = tuple(self.resources)
        if len(resources) > MAX_RESOURCES:
            self.fault("too_many_resources")
            resources = resources[:MAX_RESOURCES]
        if reversible is None:
            reversible = self.tier.rank < ActionTier.EXTERNAL_COMMS.rank
        evidence = tuple(self.evidence)
        if len(evidence) > 1:
            weightiest = sorted(evidence, key=self.evidence.__getitem__, reverse=True)
            evidence = tuple(weightiest[:MAX_EVIDENCE])
        found = self.consequences
        if found.raised:
            found.settle(0)
        is_mixed = found.has_unread and found.host_needs > 0
        # Below this tier nobody is asked, so the whole line is confined, whatever then fails.
        is_asked = is_mixed and (self.tier.rank > 2 or _ROOT in self.resources)
        is_one = bool(found.unread or found.hooked)
        parts = () if is_one else tuple(sorted(found.confine_at | found.hooks_at))
        return Analysis(
            self.tier,
            frozenset(self.effects),
            resources,
            reversible and not self.irreversible,
            self.untrusted_output,
            evidence,
            tuple(self.programs),
            self.carries_data or bool(self.queries),
            tuple(self.faults),
            () if self.carries_data else tuple(self.queries),
            tuple(self.questions),
            needs_confinement=found.has_unread,
            confine_at=parts if is_mixed else (),
            needs_host=is_asked and is_one,
            parts_at=parts,
            hooks_at=tuple(at for at in parts if at not in found.confine_at),
            frees_hooks=found.frees_hooks,
            runs_elsewhere=found.runs_elsewhere,
            installs=found.installs and not found.has_script,
            builds=found.builds,
            writes_git=found.writes_git,
            consequences=tuple(found.sorted),
            outgoing=tuple(found.outgoing),
        )
