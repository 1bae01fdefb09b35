"""Settings, ID tokens, and the claims that each provider sends."""

import time

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec

from remit.admin.oidc.claims import account_of
from remit.admin.oidc.provider import ProviderFailed, verified
from remit.admin.oidc.settings import GOOGLE, read_settings
from remit.admin.rights import Forbidden
from remit.errors import Refused
from remit.outbound.openid import KeySet

ISSUER = "https://id.example"
GROUP_ID = "5f2c0d8e-3b1a-4c7e-9d55-0a1b2c3d4e5f"
MAIL = {"email": "Bo@Example.com", "email_verified": True}
KEY, OTHER_KEY = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
KEYS = KeySet([jwt.algorithms.ECAlgorithm.to_jwk(KEY.public_key(), as_dict=True) | {"kid": "1"}])


def settings(**given):
    given = {"ISSUER": ISSUER, "CLIENT_ID": "remit", **given}
    return read_settings({f"REMIT_OIDC_{name}": value for name, value in given.items()})


def account(claims, userinfo=None, **given):
    return account_of(settings(**given), {"sub": "s", **claims}, userinfo or {})


def test_okta_sends_group_names_from_its_userinfo():
    rules = {"ADMINS": "group:Remit Admins", "MEMBERS": "Group: Everyone,\r\ngroup:x"}
    found = account({}, MAIL | {"groups": ["Remit Admins", "Everyone"]}, **rules)
    assert (found.address, found.roles) == ("bo@example.com", ("admin", "member"))


def test_entra_sends_group_ids_and_roles_and_vouches_for_no_address_unless_it_says_so():
    claims = {"oid": "o", "tid": "t", "groups": [GROUP_ID], "roles": ["Remit.Audit"]}
    claims |= {"email": "ceo@example.com", "preferred_username": "ceo@example.com"}
    rules = {"ADMINS": "ceo@example.com", "AUDITORS": "role:Remit.Audit"}
    found = account(claims, **rules, MEMBERS=f"group:{GROUP_ID}")
    assert (found.subject, found.address, found.roles) == ("o", "", ("auditor", "member"))
    assert account(claims | {"xms_edov": True}).address == "ceo@example.com"


@pytest.mark.parametrize("overage", [{"_claim_names": {"groups": "src1"}}, {"hasgroups": True}])
def test_entras_overage_is_not_taken_for_no_groups(overage):
    with pytest.raises(Forbidden, match="more groups"):
        account(overage, MEMBERS="everyone")


def test_google_admits_by_hosted_domain_and_not_by_address():
    rules = {"ISSUER": GOOGLE, "MEMBERS": "domain:@Example.com", "ADMINS": "bo@example.com"}
    assert account(MAIL | {"hd": "example.com"}, **rules).roles == ("admin", "member")
    personal = account(MAIL, **rules)
    assert (personal.address, personal.roles) == ("", ())


def test_keycloak_nests_roles_and_sends_groups_as_paths():
    claims = {
        "groups": ["/guests/admins", "/staff"],
        "realm_access": {"roles": ["auditor"]},
        "resource_access": {"remit": {"roles": ["user"]}, "other": {"roles": ["admin"]}},
    }
    rules = {"AUDITORS": "role:auditor", "MEMBERS": "role:user"}
    found = account(claims, **rules, ADMINS="role:admin, group:admins, group:/admins")
    assert (found.groups, found.roles) == (("/guests/admins", "/staff"), ("auditor", "member"))


@pytest.mark.parametrize(
    ("claims", "userinfo"),
    [
        ({"email": "bo@example.com"}, {"email": "eve@other.example", "email_verified": True}),
        (MAIL | {"email_verified": "false"}, {}),
        (MAIL | {"email": "bo@example.com.other.example"}, {}),
        (MAIL | {"email": "bo@example.com@other.example"}, {}),
        (MAIL | {"email": "\N{KELVIN SIGN}ay@example.com"}, {}),
        ({"hd": "example.com"}, {}),
    ],
)
def test_an_address_or_domain_that_is_not_vouched_for_earns_nothing(claims, userinfo):
    assert not account(claims, userinfo, MEMBERS="domain:example.com, bo@example.com").roles


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"ISSUER": GOOGLE + "/", "MEMBERS": "everyone"}, "strangers"),
        ({"ADMINS": "Everyone"}, "strangers"),
        ({"ISSUER": "http://id.example"}, "https://"),
        ({"CLIENT_ID": " "}, "CLIENT_ID"),
        ({"ADMIN": "bo@example.com"}, "ADMIN is not a setting"),
        ({"MEMBERS": "staff"}, "KIND:VALUE"),
        ({"MEMBERS": "*@example.com"}, "wildcard"),
        ({"MEMBERS": "email:"}, "KIND:VALUE"),
    ],
)
def test_unsafe_and_mistyped_settings_are_refused(given, cause):
    with pytest.raises(Refused, match=cause):
        settings(**given)


def test_the_issuer_may_be_typed_as_people_copy_it():
    for typed in ("https://ID.example/", f" {ISSUER}/.well-known/openid-configuration\r\n"):
        assert settings(ISSUER=typed).issuer == ISSUER


def check(key=KEY, algorithm="ES256", kid="1", **changes):
    now = int(time.time())
    claims = {"iss": ISSUER, "aud": "remit", "sub": "s", "iat": now, "exp": now + 60, "nonce": "n"}
    claims = {name: value for name, value in (claims | changes).items() if value is not None}
    return verified(jwt.encode(claims, key, algorithm, {"kid": kid}), KEYS, ISSUER, "remit", "n")


@pytest.mark.parametrize(
    "fault",
    [
        {"iss": "https://id.example.other"},
        {"iss": "https://id"},
        {"aud": "other"},
        {"aud": ["remit", "other"]},
        {"azp": "other"},
        {"nonce": "other"},
        {"nonce": None},
        {"exp": 1},
        {"exp": None},
        {"sub": None},
        {"key": OTHER_KEY},
        {"kid": "2"},
        {"key": None, "algorithm": "none"},
        {"key": "s" * 32, "algorithm": "HS256"},
    ],
    ids=lambda fault: "-".join(fault),
)
def test_an_id_token_with_one_fault_is_refused(fault):
    assert check()["sub"] == "s"
    with pytest.raises(ProviderFailed):
        check(**fault)
