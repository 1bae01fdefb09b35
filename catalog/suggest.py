"""A first draft of a row, from a tool's name, schema and annotations. A person accepts it."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from remit.catalog.rows import Role, Row
from remit.catalog.tiers import ActionTier

_MAX_DEPTH = 4
_MAX_NODES = 2000


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_DESTROYS = _set(
    """delete remove rm drop destroy purge truncate wipe erase kill terminate prune clear reset
    revoke uninstall discard revert restore rollback flush shutdown reboot unlink del clean cleanup
    cancel abort void stop restart scale drain evict undo archive trash empty expire overwrite
    unpublish deprovision decommission teardown disable deactivate suspend ban kick force nuke"""
)
_RUNS = _set(
    """run exec execute eval evaluate invoke spawn bash shell terminal repl interact trigger"""
)
_INFRASTRUCTURE = _set("terraform tofu pulumi ansible")
_SENDS = _set(
    """send post publish push upload download fetch navigate browse crawl scrape reply notify invite
    share deploy transfer pay refund charge submit forward install clone tweet click call dial
    sms"""
)
_WRITES = _set(
    """write create add update edit set insert append put save move rename copy patch apply modify
    replace upsert commit checkout toggle mkdir make merge close assign store import start change
    mark approve reject accept resolve acknowledge subscribe unsubscribe rebuild refresh enable sync
    transition register upgrade generate record attach join leave lock unlock pin manage"""
)
_READS = _set(
    """get list read search find show describe view query count diff inspect retrieve lookup stat
    grep glob ls cat"""
)
# These are as often the object of a verb, so they mean reading only after one of the subjects.
_READ_NOUNS = _set("status log logs info")
_SUBJECTS = _set("git file fs server system service container pod docker kubectl")
_PEOPLE = _set("comment message mail email attendees guests invitees")
_REMOTE = _set("id bucket host hostname pod namespace container server ssh remote branch cluster")
_OPERATIONS = _set("action operation method op verb subcommand mode")
_SWITCHES = _set("force hard delete remove prune purge drop destroy")
_LISTS = _set("list ls")
_RECURSIVE = _set(
    """search grep find glob tree move rename copy delete remove rm zip archive sync upload"""
)
_OUTSIDE = _set("web mail email inbox message messages issue issues comment comments page browser")

_FILE_NOUNS = _set("path paths file files filename filenames filepath filepaths pathname")
_FOLDER_NOUNS = _set("dir dirs directory directories folder folders root dirname")
_ENDS = _set("source src destination dest dst target from to")
_WORKING_FOLDERS = _set("cwd workdir workingdir workingdirectory workingfolder")
_RECIPIENTS = _set("to cc bcc recipient recipients")
_BY_LAST_WORD: dict[str, Role] = {
    **dict.fromkeys(("url", "urls", "href", "endpoint", "webhook", "link", "website"), "url"),
    **dict.fromkeys(("uri", "uris"), "uri"),
    **dict.fromkeys(("command", "commands", "cmd", "cmdline", "commandline"), "shell"),
    **dict.fromkeys(("table", "tables", "tablename"), "table"),
    **dict.fromkeys(("patch", "diff"), "patch"),
    "sql": "sql",
    "argv": "argv",
}
_NOT_TEXT = _set("recursive depth env pipeline")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")


def suggest_row(definition: Mapping[str, Any]) -> Row:
    """In doubt the tier is high. An annotation never lowers what the name or arguments show."""
    name = set(_words(str(definition.get("name", ""))))
    hints = _object(definition.get("annotations"))
    fields = dict(_fields(_object(definition.get("inputSchema"))))
    # Outside a tool that reads, a query that is not SQL is in some other language, and so opaque.
    about_sql = bool(name & {"sql", "query"} or not name & _READS) or _mentions_sql(definition)
    roles = {
        selector: role
        for selector, schema in fields.items()
        if (role := _role(selector, schema, name, about_sql))
    }
    identities: tuple[str, ...] = ()
    if {"owner", "repo"} <= fields.keys():
        identities = ("github:{owner}/{repo}",)
        roles = {
            key: "subpath" if role in ("path", "tree") else role for key, role in roles.items()
        }
    roles = _refined(roles, fields)
    tier = _tier(definition, fields, hints, set(roles.values()))
    local = hints.get("openWorldHint") is False
    untrusted = (
        bool(identities or name & _OUTSIDE)
        or "url" in roles.values()
        or hints.get("openWorldHint") is True
        or (tier is ActionTier.EXTERNAL_COMMS and not local)
    )
    return Row(tier=tier, arguments=roles, identities=identities, untrusted_output=untrusted)


def _tier(
    definition: Mapping[str, Any],
    fields: Mapping[str, Mapping[str, Any]],
    hints: Mapping[str, Any],
    roles: set[Role],
) -> ActionTier:
    words = _words(str(definition.get("name", "")))
    name, nouns = set(words), {word for selector in fields for word in _words(selector)}
    for selector, schema in fields.items():
        if _is_operation(selector) and isinstance(schema.get("enum"), list):
            name.update(_words(" ".join(map(str, schema["enum"][:_MAX_NODES]))))
    judged = bool(roles & {"shell", "argv", "sql"})
    reads = bool(name & _READS or (name & _READ_NOUNS and words and words[0] in _SUBJECTS))
    runs = bool(name & _RUNS and (not reads or _RUNS.intersection(words[:1]))) or (
        {"send", "keys"} <= name or bool(name & _INFRASTRUCTURE and "apply" in name)
    )
    if name & _DESTROYS or (runs and not judged) or any(_destroys(*f) for f in fields.items()):
        return ActionTier.DESTRUCTIVE
    changes, is_remote = bool(name & _WRITES), bool((name | nouns) & _REMOTE)
    to_people = (changes or not reads) and (name | nouns - {"message"}) & _PEOPLE
    if name & _SENDS or roles & {"url", "email"} or to_people:
        return ActionTier.EXTERNAL_COMMS
    if is_remote and roles & {"shell", "argv"}:
        return ActionTier.EXTERNAL_COMMS
    if judged:
        return ActionTier.INTERNAL_MODIFY if changes else ActionTier.READ_ONLY
    read_only = hints.get("readOnlyHint")
    if not changes:
        if read_only is True or (reads and read_only is not False):
            return ActionTier.READ_ONLY
        if hints.get("destructiveHint") is True:
            return ActionTier.DESTRUCTIVE
    on_files = bool(roles & {"path", "tree", "patch", "cwd"}) and changes and not is_remote
    open_world = hints.get("openWorldHint", not on_files)
    return ActionTier.INTERNAL_MODIFY if open_world is False else ActionTier.EXTERNAL_COMMS


def _is_operation(selector: str) -> bool:
    return "".join(_words(selector)).removesuffix("name") in _OPERATIONS


def _destroys(selector: str, schema: Mapping[str, Any]) -> bool:
    """A switch such as `force`, or an operation that the caller is free to name."""
    if "boolean" in _types(schema):
        return bool(_SWITCHES.intersection(_words(selector)[:1]))
    is_free = _holds_text(schema) and "enum" not in schema
    return is_free and _is_operation(selector) and selector != "mode"


def _role(selector: str, schema: Mapping[str, Any], name: set[str], about_sql: bool) -> Role | None:
    words = _words(selector.rpartition(".")[2])
    if not words or "enum" in schema:
        return None
    if words[1:] and words[-1] in ("name", "names"):
        words.pop()
    last, whole = words[-1], "".join(words)
    if whole in _WORKING_FOLDERS:
        return "cwd"
    if last in _BY_LAST_WORD:
        return _BY_LAST_WORD[last]
    if last in ("query", "queries", "statement", "statements") and about_sql:
        return "sql" if name.isdisjoint({"search", "find"}) else None
    if last in ("code", "script", "function", "expression", "javascript") and name & _RUNS:
        return "code"
    if whole in _RECIPIENTS and (name & {"mail", "email"} or schema.get("format") == "email"):
        return "email"
    if whole in ("code", "script", "cypher", "pipeline") and not name & (_READS | _WRITES):
        return "code"
    if schema.get("format") in ("uri", "url"):
        return "url"
    on_files = name & (_FILE_NOUNS | _FOLDER_NOUNS)
    if last in _FILE_NOUNS or last in _FOLDER_NOUNS or (whole in _ENDS and on_files):
        return _file_role(words, name)
    return None


def _file_role(words: list[str], name: set[str]) -> Role:
    if words[0] in ("output", "out", "save"):
        return "output"
    if words[0] in ("repo", "repository"):
        return "repository"
    if name & _LISTS and not name & _RECURSIVE:
        return "folder"
    return "tree" if name & _RECURSIVE or words[-1] in _FOLDER_NOUNS else "path"


def _refined(roles: dict[str, Role], fields: Mapping[str, Mapping[str, Any]]) -> dict[str, Role]:
    """What only shows when the arguments are seen together."""
    refined: dict[str, Role] = {}
    for selector, role in roles.items():
        if role == "shell" and "array" in _types(fields[selector]):
            several = selector.lower().endswith("commands")
            refined[selector + "[]" if several else selector] = "shell" if several else "argv"
        elif role == "folder" and fields.keys() & {"recursive", "depth"}:
            refined[selector] = "names"
        elif role == "path" and "recursive" in fields:
            refined[selector] = "tree"
        elif role in ("tree", "path") and "shell" in roles.values():
            refined[selector] = "cwd" if role == "tree" else "input"
        else:
            refined[selector] = role
    if "shell" in roles.values():
        # Words or input given apart from the command change what it does.
        refined |= dict.fromkeys(fields.keys() & {"args", "arguments", "stdin", "env"}, "code")
    return refined


def _fields(root: Mapping[str, Any]) -> Iterator[tuple[str, Mapping[str, Any]]]:
    """The selector and schema of each argument, at any depth, that is not a list of objects."""
    pending = [("", root, 0)]
    for count, (selector, node, depth) in enumerate(pending):
        if count > _MAX_NODES:
            return
        schema = _resolved(node, root)
        items = _resolved(_object(schema.get("items")), root)
        inner, prefix = (items, selector + "[]") if "properties" in items else (schema, selector)
        properties = _object(inner.get("properties"))
        if properties and depth < _MAX_DEPTH:
            pending += [
                (f"{prefix}.{key}" if selector else key, _object(child), depth + 1)
                for key, child in properties.items()
                if re.fullmatch(r"[^.\[\]]+", key) and (selector or prefix == "")
            ]
        elif selector and (
            selector in _NOT_TEXT or _holds_text(schema) or _destroys(selector, schema)
        ):
            yield selector, schema


def _resolved(schema: Mapping[str, Any], root: Mapping[str, Any]) -> Mapping[str, Any]:
    """Look through an optional type and a local reference."""
    for key in ("anyOf", "oneOf", "allOf"):
        if isinstance(choices := schema.get(key), list):
            real = [_object(each) for each in choices if _object(each).get("type") != "null"]
            schema = {**schema, **(real[0] if real else {})}
    reference = schema.get("$ref")
    if isinstance(reference, str) and reference.startswith("#/"):
        schema = root
        for step in reference[2:].split("/"):
            schema = _object(schema.get(step))
    return schema


def _types(schema: Mapping[str, Any]) -> list[Any]:
    stated = schema.get("type", "string")
    return stated if isinstance(stated, list) else [stated]


def _holds_text(schema: Mapping[str, Any]) -> bool:
    types = _types(_object(schema.get("items"))) if "array" in _types(schema) else _types(schema)
    return "string" in types


def _mentions_sql(definition: Mapping[str, Any]) -> bool:
    return bool(re.search(r"SQL|\bsql\b", str(definition.get("description", ""))))


def _object(value: object) -> Mapping[str, Any]:
    return value if isinstance(value, dict) else {}


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]
