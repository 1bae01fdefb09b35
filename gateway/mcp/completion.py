"""Completing an argument of a prompt or of a resource template, without naming what is barred."""

from remit.gateway.mcp.destinations import split_name
from remit.gateway.mcp.exchange import Exchange
from remit.gateway.mcp.lists import expand, owners_of
from remit.wire import jsonrpc
from remit.wire.jsonrpc import Failure, Json, RpcError, object_at

MAX_VALUES = 100


async def complete(exchange: Exchange) -> Json:
    params = exchange.params
    ref, argument = object_at(params, "ref"), object_at(params, "argument")
    name, template, variable = ref.get("name"), ref.get("uri"), str(argument.get("name"))
    known = object_at(object_at(params, "context"), "arguments")
    view = await exchange.hub.gateway.view(exchange.caller)
    if ref.get("type") == "ref/prompt" and isinstance(name, str):
        upstream, name = split_name(exchange, name)
        ref, template = {"type": "ref/prompt", "name": name}, None
        allowed = view.could_prompt(upstream, name)
    elif ref.get("type") == "ref/resource" and isinstance(template, str):
        owners = await owners_of(exchange, template)
        upstream, ref = (
            owners[0] if len(owners) == 1 else "",
            {"type": ref["type"], "uri": template},
        )
        allowed = view.could_read(upstream, expand(template, known))
    else:
        raise RpcError(
            jsonrpc.INVALID_PARAMS, "The parameter 'ref' must name a prompt or a template."
        )
    server = exchange.hub.upstreams.servers.get(upstream)
    if not allowed or server is None or server.offers("completions") is None:
        return {"completion": {"values": []}}
    try:
        raw = await server.request(exchange, exchange.method, {**params, "ref": ref})
        result = jsonrpc.decode_result(raw)
    except Failure as failure:
        raise RpcError(jsonrpc.INTERNAL_ERROR, f"The upstream {upstream} {failure}.") from None
    values = object_at(result, "completion").get("values")
    if template and isinstance(values, list):
        readable = [
            value
            for value in values[:MAX_VALUES]
            if view.could_read(upstream, expand(template, {**known, variable: value}))
        ]
        if readable != values:
            # The upstream's total would count what was left out.
            result["completion"] = {"values": readable}
    return result
