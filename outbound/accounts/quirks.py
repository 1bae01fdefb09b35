"""Where well-known providers depart from what MCP asks of them."""

from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import urlsplit


class Quirks(NamedTuple):
    # Without these in the authorization request, it gives no refresh token.
    parameters: Mapping[str, str] = {}
    # Entra ID checks S256 without saying so, and refuses `resource`, since its scopes name the
    # resource. Its issuer has the tenant's id or `{tenantid}`, whatever name it was asked under.
    entra: bool = False


# By the issuer's domain, since metadata could claim to be anyone's.
KNOWN = {
    "accounts.google.com": Quirks({"access_type": "offline", "prompt": "consent"}),
    "dropbox.com": Quirks({"token_access_type": "offline"}),
    **dict.fromkeys(
        (
            "login.microsoftonline.com",
            "login.microsoftonline.us",
            "login.partner.microsoftonline.cn",
        ),
        Quirks(entra=True),
    ),
}


def quirks_of(issuer: str) -> Quirks:
    host = f".{urlsplit(issuer).hostname}"
    return next((KNOWN[domain] for domain in KNOWN if host.endswith(f".{domain}")), Quirks())


def is_issuer(expected: str, found: str) -> bool:
    """Whether what answers as `found` is the provider that was asked as `expected`."""
    wanted, given = (url.rstrip("/").split("/") for url in (expected, found))
    if quirks_of(expected).entra:
        del wanted[3:4], given[3:4]
    return wanted == given
