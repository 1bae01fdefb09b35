"""Whether the words of a remote read could carry something that the session has seen.

No rule can tell a fact in other words from a topic. These stop what can be recognised, and bound
the amount of the rest.
"""

import re
from collections.abc import Iterator, Sequence

from remit.catalog.routine import Outgoing
from remit.catalog.sites import is_product, is_public_host, is_well_known
from remit.pdp.facts import Facts
from remit.pdp.session.disguises import looks_encoded, readings, unescaped
from remit.pdp.session.installs import why_registry_waits
from remit.pdp.session.prose import runs_of_request
from remit.pdp.session.provenance import MAX_MARKS, Addition, Marks
from remit.pdp.session.shown import data_in, ends_of, host_in, phrases_in, plain_link

MAX_SEARCH = 400
MAX_ADDRESS = 200
MAX_QUERY = 80
# What a session may say to strangers in its own words between two questions, in bytes.
ALLOWANCE = 600
# The choice of one link among those of a page says about this much.
LINK_COST = 4
# A page can offer a link for each letter, and a secret is short.
LINK_COST_WITH_SECRETS = 60
# A shorter name is often part of another word.
MIN_EMBEDDED, MAX_EMBEDDED = 6, 16

_HOLE = "\0"
_PIECE = re.compile(r"[^\W_]+")
# Commits, the parts of a UUID, numbers, and GitHub's node ids and cursors.
_IDENTIFIER = re.compile(
    r"\b(?:[0-9a-f]{6,12}|[0-9a-f]{40}|\d{1,14}|[A-Z]{1,5}_kw[\w-]+|Y3Vyc29y[\w+/=]+)\b"
)
# Longer than any of those, even if it is written in groups.
_LONG_NUMBER = re.compile(r"\d{15,}")
_NAMED = "Something that the session read named this site, but not this address."
_REPEATS = "The request repeats something that the session has read."


def what_leaves(requests: Sequence[Outgoing], facts: Facts) -> str:
    """Why they may carry the session's data, as a sentence. Empty if they do not."""
    parts = [_Request(each, facts) for each in requests]
    # This comes first, since the other rules take time for every word.
    if sum(part.size for part in parts) > ALLOWANCE:
        return "The call says too much to be only searches, addresses or names of packages."
    if why := next(filter(None, map(_Request.objection, parts)), ""):
        return why
    history = facts.session.counts.history
    if history.read_own and history.said + sum(map(_Request.cost, parts)) > ALLOWANCE:
        return (
            f"The session has read your data, and with this request has sent over {ALLOWANCE} "
            "bytes of its own words to search engines, sites and registries. Approving starts the "
            "count again."
        )
    return ""


def note_sent(requests: Sequence[Outgoing], facts: Facts) -> None:
    """For an allowed call. If it goes past the allowance, a person has let it."""
    parts = [_Request(each, facts) for each in requests]
    history = facts.session.counts.history
    if history.read_own:
        said = history.said + sum(map(_Request.cost, parts))
        history.said = said if said <= ALLOWANCE else 0
    marks = [part.sent_mark(word) for part in parts for word in part.own_words()]
    marks += [part.site_mark() for part in parts if part.waits_for_its_site()]
    if marks:
        facts.session.trace(Addition(None, others=Marks(marks)))


