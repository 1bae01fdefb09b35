"""An event as a request: JSON or Slack's form, signed as Standard Webhooks prescribes."""

import hmac
import time
from base64 import b64decode, b64encode
from typing import Any

import msgspec

from remit.outbound.webhooks.events import Event
from remit.pdp.config.model import Webhook

# Slack refuses a block of over 3,000 characters. An escape can be five times its character.
MAX_SHOWN = 580
_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def request_for(
    webhook: Webhook, event: Event, tenant: str, admin_url: str
) -> tuple[bytes, dict[str, str]]:
    """Its body and its headers."""
    url = admin_url + event.path
    if webhook.format == "slack":
        message = _for_slack(event, url)
    else:
        about = {"tenant": tenant, "title": event.title, "url": url}
        message = {"type": event.type, "timestamp": event.at, **about, "data": event.data}
    body, now = msgspec.json.encode(message), str(int(time.time()))
    headers = {"content-type": "application/json", "webhook-id": event.id, "webhook-timestamp": now}
    if webhook.secret:
        signature = hmac.digest(
            _key(webhook.secret), f"{event.id}.{now}.".encode() + body, "sha256"
        )
        headers["webhook-signature"] = f"v1,{b64encode(signature).decode()}"
    return body, headers


def _key(secret: str) -> bytes:
    encoded = secret.removeprefix("whsec_")
    return secret.encode() if encoded == secret else b64decode(f"{encoded}==")


def _for_slack(event: Event, url: str) -> dict[str, Any]:
    """Markup has only Remit's words, since `text` is all that Slack's imitators show."""
    heading = f"{event.title}: <{url.translate(_ESCAPES)}|open it in Remit>"
    blocks: list[object] = [
        {"type": "section", "text": {"type": "mrkdwn", "text": heading, "verbatim": True}}
    ]
    facts = [_fact(name, value) for name, value in event.data.items() if value]
    blocks += [
        {"type": "context", "elements": [{"type": "plain_text", "text": fact, "emoji": False}]}
        for fact in facts
    ]
    return {"text": heading, "blocks": blocks, "unfurl_links": False, "unfurl_media": False}


def _fact(name: str, value: object) -> str:
    text = "  ·  ".join(map(str, value)) if isinstance(value, list) else str(value)
    # A line break could pass for another fact, and a direction mark could disguise a name.
    text = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text[: MAX_SHOWN + 1])
    text = text if len(text) <= MAX_SHOWN else f"{text[:MAX_SHOWN]}…"
    return f"{name.replace('_', ' ').capitalize()}: {text.translate(_ESCAPES)}"
