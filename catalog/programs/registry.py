"""Find a program's description, and prepare it for reading command lines."""

import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from fnmatch import translate
from functools import cache, lru_cache
from importlib.resources import files

import msgspec

from remit.catalog.programs.spec import DOINGS, ROLES, TIERS, TRAITS, Command, Option, Program
from remit.catalog.tiers import ActionTier

Conditions = tuple[tuple[re.Pattern[str], ActionTier], ...]

# What a subcommand that does not say is taken to do, by what its parent does.
_PASSED_DOWN = {"installs": "runs_code", "changes_files": "", "installs_globally": "uses_host"}
_PASSED_DOWN |= dict.fromkeys(("reads_remote", "searches", "calls_api", "requests"), "uses_host")
# What the programs in each file do, unless they say.
_USUALLY = {"builds": "runs_code", "packages": "runs_code"}
_USUALLY |= dict.fromkeys(("cloud", "network", "forges"), "uses_host")
# These are a shell's functions, or would tell of the sandbox's folders in place of the person's.
_ASKED_OUTSIDE = re.compile(
    r"(?:nvm|rvm|sdk|pipx|uv (?:tool|cache)|pip cache|npm (?:config|c|cache)|go env)(?: |$)"
)
_HEADER = re.compile(r'^\[(?:"([^"\n]+)"|([\w-]+))\]$', re.M)


@dataclass(frozen=True, slots=True)
class Flag:
    """A prepared option."""

    name: str
    roles: tuple[str, ...] = ()
    tier: ActionTier = ActionTier.REASONING
    traits: frozenset[str] = frozenset()
    operands: tuple[str, ...] = ()
    implied: str = ""
    when: Conditions = ()
    does: str = ""


@dataclass(frozen=True, slots=True)
class Entry:
    """A prepared program or subcommand."""

    name: str
    tier: ActionTier | None = None
    # Set by a tenant. No option goes below it.
    least: ActionTier = ActionTier.REASONING
    operands: tuple[str, ...] = ()
    implied: str = ""
    paths: str = ""
    dialect: str = ""
    traits: frozenset[str] = frozenset()
    when: Conditions = ()
    touches: dict[str, str] = field(default_factory=dict)
    flags: dict[str, Flag] = field(default_factory=dict)
    subcommands: dict[str, "Entry"] = field(default_factory=dict)
    probes: frozenset[str] = frozenset({"--help", "--version"})
    does: str = ""
    # Whether `does` speaks for its tier, and is not just passed down from above.
    excused: bool = False
    reveals: str = ""
    is_built_in: bool = True


def lookup(name: str, own: tuple[Program, ...] = ()) -> Entry | None:
    """The built-in description, with the tenant's own laid over it."""
    for program in own:
        if program.name == name:
            return _tenants(msgspec.json.encode(program))
    return _built_in(name) if name in sources() else None


@lru_cache(maxsize=256)
def _tenants(encoded: bytes) -> Entry:
    program = msgspec.json.decode(encoded, type=Program)
    entry = lookup(program.name)
    if entry:
        return _overlay(entry, program, program.name, None)
    return _prepare(program, program.name, None)


def unknown_models(command: Command) -> Iterator[str]:
    """Each `like` in a description that names nothing built in."""
    if command.like:
        program, *path = command.like.split() or [""]
        described = _described(program) if program in sources() else None
        for word in path:
            described = described and dict(_subcommands(described)).get(word)
        if described is None:
            yield command.like
    for _, below in _subcommands(command):
        yield from unknown_models(below)


@cache
def sources() -> dict[str, tuple[str, str]]:
    """Each program's file and TOML, unparsed: parsing all of it would delay the first call."""
    sources = {}
    for file in files(__package__).joinpath("data").iterdir():
        text = file.read_text("utf-8")
        headers = list(_HEADER.finditer(text))
        ends = [header.start() for header in headers[1:]] + [len(text)]
        for header, end in zip(headers, ends, strict=True):
            source = file.name.removesuffix(".toml"), text[header.start() : end]
            sources.update(dict.fromkeys((header[1] or header[2]).split(), source))
    return sources


@cache
def _described(name: str) -> Command:
    (table,) = tomllib.loads(sources()[name][1]).values()
    return msgspec.convert(table, Command)


@cache
def _built_in(name: str) -> Entry:
    return _prepare(_described(name), name, None, _usually(name))


def obeys_project(entry: Entry) -> bool:
    """Whether even a query can run code that the project's files name, as `yarn --version` can."""
    program = entry.name.partition(" ")[0]
    is_tool = program in sources() and sources()[program][0] != "wrappers"
    return (
        is_tool and entry.does in ("runs_code", "installs") and not _ASKED_OUTSIDE.match(entry.name)
    )


