"""From an argument's value to the paths that it names. No value makes a reader fail.

A path ends in `*` if it reaches all below. What cannot be placed is `*` alone: it may be anything.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

import msgspec

from remit.catalog.analysis import Resource
from remit.catalog.findings import Findings
from remit.catalog.identities import Unidentifiable, canonical_url
from remit.catalog.identities.spellings import UNSTATED
from remit.catalog.identities.urls import canonical_url_path
from remit.catalog.services.kubernetes import Scope
from remit.catalog.services.queries import Fields, confined_to, github_scopes, tokens_of
from remit.catalog.tiers import ActionTier

# With more names than this, a call reaches their whole container.
MAX_NAMES = 200
_MAX_NAME = 512

# Servers paste names into URLs, where these lead elsewhere.
_MISLEADING = re.compile(r"(?:^|/)\.\.(?:/|$)|[\\?#*]|%[0-9A-Fa-f]{2}")
_ISSUE_KEY = re.compile(r"([A-Z][A-Z0-9_]*)-0*(\d+)")
_PROJECT_KEY = re.compile(r"[A-Z][A-Z0-9_]{0,9}")
_UUID = re.compile(r"(\w{8})-?(\w{4})-?(\w{4})-?(\w{4})-?(\w{12})")
_NAMING_KEY = re.compile(r"(?i)id$|^email$|^project_key$|^filename$")
_PLAIN_VERBS = frozenset(
    "get describe delete logs top scale rollout label annotate".split()  # noqa: SIM905
)


class Call(NamedTuple):
    arguments: Mapping[str, Any]
    findings: Findings
    reads: bool

    def text(self, name: str) -> str:
        value = self.arguments.get(name)
        return "" if value is None else value.strip() if isinstance(value, str) else "?"


Reader = Callable[[Any, Call], list[str]]


def _decoded(value: Any) -> Any:
    """Servers accept a list or an object written as JSON inside a string."""
    if isinstance(value, str) and value.lstrip()[:1] in ("[", "{"):
        with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
            return msgspec.json.decode(value)
    return value


def _texts(value: Any, depth: int = 0) -> Iterator[str]:
    """The names in a list, in text with commas, or in the id members of an object."""
    value = _decoded(value)
    if depth > 4:
        yield "*"
    elif isinstance(value, str):
        yield from filter(None, map(str.strip, value.split(",")))
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item, depth + 1)
    elif isinstance(value, dict):
        yield from _texts([v for key, v in value.items() if _NAMING_KEY.search(key)], depth + 1)
    elif type(value) in (int, float):
        yield str(value).removesuffix(".0")


def _each(name: Callable[[str], list[str]]) -> Reader:
    def read(value: Any, call: Call) -> list[str]:
        texts = list(islice(_texts(value), MAX_NAMES + 1))
        if len(texts) > MAX_NAMES:
            return ["*"]
        paths = []
        for text in texts:
            if text[:8].lower().startswith(("http://", "https://")):
                # The service looks it up. Nothing is sent to that address.
                paths.append("*")
                with suppress(Unidentifiable):
                    call.findings.mention(Resource(canonical_url(text), "read"))
            else:
                paths += name(text)
        return paths

    return read


def _name(text: str) -> list[str]:
    name = unquote(text).removeprefix("#")
    if len(name) > _MAX_NAME or not name.isprintable() or _MISLEADING.search(name):
        return ["*"]
    return [re.sub("/+", "/", canonical_url_path(name)).strip("/") or "*"]


def _issue(text: str) -> list[str]:
    """`ENG-12` lies in `ENG`. A number may be any issue."""
    key = _ISSUE_KEY.fullmatch(text.upper()) if text.isascii() and len(text) < 80 else None
    return [f"{key[1]}/{key[1]}-{key[2]}"] if key else [f"{UNSTATED}/{_name(text)[0]}", "*"]


def _project(text: str) -> list[str]:
    """Jira also finds a project by its title or its number."""
    return [_name(text.upper())[0] + "/*", *["*"] * (not _PROJECT_KEY.fullmatch(text))]


def _path_or_number(text: str) -> list[str]:
    return _name(text) + ["*"] * unquote(text).strip("/+ ").isdigit()


def _uuid(text: str) -> list[str]:
    parts = _UUID.fullmatch(text.lower())
    return _name("-".join(parts.groups()) if parts else text)


def _channel(text: str) -> list[str]:
    """A channel's name may stand for any channel's id."""
    return _name(text) + ["*"] * text.startswith(("#", "@"))


def _team(text: str) -> list[str]:
    """Linear takes a team's key or its id."""
    return [
        _name(text)[0] + "/*"
        if _PROJECT_KEY.fullmatch(text)
        else f"{UNSTATED}/team/{_name(text)[0]}"
    ]


def _crm_type(text: str) -> list[str]:
    """HubSpot takes `contacts`, `contact` and a number such as `0-1`."""
    plural = re.sub("ys$", "ies", text.lower().removesuffix("s") + "s")
    return [*_name(text), "*"] if re.match(r"p?\d", text) else _name(plural)


def _arn(text: str) -> list[str]:
    """`arn:aws:iam::1:role/team/ci` is the role `ci`."""
    kind, *names = text.rpartition(":")[2].split("/")
    return _name("/".join([kind, *names[-1:]]))


def _key(value: Any, call: Call) -> list[str]:
    """A Redis key or pattern, whose colons part it into segments."""
    if not isinstance(value, str) or len(value) > _MAX_NAME:
        return _each(_name)(value, call)
    pattern = re.sub(r"[^:]*[*?\[\\].*", "*", value, flags=re.DOTALL)
    segments = [quote(each, safe="@*", errors="replace") for each in re.split("[:/]", pattern)]
    return ["/".join(each for each in segments if each.strip(".")) or "*"]