class _Request:
    def __init__(self, outgoing: Outgoing, facts: Facts) -> None:
        self._facts, self._traces = facts, facts.session.traces
        self._to, self._words, self._address = outgoing.to, outgoing.words, outgoing.address
        self._host = host_in(self._address)
        self._link = plain_link(self._address) if self._address and not self._words else ""
        self._is_from_page = bool(self._link) and self._surely_seen(f"page link {self._link}")
        # No stranger can read what is asked there.
        self._is_closed = self._to in ("own", "forge", "index") or is_well_known(self._host)
        place = self._address.partition("://")[2] or self._address
        self._written = f"{place} {self._words}".strip()
        # How many characters of the agent's own a stranger gets.
        self.size = 0 if self._is_closed or self._is_from_page else len(self._written)

    def objection(self) -> str:
        if self._address and not is_public_host(self._host):
            return "The address is not that of a public site."
        if self._is_from_page:
            return ""
        text = unescaped(self._written)
        if self._is_closed and any(self._surely_seen(f"secret {p}") for p in phrases_in(text)):
            return _REPEATS
        if self._to == "own":
            # Only the person's own provider sees it, and its names are often random.
            return ""
        if self._is_closed:
            numbers = filter(_LONG_NUMBER.fullmatch, data_in(text))
            if any(self._surely_seen(f"local data {each}") for each in numbers):
                return _REPEATS
            text = _IDENTIFIER.sub(" ", text)
        if looks_encoded(text):
            return "The request holds text that looks encoded."
        if self._repeats(text, is_plain=True):
            return _REPEATS
        if self._to == "index":
            return self._objection_to_words(text[:MAX_SEARCH])
        return "" if self._is_closed else self._objection_to_strangers(text)

    def cost(self) -> int:
        """A word that this listener has had before counts as one byte."""
        if self._is_closed:
            return 0
        if self._is_from_page:
            history = self._facts.session.counts.history
            return LINK_COST_WITH_SECRETS if history.holds_secrets() else LINK_COST
        known = filter(self._was_sent, self.own_words())
        return len(self._written.encode()) - sum(len(word.encode()) - 1 for word in known)

    def own_words(self) -> list[str]:
        return _PIECE.findall(self._written[:MAX_SEARCH]) if self.size else []

    def sent_mark(self, word: str) -> int:
        return self._facts.mark(f"sent {self._host} {word}")

    def site_mark(self) -> int:
        return self._facts.mark(f"approved site {self._host}")

    def waits_for_its_site(self) -> bool:
        return bool(self.size) and self._is_named() and self.objection().startswith(_NAMED)

    def _objection_to_strangers(self, text: str) -> str:
        history = self._facts.session.counts.history
        if history.holds_secrets() and not self._needs_no_question():
            return "The session has read secrets, and the request is in the agent's own words."
        if _HOLE in text:
            return "Part of the request is known only at run time."
        if len(text) > MAX_SEARCH:
            return "The request is too long to be only a search or an address."
        # The agent can have a link of its own shown to it, so few are beyond doubt.
        if self._surely_seen(f"cited {self._link}") and not history.edited:
            return ""
        if why := self._objection_to_words(text):
            return why
        is_spelled_out = self._surely_seen(f"link {self._link}")
        return self._objection_to_address(text) if self._address and not is_spelled_out else ""

    def _needs_no_question(self) -> bool:
        """A well-known tool's name says nothing, and a connection that will wait is asked about."""
        is_known = is_product(self._words.removesuffix("@latest"))
        history = self._facts.session.counts.history
        return self._to == "registry" and (is_known or bool(why_registry_waits(history)))

    def _objection_to_words(self, text: str) -> str:
        plain, *disguised = readings(text)
        if any(self._repeats(each, is_plain=False) for each in disguised):
            return _REPEATS
        if any(map(self._quotes, (plain, *disguised))):
            return "The request quotes a file that the session has read."
        news = _PIECE.sub(lambda word: "" if self._was_sent(word[0]) else word[0], text)
        if self._names(news):
            return "The request has a name or a word from notes that the session has read."
        return ""

    def _objection_to_address(self, text: str) -> str:
        query = self._address.partition("?")[2] + self._words
        has_user = "@" in plain_link(self._address).partition("/")[0]
        if len(text) > MAX_ADDRESS or len(query) > MAX_QUERY or has_user:
            return "The request says more than an address does."
        if self._is_named() and self.site_mark() not in self._traces.shown:
            return f"{_NAMED} Approving lets the agent choose other pages of {self._host}."
        return ""

    def _is_named(self) -> bool:
        """Whether some output named its host, so that whoever wrote that may be listening."""
        labels = self._host.split(".")
        domains = (".".join(labels[start:]) for start in range(len(labels) - 1))
        named = [d for d in domains if self._seen(f"host {d}") or self._seen(f"site {d}")]
        return bool(named) and not (named[0] == self._host == self._link)

    def _repeats(self, text: str, *, is_plain: bool) -> bool:
        """The filter can be wrong, so it is asked only about the few likeliest candidates."""
        check = self._seen if is_plain and not self._is_closed else self._surely_seen
        sorts = ("local data",) if self._is_closed else ("local data", "service data")
        if any(check(f"{sort} {each}") for each in data_in(text) for sort in sorts):
            return True
        if not self._is_closed:
            ends = (end for piece in _PIECE.findall(text[:MAX_SEARCH]) for end in ends_of(piece))
            if any(map(self._surely_seen, ends)):
                return True
        check = check if self._has_overflowed() else self._surely_seen
        phrases = phrases_in(text) if is_plain else phrases_in(text, most=3)
        return any(check(f"{sort} {each}") for each in phrases for sort in ("secret", *sorts))

    def _quotes(self, text: str) -> bool:
        has_prose, mark = self._traces.has_prose, self._facts.mark
        runs = runs_of_request(text) if self._traces.prose else ()
        return any(all(has_prose(mark(each)) for each in run) for run in runs)

    def _names(self, text: str) -> bool:
        if not self._surely_seen("a note") and not self._has_overflowed():
            return False
        words = _PIECE.findall(text.casefold())
        if self._has_overflowed() and any(self._seen(f"name {word}") for word in words):
            return True
        candidates = {each for reading in readings(text) for each in _parts(reading)}
        return any(self._surely_seen(f"name {each}") for each in candidates)

    def _was_sent(self, word: str) -> bool:
        return self.sent_mark(word) in self._traces.shown

    def _has_overflowed(self) -> bool:
        return len(self._traces.shown) >= MAX_MARKS

    def _seen(self, mention: str) -> bool:
        return bool(self._traces.find(self._facts.mark(mention)))

    def _surely_seen(self, mention: str) -> bool:
        return self._facts.mark(mention) in self._traces.shown


def _parts(text: str) -> Iterator[str]:
    """Each word, each few words joined, and each way to start or end a word."""
    yield from phrases_in(text, most=3)
    for word in _PIECE.findall(text.casefold()):
        yield word
        for size in range(MIN_EMBEDDED, min(len(word), MAX_EMBEDDED + 1)):
            yield from (word[:size], word[-size:])
