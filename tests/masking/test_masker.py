import json
import random

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from remit.catalog.credentials import holds_credential
from remit.catalog.masking.masker import Masker, pattern_problem
from remit.pdp.config.masking import secrets_of, unmaskings
from remit.pdp.config.model import Upstream
from remit.sdk.stream import MaskedStream
from tests.support.planted import planted, value

CASES = [case for number in range(10) for case in planted(random.Random(number))]
ENCODINGS = {
    "plain": lambda text: json.dumps(text),
    "json in text": lambda text: json.dumps(json.dumps({"body": text})),
    "slashes escaped": lambda text: json.dumps(text).replace("/", "\\/"),
    "signs escaped": lambda text: json.dumps(text).replace("=", "\\u003d").replace("'", "\\u0027"),
    "crlf": lambda text: json.dumps(text.replace("\r", "").replace("\n", "\r\n")),
}
ORDINARY = [
    "password = get_password(user)",
    "def login(password: SecretStr, token: Optional[str] = None):",
    "connect(password=password2, api_key=settings.API_KEY)",
    "DB_PASSWORD=${DB_PASSWORD}\nAPI_TOKEN=your-token-here\nSECRET_KEY=changeme\nPWD=/home/al/app1",
    "token: ${{ secrets.GITHUB_TOKEN }}",
    '{"nextPageToken": "CiAKGjBpNDd2Nmp2Zml2cXRwYjBpOXA", "key": "9f86d081884c7d659a2feaa0c55a"}',
    '{"js-tokens": "^4.0.0", "password": "Enter your password", "max_token": 1234567890123}',
    "secret: database-credentials\nsecretName: tls-cert-2",
    "e.Pass=oe,e.signal=W,e.Line=gn;r.password=null,t.at(-1)",
    "postgres://user:password@localhost/db and http://localhost:8080/@me",
    "apiVersion: v1\ndata:\n  level: verbose\nkind: ConfigMap\n---\nkind: Secret\n",
    '{"kind": "Secret", "data": {"description": "Holds the data", "type": "object"}}',
    "UNRESERVED_PAT = 'ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._~'",
    "The password is required.\npassword:\n  minLength: 12\nnextPageToken%3D9f86d081884c7d659a2f",
    "arn:aws:secretsmanager:eu-west-1:210987654321:secret:ProdDatabase-x7Qb2Z",
    '#define OBJ_userPassword        OBJ_X509,35L\nconst SIGNIN_TOKEN = "/oauth2/v2.0/token";',
    "meta = {**tool.meta, _SERVER_KEY: new_settings}",
    'const [, password] = yield* prompt; [{token:"hh?|hours|12hr"},{token:"z{1,4}|tz|timezone"}]',
    "https://9f86d081884c7d659a2feaa0c55ad015@o4508.ingest.us.sentry.io/4509",
    'var ELEMENT_KEY = "element-6066-11e4-a52e-4f735466cecf";',
    # Each escape must be read in only one way, or this would never end.
    "/^https?:\\/\\/(?:" + "a\\/\\u00e9" * 40 + ")$/",
    'if line == "-----BEGIN ' + 'PRIVATE KEY-----":',
]


def masked(text, masker=None):
    return (masker or Masker()).value(text, set())


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_planted_secrets_are_masked_however_the_text_is_encoded(encoding):
    masker, missed = Masker(), []
    for kind, secret, text in CASES:
        shown = json.loads(masker.json(ENCODINGS[encoding](text).encode(), set()))
        if encoding == "json in text":
            shown = json.loads(shown)["body"]
        if secret[:8] in shown or secret[-8:] in shown:
            missed.append(kind)
    assert len(missed) < 0.01 * len(CASES), missed


@pytest.mark.parametrize("text", ORDINARY)
def test_ordinary_text_comes_back_as_the_same_bytes(text):
    data = json.dumps({"text": text}).encode()
    assert Masker().json(data, set()) is data


def test_only_the_value_is_masked_and_its_kind_is_told():
    secret, kinds = value(random.Random(1), "alnum"), set()
    given = {
        "url": f"postgres://app:{secret}@db/x",
        "apiKey": secret,
        "n": 1.5,
        "blob": f"a={secret}",
    }
    shown = {**given, "url": "postgres://app:[redacted]@db/x", "apiKey": "[redacted]"}
    assert Masker().value(given, kinds) == shown
    assert kinds == {"password", "named-secret"}


