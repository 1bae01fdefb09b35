"""Whether the words of a remote read could carry something that the session has seen.

No rule can tell a fact in plain words from a topic. These keep what gets through short and plain,
and let nothing through to a host that a text suggested, or once the session holds secrets.
"""

import re
from urllib.parse import unquote_plus

from remit.catalog.routine import Outgoing
from remit.catalog.sites import is_public_host, is_well_known
from remit.pdp.facts import Facts
from remit.pdp.session.prose import runs_of_request
from remit.pdp.session.provenance import MAX_MARKS
from remit.pdp.session.shown import RUN, data_in, host_in, phrases_in, plain_link

# Ranks count from 0, so this is CONFIDENTIAL in both built-in hierarchies.
SENSITIVE_RANK = 2
MAX_SEARCH = 400
MAX_ADDRESS = 200
MAX_QUERY = 80

_HOLE = "\0"
_CHANGE_OF_CLASS = re.compile(r"[a-z](?=[A-Z0-9])|[A-Z](?=[0-9])|[0-9](?=[A-Za-z])")
_ALPHABETS = re.compile(r"[0-9a-fA-F]+|[A-Z2-7]{20,}|[a-z2-7]{28,}")
# Commits, the parts of a UUID, numbers, and GitHub's node ids and cursors.
_IDENTIFIER = re.compile(
    r"\b(?:[0-9a-f]{6,12}|[0-9a-f]{40}|\d{1,14}|[A-Z]{1,5}_kw[\w-]+|Y3Vyc29y[\w+/=]+)\b"
)
_REPEATS = "The request repeats something that the session has read."


def what_leaves(outgoing: Outgoing, facts: Facts) -> str:
    """Why it may carry the session's data, as a sentence. Empty if it does not."""
    traces = facts.session.traces

    def seen(mention: str) -> bool:
        return bool(traces.find(facts.mark(mention)))

    def surely_seen(mention: str) -> bool:
        return facts.mark(mention) in traces.shown

    address, host = outgoing.address, host_in(outgoing.address)
    if address and not is_public_host(host):
        return "The address is not that of a public site."
    link = plain_link(address) if address and not outgoing.words else ""
    if link and surely_seen(f"page link {link}"):
        return ""
    text = unquote_plus(f"{address.partition('://')[2] or address} {outgoing.words}")
    if outgoing.to == "own":
        # Only the person's own provider sees it, and its names are often random.
        return _REPEATS if any(surely_seen(f"secret {p}") for p in phrases_in(text)) else ""
    is_closed = outgoing.to == "forge" or is_well_known(host)
    text = _IDENTIFIER.sub(" ", text) if is_closed else text
    if _looks_encoded(text):
        return "The request holds text that looks encoded."
    check = surely_seen if is_closed else seen
    sorts = ("local data",) if is_closed else ("local data", "service data")
    repeated = [f"{sort} {each}" for each in data_in(text) for sort in sorts]
    phrases = [f"{sort} {each}" for each in phrases_in(text) for sort in ("secret", *sorts)]
    # Phrases are many, so the filter, which can be wrong, is asked only once it has to be.
    overflowed = len(traces.shown) >= MAX_MARKS
    if any(map(check, repeated)) or any(map(check if overflowed else surely_seen, phrases)):
        return _REPEATS
    if is_closed:
        return ""
    if _holds_secrets(facts):
        return "The session has read secrets, and the request is in the agent's own words."
    if _HOLE in text:
        return "Part of the request is known only at run time."
    if address and surely_seen(f"link {link}"):
        return ""
    runs = runs_of_request(text) if traces.prose else ()
    if any(all(traces.has_prose(facts.mark(each)) for each in run) for run in runs):
        return "The request quotes a document that the session has read."
    if not address:
        return "The request is too long to be only a search." if len(text) > MAX_SEARCH else ""
    query = address.partition("?")[2] + outgoing.words
    has_user = "@" in plain_link(address).partition("/")[0]
    if len(text) > MAX_ADDRESS or len(query) > MAX_QUERY or has_user:
        return "The request says more than an address does."
    named = [each for each in _domains(host) if seen(f"host {each}") or seen(f"site {each}")]
    if named and not (named[0] == host == link):
        return f"Something that the session read named {named[0]}, but not this address."
    return ""


def _holds_secrets(facts: Facts) -> bool:
    highest = facts.session.counts.history.highest
    return any(rank >= SENSITIVE_RANK for rank, _ in highest.values())


def _looks_encoded(text: str) -> bool:
    return any(
        len(run) > 48
        or len(_CHANGE_OF_CLASS.findall(run)) * 4 > len(run)
        or _ALPHABETS.fullmatch(run)
        for run in RUN.findall(text)
        if len(run) > 12
    )


def _domains(host: str) -> list[str]:
    labels = host.split(".")
    return [".".join(labels[start:]) for start in range(len(labels) - 1)]
