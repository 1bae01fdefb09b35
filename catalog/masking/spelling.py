"""Pieces of patterns for text as JSON spells it, however many times it was encoded.

Secrets are looked for in the JSON itself, so that a result without any is never decoded. There a
bare `"` always begins or ends a string, and a line break is `\\n`.
"""

import re

PIECES = {
    "QUOTE": r"""(?:\\*"|\\*'|`|\\+u002[27])""",
    "SPACE": r"(?:[ \t\r\n]|\\+t|(?!))",
    "BREAK": r"(?:(?:\\+r)?\\+n)",
    "GAP": r"(?:[ \t\r\n]|\\+[nrt])*",
    "EQUALS": r"(?:=|\\+u003[dD])",
    "SLASH": r"(?:\\*/)",
    "LESS": r"(?:<|\\+u003[cC])",
    "MORE": r"(?:>|\\+u003[eE])",
    "BASE64": r"(?:[A-Za-z0-9+/=]|\\+/|\\+u00(?:2[bB]|3[dD])|(?!))",
    # An escape that stands for a visible character other than a quote. If two choices could match
    # the same text, a search that fails would take twice as long for each escape.
    "ESCAPE": r"(?:\\+/|\\+u(?!002[27]|00[01])[0-9a-fA-F]{4}"
    r"""|(?:\\\\)+(?![\\/nrt"']|u[0-9a-fA-F]{4})|(?!))""",
}
_PIECE = re.compile(f"<({'|'.join(PIECES)})>")
_ESCAPE = re.compile(rb"\\+(?:u00([2-7][0-9a-fA-F])|(?=/))")


def expanded(pattern: str) -> bytes:
    return _PIECE.sub(lambda piece: PIECES[piece[1]], pattern).encode()


def compiled(pattern: str) -> re.Pattern[bytes]:
    return re.compile(expanded(pattern))


def unescaped(value: bytes) -> bytes:
    if b"\\" not in value:
        return value
    return _ESCAPE.sub(lambda found: bytes.fromhex((found[1] or b"").decode()), value)
