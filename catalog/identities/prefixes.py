"""What people type in a label rule, a constraint or a policy."""

import re

from catalog.identities.errors import Unidentifiable
from catalog.identities.hosts import canonical_host
from catalog.identities.kinds import NETWORK_SCHEMES
from catalog.identities.names import table_identity
from catalog.identities.paths import absolute_path, check_name, file_identity
from catalog.identities.urls import SCHEME, canonical_uri, file_url_path

_TABLE_PART = re.compile(r'"([^"]+)"|`([^`]+)`|\[([^\]]+)\]|([^."`\[\]]+)')
_PLAIN_TABLE_PART = re.compile(r'[^."`\[\]]+')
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
        whole = stem == typed or stem.endswith(("/", ":"))
        if whole or (stem.endswith(".") and stem.lower().startswith("table:")):
            return _canonical(stem, home)
        return _partial(stem, home) + "*"
    except ValueError as error:
        raise ValueError(f"{text[:200]!r} {error}") from None


def _partial(stem: str, home: str | None) -> str:
    if stem == "~":
        return _canonical(stem, home)
    if re.fullmatch(r"[^/]+://[^/]+", stem):
        return stem.lower()
    # A letter stands in for the star, so that `/app/.*` keeps its dot.
    return _canonical(stem + "x", home)[:-1]


def _canonical(text: str, home: str | None) -> str:
    text = _HOME.sub("~", text)
    if re.match(r"[A-Za-z]:[\\/]|\\\\", text):
        raise Unidentifiable("windows_path")
    if text.startswith(("/", "~")):
        if re.match(r"~[^/]", text):
            raise Unidentifiable("unknown_home")
        return file_identity(absolute_path(text, None, home))
    match = SCHEME.match(text) or re.match(r"(?i)(table|tool|github|slack):", text)
    if not match:
        raise ValueError(
            "is neither an absolute path nor an identity such as https://host/path or table:name"
        )
    scheme, rest = match[1].lower(), text[match.end() :].strip()
    if scheme == "file":
        return file_identity(absolute_path(file_url_path("file:" + (rest or "/")), None, None))
    if rest in ("", "//"):
        return f"{scheme}://" if rest or scheme in NETWORK_SCHEMES else f"{scheme}:"
    if scheme == "table":
        return _table(rest.removesuffix("."))
    if scheme == "mailto" and rest.startswith("@"):
        return "mailto:@" + canonical_host(rest[1:])
    if "?" in rest or "#" in rest:
        raise ValueError("has a query or a fragment, which identities never have")
    return canonical_uri(f"{scheme}:{rest.lower() if scheme == 'github' else rest}")


def _table(name: str) -> str:
    """Lower-case the unquoted parts. Restrictions are compared folded, so none is lost."""
    parts = list(_TABLE_PART.finditer(name))
    names = [(part[1] or part[2] or part[3] or part[4].lower()).strip() for part in parts]
    if ".".join(part[0] for part in parts) != name or not all(
        map(_PLAIN_TABLE_PART.fullmatch, names)
    ):
        raise ValueError("is not a table name such as table:schema.name")
    return table_identity(names)
