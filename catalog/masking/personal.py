"""Personal data, which an upstream may ask to have masked."""

import re
from collections.abc import Callable
from typing import Literal

PersonalData = Literal["email", "phone", "card", "bank", "address"]


def _is_card(text: str) -> bool:
    """Luhn's check."""
    digits = [int(digit) for digit in reversed(re.sub(r"\D", "", text))]
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0


def _is_account(text: str) -> bool:
    """An IBAN has check digits. Other account numbers are known by their label alone."""
    plain = text.replace(" ", "")
    return (
        plain[0].isdigit() or int("".join(str(int(c, 36)) for c in plain[4:] + plain[:4])) % 97 == 1
    )


# Where a pattern has groups, the one that matched is masked, and the rest is its label.
PERSONAL_DATA: dict[PersonalData, tuple[str, Callable[[str], bool]]] = {
    "email": (
        r"(?:\\[nrt]|\b)([\w.%+-]{1,64}@(?:[A-Za-z0-9-]+\.)+[A-Za-z]{2,24})\b",
        lambda text: not text.startswith("git@"),
    ),
    "phone": (
        r"\+[1-9](?:[ .()-]{0,2}\d){7,14}\b|(?:\(\d{3}\) ?|\b\d{3}[.-])\d{3}[.-]\d{4}\b"
        r"""|(?i:phone|mobile|\btel|fax)\w{0,8}[\\"']*[:=][ \\"']*"""
        r"""(\(?\d(?:[ .()-]{0,2}\d){6,14})""",
        bool,
    ),
    "card": (
        r"\b(?:4\d{3}|5[1-5]\d\d|2[2-7]\d\d|6[0245]\d\d|35\d\d)(?:[ -]?\d{4}){3}\b"
        r"|\b3[47]\d\d[ -]?\d{6}[ -]?\d{5}\b",
        _is_card,
    ),
    "bank": (
        r"\b[A-Z]{2}\d\d(?: ?[A-Z0-9]{4}){2,7}(?: ?[A-Z0-9]{1,3})?\b"
        r"""|(?i:(?:account|routing)[_ -]?(?:number|no))[\\"']*[:=]?[ \\"']*(\d[\d-]{5,20})""",
        _is_account,
    ),
    "address": (
        r"\b\d{1,5}[A-Za-z]? (?:[A-Z0-9][\w.'-]* ){1,4}(?:Street|St|Avenue|Ave|Road|Rd|Boulevard"
        r"|Blvd|Lane|Ln|Drive|Dr|Court|Ct|Way|Place|Pl|Terrace|Parkway|Square)\b"
        r"""|(?i:street(?:_?address)?|(?:address_?|")line_?[12])\\*": ?\\*"([^"\\]+)""",
        bool,
    ),
}
