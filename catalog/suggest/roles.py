"""Which arguments are local files, addresses, SQL or commands. A name alone seldom shows it."""

import re

from remit.catalog.rows import Role
from remit.catalog.suggest.definition import Argument, Tool
from remit.catalog.suggest.identities import is_id, noun_of
from remit.catalog.suggest.reads import is_safe_query
from remit.catalog.suggest.vocabulary import WORDS, singular

_FILES = WORDS["files"] | WORDS["folders"]
_PATHS = {"path", "paths", "filepath", "filepaths", "dirpath", "dir", "directory"}
_NOT_FILES = {"json", "key", "field", "property", "url", "remote", "api", "excluded", "exclude"}
_NOT_FILES |= {"sort", "order"}
_PLACES = WORDS["containers"] - {"context", "index", "table", "database", "db", "schema"}
_PLACES |= {"domain", "website"}

SQL = re.compile(r"\b(?:\w*SQL\w*|sql)\b(?![- ](?:like|style))(?<!NoSQL)|\bSELECT\b")
OTHER_LANGUAGE = re.compile(r"(?i)\b(?:cypher|graphql|gremlin|sparql|mutation)\b")
SHELL = re.compile(r"(?i)\b(?:shell|terminal|bash|command[- ]line)\b")
LOCAL = re.compile(
    r"(?i)\b(?:local(?:ly)?|absolute|file ?system|on disk|machine|path to (?:save|write))\b"
)
ELSEWHERE = re.compile(
    r"(?i)\b(?:repo|repository|vault|bucket|s3|drive|onedrive|dropbox|sharepoint|remote|cloud|api"
    r"|json ?path|url|endpoint|mailbox|e?mail|wiki|documentation|container|sandbox|device)\b"
)
SAVES = re.compile(r"(?i)\b(?:save[ds]?|output|written|write to|download(?:ed)? to)\b")
WEB = re.compile(r"(?i)\bURLs?\b|https?:")


def roles_of(tool: Tool, reads: bool) -> dict[str, Role]:
    roles: dict[str, Role] = {}
    for argument in tool.arguments:
        if argument.words and (role := _role(argument, tool, reads)):
            if role == "shell" and argument.is_list:
                several = argument.words[-1] == "commands"
                roles[argument.selector + "[]" * several] = "shell" if several else "argv"
            elif not (role in ("cwd", "repository") and argument.is_list):
                roles[argument.selector] = role
    if "shell" in roles.values():
        beside: dict[Role, Role] = {"tree": "cwd", "path": "input"}
        roles = {selector: beside.get(role, role) for selector, role in roles.items()}
        # Words or input given apart from the command change what it does.
        names = {each.selector for each in tool.arguments}
        roles |= dict.fromkeys(sorted(names & {"args", "arguments", "stdin", "env"}), "code")
    # A call has one folder to start from.
    for extra in [name for name, role in roles.items() if role in ("cwd", "repository")][1:]:
        roles[extra] = "input"
    return roles


def _role(argument: Argument, tool: Tool, reads: bool) -> Role | None:
    words = argument.words
    if words[1:] and words[-1] in ("name", "names"):
        words = words[:-1]
    last, whole = words[-1], "".join(words)
    if not argument.is_text:
        stages = whole == "pipeline" and argument.is_list and "aggregate" in tool.name
        return "code" if stages and tool.hints.get("readOnlyHint") is not True else None
    if whole in WORDS["working_folders"]:
        return None if _is_remote(tool) else "cwd"
    if last in ("command", "commands", "cmd", "cmdline", "commandline", "argv"):
        return _command(argument, tool, reads)
    if last in ("sql", "query", "queries", "statement", "statements", "cypher"):
        return _query(argument, tool, reads)
    if last in ("code", "script", "function", "expression", "javascript", "js"):
        runs = tool.does == "runs" or (whole in ("code", "script") and not tool.does)
        is_code = runs and words == argument.words and not argument.is_short_code
        is_code &= WORDS["coded"].isdisjoint(words[-2:-1])
        return "code" if is_code and not (reads and tool.says == "reads") else None
    if whole in WORDS["recipients"] and (
        tool.name & {"mail", "email", "gmail"}
        or argument.format == "email"
        or {"cc", "bcc"} <= tool.nouns
    ):
        return None if reads else "email"
    if words[1:] and words[0] in WORDS["recipients"] and last in ("email", "emails"):
        return None if reads else "email"
    if last in WORDS["addresses"] or last in ("uri", "uris") or argument.format in ("uri", "url"):
        return _address(argument, tool, reads)
    if last in ("patch", "diff"):
        return "patch" if "apply" in tool.name and not any(map(is_id, tool.arguments)) else None
    if words[0] in ("save", "output") and whole in ("saveto", "saveas", "output"):
        return "output" if re.search(r"(?i)\b(?:path|file)\b", argument.about) else None
    if last in ("attachment", "attachments"):
        return "input" if re.search(r"(?i)\bpaths?\b", argument.about) else None
    if last in _FILES or (whole in WORDS["ends"] and tool.name & _FILES):
        if _NOT_FILES.intersection(words):
            return None
        if _is_local(argument, tool):
            return _file_role(argument, words, tool, reads)
        may_be = {*_PATHS, "filename", "root", *tool.name & {"folder"}}
        return "path_if_absolute" if may_be.intersection(words) else None
    return None