def _usually(program: str) -> str:
    return _USUALLY.get(sources()[program][0], "")


def _model(like: str, name: str) -> Entry:
    """The entry that `like` names. One that is not built in gives nothing, hence the floor."""
    program, *path = like.split() or [""]
    if program not in sources():
        return Entry(name)
    command = _described(program)
    for word in path:
        below = dict(_subcommands(command)).get(word)
        if below is None:
            return Entry(name)
        command = msgspec.structs.replace(below, tier=below.tier or command.tier)
    return _prepare(command, name, None, _usually(program))


def _prepare(command: Command, name: str, parent: Entry | None, usually: str = "") -> Entry:
    model = _model(command.like, name)
    inherited = parent.flags if parent and "own_options" not in parent.traits else {}
    if parent:
        usually = _PASSED_DOWN.get(parent.does, parent.does)
    entry = Entry(
        name,
        command.tier or model.tier or (parent.tier if parent else None),
        ActionTier.REASONING,
        tuple(command.operands.split()) or model.operands,
        command.implied or model.implied,
        command.paths or model.paths,
        command.dialect or model.dialect,
        model.traits.union(command.traits.split(), parent.traits & {"fetches"} if parent else ()),
        model.when + _conditions(command.when),
        model.touches | command.touches,
        inherited | model.flags | _flags(command),
        model.subcommands,
        model.probes.union(command.probes.split(), parent.probes if parent else ()),
        command.does or model.does or usually,
        bool(command.does) or model.excused,
        command.reveals or model.reveals,
    )
    for word, sub in _subcommands(command):
        entry.subcommands[word] = _prepare(sub, f"{name} {word}", entry)
    return entry


def _overlay(entry: Entry, command: Command, name: str, tier: ActionTier | None) -> Entry:
    """Add a tenant's description to a built-in one, which keeps all its evidence."""
    tier = command.tier or tier
    own = _prepare(command, name, None)
    flags = own.flags | entry.flags
    for spelling in own.flags.keys() & entry.flags.keys():
        ours, theirs = entry.flags[spelling], own.flags[spelling]
        flags[spelling] = replace(
            ours,
            tier=max(ours.tier, theirs.tier),
            when=ours.when + theirs.when,
            does="" if theirs.tier.rank > 2 else ours.does,
        )
    is_evidence = entry.tier is not None and entry.tier >= ActionTier.EXTERNAL_COMMS
    merged = replace(
        entry,
        tier=entry.tier if is_evidence or tier is None else tier,
        least=tier or entry.least,
        operands=entry.operands or own.operands,
        when=entry.when + own.when,
        does=command.does or entry.does,
        reveals=entry.reveals or own.reveals,
        is_built_in=False,
        touches=own.touches | entry.touches,
        flags=flags,
        subcommands={},
    )
    described = dict(_subcommands(command))
    for word, below in entry.subcommands.items():
        addition = described.pop(word, Command())
        merged.subcommands[word] = _overlay(below, addition, below.name, tier)
    for word, sub in described.items():
        if entry.subcommands and not entry.operands:
            merged.subcommands[word] = _prepare(sub, f"{name} {word}", merged)
        elif sub.tier:
            # To the built-in description the word is an operand, and it must stay one.
            merged = replace(merged, when=merged.when + _conditions({word: sub.tier}))
    return merged


def _subcommands(command: Command) -> Iterator[tuple[str, Command]]:
    for words, sub in command.subcommands.items():
        described = Command(tier=sub) if isinstance(sub, ActionTier) else sub
        for word in words.split():
            yield word, described


def _flags(command: Command) -> dict[str, Flag]:
    flags = {name: Flag(name) for name in command.switches.split()}
    flags |= {name: Flag(name, ("text",)) for name in command.values.split()}
    for names, described in command.options.items():
        option = Option(means=described) if isinstance(described, str) else described
        words = option.means.split()
        for name in names.split():
            flags[name] = Flag(
                name,
                tuple(word for word in words if word in ROLES),
                max((ActionTier[w] for w in words if w in TIERS), default=ActionTier.REASONING),
                TRAITS.intersection(words),
                tuple(option.operands.split()),
                option.implied,
                _conditions(option.when),
                next((word for word in words if word in DOINGS), ""),
            )
    return flags


def _conditions(when: dict[str, ActionTier]) -> Conditions:
    return tuple(
        (re.compile("|".join(map(translate, globs.split())), re.I), tier)
        for globs, tier in when.items()
    )
