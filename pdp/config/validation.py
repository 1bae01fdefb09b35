"""Puts what people typed into its one stored spelling, and finds what cannot be right."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

import msgspec
from msgspec.structs import replace

from remit.catalog.identities import absolute_path, canonical_prefix
from remit.catalog.masking.masker import pattern_problem
from remit.catalog.profiles import profile_names
from remit.catalog.programs.registry import unknown_models
from remit.catalog.programs.spec import Program
from remit.catalog.rows import dialect_named
from remit.pdp.config.complaints import in_plain_words
from remit.pdp.config.labels import BUILT_IN_HIERARCHIES, Ranks, loosely, ranks_of, spell_label
from remit.pdp.config.model import (
    KINDS,
    Agent,
    Config,
    Hierarchy,
    Item,
    Label,
    Person,
    RelationSet,
    Upstream,
    UpstreamOAuth,
    Webhook,
    key_of,
)
from remit.pdp.config.problems import Problem
from remit.pdp.config.services import spelled

PROTOCOLS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", "2026-07-28")
LOOPBACK_NAMES = ("127.0.0.1", "::1", "localhost")
MIN_WEBHOOK_SECRET = 24
MAX_RELATION_PREFIX = 1024

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_BASE64 = re.compile(r"(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}(?:==)?|[A-Za-z0-9+/]{3}=?)?")
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")


class Fault(ValueError):
    def __init__(self, message: object, *path: str) -> None:
        super().__init__(str(message))
        self.path = path


@contextmanager
def _at(*path: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise Fault(error, *path) from None


def normalised(kind: str, item: Item, ranks: Ranks, home: str | None) -> Item | Problem:
    try:
        try:
            item = msgspec.json.decode(msgspec.json.encode(item), type=KINDS[kind][0])
        except (msgspec.ValidationError, UnicodeError) as error:
            message, place = in_plain_words(error, msgspec.to_builtins(item))
            raise Fault(message, *re.findall(r"(?:^|\.)(\w+)", place)) from None
        match item:
            case Upstream():
                return _upstream(item, home)
            case Agent():
                return _agent(item, ranks)
            case Person():
                return _person(item)
            case Label():
                return _label(item, ranks, home)
            case RelationSet():
                with _at("prefix"):
                    return replace(item, prefix=relation_prefix(item.prefix, home))
            case Hierarchy():
                return _hierarchy(item)
            case Webhook():
                return _webhook(item)
            case Program() if like := next(unknown_models(item), ""):
                raise Fault(f"{like!r} is no built-in program or subcommand.", "like")
        return item
    except Fault as fault:
        return Problem(kind, key_of(kind, item), fault.path, str(fault))


def dangling(config: Config) -> Iterator[Problem]:
    """Labels and caps whose hierarchy or level is not defined, and addresses that clash."""
    for name in config.toolsets.keys() & config.upstreams.keys():
        message = f"A server and a toolset cannot both be at /mcp/{name}."
        yield Problem("toolsets", name, ("name",), message)
    ranks = ranks_of(config.hierarchies.values())
    uses = [("labels", key, rule.hierarchy, rule.level) for key, rule in config.labels.items()]
    for name, agent in config.agents.items():
        if agent.caps != "none":
            uses += (("agents", name, *cap) for cap in agent.caps.items())
    for kind, key, hierarchy, level in uses:
        if level not in ranks.get(hierarchy, ()):
            yield Problem(kind, key, (), f"It uses {hierarchy} {level}, which would be undefined.")


def _upstream(upstream: Upstream, home: str | None) -> Upstream:
    url = upstream.url.strip()
    if url and upstream.command:
        raise Fault("Give either `url` or `command`, not both.", "url")
    if url and not is_web_address(url):
        raise Fault("Give an http:// or https:// address.", "url")
    if upstream.command and (not upstream.command[0] or "\0" in "".join(upstream.command)):
        raise Fault("The command is empty or holds a NUL.", "command")
    if upstream.env and not upstream.command:
        raise Fault("`env` is for a server that is started by `command`.", "env")
    if (upstream.headers or upstream.oauth) and not url:
        field = "headers" if upstream.headers else "oauth"
        raise Fault(f"`{field}` is for a server that is reached by `url`.", field)
    for name, value in upstream.env.items():
        if not name or "=" in name or "\0" in name + value:
            raise Fault("This cannot be an environment variable.", "env", name)
    headers = {name: value.strip() for name, value in upstream.headers.items()}
    for name, value in headers.items():
        if not _HEADER_NAME.fullmatch(name) or _CONTROL.search(value):
            raise Fault("This cannot be an HTTP header.", "headers", name)
    profile = upstream.profile.strip().lower()
    if profile and profile not in profile_names():
        raise Fault(f"No such profile. Choose from: {', '.join(profile_names())}.", "profile")
    if upstream.protocol and upstream.protocol not in PROTOCOLS:
        raise Fault(f"No such protocol version. Choose from: {', '.join(PROTOCOLS)}.", "protocol")
    for tool in upstream.tools:
        if not tool or _CONTROL.search(tool) or ("*" in tool and tool != "*"):
            raise Fault('A row is named after one tool, or "*" for all others.', "tools", tool)
    if (upstream.include_tools is not None or upstream.exclude_tools) and not (
        url or upstream.command
    ):
        raise Fault("Only a server with a `url` or a `command` has these.", "exclude_tools")
    for name, pattern in upstream.mask_patterns.items():
        if problem := pattern_problem(pattern):
            raise Fault(problem, "mask_patterns", name)
    with _at("dialect"):
        dialect = dialect_named(upstream.dialect)
    return replace(
        upstream,
        url=url,
        headers=headers,
        oauth=_oauth(upstream),
        profile=profile,
        dialect=dialect,
        cwd=_folder(upstream.cwd, home, "cwd"),
        home=_folder(upstream.home, home, "home"),
    )


def _webhook(webhook: Webhook) -> Webhook:
    url, secret = webhook.url.strip(), webhook.secret.strip()
    if not is_web_address(url):
        raise Fault("Give an https:// address.", "url")
    if not is_web_address(url, protected=True):
        raise Fault("Use https://. Plain http:// is only for this machine.", "url")
    if len(secret) < MIN_WEBHOOK_SECRET and (secret or webhook.format == "json"):
        raise Fault(f"Give a secret of at least {MIN_WEBHOOK_SECRET} characters.", "secret")
    if secret.startswith("whsec_") and not _BASE64.fullmatch(secret.removeprefix("whsec_")):
        raise Fault("After `whsec_`, a secret must be base64.", "secret")
    return replace(webhook, url=url, secret=secret, events=tuple(dict.fromkeys(webhook.events)))


def _oauth(upstream: Upstream) -> UpstreamOAuth | None:
    if (oauth := upstream.oauth) is None:
        return None
    if upstream.per_person and upstream.shared:
        raise Fault("People who use their own accounts cannot share a connection.", "shared")
    if "authorization" in map(str.lower, upstream.headers) or "@" in urlsplit(upstream.url).netloc:
        raise Fault("With OAuth, drop the Authorization header or the URL's password.", "headers")
    client_id, secret = oauth.client_id.strip(), oauth.client_secret.strip()
    if secret and not client_id:
        raise Fault("A client secret needs its client id.", "oauth", "client_id")
    scopes = tuple(" ".join(oauth.scopes).split())
    return replace(oauth, client_id=client_id, client_secret=secret, scopes=scopes)


def is_web_address(url: str, *, protected: bool = False) -> bool:
    """What is sent to a `protected` one stays out of a network's sight."""
    try:
        parts = urlsplit(url)
        plain = parts.scheme == "http" and (not protected or parts.hostname in LOOPBACK_NAMES)
        usable = (plain or parts.scheme == "https") and parts.hostname and parts.port != 0
    except ValueError:
        return False
    return bool(usable) and not _CONTROL.search(url)


