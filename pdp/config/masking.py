"""What is masked in each upstream's results."""

import re
from collections.abc import Iterator
from itertools import pairwise
from urllib.parse import parse_qsl, unquote, urlsplit

from remit.catalog.masking.masker import Masker
from remit.catalog.masking.values import is_password, is_random, stands_in
from remit.catalog.secrets import is_secret_variable
from remit.pdp.config.model import Config, Upstream

# A shorter value, or a plain word, would be found in ordinary text.
SHORTEST_SECRET = 8
SHORTEST_WITHOUT_DIGITS = 16
_URL_PASSWORD = re.compile(r"://[^/@:\s]*:([^/\s]+)@")


def masker_for(upstream: Upstream, stored: frozenset[str]) -> Masker | None:
    if not (upstream.mask_credentials or upstream.mask_personal or upstream.mask_patterns):
        return None
    patterns = upstream.mask_patterns.items()
    return Masker(stored, upstream.mask_personal, patterns, secrets=upstream.mask_credentials)


def unmaskings(old: Upstream, new: Upstream) -> Iterator[str]:
    if old.mask_credentials and not new.mask_credentials:
        yield "stops masking secrets in its results"
    dropped = [str(kind) for kind in old.mask_personal if kind not in new.mask_personal]
    dropped += [name for name, _ in old.mask_patterns.items() - new.mask_patterns.items()]
    yield from (f"stops masking {name} as it did" for name in sorted(dropped))


def stored_secrets(config: Config) -> frozenset[str]:
    secrets = {secret for upstream in config.upstreams.values() for secret in secrets_of(upstream)}
    for webhook in config.webhooks.values():
        secrets.update(filter(_is_distinct, (webhook.secret, *_in_address(webhook.url))))
    return frozenset(secrets)


def secrets_of(upstream: Upstream) -> Iterator[str]:
    """Its settings, such as a region or a project's id, are stored beside them, and are not."""
    words = upstream.command
    named = [*upstream.env.items(), *upstream.headers.items(), *pairwise(words)]
    named += [(flag, value) for flag, _, value in (word.partition("=") for word in words)]
    values = [upstream.oauth.client_secret] if upstream.oauth else []
    for name, value in named:
        if _names_a_secret(name):
            # After `Bearer`, the token is the secret.
            values += [value, *re.findall(r"\A[A-Za-z]+ (\S+)\Z", value)][-1:]
    for name, value in (*upstream.env.items(), *upstream.headers.items()):
        if _is_drawn(value) and not re.search(r"(?i)id$|account|tenant|project|sha|commit", name):
            values.append(value)
    for text in (upstream.url, *words, *upstream.env.values()):
        values += _in_address(text)
    return filter(_is_distinct, values)


def _names_a_secret(name: str) -> bool:
    return is_secret_variable(name.lstrip("-").replace("-", "_"))


def _in_address(text: str) -> Iterator[str]:
    for password in _URL_PASSWORD.findall(text):
        yield from (password, unquote(password))
    if re.match(r"https?://[\w.:@-]+[/?]", text):
        url = urlsplit(text)
        yield from (value for name, value in parse_qsl(url.query) if _names_a_secret(name))
        yield from filter(_is_drawn, url.path.split("/"))


def _is_drawn(value: str) -> bool:
    return bool(re.fullmatch(r"[\w+/=.-]{20,}", value)) and is_random(value.encode())


def _is_distinct(value: str) -> bool:
    plain = value.encode()
    if len(value) < SHORTEST_SECRET or (stands_in(plain) and not _is_drawn(value)):
        return False
    return is_password(plain) or len(value) >= SHORTEST_WITHOUT_DIGITS
