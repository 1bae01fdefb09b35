"""The values of Kubernetes Secrets, in JSON or YAML, whatever their keys are called."""

import re
from bisect import bisect
from collections.abc import Iterator

from remit.catalog.masking.spelling import compiled, expanded
from remit.catalog.masking.values import stands_in

_TYPES = r"Opaque|kubernetes\.io\\*/(?:tls|basic|ssh|docker|service-account)|helm\.sh\\*/release"
TRIGGER = expanded(rf"""kind[\\"]*: ?[\\"']*Secret|type[\\"]*: ?[\\"']*(?:{_TYPES})""")

_GAP = r"(?:[\s,]|\\+[nrt]|(?!))*+"
_KIND = compiled(
    rf"(?:kind|type)<QUOTE>?: ?<QUOTE>?(Secret(?:List)?\b|{_TYPES}|ConfigMap|\w+Secret)"
)
_NEXT_KIND = compiled(rf"\}}?{_GAP}(?:<QUOTE>?immutable<QUOTE>?: ?\w+{_GAP})?<QUOTE>?(?=kind|type)")
_DATA = compiled(r"""(?:data|stringData)(?:<QUOTE>: ?\{|:(?=<BREAK>(?P<indent> ++)))""")
# A field called `data`, in the description of an API.
_IS_SCHEMA = compiled(_GAP + r"<QUOTE>?(?:description|additionalProperties|format)<QUOTE>?: ")
_STARTS_KEY = compiled(r"""(?:[ "']|\\n)\Z""")
_JSON_ENTRY = compiled(
    _GAP + r"""(?P<quote>\\*"|')[\w.-]++(?P=quote): ?(?P=quote)"""
    r"""(?P<value>(?:(?!(?P=quote))(?:[^"\\]|\\.)|(?!))*+)(?P=quote)"""
)
_YAML_LINE = compiled(
    r"""<BREAK>(?P<indent> ++)(?P<key>[\w.-]++:(?: ++<QUOTE>?|(?=\\)))?"""
    r"""(?P<value>(?:(?!<BREAK>|<QUOTE>(?:<BREAK>|"))(?:[^"\\]|\\.)|(?!))*+)(?:(?:\\+"|')(?=\\|"))?"""
)


def secret_values(data: bytes) -> Iterator[tuple[int, int]]:
    kinds = list(_KIND.finditer(data))
    starts = [kind.start() for kind in kinds]
    reached = 0
    for block in _DATA.finditer(data) if kinds else ():
        at = block.start()
        if at < reached or not _STARTS_KEY.search(data, max(0, at - 2), at):
            continue
        values, reached = _yaml_values(block) if block["indent"] else _json_values(block)
        # kubectl sorts the fields, which puts the kind after the data. People put it before.
        following = _NEXT_KIND.match(data, reached)
        kind = following and _KIND.match(data, following.end())
        if _IS_SCHEMA.match(data, block.end()):
            continue
        name = (kind or kinds[max(0, bisect(starts, at) - 1)])[1]
        if name == b"Secret" or not name.endswith((b"ConfigMap", b"Secret")):
            for start, end in values:
                if end - start > 2 and not stands_in(data[start : min(end, start + 64)]):
                    yield start, end


def _json_values(block: re.Match[bytes]) -> tuple[list[tuple[int, int]], int]:
    values, at = [], block.end()
    while entry := _JSON_ENTRY.match(block.string, at):
        values.append(entry.span("value"))
        at = entry.end()
    closing = block.string.find(b"}", at, at + 200)
    return values, max(at, closing)


def _yaml_values(block: re.Match[bytes]) -> tuple[list[tuple[int, int]], int]:
    values, at, depth = [], block.end(), len(block["indent"])
    while (line := _YAML_LINE.match(block.string, at)) and len(line["indent"]) >= depth:
        if len(line["indent"]) > depth:
            values.append((line.end("indent"), line.end("value")))
        elif line["key"]:
            values.append(line.span("value"))
        at = line.end()
    return values, at
