"""Every way that a secret is recognised: a quick trigger, then a closer look where it fired."""

import re
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import NamedTuple

from remit.catalog.masking import assignments, kubernetes
from remit.catalog.masking.search import Hit, Search
from remit.catalog.masking.shapes import (
    MARKED_INSIDE,
    OTHER_STARTS,
    SHAPES,
    TELLING_PARTS,
    trigger_of,
)
from remit.catalog.masking.spelling import compiled, expanded, unescaped
from remit.catalog.masking.values import is_drawn, is_password, is_random, stands_in
from remit.catalog.pacing import paced

# A kind of secret, and where one starts and ends.
Finding = tuple[str, int, int]
# What a longer match covers is not looked at again, so that time stays linear.
LONG_MATCH = 256


class Rule(NamedTuple):
    trigger: bytes
    # Compiled when first needed, which for most is never.
    pattern: str
    judge: Callable[[re.Match[bytes]], Finding | None]
    # How far before the trigger the pattern may start.
    behind: int = 0


_START = r"(?:(?<![A-Za-z0-9\\])|(?<=\\[nrt])|(?<=\\u00..)|(?<=%[23].)|(?<=[\[\d]\dm)|(?=/))"
_END = r"(?![A-Za-z0-9])"
_ENCODED = re.compile(rb"(?:[A-Za-z0-9+/]|\\+[nr/]){72}[+/]\Z|(?:[A-Za-z0-9+/]{60}\\+(?:r\\+)?n)\Z")
_EXAMPLE = re.compile(rb"EXAMPLE|[xX]{8}|0{16}|0{8}$|(?i:your[_-])")
_UUID = re.compile(rb"[0-9a-f-]{36}")
# What commands and configuration files put before a password, without calling it one.
_BEFORE_PASSWORD = (
    r"(?:bindpw|rootpw|masterauth|requirepass|enable secret [0-9]|snmp-server community|: PSK) ",
    r"requirepass<QUOTE>?(?:<BREAK>|, ?)(?:2\) )?",
    r"-pass(?:in|out)? pass:",
    r"jdbc:oracle:\w+:\w+/",
)
# And before a key.
_BEFORE_KEY = (
    r"(?:primary|secondary)(?:Readonly)?(?:Master)?Key<QUOTE>: ?<QUOTE>",
    r"permissions<QUOTE>: ?<QUOTE>(?i:full)<QUOTE>,<GAP><QUOTE>value<QUOTE>: ?<QUOTE>",
    r"(?:Unseal|Recovery) Key [0-9]: ",
)
_WORD_CHARACTER = r"""(?:[^\s"'`\\]|<ESCAPE>)"""
_PRIVATE_KEY = (
    r"-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
    r"""(?=(?:[^"-]|\\"|-(?!-)){0,200}?[A-Za-z0-9+/]{32})"""
    r"""(?:(?:[^"\\-]|\\.|-(?!----)|(?!)){0,20000}+-----END [A-Z0-9 ]{0,40}-----"""
    r"|(?:(?:<BREAK>|<SPACE>)*+(?:<BASE64>{16,}+|[A-Z][\w-]+: [\w,.-]+)|(?!))++)"
)


def _place(found: re.Match[bytes]) -> tuple[int, int]:
    return found.span("secret" if "secret" in found.re.groupindex else 0)


def _token(kind: str, found: re.Match[bytes]) -> Finding | None:
    start, end = _place(found)
    token = found.string[start:end]
    # Chance puts the shape of a token into a large picture now and then.
    if _EXAMPLE.search(token) or _ENCODED.search(found.string, max(0, start - 90), start):
        return None
    if kind == "meta" and (b"AAAA" in token or not is_random(token)):
        return None
    # A name may well start as a token does.
    named = re.fullmatch(
        rb"[a-z]+(?:[_.-][a-z]{2,12}\d?){3,}|[a-z]+_(?:[A-Z]?[a-z]{2,}){5,}", token
    )
    return None if named else (kind, start, end)


