"""Values that are secret because of the name that they are given, in any notation."""

import re
import string

from remit.catalog.masking.spelling import compiled, expanded, unescaped
from remit.catalog.masking.values import is_drawn, is_password, is_random, stands_in

_NOUNS = (
    "pass(?:wor[dt]|wd|phrase|code)?|pwd|_pw|secret|token|auth|authorization|credentials?|_pat|_salt"
    "|cookie|sessionid|psk|authtok|creds"
)
# The keys that are secret. Most things called a key are not.
_KEYS = (
    "api|access|secret|private|auth|account|signing|encryption|master|license|client|app|admin"
    "|application|service|role|session|subscription|shared|hmac|jwt|deploy|webhook|integration"
    "|consumer|fernet|routing|write|functions"
)
_QUALIFIER = r"(?i:[_-]?(?:base|data|value|string|b64|prod|production|staging|dev|live|[0-9]))?"
_WORDS = rf"(?:(?i:{_NOUNS}|(?:{_KEYS})[_. -]?key|-key)|_KEY){_QUALIFIER}"
# `NAME=`, `"name": `, `['name'] = `, `name => `, `name: str = `, `<name>`, `('NAME', `, `--name `,
# a cell of a table, and a name and a value that are two fields.
_LINK = (
    r"(?:<QUOTE>?,?(?:<BREAK>|<SPACE>){0,40}+<QUOTE>?(?:Parameter)?[Vv]alue<QUOTE>? ?[:=] ?"
    r"|<QUOTE>?\]?<SPACE>{0,24}+(?:(?:: ?&?\w{3,6} |[:?])?<EQUALS><MORE>?|:)<SPACE>{0,24}+"
    r"|<MORE>|<QUOTE>, ?(?=<QUOTE>)| {1,24}\| {1,4}| |\\+t)"
)
_SCHEME = r"(?:(?:[Bb]earer|Basic|[Tt]oken|Bot|[A-Z][a-z]+-?Key|SSWS|OAuth|Splunk) )?"
TRIGGER = expanded(
    _WORDS + r"""(?:[\\"'\]` ]*(?:[:=|] ?[^{ =]|[:=|]  |[:?]=|u00(?:2[27]|3[dD]))"""
    r"""|>|\\+t|\\+u003[eE]"""
    r"""|[\\"', ][\\"',rnt \n]*(?:Parameter)?[Vv]alue)"""
)
# After a mere space or comma, only these names count.
LOOSE_TRIGGER = expanded(
    r"""(?:PASSWORD|SECRET|TOKEN|_KEY|_PASS|_SALT)(?:\\*["'], ?\\*["']| [^ ]{6})"""
    r"""|(?i:password|passwd|requirepass|-token|-secret|-key|storepass|keypass) [^ ]{6}"""
)
PATTERN = (
    r"(?:require|store|key)?-?" + _WORDS + f"(?P<link>{_LINK})"
    r"(?:(?:[bru]?(?P<double>\\*\"|\\+u0022)" + _SCHEME + r"""(?P<a>(?:[^"\\]|<ESCAPE>){6,}+)"""
    r"|[bru]?(?P<single>\\*'|\\+u0027)" + _SCHEME + r"""(?P<b>(?:[^"'\\]|<ESCAPE>){6,}+))"""
    r"|(?:[|>]-?<BREAK> +)?" + _SCHEME + r"""(?P<bare>(?:[^\s"'`\\]|<ESCAPE>){6,}+))"""
)
# Markup, encodings, lists and tables, and records with fields between the name and the value.
_FIELD = r"<QUOTE>(?i:type|sensitive)<QUOTE>: ?<QUOTE>?\w+<QUOTE>?,<GAP>"
_DISTANT_LINK = (
    r"(?:s?<QUOTE>?: ?\[<QUOTE>?|s?:<BREAK> +(?:- )?|   *| is |<QUOTE>, b?<QUOTE>"
    r"|(?:\*\*:|:\*\*) `?|&quot;: ?&quot;|%3D|%22%3A%22|<QUOTE><MORE>|<MORE><LESS>!\[CDATA\["
    r"|<LESS><SLASH>(?:name|key)<MORE><GAP><LESS>(?:value|string)<MORE>"
    r"|<QUOTE> \{<GAP>default += <QUOTE>"
    rf"|<QUOTE>(?:,|: ?\{{)<GAP>(?:{_FIELD})+<QUOTE>[Vv]alue<QUOTE>: ?<QUOTE>)"
)
_PLAINEST = "(?i:password|secret|token|api[_ -]?key)"
DISTANT_TRIGGER = expanded(_PLAINEST + _DISTANT_LINK + r"[\w+/!@#$-]{8}")
DISTANT_PATTERN = (
    f"{_PLAINEST}(?P<link>{_DISTANT_LINK})"
    r"(?P<secret>(?:[\w+/!@#$^*~-]|=(?![\w=]*\w)|\.(?=\w)|(?!)){8,}+)(?![(\[{:=])"
)
_NAME_LAST = r"<QUOTE>,<GAP><QUOTE>(?:key|name)<QUOTE>: ?<QUOTE>"
_VARIABLE = "[A-Z0-9_]*(?:PASSWORD|SECRET|TOKEN|API_KEY)"
NAME_LAST_TRIGGER = expanded(f"{_NAME_LAST}{_VARIABLE}<QUOTE>")
NAME_LAST_PATTERN = (
    r"""value<QUOTE>: ?<QUOTE>(?P<secret>[^\s"'\\]{8,}+)"""
    f"{_NAME_LAST}(?P<name>{_VARIABLE})<QUOTE>"
)

