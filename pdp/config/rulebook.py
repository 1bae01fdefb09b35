"""The configuration at one epoch, compiled for deciding. It never changes once built."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from copy import copy
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from msgspec.structs import replace

from remit.catalog.identities import Unidentifiable, absolute_path
from remit.catalog.profiles import base_folder, has_fresh_shell, served_folders
from remit.catalog.resolve import effective_rows
from remit.catalog.rows import UNDESCRIBED, Row
from remit.catalog.setting import Setting
from remit.catalog.tiers import ActionTier
from remit.catalog.tunnels import TUNNEL_ROWS
from remit.catalog.workspace import TEMPORARY_FOLDERS, Workspace
from remit.pdp.checks.protection import Installation, Protection
from remit.pdp.checks.targets import Judged, Links, Targets
from remit.pdp.config.labels import Labels
from remit.pdp.config.masking import masker_for, stored_secrets
from remit.pdp.config.members import lacks_groups, unsponsored
from remit.pdp.config.model import KINDS, Config, Person, Upstream
from remit.pdp.policy.policy_set import PolicySet
from remit.pdp.relations import Holdings, Relations, subjects_of
from remit.pdp.session.budgets import DEFAULT_BUDGET, overlaid

READ_RESOURCE = "resources/read"
GET_PROMPT = "prompts/get"
PROTOCOL_ROWS = {
    READ_RESOURCE: Row(tier=ActionTier.READ_ONLY, arguments={"uri": "uri"}),
    GET_PROMPT: Row(tier=ActionTier.READ_ONLY),
}
CODING_CLIENTS = ("claude-code", "codex", "cursor", "gemini")
# Its calls always wait.
NEW_TOOL = Row(tier=ActionTier.DESTRUCTIVE, arguments={UNDESCRIBED: "text"}, untrusted_output=True)

_LOOPBACK = re.compile(r"(.*\.)?localhost|127\.[\d.]+|0\.0\.0\.0|::1")
_RUNS_ELSEWHERE = re.compile(r"(?:^|/)(?:docker|podman|nerdctl|container|kubectl|ssh|\w{0,2}sh)$")
# A path whose last name has no suffix, or an option that takes one.
_FOLDER = re.compile(
    r"(?:^|[\s=,])[/~.$](?!.*\w\.\w{1,5}$)|^-.*(?:dir|root|vault|cwd|path|workspace|folder)"
)


def action_name(upstream: str, tool: str) -> str:
    return f"{upstream}__{tool}"


def is_local(upstream: Upstream) -> bool:
    """Whether its files are this machine's, as far as its address tells."""
    return not upstream.url or bool(_LOOPBACK.fullmatch(urlsplit(upstream.url).hostname or ""))


def _stays_put(upstream: Upstream) -> bool:
    """Whether nothing suggests that its relative paths start elsewhere than its process does."""
    given = (value for name, value in upstream.env.items() if name not in ("HOME", "PATH"))
    return (
        bool(upstream.command)
        and not upstream.cwd
        and served_folders(upstream.profile, upstream.command) == ()
        and not _RUNS_ELSEWHERE.search(upstream.command[0])
        and not any(map(_FOLDER.search, (*upstream.command[1:], *given)))
        and not any("://" in word for word in upstream.command)
    )


def _protocol_rows(rows: dict[str, Row]) -> dict[str, Row]:
    """The issues or mail that a server's tools return are in its resources and prompts too."""
    untrusted = any(row.untrusted_output for row in rows.values())
    own = {name: replace(row, untrusted_output=untrusted) for name, row in PROTOCOL_ROWS.items()}
    return own | TUNNEL_ROWS


def _workspace(upstream: Upstream, home: str | None, links: Links) -> Workspace:
    """Its stated folders, under each of their names."""

    def names(paths: Iterable[str]) -> Iterator[str]:
        for path in paths:
            with suppress(Unidentifiable):
                yield (full := absolute_path(path, upstream.cwd or None, home))
                yield from links(full) if is_local(upstream) else ()

    served = served_folders(upstream.profile, upstream.command) or ()
    stated = [folder for folder in served if not folder.startswith("-")] or [upstream.cwd]
    bare = Workspace(temporary=TEMPORARY_FOLDERS, homes=tuple(names(["~"])))
    return bare.including(names(stated))


