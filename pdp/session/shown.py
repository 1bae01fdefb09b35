"""What a session keeps of any output, to tell later whether a remote read repeats it."""

import re
from collections.abc import Iterator
from itertools import filterfalse, islice
from typing import Literal

from remit.catalog.analysis import Analysis
from remit.catalog.identities import ANY_FILE, Unidentifiable, canonical_url, fold, host_of
from remit.catalog.routine import is_loopback
from remit.catalog.sites import is_public_host, is_well_known
from remit.pdp.session.prose import is_document, is_note, names_in, notes_among

# A public page, which the agent cannot have written; a service's answer; a program's output;
# a file; one of prose; and one of prose that is no part of a project's manual.
OutputKind = Literal["", "page", "service", "local", "file", "document", "note"]

# From one step of an output. A lock file has thousands, and none is a secret.
MAX_OF_A_SORT = 100
MAX_WITH_ENDS = 20

_LINK = re.compile(r"https?://[^\s\"'`<>()\[\]{}\\]{3,500}", re.I)
_ENDING = re.compile(
    r"\.(?:com|net|org|io|dev|app|co|ai|me|xyz|info|site|cloud|ru|cn|de|uk|example|test)(?![\w(-])"
)
_DOMAIN = re.compile(
    rf"(?<![\w.-])(?:[a-z0-9-]{{1,63}}\.){{0,7}}[a-z0-9-]{{1,63}}{_ENDING.pattern}"
)
RUN = re.compile(r"[A-Za-z0-9]{6,}")
# A search is several times quicker if the pattern begins with a character, in one letter case.
_GROUPED_NUMBER = re.compile(r"\d(?<![\w.-]\d)\d{2,5}(?:[ ,-]\d{2,6}){2,4}(?![\w-])")
_MAIL = re.compile(r"(?<![\w.+-])[\w.+-]{1,64}@[a-z][\w-]{0,62}\.[a-z][\w.-]{0,99}[a-z]", re.I)
_ASSIGNED = re.compile(
    r"(pass(?:word|phrase|wd)?|secret|token|key|code(?:word|name)?|pin)\W{0,2}(?: is |[=:] ?)"
    r"([\"']?)([^\s\"',;(){}<>$]{6,80})(?![^\s\"',;])"
)
_CODE = re.compile(r"[A-Za-z_.\[\]|?]+")
# A word with a small number in it, as in sha256sum, python311 and TS2345, is a name.
_NAME = re.compile(r"[a-z]+\d{1,3}[a-z]*|[A-Z]{1,4}\d{3,5}|(?:[A-Z][a-z]++|[A-Z]++|\d{1,3}+){1,6}")
_PLACEHOLDER = re.compile(r"pass|secret|token|key|string|test|example|postgres|required")
_ORDINARY_END = re.compile(r"[^\W\d]+|[^\W\d]{3,}\d+|[^\W\d]\d+|\d{1,5}|\d0+")
_ENDS = {
    "start": [slice(size) for size in (4, 5, 6)],
    "end": [slice(-size, None) for size in (4, 5, 6)],
}
_NOT_ALPHANUMERIC = re.compile(r"[\W_]+")


def output_kind(analysis: Analysis) -> OutputKind:
    if documents := list(filter(is_document, analysis.resources)):
        return "note" if any(map(is_note, documents)) else "document"
    if any(each.access == "read" and each.id.startswith(ANY_FILE) for each in analysis.resources):
        return "local" if analysis.needs_confinement else "file"
    is_local = analysis.needs_confinement or any(
        is_loopback(each.id) or (each.id.startswith(ANY_FILE) and each.access == "use")
        for each in analysis.resources
    )
    if is_local:
        return "local"
    if not analysis.programs and analysis.outgoing:
        return "page"
    return "service" if analysis.untrusted_output or not analysis.programs else "local"


