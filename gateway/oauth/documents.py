"""Fetches a client's metadata document. Anyone chooses the URL, so its host must be public."""

import asyncio
import re
from collections.abc import Callable
from urllib.parse import unquote

from remit.auth.clients import MAX_URI
from remit.errors import Refused
from remit.outbound.addresses import Address, is_public
from remit.outbound.fetch import fetch

MAX_DOCUMENT_BYTES = 16 * 1024
FETCH_SECONDS = 5

_URL = re.compile(
    r"https://([A-Za-z0-9.-]+)(?::\d{1,5})?(/[\w\-.~:/@!$&'()*+,;=%]+)(?:\?[\w\-.~=&%+]*)?",
    re.ASCII,
)


async def fetch_document(url: str, permitted: Callable[[Address], bool] = is_public) -> bytes:
    """Raises Refused."""
    parts = _URL.fullmatch(url) if len(url) <= MAX_URI else None
    if not parts or {".", ".."} & set(unquote(parts[2]).split("/")):
        raise Refused("A client_id that is a URL needs https, a host name and a plain path.")
    try:
        async with asyncio.timeout(FETCH_SECONDS):
            status, _, body = await fetch("GET", url, permitted, MAX_DOCUMENT_BYTES)
    except (Refused, TimeoutError):
        # One answer for all of these, or it would tell which internal names exist.
        raise Refused(
            f"The client's metadata could not be fetched from {url}. Its host must have a public "
            f"address and a valid certificate, and answer within {FETCH_SECONDS} s. If Remit has "
            "no route to it, set REMIT_OUTBOUND_PROXY, register the client on the admin app's "
            "Clients page and give it that id, or use `remit connect`."
        ) from None
    if status != 200:
        raise Refused(f"{url} answered {status}. Redirects are not followed.")
    if len(body) > MAX_DOCUMENT_BYTES:
        raise Refused(f"The client's metadata is over {MAX_DOCUMENT_BYTES // 1024} KiB.")
    return body
