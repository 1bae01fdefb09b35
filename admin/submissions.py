"""A form that a browser sends twice is carried out once, whichever replicas it reaches.

The browser shows only the later response, so that must be the same as the first, with any secret
in it. It is stored under a key made from the request, which holds the browser's own key.
"""

import asyncio
import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from hashlib import sha512

import msgspec
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from starlette.responses import Response

from remit.admin.failures import EXPECTED
from remit.admin.forms import Form
from remit.admin.rights import NOBODY
from remit.admin.site import Visit
from remit.auth.keys import NONCE_BYTES
from remit.errors import Refused, Unavailable
from remit.store import submissions

# Drawn by static/gestures.js each time that a page is shown.
VIEW_FIELD = "page_view"
POLL_SECONDS = 0.1
ALREADY_SENT = "This form has been sent already, so it was not carried out again."


async def once(visit: Visit, form: Form, carry_out: Callable[[], Awaitable[Response]]) -> Response:
    if not form[VIEW_FIELD]:
        return await carry_out()
    digest = sha512(msgspec.json.encode((visit.request.url.path, form.values))).digest()
    id_, cipher = digest[:32], AESGCM(digest[32:])
    while earlier := await submissions.claim(visit.db, id_):
        if earlier.answer:
            return _opened(cipher, earlier.answer)
        if not earlier.running:
            raise Refused(ALREADY_SENT)
        await asyncio.sleep(POLL_SECONDS)
    answer, repeatable = None, False
    try:
        response = await carry_out()
        # A stranger leaves no row behind, except by signing in.
        stranger = visit.visitor is NOBODY and "set-cookie" not in response.headers
        answer, repeatable = _sealed(cipher, response), stranger or response.status_code >= 400
        return response
    except EXPECTED as error:
        # When the database is lost, nobody knows what was committed.
        repeatable = not isinstance(error, Unavailable)
        raise
    finally:
        with suppress(Unavailable):
            if repeatable:
                await submissions.release(visit.db, id_)
            else:
                await submissions.finish(visit.db, id_, answer)


def _sealed(cipher: AESGCM, response: Response) -> bytes:
    nonce = os.urandom(NONCE_BYTES)
    parts = (response.status_code, response.raw_headers, response.body)
    return nonce + cipher.encrypt(nonce, msgspec.msgpack.encode(parts), None)


def _opened(cipher: AESGCM, sealed: bytes) -> Response:
    plain = cipher.decrypt(sealed[:NONCE_BYTES], sealed[NONCE_BYTES:], None)
    status, headers, body = msgspec.msgpack.decode(plain)
    response = Response(body, status)
    response.raw_headers = list(map(tuple, headers))
    return response
