"""What the SCIM service supports and tolerates. The protocol itself is scim2-server's."""

import asyncio
import logging
from http import HTTPStatus

import scim2_models as scim
from scim2_server.handler import ScimHandler
from scim2_server.requests import ScimRequest
from scim2_server.responses import ScimResponse
from scim2_server.service import ScimService
from starlette.requests import Request

from remit.admin.failures import EXPECTED, explain
from remit.admin.scim.patches import members_named
from remit.admin.scim.storage import MODELS, EnterpriseUser, Storage
from remit.admin.site import Site
from remit.store.scim.provisioning import Stale, Taken

MAX_RESULTS = 1000
ATTEMPTS = 10

log = logging.getLogger(__name__)

_SERVICE = ScimService(
    scim.ScimProvider(
        [scim.User, EnterpriseUser, scim.Group],
        [scim.ResourceType.from_resource(model) for model in MODELS.values()],
        scim.ServiceProviderConfig(
            patch=scim.Patch(supported=True),
            filter=scim.Filter(supported=True, max_results=MAX_RESULTS),
            bulk=scim.Bulk(supported=False, max_operations=0, max_payload_size=0),
            change_password=scim.ChangePassword(supported=False),
            sort=scim.Sort(supported=False),
            etag=scim.ETag(supported=False),
            authentication_schemes=[
                scim.AuthenticationScheme(
                    type=scim.AuthenticationScheme.Type.oauthbearertoken,
                    name="Bearer token",
                    description="The value of REMIT_SCIM_TOKEN",
                )
            ],
        ),
        # A provider's own attribute must not get a deactivation refused. The rest is Entra ID's.
        scim.ScimPolicy(
            unknown=scim.ScimPolicy.Unknown.ignore,
            remove_value_as_filter=scim.ScimPolicy.RemoveValue.apply,
            unmatched_path_filter=scim.ScimPolicy.UnmatchedPathFilter.create,
        ),
    )
)


def answer(
    site: Site, request: Request, root: str, body: bytes, loop: asyncio.AbstractEventLoop
) -> ScimResponse:
    """Runs in a thread, since a large group takes long to validate. Queries run on `loop`."""
    path, query = "/" + request.path_params["path"].rstrip("/"), dict(request.query_params)
    body = body.removeprefix(b"\xef\xbb\xbf")
    asked = ScimRequest(request.method, root, path, query, request.headers.items(), body)
    rules = site.provider.settings.rules if site.provider else {}
    # Such a request is answered without the group.
    is_quiet = request.method == "PATCH" and not any("attributes" in key.lower() for key in query)
    among = members_named(body) if is_quiet and path.startswith("/Groups/") else None
    handler = ScimHandler(_SERVICE, Storage(site.db, rules, loop, among))
    try:
        return _handled(handler, asked)
    except Taken as taken:
        return _SERVICE.error_response(scim.UniquenessException(detail=str(taken)))
    except EXPECTED as error:
        status, failure = explain(error)
        status = 400 if status == 422 else status
        said = scim.Error(status=status, detail=failure.error)
        return ScimResponse(HTTPStatus(status), said.model_dump())
    except Exception as error:
        if not isinstance(error, scim.SCIMException):
            log.exception("A SCIM request failed")
        return _SERVICE.error_response(error)


def _handled(handler: ScimHandler, asked: ScimRequest) -> ScimResponse:
    """Another replica may change a group between reading it and patching it."""
    for _ in range(ATTEMPTS - 1):
        try:
            return handler.handle(asked)
        except Stale:
            continue
    return handler.handle(asked)
