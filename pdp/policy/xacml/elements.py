"""XML read into plain elements that know their line. No DTD is accepted, so no entity is."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from xml.parsers import expat

from remit.pdp.policy.request import PolicyError

NAMESPACE = "urn:oasis:names:tc:xacml:3.0:core:schema:wd-17"
MAX_SIZE = 4_000_000
MAX_DEPTH = 64


@dataclass(slots=True)
class Element:
    # Bare for an XACML 3.0 element, and `{namespace}name` for any other.
    tag: str
    attributes: dict[str, str]
    line: int
    children: list["Element"] = field(default_factory=list)
    text: str = ""

    def fault(self, message: str) -> PolicyError:
        return PolicyError(message, self.line)

    def __getitem__(self, name: str) -> str:
        if name not in self.attributes:
            raise self.fault(f"<{self.tag}> needs the attribute {name}")
        return self.attributes[name].strip()

    def all(self, *tags: str) -> Iterator["Element"]:
        return (child for child in self.children if child.tag in tags)

    def optional(self, tag: str) -> "Element | None":
        found = list(self.all(tag))
        if len(found) > 1:
            raise found[1].fault(f"<{self.tag}> can have only one <{tag}>")
        return found[0] if found else None

    def holding(self, *tags: str) -> "Element":
        """Refuse any other child: a misspelt <Condition> must not leave its rule unconditional."""
        for child in self.children:
            if child.tag not in tags:
                raise child.fault(f"<{child.tag}> is not supported inside <{self.tag}>")
        if self.text.strip():
            raise self.fault(f"<{self.tag}> cannot hold text")
        return self

    def several(self, tag: str) -> list["Element"]:
        """The children, which must be one or more of this tag."""
        if not self.holding(tag).children:
            raise self.fault(f"<{self.tag}> needs at least one <{tag}>")
        return self.children


def _tag(name: str) -> str:
    namespace, _, local = name.rpartition(" ")
    return local if namespace == NAMESPACE else f"{{{namespace}}}{local}"


def parse(source: str | bytes, *roots: str) -> Element:
    """Read a document whose root is one of `roots`."""
    if len(source) > MAX_SIZE:
        raise PolicyError(f"the XML is larger than {MAX_SIZE // 1_000_000} MB")
    skipped_lines = 0
    if isinstance(source, str):
        # Pasted text often starts with a blank line, which XML forbids before its declaration.
        trimmed = source.lstrip("\ufeff \t\r\n")
        skipped_lines = source.count("\n", 0, len(source) - len(trimmed))
        source = trimmed
    parser = expat.ParserCreate(namespace_separator=" ")
    top = Element("", {}, 0)
    unclosed: list[tuple[Element, list[str]]] = [(top, [])]

    def line() -> int:
        return parser.CurrentLineNumber + skipped_lines

    def start(name: str, attributes: dict[str, str]) -> None:
        if len(unclosed) > MAX_DEPTH:
            raise PolicyError(f"elements are nested more than {MAX_DEPTH} deep", line())
        element = Element(_tag(name), attributes, line())
        unclosed[-1][0].children.append(element)
        unclosed.append((element, []))

    def end(_: str) -> None:
        element, pieces = unclosed.pop()
        element.text = "".join(pieces)

    def refuse_doctype(*_: object) -> None:
        raise PolicyError("a DOCTYPE is not allowed, nor the entities it could declare", line())

    parser.StartElementHandler = start
    parser.EndElementHandler = end
    parser.CharacterDataHandler = lambda text: unclosed[-1][1].append(text)
    parser.StartDoctypeDeclHandler = refuse_doctype
    try:
        parser.Parse(source, True)
    except PolicyError:
        raise
    except expat.ExpatError as error:
        message = f"not well-formed XML: {expat.ErrorString(error.code)}"
        raise PolicyError(message, error.lineno + skipped_lines) from None
    except (ValueError, LookupError) as error:
        raise PolicyError(f"the XML's encoding cannot be read: {error}") from None
    [root] = top.children
    if root.tag not in roots:
        expected = " or ".join(f"<{tag}>" for tag in roots)
        raise root.fault(f'expected XACML 3.0\'s {expected} (xmlns="{NAMESPACE}"), not {root.tag}')
    return root
