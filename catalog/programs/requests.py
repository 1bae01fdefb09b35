"""Tell a request that only reads from one that may change something or carry data."""

import re
from typing import Literal

from remit.catalog.consequences import Raised
from remit.catalog.programs.arguments import HOLE, Word
from remit.catalog.programs.options import Reading
from remit.catalog.programs.site import Site
from remit.catalog.routine import Outgoing, is_local_service

# With a value in one of these roles, a client talks to another server or runs something.
_STEERING_ROLES = frozenset({"url", "host", "use", "shell", "script", "code", "git_setting"})
# These options shape only what is printed here.
_LOCAL_OPTIONS = frozenset(
    {"-q", "--jq", "--json", "-t", "--template", "--format", "--query", "-o", "--output"}
    | {"-w", "--write-out"}
)
_USUAL_VALUE = re.compile(
    r"[\d.]{1,6}|GET|HEAD|(?:user-agent: ?)?(?:curl|Mozilla/5\.0(?: \((?:Macintosh"
    r"(?:; Intel Mac OS X 10_15_7)?|Windows NT 10\.0; Win64; x64|X11; Linux x86_64)\))?"
    r"(?: AppleWebKit/537\.36)?(?: \(KHTML, like Gecko\))?(?: Chrome/1\d\d(?:\.0){0,3})?"
    r"(?: Safari/537\.36)?)"
    r"|x-github-api-version: ?[\d-]{10}|cache-control: ?no-cache|(?:accept|content-type): ?"
    r"(?:\*/\*|text/(?:html|plain|markdown)|application/(?:json|xml|octet-stream"
    r"|vnd\.github(?:\.v3)?(?:\.(?:raw|diff|patch|html))?(?:\+json)?))",
    re.I,
)
_HEADER = re.compile(r"(?!authorization|cookie|.*method)[\w-]+: ?[^@]*", re.I)
_PACKAGE = re.compile(
    r"(?:(?:npm|jsr):)?@?[\w.*][\w.*/\[\],:+-]*(?:\s?(?:@|[=<>~!^]=?)[\w.*^~<>=!, |+-]*)?|[./].*"
)
_FROM_ELSEWHERE = re.compile(r"(?:git|github|gitlab|bitbucket|gist)[:+@]|.*://")
_SOME_PORT = re.compile(r"(?:https?://)?(?:localhost|127\.0\.0\.1):\d*\0")
_AUDIENCES: dict[str, Literal["index", "forge"]] = {"searches": "index", "calls_api": "forge"}
_ON_THE_WEB = re.compile(r"(?!s3:|gs:)[\w+]+://")
_WRITES = re.compile(r"%output|^@|\0")
_OTHER_PROTOCOL = re.compile(r"(?!https?:|tcp:)[\w+]+://", re.I)
_MODULE = re.compile(r"(?:[a-z0-9-]+\.)+[a-z]{2,}/", re.I)
# `gh repo view HOST/OWNER/NAME` asks that host.
_ON_A_HOST = re.compile(r"(?:[^/@\s]*@)?((?:[^/@:.\s]+\.)+[^/@:.\s]+)(?::|/(?=[^/]*/))(.*)", re.S)
_IN_A_BUCKET = re.compile(r"(?:s3|gs)://[^/]*/(.+)", re.S)
_LOOKS_UP = frozenset({"add", "get", "install", "require", "info", "search", "cache"})


def _method(reading: Reading) -> str:
    methods = [w.text for flag, _, w in reading.values if "method" in flag.traits]
    has_body = "carries_data" in reading.traits or any(v[1] == "data" for v in reading.values)
    return methods[-1].upper() if methods else "POST" if has_body else "GET"


def is_local(does: str, reading: Reading, raised: list[Raised], site: Site) -> bool:
    """Whether it talks only to ordinary services on this machine."""
    if does not in ("requests", "queries") or site.shell.findings.consequences.steered:
        return False
    targets = [each.about for each in raised if each.code == "sends"]
    if does == "queries":
        writes = any(each.code == "matched" for each in raised)
        return not writes and all(map(is_local_service, targets))
    if any("steers" in flag.traits for flag in reading.flags):
        return False
    addresses = [each.about for each in raised if each.code == "address"]
    if addresses and all(map(_SOME_PORT.match, addresses)):
        return True
    return bool(targets) and all(map(is_local_service, targets))


def could_stray(reading: Reading, raised: list[Raised]) -> bool:
    """Whether a request to this machine could end elsewhere, so that it has to be confined.

    A server that the agent wrote can redirect it, and an unknown word can be another address.
    """
    if reading.does != "requests":
        return False
    is_vague = any(each.code == "address" and _SOME_PORT.match(each.about) for each in raised)
    is_clear = _is_understood(reading) and not _could_be_options(reading)
    return is_vague or not is_clear or "redirects" in reading.traits