_NAME_CHARACTERS = (string.ascii_letters + string.digits + "_.-").encode()
# Nearly all candidates in source code end here.
_PLAINLY_CODE = re.compile(
    rb"""(?: = |: )[A-Z]?[a-z_]++[A-Z]?[a-z_]*+[.(\[][a-z_.]*+(?:[A-Z][a-z]++|(?!))*+[(\[)\],;]?"""
    rb"""|(?: = |: |=)(?:[A-Z]?[a-z_]{2,}+){1,4}[,;)]| [a-z]{6,12}[.,]?"""
)
_PARTS = re.compile(rb"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_PASSWORD = re.compile(
    rb"(?:pass(?:wor[dt]|wd|phrase|code)"
    rb"|(?:\b|require|db|pg|store|key|bind|root)(?:pass|pwd|pw)|\bpsk|authtok)(?: \w+)?$"
)
_SECRET = compiled(
    r"(?:secret|token|\b(?:auth|authorization|credentials?|creds|pat|salt|cookie|sessionid)"
    rf"|(?:{_KEYS}) ?key)(?: \w+)?$"
)
# What pages through a list, makes a request repeatable, or is meant to be published.
_HARMLESS = re.compile(
    rb"\b(?:next|prev|previous|page|paging|pagination|continuation|continue|cursor|sync|resume"
    rb"|start|starting|delta|skip|marker|scroll|idempotency|idempotence|request|change|lock|progress"
    rb"|creation|public|pub|publishable|site|cancel|cancellation|csrf|xsrf|anon|partition|cache|sort"
    rb"|gpg|primary|foreign|object|idempotent|forward|backward|sequence|task|upload"
    rb"|update|input|output|action|element)\b.*(?:token|key)"
    rb"|^client token$"
)
# These are secret whatever comes before, as in CURSOR_API_KEY.
_CREDENTIAL = re.compile(
    rb"(?!.*(?:pub|anon)).*\b(?:api|access|secret|private|auth) ?(?:key|token)$"
)
_EXPRESSION = re.compile(
    rb"""(?x) /[\^\[(\\].* | [!&*@$(\[{<-]* (?P<head>[A-Za-z_$][\w$]*+)
    (?: (?:(?:[?!]?\.|->|::) \#?[A-Za-z_$][\w$]*+|(?!))++ (?:[(\[<].*|[)\]},;:!?]*+)
      | [(\[<] (?:[\w$.,=*\[(]*+|.*[)\]>][,;:]?|.*[)\]]\.\w+\(?)
      | [)\]}]*+[,;:] )"""
)
_PLAIN_NAME = re.compile(
    rb"[\w$]{1,2}|[_$]*+(?:[A-Z]?[a-z]{2,}+\d*+_*+|[A-Z]{2,}\d*+(?:_|$|(?=[A-Z][a-z]{3}))|(?!))++"
)
_IDENTIFIER = re.compile(rb"[!&*@$]?[A-Za-z_][\w$]*[)!?]?")
_CODE_SIGNS = re.compile(rb"[,;(){}\[\]]|==.|=>|[<>]=|&&|\|\||\?.*:")
_PARENTHESES_ONLY = re.compile(rb"[\w!@#$%^&*+()-]{8,64}")
_LINE_START = compiled(r"""(?:<BREAK>|")(?:[ -]|\\+t|(?!))*+(?:export )?[\w.-]*\Z""")
_NAMES_A_SECRET = re.compile(rb"(?i)pass|pwd|secret|token|key|auth|cred")
_LINE_END = compiled(r""" *(?:\\+[nr]|\\*"|\#|$)""")
_CLOSING = compiled("<QUOTE>")
_XML_END = compiled("<LESS><SLASH>")
_NEXT_PARAMETER = compiled(
    r"(?:&|\\+u0026|;)(?:[\w.-]+(?:<EQUALS>|\Z)|\Z)|;[A-Z][a-z]+\Z|[,)]+\Z|,[a-z][\w.]*="
)
# As in `Config::token` and `arn:aws:secretsmanager:eu-west-1:123456789012:secret:name`.
_IN_A_NAME = re.compile(rb"(?::|:\d{12}):\Z")
_SETS = re.compile(rb"(?:ENV|setenv|setx|set -\w+) \Z")


