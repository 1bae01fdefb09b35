"""What of a running Remit no sandbox may reach."""

import os
from urllib.parse import urlsplit

from remit.pdp.checks.protection import Installation


def own_folders(installation: Installation) -> list[str]:
    """The data folder, and where its database listens if that folder's name is too long."""
    sockets = os.path.realpath(f"{installation.data_folder}/postgres/socket")
    return [installation.data_folder, *installation.data_aliases, sockets]


def own_ports(installation: Installation) -> list[int]:
    urls = (installation.gateway_url, installation.admin_url, *installation.admin_aliases)
    ports = [urlsplit(url).port for url in urls if url.startswith("http://")]
    database = urlsplit(os.environ.get("REMIT_DATABASE_URL", ""))
    if database.hostname in ("localhost", "127.0.0.1", "::1"):
        ports.append(database.port or 5432)
    return [port for port in ports if port]
