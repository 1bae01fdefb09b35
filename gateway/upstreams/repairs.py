"""Mending an entry of a list. Over one wrong field, clients refuse every server's entries."""

import re
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import unquote

from remit.wire.jsonrpc import Json

Check = Callable[[Any], object]


def _is(*kinds: type) -> Check:
    return lambda value: type(value) in kinds


def _among(*words: str) -> Check:
    return lambda value: value in words


def _list_of(check: Check) -> Check:
    return lambda value: isinstance(value, list) and all(map(check, value))


def _with(needed: str, fields: dict[str, Check]) -> Check:
    return lambda value: (
        isinstance(value, dict)
        and isinstance(value.get(needed), str)
        and all(check(value[key]) for key, check in fields.items() if key in value)
    )


_TEXT, _FLAG, _NUMBER, _OBJECT = _is(str), _is(bool), _is(int, float), _is(dict)
_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)")
_ICON = {"mimeType": _TEXT, "sizes": _list_of(_TEXT), "theme": _among("light", "dark")}
# The optional fields of tools, prompts, their arguments and resources. A table is an object's.
_FIELDS: dict[str, Any] = {
    **dict.fromkeys(("title", "description", "mimeType"), _TEXT),
    "required": _FLAG,
    "size": _is(int),
    "_meta": _OBJECT,
    "icons": _list_of(_with("src", _ICON)),
    "arguments": _list_of(_with("name", {})),
    "execution": {"taskSupport": _among("required", "optional", "forbidden")},
    "annotations": {
        "title": _TEXT,
        **{f"{hint}Hint": _FLAG for hint in ("readOnly", "destructive", "idempotent", "openWorld")},
        "audience": _list_of(_among("user", "assistant")),
        "priority": lambda value: _NUMBER(value) and 0 <= value <= 1,
        "lastModified": lambda value: _TEXT(value) and _TIME.fullmatch(value),
    },
}

_SCHEMA_MAPS = ("properties", "patternProperties", "$defs", "definitions", "dependentSchemas")
_SCHEMA_LISTS = ("allOf", "anyOf", "oneOf", "prefixItems")
_SCHEMA_VALUES = {"items", "additionalProperties", "propertyNames", "contains", "not"}
_SCHEMA_VALUES |= {"if", "then", "else", "additionalItems", "unevaluatedProperties"}
_TYPE = _among("object", "array", "string", "number", "integer", "boolean", "null")
# The patterns that JavaScript reads in its Unicode mode, less some rare ones.
_CLASS = r"\[(?:\\[dDwWsS](?!-[^\]])|-(?!\\[dDwWsS])|\\[-^$\\.*+?()\[\]{}|/nrt]|[^\\\]-]|(?!))*+\]"
_PORTABLE = re.compile(
    rf"(?:\\[dDwWsSbBnrt^$\\.*+?()\[\]{{}}|/]|{_CLASS}|\((?:\?[:=!]|(?!\?))"
    r"|(?:[*+?]|\{\d+(?:,\d*)?\})(?!\+)|[^\\\[\]{}(*+?]|(?!))*+"
)


def _is_portable(pattern: Any) -> bool:
    try:
        return bool(_TEXT(pattern) and _PORTABLE.fullmatch(pattern) and re.compile(pattern))
    except (re.error, OverflowError):
        return False


_KEYWORDS: dict[str, Check] = {
    **dict.fromkeys(_SCHEMA_MAPS, _OBJECT),
    **dict.fromkeys(_SCHEMA_LISTS, _is(list)),
    **dict.fromkeys(("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"), _NUMBER),
    **{end + of: _NUMBER for end in ("min", "max") for of in ("Length", "Items", "Properties")},
    "multipleOf": _NUMBER,
    "uniqueItems": _FLAG,
    "format": _TEXT,
    "$id": _TEXT,
    "type": lambda value: _TYPE(value) or _list_of(_TYPE)(value),
    "required": _list_of(_TEXT),
    "enum": lambda value: isinstance(value, list) and value,
    "pattern": _is_portable,
    "patternProperties": lambda value: _OBJECT(value) and all(map(_is_portable, value)),
    # Draft 4's name for `$id`, which validators refuse.
    "id": lambda _: False,
}


class Unusable(Exception):
    """No repair would keep the tool's meaning."""