def secret_in(found: re.Match[bytes]) -> tuple[str, int, int] | None:
    """The kind and the place of the secret that a match of PATTERN assigns, if it assigns one."""
    data, link, at = found.string, found["link"], found.start("link")
    if _PLAINLY_CODE.fullmatch(data, at, found.end()):
        return None
    rest, name, words = _name_before(data, at)
    if _IN_A_NAME.search(rest) and b"=" not in link:
        return None
    # An environment variable's `_KEY` is nearly always a secret. Any other key rarely is.
    variable = name.isupper() and (name.find(b"_") > 0 or name.endswith(b"PASSWORD"))
    password = bool(_PASSWORD.search(words))
    if not (password or _SECRET.search(words) or (variable and name.endswith(b"_KEY"))):
        return None
    if _is_harmless(name, words):
        return None

    bare = found["bare"] is not None
    start, end = found.span("bare" if bare else "a" if found["double"] else "b")
    if not bare and not _CLOSING.match(data, end):
        return None
    if bare and (
        cut := (_XML_END if b"=" not in link else _NEXT_PARAMETER).search(data, start, end)
    ):
        end = cut.start()
    value = unescaped(data[start:end])
    if len(value) < 6 or stands_in(value[:256]):
        return None

    if not link.strip(b"\\\"', |t"):
        # Prose and lists put words side by side too.
        flag = password and (name.startswith(b"-") or bool(_SETS.search(rest)))
        secret = _is_literal(found, value, end) and (
            (password and (flag or not bare) and is_password(value))
            or (len(value) >= 10 and is_random(value))
        )
    elif variable and _is_setting(found, end):
        plain = password or b"SECRET" in name
        secret = (
            is_password(value) and (plain or len(value) >= 12) and not (bare and _is_code(value))
        ) or (plain and value.isascii() and _is_chosen(value, bare, password))
    elif bare and link.startswith((b'"', b'\\"')) and b":" in link and b"alue" not in link:
        secret = False
    elif password or words.endswith(b"secret"):
        secret = _is_literal(found, value, end) and is_password(value)
        if secret and bare and _IDENTIFIER.fullmatch(value) and not is_random(value):
            secret = not _NAMES_A_SECRET.search(value) or value[:1].isupper()
            secret = secret and (link == b"=" or bool(_LINE_END.match(data, end)))
    else:
        secret = (
            len(value) >= (20 if words.endswith(b"cookie") else 12)
            and _is_literal(found, value, end)
            and is_random(value)
        )
    return ("password" if password else "named-secret", start, end) if secret else None


