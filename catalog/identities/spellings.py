"""Other names that may mean the same thing. They serve to restrict, never to permit."""

import re
from urllib.parse import unquote

from remit.catalog.identities.kinds import ANY_TABLE, fold, host_of
from remit.catalog.identities.urls import canonical_url_path

# A segment of a service's identity that the call leaves open, such as kubectl's current context.
UNSTATED = "-"

_DEFAULT_SCHEMAS = ("public", "main", "dbo")
_WEB = {"http": ":80", "https": ":443", "ws": ":80", "wss": ":443"}
_OPEN = re.compile(r"[^:]+:(?:[^/]+/)*?-(?:/|$)")
_LOOPBACK = ("localhost", "127.0.0.1", "[::1]")
_LOCAL_HOST = re.compile(r"(?:.*\.)?localhost|127\.[0-9.]+|0\.0\.0\.0|\[::1?\]")


def respellings(identity: str) -> list[str]:
    """Other identities that a call naming this one may really touch."""
    scheme, _, rest = identity.partition(":")
    if scheme == "file" or not rest.strip("/"):
        return []
    others: list[str] = []
    if scheme == "table":
        others = _shortened(rest) or [f"table:{schema}.{rest}" for schema in _DEFAULT_SCHEMAS]
    elif scheme in _WEB:
        others = _web_spellings(identity)
    elif scheme == "mailto":
        others = [re.sub(r"\+[^@]*(?=@)", "", identity, count=1)]
    elif scheme == "k8s" and "/" in rest:
        others = [f"k8s:{UNSTATED}/{rest.partition('/')[2]}"]
    elif scheme == "notion":
        others = [identity.replace("-", "")]
    return [other for other in dict.fromkeys(others) if other != identity]


def is_open(identity: str) -> bool:
    """Whether a service's identity has an unstated segment."""
    return (":-" in identity or "/-/" in identity) and bool(_OPEN.match(identity))


def filled_from(prefix: str, identity: str) -> str:
    """What an identity would be if its unstated segments were those of the prefix."""
    kind, _, path = identity.partition(":")
    stated = dict(enumerate(prefix.partition(":")[2].removesuffix("*").split("/")))
    segments = enumerate(path.split("/"))
    return f"{kind}:" + "/".join(stated.get(at) or s if s == UNSTATED else s for at, s in segments)


def short_names(prefix: str) -> list[str]:
    """Folded identities that may mean this prefix: `table:pay` for `table:hr.pay`."""
    return _shortened(fold(prefix)[len(ANY_TABLE) :]) if prefix.startswith(ANY_TABLE) else []


def _shortened(name: str) -> list[str]:
    parts = name.split(".")
    return [ANY_TABLE + ".".join(parts[start:]) for start in range(1, len(parts))]


def _web_spellings(identity: str) -> list[str]:
    scheme, _, rest = identity.partition("://")
    authority, _, path = rest.partition("/")
    host = host_of(identity) or ""
    port = authority[len(host) :]
    hosts = (host, *_LOOPBACK) if _LOCAL_HOST.fullmatch(host) else (host,)
    paths = ["/" + path]
    if "%" in path or ";" in path or "//" in paths[0]:
        # As a lenient server reads it: escapes undone, no `;` parameters, no empty segments.
        lenient = re.sub(r";[^/]*", "", unquote(path).replace("\\", "/"))
        paths.append(canonical_url_path(re.sub(r"/+", "/", lenient).lstrip("/")))
    if port in (":80", ":443"):
        port = ""
    return [
        f"{other}://{name}{port}{each}"
        for other in dict.fromkeys((scheme, "https", "http"))
        for name in hosts
        for each in paths
    ]
