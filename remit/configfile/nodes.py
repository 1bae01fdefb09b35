"""Reads YAML into a tree of text that remembers its lines.

No scalar is given a type here. YAML's own guesses turn `no` into false and `1.10` into 1.1, so the
field that a scalar is for decides instead.
"""

import codecs
from dataclasses import dataclass
from pathlib import Path

import yaml

MAX_FILE_BYTES = 16 * 2**20
MAX_DEPTH = 100
# With every alias written out: a unit for each node and for each 32 characters.
MAX_WEIGHT = 1_000_000


class Fault(Exception):
    def __init__(self, file: Path, line: int, message: str) -> None:
        super().__init__(f"{file}:{line}: {message}")
        self.place = (str(file), line)


@dataclass(slots=True)
class Node:
    file: Path
    line: int
    # A mapping holds each key's node and its value's node.
    value: "str | list[Node] | dict[str, tuple[Node, Node]]"
    # Of a scalar: "" if it is plain, else its quote or block indicator.
    style: str = ""
    weight: int = 1

    def fault(self, message: str) -> Fault:
        return Fault(self.file, self.line, message)

    def is_plain(self, *words: str) -> bool:
        return not self.style and self.value in words


def read_text(file: Path) -> str:
    with file.open("rb") as stream:
        raw = stream.read(MAX_FILE_BYTES + 1)
    if len(raw) > MAX_FILE_BYTES:
        raise Fault(file, 1, f"the file is larger than {MAX_FILE_BYTES // 2**20} MiB")
    wide = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = raw.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise Fault(file, line, "this is not UTF-8 text; save the file as UTF-8") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def parse(file: Path, faults: list[Fault]) -> Node:
    """The file's one document. Raises a fault that ends the reading, and lists the others."""
    text = read_text(file)
    builder = _Builder(file, faults)
    try:
        for event in yaml.parse(text, yaml.CSafeLoader):
            builder.take(event)
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        raise Fault(file, line, "control characters are not allowed; save it as UTF-8") from None
    except yaml.MarkedYAMLError as error:
        raise _syntax_fault(file, text, error) from None
    documents = [node for node in builder.documents if not node.is_plain("")]
    if not documents:
        raise Fault(file, 1, "the file is empty")
    if len(documents) > 1:
        raise documents[1].fault("a second document starts here; remove the `---`")
    return documents[0]


def _syntax_fault(file: Path, text: str, error: yaml.MarkedYAMLError) -> Fault:
    """The line itself is never quoted, since it may hold a secret."""
    number = error.problem_mark.line if error.problem_mark else 0
    line = "".join(text.split("\n")[number : number + 1])
    message = f"not valid YAML: {error.problem}"
    if error.context_mark and error.context_mark.line != number:
        message += f" ({error.context} that starts on line {error.context_mark.line + 1})"
    if "\t" in line[: len(line) - len(line.lstrip())]:
        message += "; indent with spaces, not tabs"
    elif line.startswith("```"):
        message += "; remove the Markdown fence"
    elif "\xa0" in "".join(text.split("\n")[max(number - 1, 0) : number + 1]):
        message += "; this line or the one before has a non-breaking space"
    elif "${" in line:
        message += "; inside [...] or {...}, put quotes around ${NAME}"
    elif "alias" in str(error.context):
        message += "; put quotes around text that starts with *"
    return Fault(file, number + 1, message)


class _Builder:
    def __init__(self, file: Path, faults: list[Fault]) -> None:
        self.documents: list[Node] = []
        self._file = file
        self._faults = faults
        self._anchors: dict[str, tuple[Node, int]] = {}
        # For each collection that has not ended: its start, and its children with their depths.
        self._open: list[tuple[yaml.CollectionStartEvent, list[tuple[Node, int]]]] = []
        self._weight = 0

    def take(self, event: yaml.Event) -> None:
        if getattr(event, "tag", None) not in (None, "tag:yaml.org,2002:str"):
            raise self._node(event, "").fault("YAML tags are not supported")
        if isinstance(event, yaml.ScalarEvent):
            node = self._node(event, event.value)
            node.style = event.style or ('"' if event.tag else "")
            node.weight += len(event.value) // 32
            self._add(event, node, 0, node.weight)
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._node(event, "").fault(f"no &{event.anchor} ends before this alias")
            node, depth = self._anchors[event.anchor]
            self._add(event, node, depth, node.weight)
        elif isinstance(event, yaml.CollectionStartEvent):
            self._open.append((event, []))
            self._check(event, 0)
        elif isinstance(event, yaml.CollectionEndEvent):
            start, below = self._open.pop()
            children = [child for child, _ in below]
            is_list = isinstance(start, yaml.SequenceStartEvent)
            node = self._node(start, children if is_list else self._mapping(children))
            node.weight += sum(child.weight for child in children)
            self._add(start, node, 1 + max((depth for _, depth in below), default=0), 1)

    def _node(
        self, event: yaml.Event, value: "str | list[Node] | dict[str, tuple[Node, Node]]"
    ) -> Node:
        return Node(self._file, event.start_mark.line + 1 if event.start_mark else 1, value)

    def _add(self, event: yaml.NodeEvent, node: Node, depth: int, weight: int) -> None:
        self._weight += weight
        self._check(event, depth)
        if event.anchor:
            self._anchors[event.anchor] = (node, depth)
        if self._open:
            self._open[-1][1].append((node, depth))
        else:
            self.documents.append(node)

    def _check(self, event: yaml.Event, depth: int) -> None:
        if len(self._open) + depth > MAX_DEPTH:
            raise self._node(event, "").fault(f"nested more than {MAX_DEPTH} levels deep")
        if self._weight > MAX_WEIGHT:
            raise self._node(event, "").fault(
                f"with its aliases written out, the file has more than {MAX_WEIGHT:,} values"
            )

    def _mapping(self, children: list[Node]) -> dict[str, tuple[Node, Node]]:
        stated: dict[str, tuple[Node, Node]] = {}
        merged: dict[str, tuple[Node, Node]] = {}
        for key, value in zip(children[::2], children[1::2], strict=True):
            if key.is_plain("<<"):
                for source in value.value if isinstance(value.value, list) else [value]:
                    if not isinstance(source.value, dict):
                        raise key.fault("`<<` takes a mapping, or a list of mappings")
                    for name, pair in source.value.items():
                        merged.setdefault(name, pair)
            elif not isinstance(key.value, str):
                self._faults.append(key.fault("a key must be text"))
            elif key.value in stated:
                first = stated[key.value][0].line
                self._faults.append(key.fault(f"`{key.value}` is already set on line {first}"))
            else:
                stated[key.value] = (key, value)
        return merged | stated
