"""What a provider's claims say about someone, in the shapes that the common providers use."""

import re
from collections.abc import Mapping
from typing import Any

from remit.admin.oidc.settings import EVERYONE, GOOGLE, Settings
from remit.admin.rights import Forbidden
from remit.pdp.config.identities import Account

Claims = Mapping[str, Any]
MAX_GROUPS = 2000
MAX_NAME = 200
# ASCII only, because lower-casing other letters can turn one address into another.
_ADDRESS = re.compile(r"[\w.!#$%&'*+/=?^`{|}~-]{1,64}@[A-Za-z0-9.-]{1,255}", re.ASCII)


def account_of(settings: Settings, id_token: Claims, userinfo: Claims) -> Account:
    claims = {**userinfo, **id_token}
    if claims.get("hasgroups") or "groups" in _within(claims, "_claim_names"):
        # Going on without them would slip past every policy that forbids something to a group.
        raise Forbidden(
            "You are in more groups than the provider will list, so your rights cannot be told. "
            "Ask its administrator to send only the groups that are assigned to this application."
        )
    # Entra ID's `sub` differs for each application, and its portal shows `oid`.
    subject = id_token["oid"] if "oid" in id_token and "tid" in id_token else id_token["sub"]
    if not isinstance(subject, str) or not re.fullmatch(r"[!-~]{1,255}", subject):
        raise Forbidden("The provider's identifier for you is not one that OpenID Connect allows.")
    address = _address(settings, id_token) or _address(settings, userinfo)
    groups = _names(id_token.get("groups"), userinfo.get("groups"))
    client = _within(_within(claims, "resource_access"), settings.client_id)
    roles = _names(
        claims.get("roles"), _within(claims, "realm_access").get("roles"), client.get("roles")
    )
    domain = id_token.get("hd", "") if settings.issuer == GOOGLE else address.partition("@")[2]
    traits = {EVERYONE, f"subject:{subject}", f"email:{address}", f"domain:{domain}".lower()}
    traits |= {f"group:{group}" for group in groups} | {f"role:{role}" for role in roles}
    name = claims.get("name") or claims.get("preferred_username") or ""
    return Account(
        issuer=settings.issuer,
        subject=subject,
        address=address,
        name="".join(filter(str.isprintable, str(name)))[:MAX_NAME],
        groups=groups,
        roles=tuple(role for role, earned_by in settings.rules.items() if earned_by & traits),
    )


def _address(settings: Settings, claims: Claims) -> str:
    """The mail address, if the provider vouches for it. `xms_edov` is how Entra ID does."""
    address = claims.get("email")
    verified = claims.get("email_verified", claims.get("xms_edov")) in (True, "true", "1")
    if not (verified and isinstance(address, str) and _ADDRESS.fullmatch(address)):
        return ""
    address = address.lower()
    # A personal Google account keeps a company's address after its holder has left the company.
    if settings.issuer == GOOGLE and not (claims.get("hd") or address.endswith("@gmail.com")):
        return ""
    return address


def _within(claims: Claims, name: str) -> Claims:
    value = claims.get(name)
    return value if isinstance(value, dict) else {}


def _names(*claims: Any) -> tuple[str, ...]:
    """A claim with one value may come as a string."""
    names = [n for c in claims if c is not None for n in (c if isinstance(c, list) else [c])]
    if not all(isinstance(name, str) and not re.search(r"[\0-\x1f]", name) for name in names):
        raise Forbidden("The provider sent groups or roles that are not a list of names.")
    distinct = sorted(set(filter(None, names)))
    if len(distinct) > MAX_GROUPS:
        raise Forbidden(f"The provider sent more than {MAX_GROUPS:,} groups or roles.")
    return tuple(distinct)