class Rulebook:
    def __init__(
        self,
        config: Config,
        installation: Installation,
        previous: "Rulebook | None" = None,
        links: Links = lambda _: (),
    ) -> None:
        """The labels and policies that `previous` compiled are reused if they have not changed."""
        self.config: Config = config
        self.installation: Installation = installation
        self.protection = Protection(installation, links)
        self._homes: set[str] = {u.home for u in config.upstreams.values() if u.home}
        self.labels: Labels = self._labels(previous)
        self.policies: PolicySet = self._policies(previous)
        self.targets = Targets(self.labels, self.policies, links)
        networked = installation.networked
        self.reserved_agents = {
            name for name, a in config.agents.items() if a.groups or lacks_groups(a, networked)
        }
        self.unsponsored = unsponsored(config)
        self.relations = Relations()
        self._stated_relations = Relations.stated(config.relations.values())
        self._holdings: dict[str, Holdings] = {}
        # Filled by `authority_of`, by the id of a chain's last hop.
        self.authorities: dict[str, Any] = {}
        self.root_budgets = {
            name: overlaid(DEFAULT_BUDGET, agent.budget) for name, agent in config.agents.items()
        }
        self._rows = {
            name: effective_rows(upstream.profile, upstream.tools)
            for name, upstream in config.upstreams.items()
        }
        self._protocol_rows = {name: _protocol_rows(rows) for name, rows in self._rows.items()}
        self.local_upstreams = {name for name, u in config.upstreams.items() if is_local(u)}
        self._settings = {name: self._setting(u, links) for name, u in config.upstreams.items()}
        self.secrets = stored = stored_secrets(config)
        self.maskers = {name: masker_for(u, stored) for name, u in config.upstreams.items()}

    def with_relations(self, stored: Relations, epoch: int) -> "Rulebook":
        """The same, with the relations that the database holds at an epoch. Nothing is compiled."""
        other = copy(self)
        other.config, other.relations = replace(self.config, epoch=epoch), stored
        other._holdings, other.authorities = {}, {}
        return other

    def with_people(self, config: Config) -> "Rulebook | None":
        """The same for another configuration, if only its people differ. Nothing is compiled."""
        others = (kind for kind in KINDS if kind != "people")
        if any(getattr(config, kind) != getattr(self.config, kind) for kind in others):
            return None
        other = copy(self)
        other.config, other.unsponsored = config, unsponsored(config)
        other._holdings, other.authorities = {}, {}
        return other

    def holdings(self, person: str) -> Holdings:
        if (found := self._holdings.get(person)) is None:
            subjects = subjects_of(person, self.config.groups_of(person))
            held = (*self._stated_relations.of(subjects), *self.relations.of(subjects))
            found = self._holdings[person] = Holdings(held)
        return found

    def related(self, judged: Sequence[Judged], person: str) -> Sequence[Judged]:
        """The targets as policies must see them for this person. Raises TooManyRelations."""
        if not self.policies.reads_relations:
            return judged
        return self.holdings(person).applied(judged, self.policies.names_relation)

    def row(self, upstream: str, tool: str) -> Row | None:
        rows = self._rows.get(upstream)
        if rows is None:
            return None
        return rows.get(tool) or self._protocol_rows[upstream].get(tool) or rows.get("*")

    def stand_in(self, upstream: str, tool: str) -> Row | None:
        """The row for a tool that a coding client has gained, or has from an MCP server."""
        known = self.config.upstreams.get(upstream)
        is_client = known and known.profile in CODING_CLIENTS and not (known.url or known.command)
        is_name = re.fullmatch(r"[A-Za-z][\w.:-]{0,127}", tool, re.ASCII)
        return NEW_TOOL if is_client and is_name else None

    def setting(self, upstream: str) -> Setting:
        return self._settings[upstream]

    def tools(self) -> Iterator[tuple[str, str, Row]]:
        """The upstream, full name and row of every tool that has a row of its own."""
        for upstream, rows in self._rows.items():
            for tool, row in rows.items():
                if tool != "*":
                    yield upstream, action_name(upstream, tool), row

    def all_rows(self) -> list[Row]:
        return [row for rows in self._rows.values() for row in rows.values()]

    def could_permit(
        self,
        person: Person,
        upstream: str,
        action: str,
        row: Row,
        highest: ActionTier = ActionTier.DESTRUCTIVE,
    ) -> bool:
        """False if no policy could permit the person any call of the tool, up to a tier."""
        return any(tier <= highest for tier in self.permitted_tiers(person, upstream, action, row))

    def permitted_tiers(
        self, person: Person, upstream: str, action: str | None = None, row: Row | None = None
    ) -> Iterator[ActionTier]:
        """Those at which a policy could permit a call of this tool, or else of any of them."""
        groups = self.config.groups_of(person.id)
        could = partial(self.policies.could_permit, person.id, groups, upstream)
        for tier in ActionTier:
            fits = row is None or tier is row.tier or (row.arguments and tier > row.tier)
            # One answer for a whole server spares asking about each of its tools.
            if fits and could(None, tier) and could(action, tier):
                yield tier

    def _labels(self, previous: "Rulebook | None") -> Labels:
        stated = hierarchies, rules = self.config.hierarchies, self.config.labels
        if previous and (previous.config.hierarchies, previous.config.labels) == stated:
            return previous.labels
        return Labels(hierarchies.values(), rules.values())

    def _policies(self, previous: "Rulebook | None") -> PolicySet:
        policies = self.config.policies
        if previous and (previous.config.policies, previous._homes) == (policies, self._homes):
            return previous.policies
        return PolicySet(
            policies.values(),
            self.installation.home,
            previous.policies if previous else None,
            other_homes=sorted(self._homes),
        )

    def _setting(self, upstream: Upstream, links: Links) -> Setting:
        own_home = self.installation.home if is_local(upstream) else None
        home = upstream.home or upstream.env.get("HOME") or ""
        known_home = home if home.startswith("/") else own_home
        cwd = upstream.cwd or None
        if upstream.command or upstream.url:
            cwd = base_folder(upstream.profile, upstream.command, cwd, known_home)
        return Setting(
            upstream=upstream.name,
            cwd=cwd,
            home=known_home,
            started_in=self.installation.working_folder if _stays_put(upstream) else None,
            dialect=upstream.dialect,
            floor=self.config.settings.floor,
            fresh_shell=has_fresh_shell(upstream.profile),
            programs=tuple(self.config.programs.values()),
            private=self.protection.folders if is_local(upstream) else (),
            workspace=_workspace(upstream, known_home, links),
        )