def _is_remote(tool: Tool) -> bool:
    return bool((tool.name | tool.nouns) & WORDS["remote"])


def _command(argument: Argument, tool: Tool, reads: bool) -> Role | None:
    """A command for another machine, or for another kind of program, cannot be read as shell."""
    named = tool.name & {"shell", "bash", "terminal", "process"}
    bare = tool.does == "runs" and tool.name <= WORDS["runs"] | {"command", "commands", "cmd"}
    if (named or bare or SHELL.search(f"{argument.about} {tool.about}")) and not _is_remote(tool):
        return None if reads and tool.does == "reads" else "shell"
    return None if reads else "code"


def _query(argument: Argument, tool: Tool, reads: bool) -> Role | None:
    if "sql" in argument.words:
        return "sql"
    prose = f"{' '.join(tool.words)} {argument.about} {tool.about}"
    if OTHER_LANGUAGE.search(prose) and not SQL.search(argument.about):
        named_read = reads and tool.verbs[:1] != ["query"] and tool.does == "reads"
        return None if named_read or tool.hints.get("readOnlyHint") is True else "code"
    searches = tool.name & {"search", "find", "docs", "documentation", "list", "ask"}
    if searches or is_safe_query(tool):
        return None
    undescribed = not tool.about and (tool.name & {"query", "migration"})
    executes = not reads or "query" in tool.name
    if SQL.search(argument.about) or (executes and SQL.search(prose)) or undescribed:
        return "sql"
    return None


def _address(argument: Argument, tool: Tool, reads: bool) -> Role | None:
    last = argument.words[-1]
    told = not argument.about or WEB.search(argument.about) or argument.format in ("uri", "url")
    if not (told or last in ("url", "urls")):
        return "path_if_absolute" if last in ("uri", "uris") else None
    # A service's own address for one of its objects is looked up, not contacted.
    selects = bool(argument.words[1:] and tool.name & {"by", "with"})
    if reads and not tool.name & (WORDS["browses"] - ({"url"} if selects else set())):
        stands_in = not argument.required and any(
            is_id(each) for each in tool.arguments if each is not argument
        )
        own = argument.words[0] in WORDS["containers"] | {"issue", "pr", "pull", "queue", "git"}
        filters = tool.name & {"by", "with"} or (argument.words[1:] and not argument.required)
        if stands_in or own or filters or "filter" in argument.selector.lower():
            return None
    if last not in ("uri", "uris"):
        return "url"
    # Most URIs name something in the service, in a form of its own.
    is_opened = WEB.search(f"{argument.about} {tool.about}") or tool.name & {"convert", "resource"}
    return "uri" if is_opened or tool.name & WORDS["browses"] else "path_if_absolute"


def _is_local(argument: Argument, tool: Tool) -> bool:
    words, told = set(argument.words), argument.about
    elsewhere = ELSEWHERE.search(told)
    if words & {"local", "save"} or (
        LOCAL.search(told) and not (elsewhere and "local" not in told.lower())
    ):
        return True
    if elsewhere and not words & {"repo", "repository"}:
        return False
    is_path = bool(words & _PATHS)
    saves = words & {"output", "out", "save", "download"} or SAVES.search(told)
    if is_path and (saves or "upload" in tool.name):
        return True
    in_service = any(
        is_id(each) and (noun_of(each, tool) in _PLACES or each.words[-1] == "id")
        for each in tool.arguments
        if each.words and not _FILES.intersection(each.words)
    )
    on_git = "git" in tool.name and is_path
    if in_service or (ELSEWHERE.search(f"{' '.join(tool.words)} {tool.about}") and not on_git):
        return False
    if is_path and (
        tool.hints.get("openWorldHint") is False
        or words & (_FILES - {"path", "paths"})
        or re.search(r"(?i)file|director", told)
    ):
        return True
    # Services have folders. On a disk they are mostly called directories.
    if "relative" in words or argument.words[-1] == "folder":
        return False
    return bool(
        tool.name & (_FILES | {"grep", "glob", "edit", "replace", "read", "write", "ls"})
    ) or (is_path and bool(re.search(r"(?i)\b(?:files?|director)", tool.about)))


def _file_role(argument: Argument, words: list[str], tool: Tool, reads: bool) -> Role:
    if words[0] in ("repo", "repository"):
        return "repository" if argument.required or "git" in tool.name else "input"
    on_files = tool.name & (_FILES | {"grep", "glob", "edit", "ls"})
    if singular(words[0]) in ("output", "out", "save", "download") or (
        SAVES.search(argument.about) and not on_files
    ):
        return "output"
    if tool.name & {"export", "download"} and tool.hints.get("readOnlyHint") is not True:
        return "output"
    sends = tool.name & {"upload", "attach", "import", "send"} or tool.sentence[:1] == ["upload"]
    if sends and not tool.name & WORDS["folders"]:
        return "input"
    if not (argument.required or on_files or "replace" in tool.name or not tool.about):
        return "input"
    deep = tool.nouns & {"recursive", "depth"}
    if tool.name & {"list", "ls"} and not tool.name & WORDS["recursive"]:
        return "names" if deep else "folder"
    is_folder = words[-1] in WORDS["folders"]
    return "tree" if tool.name & WORDS["recursive"] or is_folder or deep else "path"