PIECES = st.sampled_from(
    [*"\"'\\\n :=,{}/@-é", "password", "n", "u0022", "12345678", "kind: Secret"]
)
PARTS = st.lists(PIECES | st.sampled_from([text for _, _, text in CASES[:66]]), max_size=8)


@seed(1)
@settings(max_examples=300, deadline=None, database=None)
@given(PARTS.map("".join), PARTS.map("".join))
def test_masking_keeps_the_structure_of_the_json(first, second):
    given = [first, {"password": second, "data": {"token": 12345678}}, 12345678]
    shown = masked(given, Masker(frozenset({"12345678", "n12345678"})))
    assert [type(item) for item in shown] == [str, dict, int]
    assert shown[1]["data"] == {"token": 12345678}


def test_a_stored_secret_is_masked_and_a_stored_setting_is_not():
    secret = value(random.Random(2), "password") + '"é'
    env = {"SERVICE_PASSWORD": secret, "REGION": "eu-central-1", "AUTH": "basic", "HOME": "/srv/a1"}
    stored = frozenset(secrets_of(Upstream("any", command=("run",), env=env)))
    assert stored == {secret}
    assert masked(f"tried {secret} twice", Masker(stored)) == "tried [redacted] twice"


def test_personal_data_and_patterns_are_masked_only_when_chosen():
    text = "al@corp.test, +44 20 7946 0958, 4242 4242 4242 4242, GB82 WEST 1234 5698 7654 32"
    given = {"a": text + ", 12 High Street, EMP-123456", "phone": "07700900123"}
    kept = {"order": "4242 4242 4242 4241 on 2026-01-02 from git@host.test"}
    masker = Masker(
        personal=["email", "phone", "card", "bank", "address"], patterns=[("staff", r"EMP-\d+")]
    )
    assert masked(given) == given
    shown = {"a": ", ".join(["[redacted]"] * 6), "phone": "[redacted]"}
    assert masked(given | kept, masker) == shown | kept
    assert pattern_problem("(") and pattern_problem("a*") and not pattern_problem("a+")


def test_masking_less_is_a_widening():
    more, less = Upstream("a", mask_personal=("card",)), Upstream("a", mask_credentials=False)
    assert len(list(unmaskings(more, less))) == 2
    assert not list(unmaskings(less, more))


@pytest.mark.parametrize("size", [1, 7, 4096])
def test_a_stream_is_masked_wherever_it_is_cut(size):
    for kind, _, text in CASES[:66]:
        if ("kind" in text and "apiVersion" not in text) or kind == "secret list":
            continue
        stream, data = MaskedStream(masked), text.encode()
        chunks = [stream.feed(data[at : at + size]) for at in range(0, len(data), size)]
        assert (b"".join(chunks) + stream.flush()).decode() == masked(text), kind
    assert MaskedStream(masked).feed(b"\xff\xfe\n") == b"\xff\xfe\n"


@pytest.mark.parametrize("before", ["?key=", "?q=1&key=", "?q=1&amp;appid="])
def test_a_key_in_an_address_is_masked_unless_it_is_a_name(before):
    address = f"https://maps.example/find{before}"
    assert masked(f"{address}{value(random.Random(1), 'alnum')}&z=1") == f"{address}[redacted]&z=1"
    for name in ("ENG-1234", "reports%2Fsummary-of-the-year-2026.pdf", "some_long_setting_name_2"):
        assert masked(address + name) == address + name


@pytest.mark.parametrize("padding", ["", "word " * 100])
def test_arguments_are_searched_for_the_shapes_that_results_are(padding):
    tokens = [start + value(random.Random(1), "alnum") * 3 for start in ("ATATT", "ntn_", "glsa_")]
    assert all(holds_credential({"body": padding + token}) for token in tokens)


@pytest.mark.parametrize(
    "text", ["\x1b[31mDB_PASSWORD\x1b[m\x1b[K={}", 'const API_KEY: &str = "{}";']
)
def test_colours_or_a_type_do_not_part_a_name_from_its_value(text):
    assert masked(text.format(value(random.Random(1), "alnum"))) == text.format("[redacted]")
