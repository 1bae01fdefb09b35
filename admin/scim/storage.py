"""SCIM resources in and out of the database."""

import asyncio
import json
from collections.abc import Coroutine
from typing import Any, TypeVar
from uuid import uuid4

import scim2_models as scim
from msgspec.structs import replace
from pydantic import field_validator
from scim2_models import Resource, ResourceType
from scim2_models.path import CompareOperator, Comparison, LogicalExpr, LogicalOperator
from scim2_server.storage import ScimStorage, SearchPage

from remit.catalog.pacing import pace
from remit.pdp.config.identities import ATTRIBUTES, RoleRules, Stated
from remit.store.database import Database
from remit.store.scim import provisioning, resources
from remit.store.scim.resources import Stored

T = TypeVar("T")


class EnterpriseUser(scim.EnterpriseUser):
    @field_validator("manager", mode="before")
    @classmethod
    def _from_id(cls, manager: Any) -> Any:
        """Entra ID sends only the id."""
        return ({"value": manager} if manager else None) if isinstance(manager, str) else manager


MODELS: dict[str, type[Resource[Any]]] = {
    "User": scim.User[EnterpriseUser],
    "Group": scim.Group,
}
MAX_TEXT = 256
_NAMES = {"User": "username", "Group": "displayname"}
_NOT_KEPT = {"id", "meta", "password", "members", "groups"}


class Storage(ScimStorage):
    """With `among`, it reads and writes only those members of a group."""

    def __init__(
        self,
        db: Database,
        rules: RoleRules,
        loop: asyncio.AbstractEventLoop,
        among: list[str] | None = None,
    ) -> None:
        self._db, self._rules, self._loop, self._among = db, rules, loop, among

    def get(
        self,
        resource_type: ResourceType,
        resource_id: str,
        *,
        response_parameters: scim.ResponseParameters[Any] | None = None,
    ) -> Resource[Any]:
        kinds, among = [str(resource_type.name)], self._members(response_parameters)
        _, found = self._run(resources.find(self._db, kinds, ("id", resource_id), among=among))
        if not found:
            raise scim.NotFoundException(detail=f"There is no {kinds[0].lower()} {resource_id}.")
        return _resource(found[0])

    def search(
        self,
        resource_types: list[ResourceType],
        search_request: scim.SearchRequest[Any],
        *,
        position: Any = None,
    ) -> SearchPage:
        kinds, wanted = [str(each.name) for each in resource_types], search_request.filter
        start, count = min(search_request.start_index_0 or 0, 2**31), search_request.count
        if wanted is None or (equal := _equality(wanted.ast, kinds)):
            test, among = equal if wanted else None, self._members(search_request)
            page = resources.find(self._db, kinds, test, offset=start, limit=count, among=among)
            total, rows = self._run(page)
            return SearchPage(total, list(map(_resource, rows)))
        node = wanted.ast
        terms = (
            node.terms if isinstance(node, LogicalExpr) and node.op == LogicalOperator.and_ else ()
        )
        narrowing = next(filter(None, (_equality(term, kinds) for term in terms)), None)
        _, rows = self._run(resources.find(self._db, kinds, narrowing))
        found = list(filter(wanted.match, map(_resource, rows)))
        return SearchPage(len(found), found[start:][:count])

    def create(self, resource_type: ResourceType, resource: Resource[Any]) -> Resource[Any]:
        return self._put(resource_type, resource, str(uuid4()), None)

    def update(
        self,
        resource_type: ResourceType,
        resource: Resource[Any],
        *,
        expected_version: str | None = None,
    ) -> Resource[Any]:
        return self._put(resource_type, resource, str(resource.id), int(str(expected_version)))

    def delete(
        self, resource_type: ResourceType, resource_id: str, *, expected_version: str | None = None
    ) -> None:
        version = int(str(expected_version))
        self._run(provisioning.delete(self._db, resource_id, version, self._rules))

    def _put(
        self, resource_type: ResourceType, resource: Resource[Any], id_: str, version: int | None
    ) -> Resource[Any]:
        stated = replace(_stated(id_, resource), among=self._among)
        self._run(provisioning.put(self._db, stated, version, self._rules))
        return self.get(resource_type, id_)

    def _members(self, parameters: scim.ResponseParameters[Any] | None) -> list[str] | None:
        excluded = parameters.excluded_attributes if parameters else None
        return [] if "members" in map(str, excluded or ()) else self._among

    def _run(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()


def _equality(node: object, kinds: list[str]) -> tuple[str, str] | None:
    """The column and value of a filter that an index answers, as providers' own filters are."""
    if not (isinstance(node, Comparison) and node.op == CompareOperator.eq and len(kinds) == 1):
        return None
    if not (isinstance(node.value, str) and node.value):
        return None
    attribute = str(node.attr_path).lower()
    if attribute == _NAMES[kinds[0]]:
        return "folded", node.value.casefold()
    column = {"id": "id", "externalid": "external_id"}.get(attribute)
    return (column, node.value) if column else None


def _resource(row: Stored) -> Resource[Any]:
    pace()
    meta = {
        "resourceType": row.kind,
        "created": row.created_at,
        "lastModified": row.changed_at,
        "version": str(row.version),
    }
    members = {"members": list(map(json.loads, row.members))} if row.members else {}
    whole = json.loads(row.body) | members | {"id": row.id, "meta": meta}
    return MODELS[row.kind].model_validate(whole)


def _stated(id_: str, resource: Resource[Any]) -> Stated:
    whole = resource.model_dump()
    body = json.dumps({key: value for key, value in whole.items() if key not in _NOT_KEPT})
    is_user = isinstance(resource, scim.User)
    name = whole.get("userName" if is_user else "displayName") or ""
    external_id = resource.external_id or ""
    if not (
        name.strip() and all(len(t) <= MAX_TEXT and t.isprintable() for t in (name, external_id))
    ):
        detail = f"A name, and any externalId, is one line of up to {MAX_TEXT} characters."
        raise scim.InvalidValueException(detail=detail)
    shared = (id_, "User" if is_user else "Group", name, name.casefold(), external_id, body)
    if not isinstance(resource, scim.User):
        entries = (each for each in whole.get("members") or () if each.get("value"))
        return Stated(*shared, members={each["value"]: json.dumps(each) for each in entries})
    mails = sorted(resource.emails or (), key=lambda mail: not mail.primary)
    address = str(mails[0].value or "") if mails else ""
    parts = resource.name or scim.Name()
    full_name = " ".join(filter(None, (parts.given_name, parts.family_name)))
    sources = (resource, resource[EnterpriseUser])
    return Stated(
        *shared,
        # Lower-casing other letters can turn one address into another.
        address=address.lower() if address.isascii() and len(address) <= MAX_TEXT else "",
        active=resource.active,
        display_name=_line(resource.display_name or parts.formatted or full_name),
        attributes={
            key: _line(value)
            for key in ATTRIBUTES
            for source in sources
            if (value := getattr(source, key, None))
        },
    )


def _line(text: str) -> str:
    return "".join(filter(str.isprintable, text))[:MAX_TEXT]
