"""Whether a value is a secret, or only stands where one would: a word, a variable, an example."""

import re

_PARTS = re.compile(rb"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+")
_WORD = re.compile(
    rb"(?i)(?=.*[aeiouy])(?!.*[^aeiouy]{5})[a-z]{3,}|pass.*|[aeiou].|.[eoy]|https?|html"
)
_STANDS_IN = re.compile(
    rb"""(?ix)
    ^\$[{(] | ^\$[a-z_][\w:]*$ | ^[{<\[(].*[}>\])]$ | ^(?:\{\{|<%|\#\{|%[({]|!!) | ^%\w+%$ | ^%\w$
    | \$\{\w+[}:.] | \{[a-z_.]*\} | <[a-z_ -]+> | x{5} | \*{3} | \.\.\. | \xe2\x80[\xa2\xa6] | 0{8}
    | abcdefghijklmnopqrstuvwxyz | ^0x[0-9a-f]{1,8}[;,]?$ | ^\.[a-z_]+\.[\w.]+$
    | example | anonymous | redacted | placeholder | change.?(?:me|it|this) | replace.?(?:me|with)
    | (?<![a-z])(?:your|dummy|fake|sample|insert)(?:[_ .-]|(?-i:[A-Z][a-z]{2})|pass|secret|token)
    | ^yield\*$ | (?-i:\|[a-z]{2,}\|) | [_-]here$ | ^test(?:ing)?\d*$
    | ^(?:true|false|null|none|undefined|required|optional|string|disabled|enabled|default)$
    | ^(?:(?:my|the|some|test|new|old|db|user|client|api|access|auth|secret)[_-]?)*
        (?:pass(?:w(?:or)?d|phrase)?|pwd?|secret|token|key)(?:_?(?:1|2|1234))?$
    """
)
_LOCATION = re.compile(
    rb"(?i)[a-z][a-z0-9+]*://|arn:|urn:|(?:~|\.\.?)/|[a-z]:\\|/[a-z_.-]+/[\w./-]*$"
    rb"|(?-i:/[a-z0-9_.-]{1,20}){2,}/?$|[\w./-]+\.(?:pem|key|json|txt|ya?ml|js|ts|py|html|crt|p12)$"
    rb"|sha(?:1|256|384|512)[-:]|[\^~>=<v]*\d+\.[\dx]+(?:\.[\dx]+[\w.+-]*)?$|\d{4}-\d\d-\d\d"
)
_LONG_RUN = re.compile(rb"[A-Za-z0-9]{20,}")
_DIGITS = re.compile(rb"[0-9]+")
_LOWER = re.compile(rb"[a-z_.-]+")
_COUNTING = re.compile(rb"(?i)abcde|123456|abc123|123abc|foobar")
_LETTER_AND_DIGIT = re.compile(rb"(?=.*[A-Za-z]).*[0-9]")
_PASSWORD_SIGNS = re.compile(rb"[A-Za-z][!@#$%^&*]+(?:[A-Za-z]|$)")


def stands_in(value: bytes) -> bool:
    """Whether it is a placeholder, or refers to a secret that is kept elsewhere."""
    return bool(_STANDS_IN.search(value) or _LOCATION.match(value))


def is_drawn(value: bytes) -> bool:
    """Whether it holds a long run in which digits turn up again and again, as in no name."""
    return any(len(_DIGITS.findall(run)) > 2 for run in _LONG_RUN.findall(value[:256]))


def is_random(value: bytes) -> bool:
    """Whether a machine drew it. Names, however they are joined, are mostly syllables."""
    parts = _PARTS.findall(value[:128])
    size = sum(map(len, parts))
    if size < 8 or len(set(value)) < 5 or (size < 32 and _COUNTING.search(value)):
        return False
    if (sum(map(bytes.isdigit, parts)) > 2 and value.isalnum()) or is_drawn(value):
        return True
    in_words = sum(len(part) for part in parts if _WORD.fullmatch(part))
    return in_words < 0.6 * size or (size < 2.8 * len(parts) and not _LOWER.fullmatch(value))


def is_password(value: bytes) -> bool:
    """Whether a machine drew it, or a person made it up to meet a rule about passwords."""
    made_up = _LETTER_AND_DIGIT.match(value) or _PASSWORD_SIGNS.search(value)
    return bool(made_up) or is_random(value)
