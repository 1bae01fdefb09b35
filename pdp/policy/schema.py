"""The request as a JSON Schema, into which a tool's own input schema fits as `arguments`."""

from collections.abc import Iterable
from typing import Any, get_args

from remit.catalog.analysis import Access, Effect
from remit.catalog.tiers import ActionTier, TrustTier

Schema = dict[str, Any]

ANY: Schema = {}
BOOLEAN: Schema = {"type": "boolean"}
NUMBER: Schema = {"type": "number"}
STRING: Schema = {"type": "string"}
OPEN_RECORD: Schema = {"type": "object"}

_MAX_INDIRECTIONS = 16


def record(**properties: Schema) -> Schema:
    return {"type": "object", "properties": properties, "required": list(properties)}


def _integer(minimum: int = 0, maximum: int | None = None) -> Schema:
    return {"type": "integer", "minimum": minimum, "maximum": maximum}


def _one_of(values: Iterable[str] | None) -> Schema:
    """Under a key of our own: a tool's `enum` does not bind what an agent sends."""
    return STRING if values is None else {"type": "string", "known": tuple(values)}


def _set_of(item: Schema) -> Schema:
    return {"type": "array", "items": item}


def _map_of(value: Schema) -> Schema:
    return {"type": "object", "additionalProperties": value, "sparse": True}


def request_schema(
    arguments: Schema = OPEN_RECORD, levels: dict[str, tuple[str, ...]] | None = None
) -> Schema:
    """`levels` are those of each hierarchy, if they are known."""
    level = _one_of(levels and dict.fromkeys(["", *(n for ns in levels.values() for n in ns)]))
    tiers = {tier.name: _integer() for tier in ActionTier}
    session = record(
        calls=_integer(),
        calls_by_tier={"type": "object", "properties": tiers},
        calls_by_tool=_map_of(_integer()),
        tools_used=_set_of(STRING),
        programs_used=_set_of(STRING),
        resources_read=_integer(),
        bytes_read=_integer(),
        highest_rank=_integer(-1),
        highest_labels=_map_of(level),
        denials=_integer(),
        elapsed_seconds=_integer(),
        spent=NUMBER,
        calls_left={"type": "integer"},
    )
    label = record(hierarchy=_one_of(levels and ["", *levels]), level=level, rank=_integer(-1))
    return record(
        principal=record(id=STRING, groups=_set_of(STRING), attributes=_map_of(STRING)),
        action=record(id=STRING, upstream=STRING, tool=STRING),
        resource=record(
            id=STRING,
            kind=STRING,
            access=_one_of(get_args(Access)),
            named=BOOLEAN,
            in_workspace=BOOLEAN,
            secret=BOOLEAN,
            relations=_set_of(STRING),
            label=label,
        ),
        context=record(
            tier=_integer(0, len(ActionTier) - 1),
            effects=_set_of(_one_of(get_args(Effect))),
            reversible=BOOLEAN,
            carries_data=BOOLEAN,
            has_credential=BOOLEAN,
            programs=_set_of(STRING),
            arguments=arguments,
            agent=record(name=STRING, trust=_integer(0, len(TrustTier) - 1), depth=_integer(1)),
            provenance=record(state=_one_of(("clean", "tainted", "traced")), source=STRING),
            session=session,
            time=record(
                unix=_integer(),
                hour=_integer(0, 23),
                minute=_integer(0, 59),
                weekday=_integer(1, 7),
            ),
        ),
    )


def simplified(schema: Any, root: Schema) -> Schema:
    """Follow references and drop `null` alternatives. Anything less definite may be any value."""
    for _ in range(_MAX_INDIRECTIONS):
        if not isinstance(schema, dict):
            break
        options = schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf")
        if "$ref" in schema:
            steps, schema = str(schema["$ref"]).split("/")[1:], root
            for step in steps:
                schema = schema.get(step) if isinstance(schema, dict) else None
        elif isinstance(options, list):
            options = [option for option in options if option != {"type": "null"}]
            schema = options[0] if len(options) == 1 and "properties" not in schema else None
        else:
            return _tidied(schema)
    return ANY


def _tidied(schema: Schema) -> Schema:
    """An upstream wrote this, so no key can be trusted to have the right type."""
    stated = schema.get("type")
    types = [name for name in (stated if isinstance(stated, list) else [stated]) if name != "null"]
    if len(types) != 1 or types[0] not in (
        "boolean",
        "integer",
        "number",
        "string",
        "array",
        "object",
    ):
        return ANY
    expected = {"properties": dict, "required": list, "known": tuple}
    kept = {
        key: value for key, value in schema.items() if isinstance(value, expected.get(key, object))
    }
    return {**kept, "type": types[0]}