def distant_secret_in(found: re.Match[bytes]) -> tuple[str, int, int] | None:
    """So much else is written in these ways that the value must have a digit, too."""
    rest, name, words = _name_before(found.string, found.start("link"))
    value, password = found["secret"], words.endswith(b"password")
    if _is_harmless(name, words) or rest.endswith(b"define "):
        return None
    if stands_in(value) or _is_code(value) or value.isdigit():
        return None
    if not re.search(rb"\d", value) or (_NAMES_A_SECRET.search(value[:24]) and not is_drawn(value)):
        return None
    secret = len(value) >= 8 if password else len(value) >= 16 and is_random(value)
    return ("password" if password else "named-secret", *found.span("secret")) if secret else None


def _name_before(data: bytes, at: int) -> tuple[bytes, bytes, bytes]:
    """What precedes the name that ends there, the name, and its words."""
    before = data[max(0, at - 64) : at]
    rest = before.rstrip(_NAME_CHARACTERS)
    if rest.endswith(b" ") and before[len(rest) :].lower() == b"key":
        rest = rest[:-1].rstrip(_NAME_CHARACTERS)
    name = before[len(rest) :]
    if rest.endswith(b"\\"):
        name = name[5 if name.startswith(b"u") else 1 :]
    return rest, name, b" ".join(_PARTS.findall(name)).lower()


def _is_harmless(name: bytes, words: bytes) -> bool:
    return bool(_HARMLESS.search(words)) and not (
        name == b"client_token" or _CREDENTIAL.match(words)
    )


def secret_before_name(found: re.Match[bytes]) -> tuple[str, int, int] | None:
    """For records whose value comes first."""
    value, name = found["secret"], found["name"]
    harmless = _is_harmless(name, b" ".join(_PARTS.findall(name)).lower())
    if harmless or stands_in(value) or not is_password(value):
        return None
    return "named-secret", *found.span("secret")


def _is_setting(found: re.Match[bytes], end: int) -> bool:
    """Whether it is written as environments are, and not as a constant in a program."""
    link = found["link"]
    if found["bare"] is None:
        return link == b"=" or b"alue" in link
    return (link in (b"=", b": ") or b"alue" in link) and bool(_LINE_END.match(found.string, end))


def _is_chosen(value: bytes, bare: bool, password: bool) -> bool:
    """Plain words count as a password here, unless they name a setting."""
    if _NAMES_A_SECRET.search(value) and not value.isalpha():
        return False
    long_enough = len(value) >= (8 if password else 16)
    return long_enough and not value.isupper() and not (bare and _is_code(value))


def _is_code(value: bytes) -> bool:
    """Whether unquoted text is an attribute, a call, a type or a regular expression."""
    code = _EXPRESSION.fullmatch(value)
    named = code and (not code["head"] or _PLAIN_NAME.fullmatch(code["head"]))
    return bool(named) and not (is_drawn(value) and b"(" not in value)


def _is_literal(found: re.Match[bytes], value: bytes, end: int) -> bool:
    if found["bare"] is None:
        return b" " not in value and value.isascii()
    if _is_code(value) or not value.isascii():
        return False
    if not _CODE_SIGNS.search(value):
        return True
    if found["link"] == b"=" and _PARENTHESES_ONLY.fullmatch(value) and is_random(value):
        return found.string[max(0, found.start() - 1)] != ord(".")
    # A generated password may hold any sign. Then it has a line of its own, as code rarely does.
    before = _LINE_START.search(found.string, max(0, found.start() - 80), found.start())
    ended = value[-1:] not in b",;{" and _LINE_END.match(found.string, end)
    return bool(before and ended and len(value) <= 64)