def repaired_entry(entry: Json) -> Json:
    """A prompt, a resource or a template, without the optional fields that are malformed."""
    entry = _pruned(entry, _FIELDS)
    if "arguments" in entry:
        entry["arguments"] = [_pruned(argument, _FIELDS) for argument in entry["arguments"]]
    if not _TEXT(entry.get("name")):
        entry["name"] = entry.get("uri") or entry.get("uriTemplate")
    return entry


def repaired_tool(definition: Json) -> Json:
    """Equal to the definition if nothing is wrong with it."""
    tool = _pruned(definition, _FIELDS)
    schema = _mended(tool.get("inputSchema"))
    if not isinstance(schema, dict):
        raise Unusable("It has no input schema.")
    kind = schema.get("type", "object")
    if "object" not in (kind if isinstance(kind, list) else [str(kind).lower()]):
        raise Unusable("Its input schema does not describe an object.")
    tool["inputSchema"] = schema = {**schema, "type": "object"}
    if not _has_plain_properties(schema):
        raise Unusable("The `properties` of its input schema are not schemas.")
    if "outputSchema" in tool:
        tool["outputSchema"] = schema = _mended(tool["outputSchema"])
        # Clients compile this one as they list. Without it they only skip a check of results.
        if not (_OBJECT(schema) and _compiles(schema, schema) and _has_plain_properties(schema)):
            del tool["outputSchema"]
    return tool


def _pruned(holder: Json, fields: dict[str, Any]) -> Json:
    kept = dict(holder)
    for key in fields.keys() & holder.keys():
        if isinstance(fields[key], dict) and _OBJECT(holder[key]):
            kept[key] = _pruned(holder[key], fields[key])
        elif isinstance(fields[key], dict) or not fields[key](holder[key]):
            del kept[key]
    return kept


def _mended(schema: Any, top: bool = True) -> Any:
    """PHP and Lua write an empty object as a list, and Go and Java write absent fields as null."""
    if not isinstance(schema, dict):
        return {} if schema == [] else schema
    mended = {k: v for k, v in schema.items() if v is not None or k in ("default", "const")}
    if top and not _list_of(_TEXT)(required := mended.get("required", [])):
        mended["required"] = [required] if _TEXT(required) else []
    elif mended.get("required") == {}:
        mended["required"] = []
    if top and not _TEXT(mended.get("$schema", "")):
        del mended["$schema"]
    if mended.get("properties") == []:
        mended["properties"] = {}
    if isinstance(properties := mended.get("properties"), dict):
        mended["properties"] = {name: _property(one, top) for name, one in properties.items()}
    if _OBJECT(mended.get("items")):
        mended["items"] = _mended(mended["items"], top=False)
    return mended


def _property(schema: Any, top: bool) -> Any:
    if schema is None or (top and isinstance(schema, bool)):
        return {"not": {}} if schema is False else {}
    return _mended(schema, top=False)


def _has_plain_properties(schema: Json) -> bool:
    properties = schema.get("properties", {})
    return isinstance(properties, dict) and all(map(_OBJECT, properties.values()))


def _compiles(schema: Any, root: Json) -> bool:
    if not isinstance(schema, dict):
        return isinstance(schema, bool)
    return (
        all(_KEYWORDS[key](schema[key]) for key in _KEYWORDS.keys() & schema.keys())
        and (
            "nullable" not in schema or ("type" in schema and isinstance(schema["nullable"], bool))
        )
        and _resolves(schema.get("$ref", "#"), root)
        and all(_compiles(inner, root) for inner in _subschemas(schema))
    )


def _subschemas(schema: Json) -> Iterator[Any]:
    for key, value in schema.items():
        if key in _SCHEMA_MAPS:
            yield from value.values()
        elif key in _SCHEMA_LISTS or (key == "items" and isinstance(value, list)):
            yield from value
        elif key in _SCHEMA_VALUES:
            yield value


def _resolves(reference: Any, root: Any) -> bool:
    start, *steps = unquote(str(reference)).split("/")
    try:
        for step in steps:
            key = step.replace("~1", "/").replace("~0", "~")
            root = root[int(key) if isinstance(root, list) else key]
    except (LookupError, TypeError, ValueError):
        return False
    return start == "#"
