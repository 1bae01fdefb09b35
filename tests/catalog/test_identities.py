import pytest

from remit.catalog.analysis import Resource
from remit.catalog.credentials import MASK, holds_credential, mask_text
from remit.catalog.identities import (
    canonical_prefix,
    covers,
    fold,
    host_of,
    kind_of,
    lineage,
    reaches,
    redact,
    respellings,
    short_names,
)


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("", ""),
        ("*", ""),
        (" /srv/app/secrets/ \r\n", "file:///srv/app/secrets"),
        ("/srv/app/**", "file:///srv/app"),
        ("/srv/app/.env*", "file:///srv/app/.env*"),
        ("/srv/app/.*", "file:///srv/app/.*"),
        ("~/.ssh", "file:///home/dev/.ssh"),
        ("$HOME/.ssh", "file:///home/dev/.ssh"),
        ("FILE:/x/../my%20docs", "file:///my docs"),
        ("/a%20b", "file:///a%2520b"),
        ("https://Host:443", "https://host/"),
        ("https://host/docs/", "https://host/docs"),
        ("https://API.*", "https://api.*"),
        ("https:", "https://"),
        ("table:Salaries", "table:salaries"),
        ('Table:HR."Pay"', "table:hr.Pay"),
        ("table:hr.*", "table:hr"),
        ("mailto:@Example.com", "mailto:@example.com"),
        ("github:Acme/Widgets/", "github:acme/widgets"),
        ("tool:files/readFile", "tool:files/readFile"),
    ],
)
def test_what_people_type(typed, expected):
    assert canonical_prefix(typed, "/home/dev") == expected


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("secrets", "absolute path"),
        ("example.com:8080", "absolute path"),
        ("~/.ssh", "home folder"),
        ("/srv/*/secrets", r"only a final \*"),
        ("https://*.example.com", r"only a final \*"),
        ("https://h/a?b", "query"),
        ("C:\\Users", "Windows"),
        ("table:a..b", "table name"),
    ],
)
def test_a_prefix_that_would_never_match_is_refused(typed, cause):
    with pytest.raises(ValueError, match=cause):
        canonical_prefix(typed, None)


@pytest.mark.parametrize(
    ("line", "kind", "host"),
    [
        ("file:///a/b file:///a file:///", "file", None),
        ("http://[::1]:81/a http://[::1]:81/ http://", "url", "[::1]"),
        ("table:hr.pay table:hr table:", "table", None),
        ("mailto:a@x.org mailto:@x.org mailto:", "mailto", "x.org"),
        ("github:a/b github:a github:", "github", None),
    ],
)
def test_parts(line, kind, host):
    identity = line.split()[0]
    assert (lineage(identity), kind_of(identity), host_of(identity)) == (line.split(), kind, host)


def test_prefixes_match_whole_segments_unless_starred():
    assert not covers("file:///srv/app", "file:///srv/app-old")
    assert covers("file:///srv/app*", "file:///srv/app-old")


def test_folding_removes_case_and_unicode_form():
    assert fold("file:///CAFE\u0301/\u017fecrets") == fold("file:///caf\u00e9/Secrets")


@pytest.mark.parametrize(
    ("bounds", "below", "expected"),
    [
        ({}, "secrets", True),
        ({"glob": "*.py"}, "secrets", False),
        ({"glob": "S*"}, "secrets", True),
        ({"glob": "*/key"}, "secrets", True),
        ({"glob": "*"}, "a/secrets", False),
        ({"glob": "*/**"}, "a/secrets", True),
        ({"glob": "**/*.py"}, "a/secrets", True),
        ({"glob": "[a-c]*"}, "secrets", False),
        ({"glob": "[!A-Z]*"}, "secrets", True),
        ({"glob": "[[:alpha:]]*"}, "secrets", True),
        ({"glob": "@(a|secrets)"}, "secrets", True),
        ({"glob": "cafe?"}, "caf\u00e9", True),
        ({"glob": "*.local"}, ".env*", True),
        ({"glob": "src*"}, ".env*", False),
        ({"excluded": ("secrets",)}, "a/secrets/key", False),
        ({"excluded": ("SECRETS",)}, "secrets", True),
        ({"excluded": ("app",)}, "secrets", True),
        ({"excluded": ("file:///app/secrets",)}, "secrets", False),
        ({"excluded": ("file:///app/secrets/a",)}, "secrets", True),
        ({"excluded": (".env",)}, ".env*", True),
        ({"excluded": (".env*",)}, ".env*", False),
    ],
)
def test_the_reach_of_a_subtree(bounds, below, expected):
    resource = Resource("file:///app", reach="subtree", **bounds)
    assert reaches(resource, f"file:///app/{below}") is expected


