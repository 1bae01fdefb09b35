"""Fits a tree of text to a type, noting every place where it does not fit."""

from typing import Any

import msgspec
from msgspec import inspect

from remit.configfile.nodes import Fault, Node
from remit.configfile.scalars import NULLS, converted, expanded, json_scalar, suggestion

MAX_FAULTS = 50

_LISTS = (inspect.VarTupleType, inspect.ListType, inspect.FrozenSetType, inspect.SetType)
_MAPPINGS = (inspect.DictType, inspect.StructType)
_MISSING_HINTS = {"caps": "; write `caps: none` for an agent without any"}


class Fitter:
    """Gives plain data for `msgspec.convert`. It is worthless if a fault was added meanwhile."""

    def __init__(self, faults: list[Fault]) -> None:
        self.faults = faults

    def complain(self, node: Node, name: str, message: str) -> None:
        fault = node.fault(f"{name}: {message}" if name else message)
        if len(self.faults) >= MAX_FAULTS:
            raise node.fault("there are too many problems to read further")
        self.faults.append(fault)

    def fit(self, node: Node, wanted: inspect.Type, name: str) -> Any:
        match wanted:
            case inspect.Metadata():
                return self.fit(node, wanted.type, name)
            case inspect.UnionType():
                return self._either(node, wanted, name)
            case inspect.AnyType():
                return self._anything(node, name)
            case inspect.StructType():
                return self._struct(node, wanted, name)
            case inspect.DictType():
                return self._dict(node, wanted, name)
        if isinstance(wanted, _LISTS):
            return [self.fit(item, wanted.item_type, name) for item in self.items(node, name)]
        return self._scalar(node, wanted, name)

    def items(self, node: Node, name: str) -> list[Node]:
        if isinstance(node.value, list):
            return node.value
        if not node.is_plain(*NULLS):
            self.complain(node, name, "write a list: [a, b], or lines that start with `- `")
        return []

    def pairs(self, node: Node, name: str) -> dict[str, tuple[Node, Node]]:
        if isinstance(node.value, dict):
            return node.value
        if not node.is_plain(*NULLS):
            self.complain(node, name, "write `key: value` pairs here")
        return {}

    def _either(self, node: Node, wanted: inspect.UnionType, name: str) -> Any:
        options = [option for option in wanted.types if not isinstance(option, inspect.NoneType)]
        # Nothing at all may be a forgotten limit, so null has to be written.
        if wanted.includes_none and node.is_plain(*NULLS[1:]):
            return None
        if node.is_plain(*NULLS):
            return self.complain(node, name, "it needs a value")
        shape = type(node.value)
        fitting = (option for option in options if _shape(option) is shape)
        return self.fit(node, next(fitting, options[0]), name)

    def _scalar(self, node: Node, wanted: inspect.Type, name: str) -> Any:
        if not isinstance(node.value, str):
            return self.complain(node, name, "write one value here; quote text with [ { or `: `")
        # A lone ~ is a home folder.
        if node.is_plain("", *NULLS[2:]):
            empty = ' (for no text, write "")' * isinstance(wanted, inspect.StrType)
            return self.complain(node, name, f"it needs a value{empty}")
        try:
            text = expanded(node.value)
        except ValueError as error:
            return self.complain(node, name, str(error))
        try:
            return converted(text, wanted)
        except ValueError as error:
            # As it was written, so that a variable's value is never shown.
            return self.complain(node, name, f"{node.value[:80]!r} does not fit: {error}")

    def _anything(self, node: Node, name: str) -> Any:
        if isinstance(node.value, dict):
            return self._dict(node, inspect.DictType(inspect.StrType(), inspect.AnyType()), name)
        if isinstance(node.value, list):
            return [self._anything(item, name) for item in node.value]
        value = node.value if node.style else json_scalar(node.value)
        return self._scalar(node, inspect.StrType(), name) if isinstance(value, str) else value

    def _dict(self, node: Node, wanted: inspect.DictType, name: str) -> dict[Any, Any]:
        result = {}
        for text, (key_node, value) in self.pairs(node, name).items():
            key = self._scalar(Node(key_node.file, key_node.line, text, '"'), wanted.key_type, name)
            if key is not None and key in result:
                self.complain(key_node, name, f"`{text}` is already set, in another spelling")
            result[key] = self.fit(value, wanted.value_type, f"{name}.{text}")
        return result

    def _struct(self, node: Node, wanted: inspect.StructType, name: str) -> dict[str, Any]:
        before = len(self.faults)
        pairs = self.pairs(node, name)
        if len(self.faults) > before:
            return {}
        fields = {field.encode_name: field for field in wanted.fields}
        result = {}
        for key, (key_node, value) in pairs.items():
            if key in fields:
                result[key] = self.fit(value, fields[key].type, f"{name}.{key}")
            else:
                self.complain(key_node, name, f"unknown key `{key}`; {suggestion(key, fields)}")
        for key, field in fields.items():
            if field.required and key not in pairs:
                self.complain(node, name, f"`{key}` is missing{_MISSING_HINTS.get(key, '')}")
        if len(self.faults) == before:
            try:
                msgspec.convert(result, wanted.cls)
            except msgspec.ValidationError as error:
                self.complain(node, name, str(error))
        return result


def _shape(wanted: inspect.Type) -> type:
    return dict if isinstance(wanted, _MAPPINGS) else list if isinstance(wanted, _LISTS) else str
