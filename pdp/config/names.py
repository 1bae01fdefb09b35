"""Whether the names in a rule, an allowlist or a budget stand for anything."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from difflib import get_close_matches
from functools import cached_property
from typing import Literal, NamedTuple, Self

from msgspec import Struct

from remit.catalog.pacing import pace
from remit.catalog.profiles import profile_rows
from remit.catalog.tunnels import TUNNEL_ROWS
from remit.pdp.config.model import Agent, Config, Item, Person, Policy, Toolset, Upstream
from remit.pdp.config.problems import Problem, Unmatched
from remit.pdp.config.rulebook import CODING_CLIENTS, PROTOCOL_ROWS

# An action is a server or a tool's full name. A bare tool is one without its server's name.
Kind = Literal["action", "tool", "bare tool", "server", "person", "group", "agent"]
# Beyond this many, only other spellings of a name are suggested, as comparing is slow.
MOST_COMPARED = 5000
_OF_EVERY_SERVER = frozenset({*PROTOCOL_ROWS, *TUNNEL_ROWS})


class Miss(NamedTuple):
    message: str
    # False if the name may yet come to stand for something, as it is written.
    is_mistake: bool


class Names(Struct, frozen=True, dict=True):
    """The names of one configuration."""

    tools: dict[str, frozenset[str]]
    # The servers that have no other tools, and those that are yet to say which they have.
    complete: frozenset[str]
    unlisted: frozenset[str]
    # Each with the name that pages show.
    people: dict[str, str]
    groups: frozenset[str]
    agents: frozenset[str]

    @classmethod
    def of(cls, config: Config, listed: Mapping[str, Collection[str]]) -> Self:
        """`listed` has the tools that each server was last seen to have."""
        tools, complete, unlisted = {}, set[str](), set[str]()
        for name, upstream in config.upstreams.items():
            rows = {*upstream.tools, *(profile_rows(upstream.profile) if upstream.profile else ())}
            pinned = config.pins[name].tools if name in config.pins else ()
            tools[name] = frozenset({*rows, *pinned, *listed.get(name, ())} - {"*"})
            if upstream.url or upstream.command:
                (complete if listed.get(name) else unlisted).add(name)
            elif rows and "*" not in rows and upstream.profile not in CODING_CLIENTS:
                complete.add(name)
        people = config.people.values()
        return cls(
            tools,
            frozenset(complete),
            frozenset(unlisted),
            {person.id: person.name for person in people},
            frozenset(config.groups).union(*(person.groups for person in people)),
            frozenset(config.agents),
        )

    @cached_property
    def actions(self) -> list[str]:
        return sorted(f"{server}__{tool}" for server, tools in self.tools.items() for tool in tools)

    @cached_property
    def _by_bare_name(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for action in self.actions:
            found[_plain(action.partition("__")[2])].append(action)
        return found

    def _full_names(self, tool: str) -> list[str]:
        """Those of coding clients too, since people write rules before they connect one."""
        clients = () if tool.islower() and tool.isalpha() else CODING_CLIENTS
        theirs = [f"{client}__{tool}" for client in clients if tool in profile_rows(client)]
        return self._by_bare_name.get(_plain(tool)) or theirs

    def miss(self, kind: Kind, name: str) -> Miss | None:
        """None if the name stands for something. A tool's may end in `*`."""
        pace()
        match kind:
            case "action" | "tool" if "__" in name or name.endswith("*"):
                return self._tool(name)
            case "tool":
                whole = [f"{name}__*"] * (name in self.tools)
                meant = whole or self._full_names(name) or _close(name, self.actions)
                return _miss("tool", name, meant, True, "A tool's name is written `server__tool`.")
            case "action" | "server":
                return self._server(name)
            case "bare tool":
                bare = _OF_EVERY_SERVER.union(*self.tools.values())
                meant = [name.partition("__")[2]] if name in self.actions else []
                return _among("tool", name, bare, meant)
            case "person":
                meant = [id_ for id_, shown in self.people.items() if _plain(shown) == _plain(name)]
                # Someone may be named before they first sign in, so only a slip is refused.
                own = {id_.partition("@")[0]: id_ for id_ in self.people}
                slips = [own[near] for near in _close(name.partition("@")[0], own, 0.85)]
                meant = meant or slips * ("@" not in name or "@" not in "".join(slips))
                return _among("person", name, self.people, meant)
            case "group":
                return _among("group with a member", name, self.groups)
        return _among("agent", name, self.agents)

    def _server(self, name: str) -> Miss | None:
        bare = self._full_names(name)
        noun = "server or tool" if bare else "server"
        slips = bare or _close(name, [*self.tools, *self.actions], 0.85)
        return _among(noun, name, self.tools, _same(name, self.tools) or slips)

    def _tool(self, name: str) -> Miss | None:
        stem, is_pattern = name.removesuffix("*"), name.endswith("*")
        server, separator, tool = stem.partition("__")
        if is_pattern and any(f"{each}__".startswith(stem) for each in self.tools):
            return None
        own = self.tools.get(server, frozenset()) | _OF_EVERY_SERVER
        matched = tool in own or (is_pattern and any(each.startswith(tool) for each in own))
        if separator and server in self.tools and matched:
            return None
        if "," in name:
            return _several(name)
        if is_pattern:
            meant = self._patterns_like(stem)
            return _miss("tool that matches", name, meant, bool(meant), self._unchecked(server))
        bare = _plain(stem.rpartition("__")[2])
        if same := _same(name, self.actions):
            return _miss("tool", name, same, True)
        if server not in self.tools:
            # As a client shows it, or with a slip in the server's name.
            near = [
                each for each in self.tools if _close(server, [each]) or each in name.split("__")
            ]
            meant = [a for a in self._by_bare_name.get(bare, ()) if a.partition("__")[0] in near]
            return _miss("tool", name, meant, bool(meant), f"There is no server `{server}`.")
        meant = [f"{server}__{each}" for each in _close(tool, self.tools[server], 0.5)]
        return _miss("tool", name, meant, server in self.complete, self._unchecked(server))

    def _patterns_like(self, stem: str) -> list[str]:
        plain, meant = _plain(stem), []
        for server, tools in self.tools.items():
            if _plain(server) == plain:
                return [f"{server}__*"]
            for tool in sorted(tools):
                if plain and _plain(tool).startswith(plain):
                    meant.append(
                        f"{server}__{stem}*" if tool.startswith(stem) else f"{server}__{tool}"
                    )
                elif "__" in stem and _plain(server + tool).startswith(plain):
                    meant.append(f"{server}__{tool}")
        return list(dict.fromkeys(meant))

    def _unchecked(self, server: str) -> str:
        return f"`{server}` has not listed its tools yet." * (server in self.unlisted)

    def problems(self, kind: str, key: str, item: Item, stored: Item | None) -> Iterator[Problem]:
        """A name that the stored item has already is never refused."""
        pace()
        before = {name for _, name in _tools_named(stored)}
        for path, name in _tools_named(item):
            if miss := self.miss("tool", name):
                refused = miss.is_mistake and name not in before
                yield (Problem if refused else Unmatched)(kind, key, path, miss.message)
        for path, noun, name in _members_named(item):
            if miss := self.miss(noun, name):
                yield Unmatched(kind, key, path, miss.message)
        if isinstance(item, Upstream):
            old = stored.exclude_tools if isinstance(stored, Upstream) else ()
            for name in item.exclude_tools:
                tools = self.tools[item.name]
                if name not in tools and (item.name in self.complete or _same(name, tools)):
                    meant = _close(name.removeprefix(f"{item.name}__"), tools, 0.5)
                    message = _miss("tool", name, meant, True).message
                    yield (Unmatched if name in old else Problem)(
                        kind, key, ("exclude_tools",), message
                    )