def _search(fields: Fields, container: str, narrowing: str, value: Any, call: Call) -> list[str]:
    tokens = tokens_of(value) if isinstance(value, str) else None
    if tokens is None:
        return ["*"]
    # The server adds its own filter, but some versions only to a query that has none.
    filtered = any(_texts(call.text(narrowing))) and container not in value.lower()
    return confined_to(tokens, fields) or ([] if filtered else ["*"])


def _issue_fields(value: Any, call: Call) -> list[str]:
    """Jira's free fields can move an issue, and the server attaches the files that they name."""
    fields, paths = _decoded(value), []
    for name, given in fields.items() if isinstance(fields, dict) else ():
        key = given.get("key", "*") if isinstance(given, dict) else given
        if name.lower() == "attachments":
            for path in _texts(given):
                call.findings.path(path, "read", "attachments", None, None)
        elif name.lower() in ("project", "parent"):
            paths += _each(_project if name.lower() == "project" else _issue)(key, call)
    return paths


def _github_search(value: Any, call: Call) -> list[str]:
    return github_scopes(value) if isinstance(value, str) else []


def _issue_search(value: Any, call: Call) -> list[str]:
    """The server adds `owner` and `repo` to a query that does not seem to name a repository."""
    query, owner, repo = call.text("query"), call.text("owner"), call.text("repo")
    adds = owner and repo and "repo:" not in query
    return github_scopes(f"repo:{owner}/{repo} {query}" if adds else query)


def _repository(value: Any, call: Call) -> list[str]:
    """For a tool that heeds `owner` only together with `repo`."""
    owner, repo = call.text("owner"), call.text("repo")
    return _name(f"{owner}/{repo}") if owner and repo else []


def _addresses(value: Any, call: Call) -> list[str]:
    for text in _texts(value):
        if "@" in text:
            call.findings.mail(text, "")
    return []


def _pipeline(value: Any, call: Call) -> list[str]:
    """MongoDB stages that write, or that read other collections."""
    stages: set[str] = set()
    pending = [_decoded(value)]
    for each in pending:
        if isinstance(each, dict):
            stages.update(each)
        if isinstance(each, dict | list):
            pending += each.values() if isinstance(each, dict) else each
    writes = stages & {"$out", "$merge"}
    if writes:
        call.findings.note(ActionTier.DESTRUCTIVE, "overwrites_collection")
    return ["*"] if writes or stages & {"$lookup", "$graphLookup", "$unionWith"} else []


def _scope(call: Call) -> Scope:
    kinds = call.text("resourceType")
    everywhere = call.arguments.get("allNamespaces") or (
        kinds.lower() == "events" and not call.text("namespace")
    )
    namespace = UNSTATED if everywhere else call.text("namespace") or "default"
    return Scope(call.text("context") or UNSTATED, namespace, call.reads)


def _objects(kind: str, value: Any, call: Call) -> list[str]:
    """The arguments of the Kubernetes server. `kind` is what a tool takes if none is given."""
    scope, kinds = _scope(call), call.text("resourceType") or kind
    paths = scope.objects(kinds, list(_texts(value))) if kinds else []
    if manifest := call.text("manifest"):
        paths += scope.manifest(manifest)
    if call.text("filename"):
        paths += scope.whole_namespace() + scope.everything()
    return paths or scope.everything()


def _any_kubectl(value: Any, call: Call) -> list[str]:
    """Free words may name another context."""
    scope, verb = _scope(call), call.text("command")
    free = any(call.arguments.get(name) for name in ("args", "flags"))
    plain = verb in _PLAIN_VERBS and (verb == "rollout") == bool(call.text("subCommand"))
    if not call.text("namespace"):
        scope = Scope(scope.context)
    named = scope.objects(call.text("resourceType") or "all", list(_texts(value)))
    return named + ["*"] * (free or not plain or not call.text("resourceType"))


def _release(value: Any, call: Call) -> list[str]:
    scope = _scope(call)
    return scope.objects("release", list(_texts(value))) + scope.whole_namespace()


_JQL: Fields = {"project": _project, "key": _issue, "issuekey": _issue, "issue": _issue}
_CQL: Fields = dict.fromkeys(("space", "space.key"), lambda key: [_name(key)[0] + "/*"])

READERS: dict[str, Reader] = {
    "name": _each(_name),
    "word": _each(lambda text: [] if " " in text or len(text) > 100 else _name(text)),
    "uuid": _each(_uuid),
    "path_or_number": _each(_path_or_number),
    "channel": _each(_channel),
    "team": _each(_team),
    "crm": _each(_crm_type),
    "arn": _each(_arn),
    "key": _key,
    "addresses": _addresses,
    "issue": _each(_issue),
    "project": _each(lambda key: _project(key.upper())),
    "issue_fields": _issue_fields,
    "jql": partial(_search, _JQL, "project", "projects_filter"),
    "cql": partial(_search, _CQL, "space", "spaces_filter"),
    "search": _github_search,
    "issue_search": _issue_search,
    "repository": _repository,
    "anywhere": lambda value, call: ["*"] if value else [],
    "pipeline": _pipeline,
    "context": lambda value, call: Scope(call.text("name") or UNSTATED).everything(),
    "object": partial(_objects, ""),
    "pod": partial(_objects, "pod"),
    "deployment": partial(_objects, "deployment"),
    "node": partial(_objects, "node"),
    "api": lambda value, call: _scope(call).objects("apiresource"),
    "kubectl": _any_kubectl,
    "release": _release,
}
# What else readers look at that can be large, loosely spelled.
BESIDE = ("manifest", "args", "flags", "resourcetype", "projectsfilter", "spacesfilter")