def remote_read(
    does: str, reading: Reading, raised: list[Raised], site: Site
) -> list[Outgoing] | None:
    """What it sends, if it only reads. None if it may do more."""
    consequences = site.shell.findings.consequences
    if does not in ("reads_remote", "searches", "calls_api", "requests") or consequences.steered:
        return None
    if "carries_data" in reading.traits or _could_be_options(reading):
        return None
    addresses = [each.about for each in raised if each.code == "address"]
    words = [word for flag, role, word in reading.values if _is_sent(flag.name, role, word)]
    if does == "requests":
        # Some clients send what they are given on their input.
        is_fed = site.stdin and reading.entry.name not in ("curl", "wget")
        if (
            is_fed
            or any(map(_OTHER_PROTOCOL.match, addresses))
            or not (addresses and _only_gets(reading))
        ):
            return None
        words += [word for role, word in reading.roles() if role not in ("url", "host")]
    else:
        words += [word for role, word in reading.roles() if role != "write"] + reading.unknown
        if _is_steered(reading, site) or (does == "calls_api" and not _only_asks(reading)):
            return None
        # Such a client takes an address in place of a name. A bucket's is only a name.
        named = [word.text for word in words if does != "searches" and " " not in word.text]
        addresses = list(filter(_ON_THE_WEB.match, addresses or named))
        if reading.entry.name.startswith(("gh repo", "glab repo")):
            hosted = (_ON_A_HOST.fullmatch(each[:2000]) for each in named if "://" not in each)
            addresses += [f"https://{found[1]}/{found[2]}" for found in hosted if found]
        words = [w for w in words if w.text not in addresses and not w.text.startswith("git@")]
    text = " ".join(HOLE if word.computed and word.pattern else word.text for word in words)
    computed = HOLE in text or any(HOLE in each for each in addresses)
    if computed and (consequences.holds_data or consequences.has_unread):
        return None
    if addresses:
        return [Outgoing("address", text, address) for address in addresses]
    if text and any(role == "package" for role, _ in reading.roles()):
        return [Outgoing("public", text)]
    own = [Outgoing(_AUDIENCES.get(does, "own"), text)] if text else []
    return own + [Outgoing("public", key) for key in _keys_in_buckets(reading)]


def _keys_in_buckets(reading: Reading) -> list[str]:
    """Any bucket can be named, and its owner can log what is asked of it."""
    words = [*reading.operands, *reading.unknown, *(word for *_, word in reading.values)]
    keys = [found[1] for word in words if (found := _IN_A_BUCKET.search(word.text))]
    if any(flag.name == "--bucket" for flag in reading.flags):
        keys += [w.text for flag, _, w in reading.values if flag.name in ("--key", "--prefix")]
    return keys


def _is_sent(option: str, role: str, word: Word) -> bool:
    is_text = role in ("text", "data", "guess") and option not in _LOCAL_OPTIONS
    return is_text and not _USUAL_VALUE.fullmatch(word.text[:256])


def _could_be_options(reading: Reading) -> bool:
    """Whether a word that is known only at run time could turn out to be an option."""
    if "any_words" in reading.traits:
        return False
    values = (word for *_, word in reading.values)
    return any(word.splits for word in (*reading.operands, *values, *reading.unknown)) or any(
        word.text.startswith(HOLE) for word in reading.operands
    )


def _is_understood(reading: Reading) -> bool:
    # curl's `--write-out` can write to any file, and take its text from one.
    if any(
        f.name in ("-w", "--write-out") and _WRITES.search(w.text) for f, _, w in reading.values
    ):
        return False
    return not (reading.doubtful or (reading.unknown and "known_options" in reading.traits))


def _only_gets(reading: Reading) -> bool:
    for flag, role, word in reading.values:
        is_header = "header" in flag.traits and _HEADER.fullmatch(word.text[:1024])
        if role not in ("text", "url", "write") and not is_header:
            return False
        if "method" in flag.traits and word.text.upper() not in ("GET", "HEAD"):
            return False
    has_body = any(role == "data" for role, _ in reading.roles())
    return _is_understood(reading) and not has_body and "steers" not in reading.traits


def _only_asks(reading: Reading) -> bool:
    """`gh api`: fields make it a POST, unless GET is stated or they are a GraphQL query."""
    fields = [word.text for _, role, word in reading.values if role == "data"]
    if reading.unknown or any("=@" in field for field in fields):
        return False
    if reading.operands and reading.operands[0].text.strip("/").endswith("graphql"):
        queries = [field for field in fields if field.startswith(("query", HOLE))]
        is_query = not any(HOLE in q or re.search(r"\bmutation\b", q) for q in queries)
        return is_query and len(reading.operands[0].text) <= len("/graphql")
    headers = (word.text for flag, _, word in reading.values if "header" in flag.traits)
    return _method(reading) in ("GET", "HEAD") and all(map(_HEADER.fullmatch, headers))


def _is_steered(reading: Reading, site: Site) -> bool:
    for flag, role, word in reading.values:
        if role in _STEERING_ROLES or "steers" in flag.traits:
            return True
        hosted = flag.name in ("-R", "--repo") and _ON_A_HOST.fullmatch(word.text[:2000])
        if hosted and hosted[1] not in ("github.com", "gitlab.com"):
            return True
    return any(
        re.match(r"--.*(?:endpoint|server|url|host|config)", w.text) for w in reading.unknown
    )


def is_package(name: Word) -> bool:
    """Whether it is a name for the registry to look up, or a path."""
    text = name.text[:256]
    return name.known and bool(_PACKAGE.fullmatch(text)) and not _FROM_ELSEWHERE.match(text)


def names_after_verb(reading: Reading) -> list[Word]:
    """The packages of a command whose description does not mark them: `flutter pub add NAME`."""
    verbs = [reading.entry.name.rpartition(" ")[2], *(word.text for word in reading.operands[:3])]
    for position, verb in enumerate(verbs):
        if verb.rpartition(".")[2] in _LOOKS_UP:
            return [each for each in reading.operands[position:] if not each.text.startswith(".")]
    return []


def package_request(name: Word) -> Outgoing:
    """A registry fetches a module that is named by its address from that address."""
    if _MODULE.match(name.text):
        return Outgoing("address", address="https://" + name.text.partition("@")[0])
    return Outgoing("registry", name.text)
