"""The OpenAPI document, generated from the operations' annotations and docstrings."""

import inspect
import re
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import msgspec
from starlette.responses import Response

from remit.admin.actions.confirmations import ConfirmationNeeded
from remit.admin.api.operations import Api, Operation
from remit.admin.failures import Failure
from remit.admin.rights import ROLE_RIGHTS, Right
from remit.admin.site import Visit
from remit.admin.streaming import Streamed

api = Api("OpenAPI")
Schemas = dict[Any, dict[str, Any]]


@api.get("/openapi.json", Right.PUBLIC)
async def get_openapi(visit: Visit) -> dict[str, Any]:
    """Describe this API."""
    return document(list(visit.request.app.state.operations.values()))


def document(operations: Sequence[Operation]) -> dict[str, Any]:
    declared = (op.types.get(part) for op in operations for part in ("body", "query", "return"))
    types = [Failure, ConfirmationNeeded]
    types += [kind for kind in declared if kind not in (None, Response, Streamed)]
    found, components = msgspec.json.schema_components(
        types, ref_template="#/components/schemas/{name}"
    )
    schemas = dict(zip(types, found, strict=True))
    paths: dict[str, dict[str, Any]] = {}
    for operation in operations:
        described = _describe(operation, schemas, components)
        paths.setdefault(operation.path.replace(":path}", "}"), {})[operation.method.lower()] = (
            described
        )
    return {
        "openapi": "3.1.0",
        "info": {"title": "Remit admin API", "version": version("remit-gateway")},
        "paths": paths,
        "components": {
            "schemas": components,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _describe(operation: Operation, schemas: Schemas, components: dict[str, Any]) -> dict[str, Any]:
    summary, _, description = (inspect.getdoc(operation.handler) or "").partition("\n\n")
    parameters = [
        {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
        for name in re.findall(r"{(\w+)", operation.path)
    ]
    if "query" in operation.types:
        query = components[schemas[operation.types["query"]]["$ref"].rpartition("/")[2]]
        parameters += [
            {"name": name, "in": "query", "required": name in query["required"], "schema": schema}
            for name, schema in query["properties"].items()
        ]
    described: dict[str, Any] = {
        "operationId": operation.name,
        "tags": [operation.area],
        "summary": summary,
        "description": description,
        "parameters": parameters,
        "responses": _responses(operation, schemas),
    }
    if operation.right is not Right.PUBLIC:
        described["security"] = [{"token": []}]
        described["x-roles"] = [r for r, rights in ROLE_RIGHTS.items() if operation.right in rights]
        described["x-scope"] = operation.scope
    if "body" in operation.types:
        described["requestBody"] = _json("The request", schemas[operation.types["body"]])
    return described


def _responses(operation: Operation, schemas: Schemas) -> dict[str, Any]:
    result = operation.types["return"]
    responses = {
        "200": _json("Done", schemas.get(result, {})),
        "default": _json("Not done", schemas[Failure]),
    }
    if result is Streamed:
        responses["200"]["content"] = {"application/x-ndjson": {}}
    if operation.describe:
        responses["202"] = _json("A person must confirm it", schemas[ConfirmationNeeded])
    return responses


def _json(description: str, schema: dict[str, Any]) -> dict[str, Any]:
    return {"description": description, "content": {"application/json": {"schema": schema}}}