def _value(kind: str, test: Callable[[bytes], object], found: re.Match[bytes]) -> Finding | None:
    start, end = _place(found)
    value = unescaped(found.string[start : min(end, start + LONG_MATCH)])
    return (kind, start, end) if test(value) and not stands_in(value) else None


def _whole(kind: str, found: re.Match[bytes]) -> Finding:
    return kind, *_place(found)


def _login_password(value: bytes) -> bool:
    value = value.replace(b"%20", b" ")
    return len(value) >= 10 or (len(value) >= 6 and is_password(value))


def _mixed(value: bytes) -> bool:
    """Where a name says less, the value must have a digit too."""
    return bool(re.search(rb"\d", value)) and is_random(value)


def _chosen(value: bytes) -> bool:
    return is_password(value) and not value.startswith(b"-")


def _web_key_parts(data: bytes) -> Iterator[tuple[int, int]]:
    private = _compiled(r""""(?:[kdpq]|dp|dq|qi)\\*": ?\\*"([\w+/=-]{22,}+)""")
    return (found.span(1) for found in private.finditer(data))


def _encoded_login(value: bytes) -> bool:
    return len(value) >= 16 and is_random(value)


def _other_token(found: re.Match[bytes]) -> Finding | None:
    rest = found["rest"]
    drawn = is_drawn(rest) or (_mixed(rest) and not rest.islower()) or _UUID.fullmatch(rest)
    return _token("api-token", found) if drawn else None


