"""A Rego policy's rules and imports."""

from typing import Any

from remit.pdp.policy.rego.syntax import Node, Path, fault, head_of, name_of, parse, path_of, unpack
from remit.pdp.policy.request import PolicyError

# The rules that answer, and the effect of each.
VERDICTS = {"allow": "permit", "deny": "forbid", "escalate": "escalate"}
ARGUMENTS = ("context", "arguments")


def _form(rule: Node) -> str:
    head = head_of(rule)
    if head.get("args"):
        return f"a function of {len(head['args'])} arguments"
    if head.get("key"):
        return "a set"
    return "an object" if "RefBrack" in head["refr"] else "a single value"


class Module:
    def __init__(self, source: str) -> None:
        source = source.removeprefix("\ufeff").replace("\r\n", "\n")
        tree = parse(source)
        self._source = source.encode()
        self.rules: list[Node] = tree["rules"]
        self.names = {name_of(rule) for rule in self.rules}
        # The number of arguments that each takes.
        self.functions = {
            name_of(rule): len(arguments)
            for rule in self.rules
            if (arguments := head_of(rule).get("args"))
        }
        self.imports: dict[str, Path] = {}
        for statement in tree["imports"]:
            path = path_of(statement["refr"]) or ("",)
            if path[0] == "input":
                alias = self.text_at(statement["as"]) if statement.get("as") else path[-1]
                self.imports[alias] = path
            elif path[0] not in ("rego", "future"):
                message = "a policy stands alone: it can import only from `input`"
                raise PolicyError(message, statement["span"]["line"])
        self.aliases = {name_of(rule) for rule in self.rules if self.is_alias(rule)}
        forms: dict[str, str] = {}
        for rule in self.rules:
            if (name := name_of(rule)).startswith("remit_") or name in self.imports:
                raise fault(rule, f"the name `{name}` is taken")
            if (form := _form(rule)) != forms.setdefault(name, form):
                raise fault(rule, f"`{name}` is {form} here, but {forms[name]} above")

    def is_alias(self, rule: Node) -> bool:
        """Whether the rule is only another name for the call's arguments."""
        return (
            self.is_arguments((head_of(rule).get("assign") or {}).get("value"))
            and not unpack(rule)[1].get("bodies")
            and _form(rule) == "a single value"
            and name_of(rule) not in VERDICTS
        )

    def is_arguments(self, node: Node | None) -> bool:
        return node is not None and path_of(node) == ("input", *ARGUMENTS)

    def text_at(self, span: Any) -> str:
        return self._source[span["start"] : span["end"]].decode()

    def request_field(self, node: Node) -> Path | None:
        """The path of the request's field that the node is, or takes an item of."""
        path = path_of(node) or ("RefBrack" in node and path_of(node["RefBrack"]["refr"]))
        whole = self.resolve(path) if path else ()
        return whole[1:] if whole[:1] == ("input",) else None

    def resolve(self, path: Path) -> Path:
        """A reference with any imported name written out."""
        return (*self.imports.get(path[0], path[:1]), *path[1:])
