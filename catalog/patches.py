"""The files that a patch names: unified, git and context diffs, and `*** Begin Patch` text."""

import codecs
import re
from collections.abc import Iterator

from remit.catalog.analysis import Access, Resource
from remit.catalog.findings import Findings
from remit.catalog.identities import ANY_FILE

_SOURCE = "patch"
_ENVELOPE = re.compile(r"\*\*\* (Add File|Update File|Delete File|Move to): *(.+)", re.IGNORECASE)
_MOVE = re.compile(r"(rename|copy) (from|to|old|new) (.+)")
_HUNK = re.compile(r"@@ -\d+(?:,(\d{1,9}))? \+\d+(?:,(\d{1,9}))? @@")
# GNU patch takes a name from any such line, even alone, indented or quoted as in mail.
_HEADER = re.compile(
    r"[ \tX]*+(?:- )*+(---[ \t]|\+\+\+[ \t]|\*\*\*[ \t]|Index:)"
    r"(?!\d+(?:,\d+)? [-*]{4}\s*$|(?:Begin Patch|End Patch|End of File)\s*$)"
)
_DIFF_BODY = re.compile(r"^[ \tX]*+(?:@@ -|\*{8}|diff --git |\d[\d,]*+[acdis])", re.MULTILINE)
_DATE = re.compile(r"\t.*| (?:\d{4}-\d\d-\d\d|[A-Z][a-z]{2} [A-Z][a-z]{2} [ \d]\d) \d\d:.*")
_EPOCH = re.compile(r"[\t ](?:1970-01-01|1969-12-31) ")
_QUOTED = re.compile(r'"((?:[^"\\]|\\.)*+)"')
_CONTROL = re.compile(r"[\x01-\x1f]")
_NOTHING = "/dev/null"


def classify_patch(text: str, cwd: str | None, home: str | None, findings: Findings) -> None:
    named = dict.fromkeys(_named_files(text))
    for name, access in named:
        findings.path("./" + name if name.startswith("~") else name, access, _SOURCE, cwd, home)
    if not named and text.strip():
        findings.opaque("unparsed", _SOURCE)
        findings.mention(Resource(ANY_FILE, "write", "unknown"))


def _named_files(text: str) -> Iterator[tuple[str, Access]]:
    # What follows `---` inside a hunk is a removed line, such as an SQL comment.
    old_left = new_left = 0
    current: list[str] = []
    mark = ""
    is_diff = _DIFF_BODY.search(text) is not None
    lines = text.removeprefix("\ufeff").split("\n")
    for raw, following in zip(lines, [*lines[1:], ""], strict=True):
        line = raw.strip()
        in_hunk = (old_left > 0 or new_left > 0) and raw[:1] in (" ", "-", "+", "\\", "", "\r")
        if not in_hunk:
            old_left = new_left = 0
        else:
            old_left -= raw[:1] not in ("+", "\\")
            new_left -= raw[:1] not in ("-", "\\")
        if envelope := _ENVELOPE.match(line):
            yield envelope[2], "delete" if envelope[1].lower() == "delete file" else "write"
        elif line.startswith("--- ") and following.lstrip().startswith("+++ "):
            # Taken even inside a hunk: lenient tools ignore a hunk's counts.
            current = _header_names(raw.lstrip()[4:]) + _header_names(following.lstrip()[4:])
            access: Access = "delete" if _is_gone(following.lstrip()[4:]) else "write"
            yield from ((name, access) for name in current)
        elif in_hunk:
            continue
        elif hunk := _HUNK.match(raw):
            old_left, new_left = int(hunk[1] or 1), int(hunk[2] or 1)
        elif line.startswith("diff --git "):
            current = _git_names(line[11:])
            yield from ((name, "write") for name in current)
        elif line.startswith("deleted file mode"):
            yield from ((name, "delete") for name in current)
        elif move := _MOVE.match(line):
            yield _unquoted(move[3]), "read" if move.group(1, 2) == ("copy", "from") else "write"
        elif (header := _HEADER.match(raw)) and (is_diff or header[1][0] in "+I"):
            names = _header_names(rest := raw[header.end() :])
            # A unified diff has the new name after `+++`, and a context diff after `---`.
            is_new = header[1][0] == ("-" if mark == "*" else "+")
            current, mark = [*current[-8:], *names] if is_new else names, header[1][0]
            access = "delete" if is_new and _is_gone(rest) else "write"
            yield from ((name, access) for name in current)


def _is_gone(header: str) -> bool:
    return header.split()[:1] == [_NOTHING] or _EPOCH.search(header) is not None


def _header_names(text: str) -> list[str]:
    if _QUOTED.match(text.lstrip()):
        names = [_unquoted(text.strip())]
    else:
        names = [_unquoted(_DATE.sub("", text.strip(), count=1).strip())]
        if "\t" not in text.lstrip():
            # With no tab to end it, git takes the whole name, and GNU patch its first word.
            names.append(names[0].partition(" ")[0])
    return [each for name in names if name not in ("", _NOTHING) for each in _stripped(name)]


def _stripped(name: str) -> list[str]:
    """Tools drop the first folder by default. Unless that is git's `a` or `b`, it may be kept."""
    first, slash, rest = name.partition("/")
    if not slash:
        return [name]
    return [rest.lstrip("/")] if first in ("a", "b") else [name, rest.lstrip("/")]


def _git_names(text: str) -> list[str]:
    middle = len(text) // 2
    if '"' not in text and len(words := text.split(" ")) - words.count("") == 2:
        names = list(filter(None, words))
    elif quoted := _QUOTED.match(text):
        names = [quoted[0], text[quoted.end() :].strip()]
    elif text[middle : middle + 1] == " " and text[2:middle] == text[middle + 3 :]:
        names = [text[:middle], text[middle + 1 :]]
    else:
        names = re.split(r' (?="|b/)' if " b/" in text or ' "' in text else " ", text, maxsplit=1)
    return [each for name in names for each in _stripped(_unquoted(name))]


def _unquoted(name: str) -> str:
    """Undo git's C-style quoting. What cannot be undone gets a NUL, and so becomes a fault."""
    quoted = _QUOTED.match(name)
    # Tools end a name at one control character or another.
    if _CONTROL.search(quoted[1] if quoted else name):
        return "\0"
    if not quoted:
        return name
    if re.search(r'\\(?![abfnrtv"]|[0-3][0-7]{2})', quoted[1].replace("\\\\", "")):
        return "\0"
    try:
        return codecs.decode(quoted[1].encode(), "unicode_escape").encode("latin-1").decode()
    except UnicodeError:
        return "\0"