def _rules() -> Iterator[Rule]:
    for kind, prefixes, rest in SHAPES:
        start = f"(?:{'|'.join(map(re.escape, prefixes.split()))})"
        trigger = trigger_of(prefixes, rest)
        yield Rule(trigger.encode(), _START + start + rest + _END, partial(_token, kind))
    for kind, mark, whole in MARKED_INSIDE:
        start = f"(?:{_START}|(?<=bot))"
        yield Rule(mark.encode(), start + whole + _END, partial(_token, kind), behind=32)
    rest = r"(?P<rest>(?:[\w+=-]|[./](?=[\w+-]{8})|(?!)){20,}+)"
    # One pattern for them all would make the whole search forty times slower.
    for start in map(re.escape, OTHER_STARTS.split()):
        yield Rule(start.encode() + rb"[\w+/-]{6}", _START + start + rest, _other_token)
    part = f"_(?:{'|'.join(TELLING_PARTS.split())})_"
    issuer = r"(?<![_/.-])(?!pk_|pub|price_)[a-z]{2,12}(?:_[a-z]{2,4})?"
    whole = rf"{_START}{issuer}{part}(?=[A-Za-z0-9]{{20}}){rest}(?!\.\w)"
    yield Rule(f"{part}[A-Za-z0-9]{{14}}".encode(), whole, _other_token, behind=20)

    key = partial(_whole, "private-key")
    yield Rule(rb"-----BEGIN [A-Z0-9 ]{0,20}PRIVATE", _PRIVATE_KEY, key)
    # The same heading in base64, for a plain, an RSA, an EC and an OpenSSH key.
    encoded = "LS0tLS1CRUdJTiB(?:QUklWQVRF|SU0EgUFJJVkFU|FQyBQUklWQVRF|PUEVOU1NIIFBS)"
    yield Rule(encoded.encode(), encoded + "<BASE64>{60,}+", key)
    # An RSA key without its heading. A certificate starts otherwise.
    headless = "MII[A-Za-z0-9+/]{3}IBA(?:DANBgkq|AKC)"
    yield Rule(headless.encode(), headless + "<BASE64>{60,}+(?:<BREAK><BASE64>{20,}+|(?!))*+", key)
    yield Rule(
        b"Private-Lines: ",
        r"Private-Lines: \d+<BREAK>(?P<secret>(?:<BREAK>?<BASE64>{20,}+|(?!))++)",
        key,
    )

    login = partial(_value, "password", _login_password)
    yield Rule(
        rb""":\\*/\\*/[^\s/:"]*:[^\s"]{4}""",
        r""":<SLASH>{2}[^\s/:"'\\]{0,100}+:(?!\d+[/?#,\\])"""
        rf"(?P<secret>(?:(?!:<SLASH>{{2}}){_WORD_CHARACTER}){{4,200}}?)@(?=[\w\[.%${{-]++(?![@!]))",
        login,
    )
    yield Rule(
        rb"://\w{12}[\w-]*@",
        # Sentry's address for reports is meant to be published.
        r"://(?P<secret>[\w-]{20,}+)@(?!o\d+\.ingest\.)",
        partial(_value, "authorization", is_random),
    )
    yield Rule(
        rb"@tcp\(",
        rf"(?<=\w):(?P<secret>(?:(?!:){_WORD_CHARACTER}){{6,64}})@tcp\(",
        login,
        behind=66,
    )
    yield Rule(
        rb"sshpass -p|[Pp]assword is:? ",
        rf"\w+ (?:-p ?|is:? )(?:`|'|\\+\")?(?P<secret>{_WORD_CHARACTER}{{8,200}}+)",
        partial(_value, "password", _mixed),
    )
    yield Rule(
        rb"(?:TOKEN|SECRET|PASSWORD|API_KEY)_[A-Z0-9_]+=",
        r"[A-Z0-9_]++(?<!_ID)(?<!_SHA)(?<!HASH)(?<!NAME)=(?:'|\\+\")?"
        r"(?P<secret>(?:[\w-]|<BASE64>){16,}+)(?![.(\[])",
        partial(_value, "named-secret", _mixed),
    )
    # A search that colours what it found puts escapes between the name and its value.
    yield Rule(
        rb"(?:TOKEN|SECRET|PASSWORD|_KEY)\\+u001[bB]\[",
        r"\w++(?:\\+u001[bB]\[[\d;]*+[mK]|\w|(?!)){1,40}+=(?:'|\\+\")?"
        r"(?P<secret>(?:[\w-]|<BASE64>){8,}+)(?![.(\[])",
        partial(_value, "named-secret", _mixed),
    )
    yield Rule(
        rb" (?:-u|--user) ",
        rf" (?:-u|--user) <QUOTE>?[\w.@-]++:(?P<secret>{_WORD_CHARACTER}{{6,200}}+)",
        partial(_value, "password", is_password),
    )
    yield Rule(
        rb"(?:mysql|mysqldump|mariadb) -",
        rf"""\w+ (?:[^"\\]{{0,100}}? )?-p'?(?P<secret>{_WORD_CHARACTER}{{6,200}}+)""",
        login,
    )
    yield Rule(
        rb"(?i:identified by) ", r"""\w+ \w+ '(?P<secret>(?:[^"'\\]|<ESCAPE>){6,200}+)'""", login
    )
    yield Rule(
        rb":(?:5432|6432):",
        rf":\d+:[\w*-]++:[\w*.-]++:(?P<secret>{_WORD_CHARACTER}{{6,200}}+)",
        partial(_value, "password", is_password),
    )
    yield Rule(
        rb"[Bb]earer [\w.~+/-]{16}",
        r"\w+ (?P<secret>(?:[\w.~-]|<BASE64>)++)",
        partial(_value, "authorization", _encoded_login),
    )
    yield Rule(
        rb"(?:[?&;]|u0026)sig=[\w%+/]{16}",
        r".{1,5}sig=(?P<secret>(?:%|<BASE64>){40,}+)",
        partial(_value, "azure", is_random),
    )
    # Elsewhere a `key` is mostly a name. In an address, one that a machine drew lets its holder in.
    yield Rule(
        rb"(?:[?&]|u0026|&amp;)(?:key|code|appid|hapikey|X-(?:Amz|Goog)-Signature)=[\w%-]{14}",
        r"[^=]++=(?P<secret>[\w%-]{20,}+)(?![./])",
        partial(_value, "named-secret", _mixed),
    )
    yield Rule(
        rb"(?:[cC]ookie[\\\"']*: |; )[\\\"']*[\w.-]*(?i:sess|sid)[\w.-]*=",
        r"[^=]++=(?P<secret>[\w%.+/=:-]{16,}+)",
        partial(_value, "cookie", is_random),
    )
    value = rf"<QUOTE>?(?P<secret>(?:(?!@[\w./]+:\d){_WORD_CHARACTER}|(?!)){{6,200}}+)"
    chosen = partial(_value, "password", _chosen)
    for before in _BEFORE_PASSWORD:
        yield Rule(expanded(before), f"(?:{before}){value}", chosen)
    for command, option in (("redis-cli", "-a"), ("docker login", "-p")):
        yield Rule(f"{command} -".encode(), rf"""[^"\\]{{0,120}}? {option} {value}""", chosen)
    for before in _BEFORE_KEY:
        value = "(?P<secret><BASE64>{40,}+)"
        yield Rule(expanded(before), before + value, partial(_value, "named-secret", _mixed))
    yield Rule(
        assignments.DISTANT_TRIGGER, assignments.DISTANT_PATTERN, assignments.distant_secret_in
    )
    name_last = assignments.NAME_LAST_TRIGGER, assignments.NAME_LAST_PATTERN
    yield Rule(*name_last, assignments.secret_before_name, behind=200)
    for name in (assignments.TRIGGER, assignments.LOOSE_TRIGGER):
        yield Rule(name, assignments.PATTERN, assignments.secret_in)


