"""The configuration as one document."""

import shlex
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace

from remit.admin.actions.confirmations import Proposal
from remit.admin.api.operations import Api, Input
from remit.admin.rights import Right
from remit.admin.site import Visit
from remit.catalog.identities import as_typed
from remit.catalog.programs.spec import Program
from remit.errors import NotFound
from remit.pdp.config.members import lacks_groups, needs_groups
from remit.pdp.config.model import (
    KINDS,
    Agent,
    Hierarchy,
    Item,
    Label,
    NestedGroup,
    Person,
    Pins,
    Policy,
    RelationSet,
    Settings,
    Toolset,
    Upstream,
    Webhook,
)
from remit.pdp.config.plans import Edit
from remit.pdp.config.problems import Invalid, Problem
from remit.pdp.config.secrets import masked
from remit.saving import save
from remit.store.config import Version, history

api = Api("Configuration")


class Document(Input, frozen=True, omit_defaults=True):
    people: list[Person] = []
    groups: list[NestedGroup] = []
    upstreams: list[Upstream] = []
    pins: list[Pins] = []
    toolsets: list[Toolset] = []
    agents: list[Agent] = []
    hierarchies: list[Hierarchy] = []
    labels: list[Label] = []
    relations: list[RelationSet] = []
    policies: list[Policy] = []
    candidates: list[Policy] = []
    programs: list[Program] = []
    webhooks: list[Webhook] = []
    settings: Settings | None = None

    def items(self) -> list[tuple[str, Item]]:
        listed = [(k, item) for k in KINDS if k != "settings" for item in getattr(self, k)]
        return [*listed, ("settings", self.settings)] if self.settings else listed


class ItemName(Input, frozen=True):
    kind: str
    key: Annotated[str, Meta(pattern=r"^[^\x00]*\Z")] = ""

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise ValueError(f"`kind` is one of {', '.join(KINDS)}")


class Application(Input, frozen=True):
    document: Document = Document()
    delete: list[ItemName] = []
    replace: bool = False
    dry_run: bool = False
    prune: bool = False


class Applied(Struct):
    edits: list[Edit]


@api.get("/config", Right.SEE_ALL)
async def export_config(visit: Visit) -> Document:
    """Get the whole configuration, with its secrets masked."""
    config = visit.config
    sections = {kind: list(getattr(config, kind).values()) for kind in KINDS if kind != "settings"}
    for kind in ("labels", "relations"):
        sections[kind] = [replace(one, prefix=as_typed(one.prefix)) for one in sections[kind]]
    stated = ("settings", "") in config.versions
    return Document(**sections, settings=config.settings if stated else None)


@api.get("/config/history", Right.SEE_ALL)
async def get_history(visit: Visit, query: ItemName) -> list[Version]:
    """List every saved version of an item, newest first, with its secrets masked."""
    return await history(visit.db, query.kind, query.key)


async def _save(visit: Visit, body: Application, *, dry_run: bool) -> list[Edit]:
    put, delete = body.document.items(), [(item.kind, item.key) for item in body.delete]
    for kind, key in delete:
        if (kind, key) not in visit.config.versions:
            raise NotFound(f"There is no {key!r} among the {kind}, so nothing was changed.")
    networked = visit.installation.networked
    if problems := [
        Problem("agents", agent.name, ("escalate_at",), needs_groups(agent))
        for _, agent in put
        if isinstance(agent, Agent) and agent.enabled and lacks_groups(agent, networked)
    ]:
        raise Invalid(problems)
    merge, prune = not body.replace, body.prune
    return await save(visit.db, visit.actor, put, delete, merge=merge, prune=prune, dry_run=dry_run)


def as_sent(upstream: Upstream) -> str:
    lines = [
        upstream.url or shlex.join(upstream.command),
        *(f"{name}={value}" for name, value in upstream.env.items()),
        *(f"{name}: {value}" for name, value in upstream.headers.items()),
    ]
    return "\n".join(lines)


async def _describe(visit: Visit, body: Application) -> Proposal | None:
    if body.dry_run:
        return None
    edits = await _save(visit, body, dry_run=True)
    # A mask could hide a harmful command or variable, so the person can look behind it.
    edited = {edit.key for edit in edits if edit.kind == "upstreams"}
    private = {
        upstream.name: as_sent(upstream)
        for upstream in body.document.upstreams
        if upstream.name in edited and masked(upstream) != upstream
    }
    addresses = {webhook.name: webhook.url for webhook in body.document.webhooks}
    private |= {
        f"webhook {edit.key}": addresses[edit.key]
        for edit in edits
        if edit.kind == "webhooks" and edit.key in addresses
    }
    return Proposal("change the configuration", edits=edits, private=private) if edits else None


@api.post("/config/apply", Right.CONFIGURE, _describe)
async def apply_config(visit: Visit, body: Application) -> Applied:
    """Merge a document into the configuration, all or nothing.

    Items and secrets that it does not mention stay, unless `prune` is set. With `replace`, a
    server that it mentions keeps only the rows, variables and headers that are stated.
    """
    # A token from disk gets here only with a request that was found to change nothing.
    dry_run = body.dry_run or not visit.visitor.may(Right.CONFIGURE)
    return Applied(await _save(visit, body, dry_run=dry_run))
