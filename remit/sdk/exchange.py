"""Trades a delegation's token for a child's, at the gateway. Nobody has to confirm a narrowing."""

import json
from collections.abc import Mapping
from contextlib import closing
from typing import Any
from urllib.parse import urlencode

from .dpop import Key
from .errors import RemitError
from .transport import Transport

ANSWER_SECONDS = 60


def exchange(
    gateway_url: str, parent_token: str, fields: Mapping[str, object], key: Key | None = None
) -> dict[str, Any]:
    """`key` is the parent's, if it has one. The answer is shaped like a new session's."""
    transport = Transport(gateway_url)
    headers = {"Content-Type": "application/x-www-form-urlencoded"}
    if key:
        headers["DPoP"] = key.proof("POST", f"{transport.origin}/token")
    form = {
        "grant_type": "urn:ietf:params:oauth:grant-type:token-exchange",
        "subject_token": parent_token,
        "subject_token_type": "urn:ietf:params:oauth:token-type:access_token",
        **{name: value for name, value in fields.items() if value is not None},
    }
    with closing(transport):
        body = urlencode(form, errors="replace").encode()
        response = transport.post("/token", headers, body, ANSWER_SECONDS)
    try:
        answer = json.loads(response.body)
    except ValueError as error:
        raise RemitError(f"No gateway answered at {gateway_url}: {error}") from None
    if "access_token" not in answer:
        raise RemitError(answer.get("error_description", f"The gateway answered {answer}"))
    return {
        "delegation": answer["delegation"],
        "token": answer["access_token"],
        "token_type": answer["token_type"],
        "url": answer["resource"],
        "expires_at": answer["expires_at"],
    }