def _folder(typed: str, home: str | None, field: str) -> str:
    try:
        return typed and absolute_path(typed.strip(), None, home)
    except ValueError as error:
        raise Fault(f"{typed!r} {error}. Give an absolute path.", field) from None


def _person(person: Person) -> Person:
    if not person.service:
        return person
    # So that no account at an identity provider can have the same id.
    if not re.fullmatch(r"\w[\w.-]*", person.id, re.ASCII):
        raise Fault("A service's id has only letters, digits, and . _ or -.", "id")
    if {*person.roles} - {"member"}:
        raise Fault("A service has no role: it cannot use the admin app.", "roles")
    for workload in person.service.workloads:
        if not is_web_address(workload.issuer, protected=True):
            raise Fault("An issuer is an https:// address.", "service", "workloads")
        if "*" in workload.subject:
            raise Fault("A subject has no wildcard. List each one.", "service", "workloads")
    with _at("service", "public_keys"):
        return replace(person, roles=(), service=spelled(person.service))


def _agent(agent: Agent, ranks: Ranks) -> Agent:
    if agent.caps == "none":
        return agent
    if not agent.caps:
        raise Fault("State at least one cap, or `caps: none`.", "caps")
    caps: dict[str, str] = {}
    for typed, level in agent.caps.items():
        with _at("caps", typed):
            hierarchy, level = spell_label(ranks, typed, level)
        if caps.setdefault(hierarchy, level) != level:
            raise Fault(f"There are two caps for {hierarchy}.", "caps", typed)
    return replace(agent, caps=caps)


def _label(label: Label, ranks: Ranks, home: str | None) -> Label:
    with _at("prefix"):
        prefix = canonical_prefix(label.prefix, home)
    with _at("level" if loosely(label.hierarchy) in map(loosely, ranks) else "hierarchy"):
        return Label(prefix, *spell_label(ranks, label.hierarchy, label.level))


def relation_prefix(typed: str, home: str | None) -> str:
    prefix = canonical_prefix(typed, home)
    if not prefix or prefix.endswith("*") or len(prefix.encode()) > MAX_RELATION_PREFIX:
        raise ValueError(
            f"{typed[:200]!r} must name a resource or a folder, without a *,"
            f" in up to {MAX_RELATION_PREFIX:,} bytes"
        )
    return prefix


def _hierarchy(hierarchy: Hierarchy) -> Hierarchy:
    if any(loosely(hierarchy.name) == built_in.name for built_in in BUILT_IN_HIERARCHIES):
        raise Fault("This hierarchy is built in. Choose another name.", "name")
    if len(set(map(loosely, hierarchy.levels))) < len(hierarchy.levels):
        raise Fault("A level is listed twice.", "levels")
    return hierarchy
