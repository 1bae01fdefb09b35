"""The secret parts of upstreams and webhooks: hidden when read, kept when saved back."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import starmap
from urllib.parse import urlsplit

from msgspec.structs import replace

from remit.catalog.credentials import mask_text
from remit.catalog.identities import redact
from remit.catalog.secrets import is_secret_variable
from remit.pdp.config.model import Upstream, Webhook

Command = tuple[str, ...]
MASK = "********"
NO_SUCH_SECRET = f"{MASK} stands for a stored secret, and none fits here. Give the value."

_SECRET_NAME = (
    r"[\w-]*(?:token|secret|pass(?:w(?:or)?d|phrase)?|pwd|key|auth(?:orization)?|credentials?"
    r"|bearer|jwt|cookies?|(?<![a-z])pat|(?-i:(?<=[a-z])P(?:at|AT)))(?:[_-]?(?:\d{1,3}|value))?"
)
_SECRET_FLAG = re.compile(rf"(?:--{_SECRET_NAME}|--headers?|-H)", re.IGNORECASE)
# One word can be a whole command line, as after `sh -c`, or a connection string.
_SECRET_PAIR = re.compile(
    rf"(?<![\w-])({_SECRET_NAME}[\"']?\s*[=:]\s*|{_SECRET_FLAG.pattern}[\s=]+).+",
    re.IGNORECASE | re.DOTALL,
)
# A variable is as secret on a container's command line as it is under `env`.
_VARIABLE_FLAG = r"(?:-e|--env)"
_VARIABLE = re.compile(r"([A-Za-z_]\w*=).+", re.DOTALL)
_VARIABLE_PAIR = re.compile(rf"(?<!\S)({_VARIABLE_FLAG}[\s=]*[\"']?[A-Z_][A-Z\d_]*=).+", re.DOTALL)
_LOGIN_FLAG = re.compile("-u|--user")
# Not a container's `1000:1000`.
_PASSWORD = re.compile(r"[^:]*:(?!\d+\Z).+", re.DOTALL)
# People leave `/`, `?` and `#` unescaped in a password. Digits after the colon are a port.
_LOGIN = r"[^/?#@:\[\s]*:(?!\d+[/?#])\S*@|[^/?#\s]*@"
_URL = re.compile(rf"(?<![\w+.])([a-z][\w+.-]*://)({_LOGIN})?([^?#;\s]*)([?#;].*)?", re.IGNORECASE)


def masked(upstream: Upstream) -> Upstream:
    oauth = upstream.oauth
    return replace(
        upstream,
        url=_masked_word(upstream.url),
        command=tuple(starmap(_masked_argument, _in_pairs(upstream.command))),
        env=dict.fromkeys(upstream.env, MASK),
        headers=dict.fromkeys(upstream.headers, MASK),
        oauth=replace(oauth, client_secret=MASK) if oauth and oauth.client_secret else oauth,
    )


def restored(new: Upstream, old: Upstream | None, *, keep_unmentioned: bool) -> Upstream:
    """`new`, with the stored secret in place of each masked one. Raises ValueError."""
    old = old or Upstream(new.name)
    shown = masked(old)
    url = old.url if new.url == shown.url else new.url
    command = tuple(_restored_words(new.command, old.command, shown.command))
    env = _merged(new.env, old.env if command else {}, keep_unmentioned)
    headers = _merged(new.headers, old.headers if url else {}, keep_unmentioned)
    oauth = new.oauth
    if oauth and old.oauth and oauth.client_secret in (MASK, "" if keep_unmentioned else MASK):
        same_client = oauth.client_id == old.oauth.client_id
        oauth = replace(oauth, client_secret=old.oauth.client_secret) if same_client else oauth
    if (headers != new.headers or oauth != new.oauth) and _host(url) != _host(old.url):
        raise ValueError("The host has changed, so its stored secrets must be given again.")
    values = (url, *command, *env.values(), *headers.values(), oauth.client_secret if oauth else "")
    if any(MASK in value for value in values):
        raise ValueError(NO_SUCH_SECRET)
    return replace(new, url=url, command=command, env=env, headers=headers, oauth=oauth)


def masked_webhook(webhook: Webhook) -> Webhook:
    """Any part of its address but the host may be the credential."""
    url = urlsplit(webhook.url)
    origin = f"{url.scheme}://{url.netloc.rpartition('@')[2]}"
    return replace(webhook, url=f"{origin}/{MASK}", secret=webhook.secret and MASK)


def restored_webhook(new: Webhook, old: Webhook | None, *, keep_unmentioned: bool) -> Webhook:
    """Raises ValueError, as `restored` does."""
    if old and new.url.strip() == masked_webhook(old).url:
        new = replace(new, url=old.url)
    if old and new.secret.strip() in (MASK, "" if keep_unmentioned else MASK):
        new = replace(new, secret=old.secret)
    if MASK in new.url + new.secret:
        raise ValueError(NO_SUCH_SECRET)
    return new


def _restored_words(new: Command, old: Command, shown: Command) -> Iterator[str]:
    """Masked words are told apart by the word before them, and then by their order."""
    stored: dict[tuple[str, str], list[str]] = defaultdict(list)
    for pair, word in zip(_in_pairs(shown), old, strict=True):
        stored[pair].append(word)
    counts, used = Counter(_in_pairs(new)), Counter[tuple[str, str]]()
    for pair in _in_pairs(new):
        words = stored.get(pair, [pair[1]])
        if len(set(words)) > 1 and len(words) != counts[pair]:
            raise ValueError(
                f"{len(words)} stored secrets follow `{pair[0]}`, and it is not clear which of "
                f"them {MASK} stands for now. Give their values again."
            )
        yield words[min(used[pair], len(words) - 1)]
        used[pair] += 1


def _masked_argument(flag: str, word: str) -> str:
    if _SECRET_FLAG.fullmatch(flag) or (_LOGIN_FLAG.fullmatch(flag) and _PASSWORD.fullmatch(word)):
        return MASK
    variable = _VARIABLE.fullmatch(word)
    if variable and (re.fullmatch(_VARIABLE_FLAG, flag) or is_secret_variable(variable[1][:-1])):
        return variable[1] + MASK
    return _masked_word(_VARIABLE_PAIR.sub(rf"\1{MASK}", word))


def _in_pairs(command: Command) -> list[tuple[str, str]]:
    return list(zip(("", *command), command, strict=False))


def _merged(new: dict[str, str], old: dict[str, str], keep_unmentioned: bool) -> dict[str, str]:
    stated = {name: old.get(name, value) if value == MASK else value for name, value in new.items()}
    mentioned = {name.lower() for name in new}
    kept = {name: value for name, value in old.items() if name.lower() not in mentioned}
    return kept | stated if keep_unmentioned else stated


def _host(url: str) -> str | None:
    return urlsplit(url).hostname


def _masked_word(word: str) -> str:
    if url := _URL.search(word):
        scheme, login, place, query = url.groups()
        if redact(scheme + place) != scheme + place:
            place = f"{place.partition('/')[0]}/{MASK}"
        parts = (scheme, login and f"{MASK}@", place, query and f"?{MASK}")
        before, after = word[: url.start()], word[url.end() :]
        # A name just before the address makes all of it the secret.
        if (shown := _masked_word(before + "x")).endswith(MASK):
            return shown
        return _masked_word(before) + "".join(filter(None, parts)) + _masked_word(after)
    word = _SECRET_PAIR.sub(rf"\1{MASK}", word)
    return word if mask_text(word) == word else MASK