def has_names(item: Item) -> bool:
    excludes = isinstance(item, Upstream) and bool(item.exclude_tools)
    names = any(_tools_named(item)) or any(_members_named(item))
    return excludes or isinstance(item, Policy) or names


def _members_named(item: Item) -> Iterator[tuple[tuple[str, ...], Kind, str]]:
    """A slip in one of these lets nobody in, so it is only warned of."""
    if isinstance(item, Agent):
        yield from ((("groups",), "group", name) for name in item.groups)
        if approvers := item.approvers:
            yield from ((("approvers", "groups"), "group", name) for name in approvers.groups)
            yield from ((("approvers", "people"), "person", name) for name in approvers.people)


def _tools_named(item: Item | None) -> Iterator[tuple[tuple[str | int, ...], str]]:
    if isinstance(item, Agent | Toolset):
        yield from ((("tools", place), name) for place, name in enumerate(item.tools))
    if isinstance(item, Agent):
        yield from ((("budget", "calls_per_tool"), name) for name in item.budget.calls_per_tool)
    if isinstance(item, Agent | Person) and item.daily:
        yield from ((("daily", "calls_per_tool"), name) for name in item.daily.calls_per_tool)


def _among(noun: str, name: str, names: Collection[str], meant: Iterable[str] = ()) -> Miss | None:
    if name in names:
        return None
    parts = re.split(r"\s*[,;]\s*|\s+", name)
    if same := _same(name, names) or list(meant):
        return _miss(noun, name, same, True)
    # A group may have a comma in its name, as a directory's do.
    if parts[1:] and (not noun.startswith("group") or all(part in names for part in parts)):
        return _several(name)
    return _miss(noun, name, _close(name, names), False)


def _several(name: str) -> Miss:
    return Miss(f"`{name}` is read as one name, and matches nothing. Give each by itself.", True)


def _miss(noun: str, name: str, meant: list[str], is_mistake: bool, note: str = "") -> Miss:
    hint = " or ".join(f"`{each}`" for each in meant[:3])
    parts = (f"There is no {noun} `{name}`.", note, hint and f"Did you mean {hint}?")
    return Miss(" ".join(filter(None, parts)), is_mistake)


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _same(name: str, names: Iterable[str]) -> list[str]:
    plain = _plain(name)
    return sorted(each for each in names if _plain(each) == plain)


def _close(name: str, names: Collection[str], likeness: float = 0.7) -> list[str]:
    few = len(names) <= MOST_COMPARED and len(name) <= 300
    return _same(name, names) or (get_close_matches(name, names, 1, likeness) if few else [])
