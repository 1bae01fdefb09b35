"""The provider, and whom it may let in.

These come from the environment. Were they configuration, an administrator could point them at a
provider of their own, sign in as anyone, and approve that person's calls.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from remit.errors import Refused
from remit.outbound.openid import DISCOVERY_PATH
from remit.pdp.config.model import Role
from remit.pdp.config.validation import is_web_address

PREFIX = "REMIT_OIDC_"
ROLE_SETTINGS: dict[Role, str] = {"admin": "ADMINS", "auditor": "AUDITORS", "member": "MEMBERS"}
NAMES = ("ISSUER", "CLIENT_ID", "CLIENT_SECRET", "SCOPES", *ROLE_SETTINGS.values())
GOOGLE = "https://accounts.google.com"
# Anyone can open an account with these. The second is Microsoft's directory of personal accounts.
OPEN_TO_ALL = (GOOGLE, "9188040d-6c67-4c5b-b112-36a304b66dad")
EVERYONE = "everyone"
RULE_KINDS = ("email", "domain", "group", "role", "subject")


@dataclass(frozen=True)
class Settings:
    # With no slash at the end.
    issuer: str
    client_id: str
    client_secret: str = field(repr=False)
    scopes: tuple[str, ...]
    # For each role, the traits that earn it, such as `group:staff`.
    rules: Mapping[Role, frozenset[str]]


def read_settings(environment: Mapping[str, str]) -> Settings | None:
    """None if no provider is set. Raises Refused, naming the variable at fault."""
    given = {
        name.removeprefix(PREFIX): value.strip()
        for name, value in environment.items()
        if name.startswith(PREFIX) and value.strip()
    }
    if not given:
        return None
    if unknown := sorted(given.keys() - NAMES):
        raise Refused(f"{PREFIX}{unknown[0]} is not a setting. These are: {', '.join(NAMES)}.")
    if missing := [name for name in ("ISSUER", "CLIENT_ID") if name not in given]:
        raise Refused(f"Signing in through a provider needs {PREFIX}{missing[0]}.")
    if not is_protected(given["ISSUER"]):
        raise Refused(f"{PREFIX}ISSUER must be an https:// address.")
    issuer = plain_issuer(given["ISSUER"].rstrip("/").removesuffix(DISCOVERY_PATH))
    rules = {role: _rules(name, given.get(name, "")) for role, name in ROLE_SETTINGS.items()}
    for role, traits in rules.items():
        if EVERYONE in traits and (role != "member" or any(p in issuer for p in OPEN_TO_ALL)):
            raise Refused(
                f"{PREFIX}{ROLE_SETTINGS[role]}={EVERYONE} would let strangers in. "
                "Name a domain, a group or addresses instead."
            )
    scopes = tuple(given.get("SCOPES", "").replace(",", " ").split())
    return Settings(issuer, given["CLIENT_ID"], given.get("CLIENT_SECRET", ""), scopes, rules)


def plain_issuer(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.lower()}{parts.path.rstrip('/')}"


def is_protected(url: str) -> bool:
    return is_web_address(url, protected=True) and not urlsplit(url).username


def _rules(name: str, text: str) -> frozenset[str]:
    return frozenset(_rule(name, rule.strip()) for rule in re.split("[,\n]", text) if rule.strip())


def _rule(name: str, rule: str) -> str:
    if rule.lower() == EVERYONE:
        return EVERYONE
    kind, _, value = (part.strip() for part in rule.partition(":"))
    if not value and re.fullmatch(r"[^@\s]+@[^@\s]+", rule):
        kind, value = "email", rule
    kind = kind.lower()
    if kind in ("email", "domain"):
        value = value.lower().removeprefix("@")
    if kind not in RULE_KINDS or not value or "*" in value:
        raise Refused(
            f"{PREFIX}{name} has {rule!r}. Separate rules with commas, and write each as "
            f"KIND:VALUE with no wildcard. The kinds are {', '.join(RULE_KINDS)}."
        )
    return f"{kind}:{value}"
