"""Identities of tables and of mail addresses."""

import re
from collections.abc import Iterable

from remit.catalog.identities.errors import Unidentifiable
from remit.catalog.identities.hosts import canonical_host
from remit.catalog.identities.paths import check_name

_LOCAL_PART = r"[^\x00-\x1f\x7f\s<>@%?#,;:\"()\\\[\]]+"
_ADDRESS = rf"({_LOCAL_PART})(?:@([^\s<>@,;\"()]+))?"
# A display name may hold no `@`: a careless mailer would send there too.
_RECIPIENT = re.compile(
    rf"[\s,;]*+(?:(?:\"[^\"@]*+\"\s*+|[^<>@,;\"\r\n]*+)<{_ADDRESS}>|(?:mailto:)?{_ADDRESS})"
    r"(?:[\s,;]+|$)",
    re.IGNORECASE,
)
_MAX_RECIPIENTS_LENGTH = 64_000


def table_identity(parts: Iterable[str]) -> str:
    """Join a table's name parts, which the caller has lower-cased unless they were quoted."""
    name = ".".join(part for part in parts if part)
    check_name(name)
    return "table:" + name


def mail_identities(text: str) -> list[str]:
    """One identity per address in `a@x.example, Name <b@y.example>`."""
    if len(text) > _MAX_RECIPIENTS_LENGTH:
        raise Unidentifiable("name_too_long")
    identities: list[str] = []
    position = 0
    while position < len(text) or not identities:
        match = _RECIPIENT.match(text, position)
        if not match or len(identities) > 1000:
            raise Unidentifiable("bad_address")
        local, domain = match[1] or match[3], match[2] or match[4]
        check_name(local)
        identities.append(
            f"mailto:{local.lower()}" + (f"@{canonical_host(domain)}" if domain else "")
        )
        position = match.end()
    return identities
