"""What SQL text does. The parser takes a third of a second to import, so it is loaded on use."""

import re

from remit.catalog.analysis import Access, Resource
from remit.catalog.findings import Findings
from remit.catalog.identities import Unidentifiable, table_identity

_PART = r"\"[^\".]+\"|`[^`.]+`|\[[^\].]+\]|'[^'.]+'|[\w$-]+"
_TABLE_NAME = re.compile(rf"(?:{_PART})(?:\.(?:{_PART}))*")


def classify_sql(
    text: str, dialect: str, findings: Findings, *, cwd: str | None = None, home: str | None = None
) -> None:
    """Judge every statement. With no dialect, the text is read as each common one reads it."""
    from remit.catalog.sql.scripts import classify_script

    classify_script(text, dialect, findings, cwd, home)


def classify_table_name(text: str, access: Access, source: str, findings: Findings) -> None:
    """Servers paste such a name into SQL, so anything more than a name is a fault."""
    name = text.strip()
    if not _TABLE_NAME.fullmatch(name) or "--" in name:
        findings.fault("bad_table", source)
        return
    parts = (part[1:-1] if part[0] in "\"`['" else part.lower() for part in name.split("."))
    try:
        findings.touch(Resource(table_identity(parts), access), source)
    except Unidentifiable as error:
        findings.fault(error.code, source)
