"""Identities as the audit log records them."""

import re
from functools import lru_cache

from remit.catalog.credentials import MASK, mask_text

# In these kinds a name opens nothing by itself, however random it looks.
_PUBLIC_NAMES = frozenset(
    "tool table github gitlab jira confluence k8s linear notion sentry supabase".split()  # noqa: SIM905
)
_RUN = re.compile(r"[A-Za-z0-9_=+%-]{16,}")
_UNBROKEN = re.compile(r"[A-Za-z0-9]{16,}")
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_CHANGE_OF_CLASS = re.compile(
    r"[a-z](?=[A-Z0-9])|[A-Z](?=[0-9])|[0-9](?=[A-Za-z])|[A-Z](?=[A-Z][a-z])"
)
_USERINFO = re.compile(r"(?<=//)[^/]*@")
_PARAMETER = re.compile(r"(?<=[=])[^/;&]+")


# One call's resources, evidence and reasons name the same identities.
@lru_cache(256)
def redact(identity: str) -> str:
    """Drop credentials and query strings, and mask whatever looks like a token."""
    scheme, colon, rest = identity.partition(":")
    if scheme in _PUBLIC_NAMES and not rest.startswith("//"):
        return mask_text(identity)
    if scheme == "file":
        return _RUN.sub(_mask_random, mask_text(identity))
    rest = _USERINFO.sub("", rest.partition("?")[0].partition("#")[0])
    rest = _UUID.sub(MASK, _PARAMETER.sub(MASK, mask_text(rest)))
    return scheme + colon + _RUN.sub(_mask_token, rest)


def _mask_random(run: re.Match[str]) -> str:
    """Words change between letters, capitals and digits far less often than random text does."""
    return MASK if len(_CHANGE_OF_CLASS.findall(run[0])) * 4 > len(run[0]) else run[0]


def _mask_token(run: re.Match[str]) -> str:
    """Stricter, for URLs, where a path is often all that guards a webhook or a download."""
    for word in _UNBROKEN.findall(run[0]):
        if len(word) >= 24 or not word.isalpha():
            return MASK
    return _mask_random(run)
