"""What people type in a label rule, a constraint or a policy."""

import re
from urllib.parse import unquote

from remit.catalog.identities.errors import Unidentifiable
from remit.catalog.identities.hosts import canonical_host
from remit.catalog.identities.kinds import NETWORK_SCHEMES
from remit.catalog.identities.names import table_identity
from remit.catalog.identities.paths import absolute_path, check_name, file_identity
from remit.catalog.identities.urls import canonical_uri, file_url_path

_TABLE_PART = re.compile(r'"([^"]+)"|`([^`]+)`|\[([^\[\]]+)\]|([^."`\[\]]+)')
_PLAIN_TABLE_PART = re.compile(r'[^."`\[\]]+')
# `example.com:8080` and `localhost:8080` lack a scheme; `ticket:8080` has one.
_KIND = re.compile(r"(?!localhost:)([a-z][a-z0-9+-]+):", re.IGNORECASE | re.ASCII)
_HOME = re.compile(r"^\$(?:HOME|\{HOME\})(?=/|$)")


def canonical_prefix(text: str, home: str | None) -> str:
    """Spell a prefix as the identities of calls are spelled. The empty prefix covers everything.

    A final `*` matches part of a segment, and is kept. After a separator it adds nothing.
    """
    typed = text.strip().lstrip("\ufeff").strip()
    stem = typed.rstrip("*")
    try:
        if "*" in stem:
            raise ValueError("has a * before its end, and only a final * is understood")
        if not stem:
            return ""
        check_name(stem)
        whole = stem in (typed, "~") or stem.endswith(("/", ":"))
        if whole or (stem.endswith(".") and stem.lower().startswith("table:")):
            prefix = bare = _canonical(stem, home)
        else:
            bare = _partial(stem, home)
            prefix = bare + "*"
        if "*" in bare or prefix != prefix.rstrip():
            raise ValueError("names something with a * in it or a space at its end")
        return prefix
    except ValueError as error:
        raise ValueError(f"{text[:200]!r} {error}") from None


def as_typed(prefix: str) -> str:
    """What to type to get a canonical prefix again. A table's capitals need their quotes back."""
    if not prefix.startswith("table:"):
        return prefix
    parts = prefix.removeprefix("table:").split(".")
    return "table:" + ".".join(part if part == part.lower() else f'"{part}"' for part in parts)


def _partial(stem: str, home: str | None) -> str:
    if re.fullmatch(r"[^/]+://[^/]+", stem):
        return stem.lower()
    # A letter stands in for the star, so that `/app/.*` keeps its dot.
    partial = _canonical(stem + "x", home)[:-1]
    if partial.endswith(("/", ":")):
        raise ValueError("has nothing between its last separator and the *")
    return partial


def _canonical(text: str, home: str | None) -> str:
    text = _HOME.sub("~", text)
    if re.match(r"[A-Za-z]:[\\/]|\\\\", text):
        raise Unidentifiable("windows_path")
    if text.startswith(("/", "~")):
        if re.match(r"~[^/]", text):
            raise Unidentifiable("unknown_home")
        return file_identity(absolute_path(text, None, home))
    match = _KIND.match(text)
    if not match:
        raise ValueError(
            "is neither an absolute path nor an identity such as https://host/path or table:name"
        )
    scheme, rest = match[1].lower(), text[match.end() :].strip()
    if scheme == "file":
        path = file_url_path("file:" + (rest.replace("\\", "%5C") or "/"))
        return file_identity(absolute_path(path, None, None))
    if rest in ("", "//"):
        return f"{scheme}://" if rest or scheme in NETWORK_SCHEMES else f"{scheme}:"
    if scheme == "table":
        return _table(rest.removesuffix("."))
    if scheme == "mailto" and rest.startswith("@"):
        return "mailto:@" + canonical_host(rest[1:])
    if "?" in rest or "#" in rest:
        raise ValueError("has a query or a fragment, which identities never have")
    if scheme == "github":
        rest = unquote(rest).lower().rstrip("/").removesuffix(".git")
        if not re.fullmatch(r"\w[\w.-]*(?:/(?!\.+$)[\w.-]+)?(?<!\.git)", rest, re.ASCII):
            raise ValueError("is not a name such as github:owner/repo")
    if scheme == "redis" and not rest.startswith("//"):
        rest = rest.replace(":", "/")
    return canonical_uri(f"{scheme}:{rest}")


def _table(name: str) -> str:
    """Lower-case the unquoted parts. Restrictions are compared folded, so none is lost."""
    parts = list(_TABLE_PART.finditer(name))
    names = [(part[1] or part[2] or part[3] or part[4].lower()).strip() for part in parts]
    if ".".join(part[0] for part in parts) != name or not all(
        map(_PLAIN_TABLE_PART.fullmatch, names)
    ):
        raise ValueError("is not a table name such as table:schema.name")
    return table_identity(names)
