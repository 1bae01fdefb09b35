"""Loads a configuration file, and points at its lines when the store finds fault with it."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, get_args

import click
import msgspec
from msgspec import inspect

from remit.api import ApiError, printable
from remit.configfile.nodes import Fault, Node, parse, read_text
from remit.configfile.scalars import suggestion
from remit.configfile.shapes import Fitter
from remit.pdp.config.model import KINDS, Item, Language, key_of
from remit.pdp.config.problems import Problem

POLICY_SUFFIXES = {
    **{f".{language}": language for language in get_args(Language)},
    ".xml": "xacml",
    ".yaml": "json",
    ".yml": "json",
}
# The style of a node whose text is final, and whose first line is the node's own.
VERBATIM = "verbatim"

_type_of = cache(inspect.type_info)


class Rejection(click.ClickException):
    outcome = ", so nothing was applied"

    def __init__(self, faults: Iterable[Fault]) -> None:
        self.faults = sorted(faults, key=lambda fault: fault.place)
        lines = dict.fromkeys(map(str, self.faults))
        count = f"{len(lines)} problem{'s' * (len(lines) != 1)}"
        super().__init__(printable("\n".join([f"{count}{self.outcome}.", *lines])))


@dataclass
class ConfigFile:
    path: Path
    items: list[tuple[str, Item]] = field(default_factory=list)
    nodes: dict[tuple[str, str], Node] = field(default_factory=dict)

    def document(self) -> dict[str, Any]:
        """The form that the admin API takes."""
        document: dict[str, Any] = {}
        for kind, item in self.items:
            if KINDS[kind][1]:
                document.setdefault(kind, []).append(item)
            else:
                document[kind] = item
        return dict(msgspec.json.decode(msgspec.json.encode(document)))

    def rejection(self, problems: Iterable[Problem]) -> Rejection:
        return Rejection(map(self._located, problems))

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Turns the problems that the admin API finds with its items into a Rejection."""
        try:
            yield
        except ApiError as error:
            if error.problems:
                raise self.rejection(msgspec.convert(error.problems, list[Problem])) from None
            raise

    def _located(self, problem: Problem) -> Fault:
        node = self.nodes.get((problem.kind, problem.key))
        if node is None:
            return Fault(self.path, 1, f"the stored {problem}")
        in_source = [name for name in get_args(Language) if _child(node, name) and problem.line]
        for step in problem.path or in_source:
            node = _child(node, step) or node
        line = node.line
        if problem.line and node.style in (VERBATIM, "|"):
            line += problem.line - (node.style == VERBATIM)
        return Fault(node.file, line, str(msgspec.structs.replace(problem, line=None)))


def load(path: Path) -> ConfigFile:
    """Raises Rejection, listing every problem that can be found without the store."""
    config, faults = ConfigFile(path), list[Fault]()
    try:
        _Reader(config, faults).read(parse(path, faults))
    except Fault as fault:
        faults.append(fault)
    if faults:
        raise Rejection(faults)
    return config


class _Reader(Fitter):
    def __init__(self, config: ConfigFile, faults: list[Fault]) -> None:
        super().__init__(faults)
        self._config = config

    def read(self, root: Node) -> None:
        for kind, (key, section) in self.pairs(root, "").items():
            # A place to define anchors, as in Compose files.
            if kind.startswith("x-"):
                continue
            if kind not in KINDS:
                self.complain(key, "", f"unknown section `{kind}`; {suggestion(kind, KINDS)}")
            elif KINDS[kind][1]:
                for node in self.items(section, kind):
                    self._item(kind, node)
            elif not section.is_plain(""):
                self._item(kind, section)

    def fit(self, node: Node, wanted: inspect.Type, name: str) -> Any:
        return node.value if node.style == VERBATIM else super().fit(node, wanted, name)

    def _item(self, kind: str, node: Node) -> None:
        model, before = KINDS[kind][0], len(self.faults)
        if kind in ("policies", "candidates") and isinstance(node.value, dict):
            pairs = self._with_source(dict(node.value), kind)
            if len(self.faults) > before:
                return
            node = Node(node.file, node.line, pairs)
        data = self.fit(node, _type_of(model), kind)
        if len(self.faults) > before:
            return
        item = msgspec.convert(_anchored(kind, data, node.file.absolute().parent), model)
        key = key_of(kind, item)
        if first := self._config.nodes.get((kind, key)):
            self.complain(node, kind, f"{key!r} is already defined on line {first.line}")
        else:
            self._config.nodes[kind, key] = node
            self._config.items.append((kind, item))

    def _with_source(
        self, pairs: dict[str, tuple[Node, Node]], kind: str
    ) -> dict[str, tuple[Node, Node]]:
        """A policy's fields, with its source as text wherever and however it was written."""
        if "file" in pairs:
            key, value = pairs.pop("file")
            if pairs.keys() & get_args(Language):
                self.complain(key, kind, "give a policy's `file` or its text, not both")
            elif found := self._policy_file(value, f"{kind}.file"):
                pairs[found[0]] = (key, found[1])
        if "json" in pairs and not isinstance(pairs["json"][1].value, str):
            key, rules = pairs["json"]
            data = self.fit(rules, inspect.AnyType(), f"{kind}.json")
            # On one line, so that any fault in it is reported where the rules begin.
            text = json.dumps(data, ensure_ascii=False)
            pairs["json"] = (key, Node(rules.file, rules.line, text, VERBATIM))
        return pairs

    def _policy_file(self, node: Node, name: str) -> tuple[str, Node] | None:
        if (typed := self.fit(node, inspect.StrType(), name)) is None:
            return None
        file = node.file.parent / os.path.expanduser(typed)
        suffix = file.suffix.lower()
        try:
            if suffix not in POLICY_SUFFIXES:
                self.complain(node, name, f"its name must end in {', '.join(POLICY_SUFFIXES)}")
            elif suffix in (".yaml", ".yml"):
                return "json", parse(file, self.faults)
            elif text := read_text(file):
                return POLICY_SUFFIXES[suffix], Node(file, 1, text, VERBATIM)
            else:
                self.complain(node, name, f"{file} is empty")
        except OSError as error:
            self.complain(node, name, f"cannot read {file}: {error.strerror}")
        except Fault as fault:
            self.faults.append(fault)
        return None


def _child(node: Node, step: str | int) -> Node | None:
    if isinstance(node.value, dict) and step in node.value:
        return node.value[str(step)][1]
    if isinstance(node.value, list) and isinstance(step, int) and step < len(node.value):
        return node.value[step]
    return None


def _anchored(kind: str, data: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Make relative paths start at the file's folder, wherever Remit or the command was started."""

    def absolute(path: str) -> str:
        return os.path.normpath(folder / os.path.expanduser(path))

    def if_dotted(word: str) -> str:
        return absolute(word) if word.partition("/")[0] in (".", "..") else word

    if kind == "labels":
        data["prefix"] = if_dotted(data["prefix"])
    if kind == "upstreams":
        data |= {name: absolute(data[name]) for name in ("cwd", "home") if data.get(name)}
        # With a `cwd`, the program starts there and finds them by itself.
        if not data.get("cwd"):
            data["command"] = list(map(if_dotted, data.get("command", ())))
    return data