def test_reach_stays_within_its_folder_or_kind():
    assert not reaches(Resource("file:///app"), "file:///app/secrets")
    assert not reaches(Resource("file:///app/src", reach="subtree"), "file:///app/secrets")
    assert reaches(Resource("file:///", reach="unknown"), "file:///app/secrets")
    assert reaches(Resource("https://", reach="unknown"), "http://host/")
    assert not reaches(Resource("file:///", reach="unknown"), "table:pay")


@pytest.mark.parametrize(
    ("named", "ruled"),
    [
        ("table:shop.hr.pay", "table:pay"),
        ("table:pay", "table:public.pay"),
        ("http://h/a", "https://h/a"),
        ("http://h:443/a", "https://h/a"),
        ("http://0.0.0.0:8471/", "http://127.0.0.1:8471/"),
        ("https://h/open/..%2Fadmin", "https://h/admin"),
        ("https://h//admin;x", "https://h/admin"),
        ("mailto:a+b@x.org", "mailto:a@x.org"),
    ],
)
def test_respellings(named, ruled):
    assert ruled in respellings(named)


def test_a_qualified_rule_knows_its_short_name():
    assert short_names("table:HR.Pay") == ["table:pay"]


GITHUB_TOKEN = "ghp" + "_" + "a1B2" * 9


@pytest.mark.parametrize(
    ("identity", "expected"),
    [
        ("https://u:p@h/a?k=v#f", "https://h/a"),
        ("https://h/hooks/T01/aB3dE5fG7hJ9kL1mN3", f"https://h/hooks/T01/{MASK}"),
        ("https://h/p/123e4567-e89b-12d3-a456-426614174000", f"https://h/p/{MASK}"),
        ("https://h/a;jsessionid=abc", f"https://h/a;jsessionid={MASK}"),
        (f"file:///tmp/{GITHUB_TOKEN}", f"file:///tmp/{MASK}"),
        ("https://h/getting-started-with-v2/internationalization", None),
        ("file:///app/0001_create_users_table.sql", None),
        ("file:///app/UserProfileController2.java", None),
    ],
)
def test_redaction(identity, expected):
    assert redact(identity) == (expected or identity)


@pytest.mark.parametrize(
    "secret",
    [
        GITHUB_TOKEN,
        "AKIA" + "ABCDEFGH234567AB",
        "xoxb" + "-1234567890-abcdefABCDEF",
        "sk-" + "ant-api03-" + "x1Y" * 20,
        "eyJ" + "hbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0." + "s1G" * 12,
        "-----BEGIN " + "RSA PRIVATE KEY-----\n" + "MIIE" * 16 + "\n-----END RSA PRIVATE KEY-----",
    ],
    ids=lambda secret: secret[:4],
)
def test_a_credential_is_found_and_masked_at_any_depth(secret):
    value = {"a": [1, {"b": f"key={secret} end"}]}
    assert holds_credential(value) and holds_credential({secret: None})
    assert mask_text(f"key={secret} end") == f"key={MASK} end"


def test_a_password_in_a_url_is_masked():
    assert mask_text("postgres://app:s3cr3tpass@db/x") == f"postgres://{MASK}@db/x"


@pytest.mark.parametrize(
    "text",
    [
        "task-" + "a" * 40,
        "commit " + "0f" * 20,
        "postgres://app:${PASSWORD}@db/x",
        "a key file starts with -----BEGIN PRIVATE KEY----- and so on",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert not holds_credential(text)