def shown_in(text: str, kind: OutputKind) -> list[str]:
    """Its links, the hosts that it names, and what in it looks like data."""
    links = {plain_link(each.rstrip(".,;:!*_")): None for each in _LINK.findall(text)}
    if kind == "page":
        return [f"page link {link}" for link in islice(links, 5 * MAX_OF_A_SORT)]
    found: list[str] = []
    # Every host is kept, or a text could hide one behind many others.
    hosts: set[str] = set()
    if links:
        strange = {link: host for link in links if is_strange(host := host_in(link))}
        for sort in ("link", "cited") if kind in ("document", "note") else ("link",):
            found += (f"{sort} {link}" for link in islice(strange, MAX_OF_A_SORT))
        hosts.update(strange.values())
        text = _LINK.sub(" ", text)
    lower = text.lower()
    if lines := "\n".join(filter(_ENDING.search, lower.split("\n"))):
        hosts.update(filter(is_strange, set(_DOMAIN.findall(lines))))
    data = list(islice(dict.fromkeys(data_in(text)), MAX_OF_A_SORT))
    assigned = [squeezed(each[-1]) for each in _ASSIGNED.findall(lower) if _is_value(*each)]
    found += map("site ".__add__, hosts)
    found += map(("service data " if kind == "service" else "local data ").__add__, data)
    found += map("secret ".__add__, assigned[:MAX_OF_A_SORT])
    if kind not in ("service", "local"):
        for value in assigned[:MAX_WITH_ENDS] + data[:MAX_WITH_ENDS]:
            found += ends_of(value)
    if note := text if kind == "note" else notes_among(text) if kind == "file" else "":
        found += ("a note", *(f"name {each}" for each in names_in(note)))
    return found


def _is_value(label: str, quote: str, text: str) -> bool:
    """In code, a bare word is a variable, and the word of a `key` or a `code` is no secret."""
    is_literal = quote and label not in ("key", "code", "token")
    is_word = is_literal and text.isalpha() and not _PLACEHOLDER.search(text)
    return is_word or not _CODE.fullmatch(text)


def ends_of(value: str) -> Iterator[str]:
    """A value that is sent in pieces shows these, if they are too odd to be anything else."""
    value = value.lower()
    for side, ends in _ENDS.items():
        for end in map(value.__getitem__, ends):
            if len(end) > 3 and not _ORDINARY_END.fullmatch(end):
                yield f"{side} {end}"
                break


def data_in(text: str) -> Iterator[str]:
    """Numbers, addresses, and runs of letters and digits that are no word."""
    for run in filterfalse(str.isalpha, RUN.findall(text)):
        if run.isdigit() or not (len(run) < 64 and _NAME.fullmatch(run)):
            yield run.lower()
    yield from map(squeezed, _GROUPED_NUMBER.findall(text))
    if "@" in text:
        lines = (line for line in text.split("\n") if "@" in line)
        yield from map(squeezed, _MAIL.findall("\n".join(lines)))


def phrases_in(text: str, most: int = 6) -> Iterator[str]:
    """Each run of a few words, joined, so that other punctuation does not hide a value."""
    pieces = _NOT_ALPHANUMERIC.split(text[:1000].lower())
    for start in range(len(pieces)):
        for end in range(start + 1, min(start + most, len(pieces)) + 1):
            if len(phrase := "".join(pieces[start:end])) >= 6:
                yield phrase


def squeezed(text: str) -> str:
    return _NOT_ALPHANUMERIC.sub("", text.lower())


def is_strange(host: str) -> bool:
    return is_public_host(host) and not is_well_known(host)


def host_in(address: str) -> str:
    try:
        return (address and host_of(canonical_url(address.partition("\0")[0]))) or ""
    except Unidentifiable:
        return ""


def plain_link(address: str) -> str:
    rest = address.partition("://")[2] or address
    return fold(rest.replace("&amp;", "&").partition("#")[0].rstrip("/"))
