"""What a sed script or an awk program does besides printing."""

import re

from remit.catalog.analysis import Access

Files = list[tuple[Access, str]]

MAX_SCRIPT_LENGTH = 65_536

_BRACKET = r"\[\^?+\]?+(?:\[:\w+:\]|[^\]\n]|(?!))*+\]"


def _delimited(group: str) -> str:
    return rf"(?:(?!(?P={group}))(?:\\.|{_BRACKET}|[^\\\[\n])|(?!))*+(?P={group})"


def _address(group: str) -> str:
    # `*` is how the shell's analysis writes a number that it cannot know.
    return rf"(?:[0-9$+~*]++|(?:(?=/)|\\)(?P<{group}>[^\n\\]){_delimited(group)}[IM]*+)"


_SED_COMMAND = re.compile(
    rf"""[\s;]*+(?:{_address("a")}(?:\s*+,\s*+{_address("b")})?)?[ \t!]*+
    (?: [{{}}=dDFgGhHnNpPxz] | [lqQ][ \t]*+[0-9]*+ | [:btT][ \t]*+[\w.-]*+(?=[\s;}}]|\Z)
      | \#[^\n]*+ | [aic](?:\\.|[^\\\n])*+ | \Z
      | (?P<file>[rRwW])[ \t]*+(?P<path>[^\n]++)
      | s(?P<s>[^\n\\]){_delimited("s")}(?:(?!(?P=s))(?:\\.|[^\\])|(?!))*+(?P=s)[0-9gpiImM \t]*+
        (?:w[ \t]*+(?P<output>[^\n]++)|(?=[;}}\n\#]|\Z))
      | y(?P<y>[^\n\\])(?:(?:(?!(?P=y))(?:\\.|[^\\])|(?!))*+(?P=y)){{2}}
    )""",
    re.X | re.S,
)
_AWK_TOKEN = re.compile(
    r'(?:[ \t]|\\\n)*+("(?:\\.|[^"\\\n])*+"|#[^\n]*+|\w++|\|\||>>|>=|\+\+|--|.)', re.S
)
_AWK_REGEX = re.compile(rf"(?:\\.|{_BRACKET}|[^\\/\[\n]|(?!))*+/")
_AWK_BEFORE_REGEX = frozenset({"print", "printf", "return", "case", "in", "else", "do"})
_AWK_UNREADABLE = frozenset({"system", "|", "@", "ARGV", "SYMTAB", '"'})


def sed_files(script: str) -> Files | None:
    """The files that the script names, or None if it may run a command."""
    files: Files = []
    position = 0
    while position < len(script):
        command = _SED_COMMAND.match(script, position)
        if not command:
            return None
        if command["file"]:
            files.append(("read" if command["file"] in "rR" else "write", command["path"]))
        elif command["output"]:
            files.append(("write", command["output"]))
        position = command.end()
    return files


def awk_files(program: str) -> Files | None:
    """The files that the program names, or None if it may run a command or compute a name."""
    tokens = _awk_tokens(program)
    if tokens is None or not _AWK_UNREADABLE.isdisjoint(tokens):
        return None
    files: Files = []
    statement, depth = "", 0
    for index, token in enumerate(tokens):
        if token in ("print", "printf"):
            statement, depth = token, 0
        elif token in ("(", ")"):
            depth += 1 if token == "(" else -1
        elif token in (";", "}") or (token == "\n" and tokens[index - 1] not in (",", "&", "||")):
            statement = ""
        writes = token in (">", ">>") and statement and depth <= 0
        if writes or (token == "<" and "getline" in tokens[max(index - 12, 0) : index]):
            name, following = [*tokens[index + 1 : index + 3], "\n", "\n"][:2]
            if name[0] != '"' or "\\" in name or following not in ";})>\n" or "/inet" in name:
                return None
            files.append(("write" if writes else "read", name[1:-1]))
    return files


def _awk_tokens(program: str) -> list[str] | None:
    tokens = ["\n"]
    position = 0
    while found := _AWK_TOKEN.match(program, position):
        token, position, before = found[1], found.end(), tokens[-1]
        follows_value = before[-1].isalnum() or before[-1] in '_"].$' or before in ("++", "--")
        if token == "/" and before == ")":
            # Division, or a pattern after `if (...)`: it matters only if the two could differ.
            if re.match(r'[^/\n]*["#][^\n]*/', program[position : position + 2000]):
                return None
        elif token == "/" and (not follows_value or before in _AWK_BEFORE_REGEX):
            pattern = _AWK_REGEX.match(program, position)
            if not pattern:
                return None
            token, position = "0", pattern.end()
        if not token.startswith("#") and not token == before == "\n":
            tokens.append(token)
    return tokens