_RULES = tuple(_rules())
# Once one of these has fired, the whole text is read: the trigger, the kind, and what finds them.
_DOCUMENTS = (
    (kubernetes.TRIGGER, "kubernetes-secret", kubernetes.secret_values),
    (rb'"kty\\*":', "private-key", _web_key_parts),
)
# Some encoders escape what needs no escape. All of them but Go's `<`, `>` and `&` hide things.
_ODD_ESCAPE = len(_RULES) + len(_DOCUMENTS)
_compiled = cache(compiled)


@cache
def search() -> Search:
    odd_escape = expanded(r"[^\\]\\(?:/|u00(?:2[^6]|3[^ceCE]|[4-7]))")
    triggers = [rule.trigger for rule in _RULES] + [each[0] for each in _DOCUMENTS]
    return Search([*triggers, odd_escape])


@cache
def _ending(number: int) -> re.Pattern[bytes]:
    return re.compile(b"(?:%b)\\Z" % _RULES[number].trigger)


def is_oddly_escaped(hits: list[Hit]) -> bool:
    return any(number == _ODD_ESCAPE for number, _ in hits)


def findings(data: bytes, hits: list[Hit]) -> Iterator[Finding]:
    """The secrets in JSON, given the hits of `search` in it. They may overlap."""
    covered: dict[int, int] = {}
    for number, end in paced(hits):
        if end <= covered.get(number, 0) or number == _ODD_ESCAPE:
            continue
        if number >= len(_RULES):
            covered[number] = len(data)
            _, kind, places = _DOCUMENTS[number - len(_RULES)]
            yield from ((kind, *span) for span in places(data))
        else:
            rule, trigger = _RULES[number], _ending(number)
            fired = trigger.search(data, max(0, end - 24), end) or trigger.search(
                data, max(0, end - LONG_MATCH), end
            )
            start = fired.start() if fired else end
            pattern = _compiled(rule.pattern)
            if rule.behind:
                found = pattern.search(data, max(0, start - rule.behind), end + LONG_MATCH)
            else:
                found = pattern.match(data, start)
            if found and found.end() - start > LONG_MATCH:
                covered[number] = found.end()
            if found and (finding := rule.judge(found)):
                yield finding
