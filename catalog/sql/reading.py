"""One pass over SQL text in one dialect, and where its findings go."""

from collections.abc import Iterable
from dataclasses import dataclass

from sqlglot.dialects.dialect import Dialect

from remit.catalog.analysis import Access, Resource
from remit.catalog.findings import Findings
from remit.catalog.identities import (
    ANY_FILE,
    ANY_TABLE,
    Unidentifiable,
    glob_resource,
    table_identity,
)


@dataclass(slots=True)
class Reading:
    name: str
    dialect: Dialect
    findings: Findings
    cwd: str | None
    home: str | None
    # Whether some statement could not be parsed.
    lost: bool = False

    def table(
        self, parts: Iterable[str], access: Access, source: str, *, subtree: bool = False
    ) -> str:
        identity = table_identity(parts)
        self.findings.touch(Resource(identity, access, "subtree" if subtree else "exact"), source)
        return identity

    def any_table(self, access: Access, source: str) -> None:
        self.findings.touch(Resource(ANY_TABLE, access, "unknown"), source)

    def file(self, path: str | None, access: Access, source: str) -> None:
        """A file or URL that the database opens. None stands for a name that is computed."""
        if path and "://" in path:
            self.findings.url(path, source, file_access=access)
            self.findings.carries_data |= access == "write"
            return
        if path and path.startswith("file:"):
            path = None if "%" in path else path[5:].partition("?")[0]
        # A server's relative paths start from its own data folder, wherever the client runs.
        cwd = self.cwd if self.name in ("sqlite", "duckdb") else None
        resource = Resource(ANY_FILE, access, "unknown")
        try:
            if path:
                resource = glob_resource(path, cwd, self.home, access)
        except Unidentifiable as error:
            if error.code != "relative_path":
                raise
        self.findings.touch(resource, source)

    def give_up(self) -> None:
        self.findings.opaque("unparsed", "SQL")
        self.findings.mention(Resource(ANY_TABLE, "use", "unknown"))
