"""MCP's methods as the gateway and the wrapper both treat them. Any other is refused."""

from remit.wire import jsonrpc
from remit.wire.jsonrpc import Json, RpcError

# Outside the range that JSON-RPC and MCP reserve.
REFUSED = 403
MAX_NAME = 300
MAX_URI = 16_384
# For each method: the capability behind it, its result's key, and the key that names an entry.
LISTS = {
    "tools/list": ("tools", "tools", "name"),
    "prompts/list": ("prompts", "prompts", "name"),
    "resources/list": ("resources", "resources", "uri"),
    "resources/templates/list": ("resources", "resourceTemplates", "uriTemplate"),
}
# What is listed depends on the delegation, and can change at any moment.
UNCACHED = {"ttlMs": 0, "cacheScope": "private"}


def not_served(method: str) -> RpcError:
    return RpcError(jsonrpc.METHOD_NOT_FOUND, f"Remit does not serve the method {method[:80]!r}.")


def name_in(method: str, params: Json) -> str:
    """The tool, prompt or resource that a call is for."""
    key = jsonrpc.NAMED_BY[method]
    limit = MAX_URI if key == "uri" else MAX_NAME
    if not isinstance(name := params.get(key), str):
        raise RpcError(jsonrpc.INVALID_PARAMS, f"The parameter {key!r} must be a string.")
    if len(name) > limit or "\0" in name:
        message = f"The parameter {key!r} is over {limit} characters long or contains NUL."
        raise RpcError(jsonrpc.INVALID_PARAMS, message)
    return name


def as_judged(method: str, name: str, params: Json) -> tuple[str, Json]:
    """The tool and the arguments that a call is decided as."""
    if method == "resources/read":
        return method, {"uri": name}
    if not isinstance(arguments := params.get("arguments"), dict | None):
        raise RpcError(jsonrpc.INVALID_PARAMS, "The parameter 'arguments' must be an object.")
    if method == "prompts/get":
        return method, {"name": name, "arguments": arguments or {}}
    if name in jsonrpc.NAMED_BY:
        raise RpcError(jsonrpc.INVALID_PARAMS, f"{name} is a method, not a tool.")
    return name, arguments or {}


def entries_of(method: str, page: Json) -> list[tuple[str, Json]]:
    _, key, named_by = LISTS[method]
    entries = page.get(key)
    return [
        (entry[named_by], entry)
        for entry in (entries if isinstance(entries, list) else ())
        if isinstance(entry, dict) and isinstance(entry.get(named_by), str)
    ]


def kept_private(result: Json) -> Json:
    """Whatever the upstream allows, not every client may read this resource."""
    return {"ttlMs": 0, **result, "cacheScope": "private"}


def refusal(method: str, modern: bool, message: str, meta: Json | None = None) -> Json:
    """For a tool this is a result, because clients show those to the model. Else it is raised."""
    if method != "tools/call":
        raise RpcError(REFUSED if meta else jsonrpc.INTERNAL_ERROR, message, meta)
    result: Json = {"content": [{"type": "text", "text": message}], "isError": True}
    if meta:
        result["_meta"] = meta
    return {"resultType": "complete", **result} if modern else result
