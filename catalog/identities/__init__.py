"""Resource identities: one spelling for each thing, and how identities relate to rules."""

from remit.catalog.identities.errors import Unidentifiable
from remit.catalog.identities.hosts import canonical_host
from remit.catalog.identities.kinds import (
    ANY_FILE,
    ANY_TABLE,
    ANY_URL,
    Ancestors,
    fold,
    host_of,
    kind_of,
    lineage,
)
from remit.catalog.identities.names import mail_identities, table_identity
from remit.catalog.identities.paths import (
    absolute_path,
    file_identity,
    glob_resource,
    path_of,
    path_resource,
)
from remit.catalog.identities.prefixes import as_typed, canonical_prefix
from remit.catalog.identities.reach import covers, reaches
from remit.catalog.identities.redaction import redact
from remit.catalog.identities.spellings import respellings, short_names
from remit.catalog.identities.urls import canonical_uri, canonical_url, url_resource

__all__ = [
    "ANY_FILE",
    "ANY_TABLE",
    "ANY_URL",
    "Ancestors",
    "Unidentifiable",
    "absolute_path",
    "as_typed",
    "canonical_host",
    "canonical_prefix",
    "canonical_uri",
    "canonical_url",
    "covers",
    "file_identity",
    "fold",
    "glob_resource",
    "host_of",
    "kind_of",
    "lineage",
    "mail_identities",
    "path_of",
    "path_resource",
    "reaches",
    "redact",
    "respellings",
    "short_names",
    "table_identity",
    "url_resource",
]
