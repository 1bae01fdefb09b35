"""Trades a delegation's token for a child's, at the gateway. Nobody has to confirm a narrowing."""

import json
from collections.abc import Mapping
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Any
from urllib.parse import urlencode, urlsplit

from remit.dpop import Key

ANSWER_SECONDS = 60


class ExchangeFailed(Exception):
    pass


def exchange(
    gateway_url: str, parent_token: str, fields: Mapping[str, object], key: Key | None = None
) -> dict[str, Any]:
    """`key` is the parent's, if it has one. The answer is shaped like a new session's."""
    address = urlsplit(gateway_url)
    headers = {"Content-Type": "application/x-www-form-urlencoded"}
    if key:
        headers["DPoP"] = key.proof("POST", f"{address.scheme}://{address.netloc}/token")
    form = {
        "grant_type": "urn:ietf:params:oauth:grant-type:token-exchange",
        "subject_token": parent_token,
        "subject_token_type": "urn:ietf:params:oauth:token-type:access_token",
        **{name: value for name, value in fields.items() if value is not None},
    }
    kind = HTTPSConnection if address.scheme == "https" else HTTPConnection
    connection = kind(address.netloc, timeout=ANSWER_SECONDS)
    try:
        connection.request("POST", "/token", urlencode(form, errors="replace"), headers)
        answer = json.load(connection.getresponse())
    except (OSError, HTTPException, ValueError) as error:
        raise ExchangeFailed(f"No gateway answered at {gateway_url}: {error}") from None
    finally:
        connection.close()
    if "access_token" not in answer:
        raise ExchangeFailed(answer.get("error_description", f"The gateway answered {answer}"))
    return {
        "delegation": answer["delegation"],
        "token": answer["access_token"],
        "token_type": answer["token_type"],
        "url": answer["resource"],
        "expires_at": answer["expires_at"],
    }
