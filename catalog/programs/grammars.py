"""The few programs whose arguments are a language of their own, which no table could describe."""

import re
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from remit.catalog.programs.arguments import (
    HOLE,
    UNKNOWN,
    UNKNOWN_STREAM,
    Stream,
    Word,
    joined,
    without_wildcards,
)
from remit.catalog.programs.exclusions import presumed
from remit.catalog.programs.execution import hides_code
from remit.catalog.programs.options import Reading
from remit.catalog.programs.outputs import path_part
from remit.catalog.programs.registry import lookup
from remit.catalog.programs.searches import found_by_find
from remit.catalog.programs.site import Site

_FIND_SWITCH = re.compile(
    r"[()!,]|-(?:a|and|o|or|not|true|false|print0?|ls|prune|quit|empty|depth|d|xdev|mount|follow"
    r"|daystart|noleaf|nouser|nogroup|readable|writable|executable|(?:no)?warn|-?help|-?version"
    r"|(?:no)?ignore_readdir_race)"
)
_FIND_TEST = re.compile(
    r"-(?:i?(?:l?name|path|wholename|regex)|x?type|[acmB](?:time|min)|size|perm|user|group|[ug]id"
    r"|links|inum|(?:max|min)depth|regextype|fstype|used|context|printf|newer[aBcm]t)"
)
_FIND_REFERENCE = re.compile(r"-(?:[ac]?newer|newer[aBcm]{2}|samefile)")
_FIND_PRUNE = re.compile(r"(?:-type d )?-(name|path) ([\w./-]+) (?:-type d )?-prune -o ")
_FIND_NEGATION = re.compile(r"(?<!-not)(?<!!) (?:!|-not) -path (\*/)?([\w./-]+)/\*(?= )")
_FILE_TEST = re.compile(r"-[abcdefghkprsuwxGLNOS]")
_COMPARISONS = ("-nt", "-ot", "-ef")


def find(name: str, arguments: Sequence[Word], site: Site) -> Stream:
    left = list(reversed(arguments))
    follows = any(word.text in ("-L", "-follow") for word in arguments)
    while left and re.fullmatch(r"-[HLPEXsx]|-O\d|--", left[-1].text):
        left.pop()
    starts = []
    while left and not left[-1].text.startswith("-") and left[-1].text not in ("(", "!"):
        starts.append(left.pop())
    starts = starts or [Word(".")]
    for start in starts:
        site.path(start, "list", name, subtree=True, follows_links=follows)
    if any(start.loose for start in starts[1:]):
        site.shell.findings.note(site.shell.setting.floor, "unknown_usage", name)
    expression = [word.text for word in reversed(left)]
    glob = (
        "*" if expression[:2] == ["-maxdepth", "1"] and expression.count("-maxdepth") < 2 else "**"
    )
    excluded = _left_out(expression, starts, site)
    search = found_by_find(expression)
    found = [UNKNOWN] if follows else [start.below(excluded, glob, search) for start in starts]
    prints_paths = _find_expression(left, found, site)
    return Stream(lines=tuple(found)) if prints_paths else UNKNOWN_STREAM


def _find_expression(left: list[Word], found: list[Word], site: Site) -> bool:
    """Judge each test and action. True if the output is only the paths that were found."""
    findings, prints_paths = site.shell.findings, True
    while left:
        word = left.pop()
        text = word.text
        prints_paths &= text not in ("-printf", "-ls", "-exec", "-execdir", "-ok", "-okdir")
        if text == "-delete":
            for path in found:
                site.path(path, "delete", "find -delete")
        elif text in ("-exec", "-execdir", "-ok", "-okdir"):
            _find_exec(left, found, site, moves=text.endswith("dir"))
        elif text in ("-fprint", "-fprint0", "-fls", "-fprintf") and left:
            site.path(left.pop(), "write", f"find {text}", authored=True)
            del left[len(left) - (text == "-fprintf") :]
        elif _FIND_REFERENCE.fullmatch(text) and left:
            site.path(left.pop(), "list", "find")
        elif _FIND_TEST.fullmatch(text) and left:
            if left.pop().loose:
                findings.note(site.shell.setting.floor, "unknown_usage", "find")
        elif not word.known:
            findings.opaque("computed_command", "find")
        elif not _FIND_SWITCH.fullmatch(text):
            findings.note(site.shell.setting.floor, "unknown_usage", "find")
            found[:] = [UNKNOWN]
    return prints_paths


def _find_exec(left: list[Word], found: list[Word], site: Site, *, moves: bool) -> None:
    command: list[Word] = []
    while left and (word := left.pop()).text != ";":
        if word.text == "+" and command and command[-1].text == "{}":
            break
        command.append(word)
    if moves:
        folder = site.folders[0] if len(site.folders) == 1 and site.folders[0] else HOLE
        start = Word(f"{folder}/")
        found = [
            w if w.text[0] == "/" else _filled(Word(start.text + "{}"), "{}", w) for w in found
        ]
        site = replace(site, folders=(HOLE,))
    for path in found if command else ():
        site.shell.run_program([_filled(word, "{}", path) for word in command], site)


def _left_out(expression: list[str], starts: list[Word], site: Site) -> tuple[str, ...]:
    """What the two usual ways to skip a folder leave out: `-prune -o` and `-not -path`."""
    if len(starts) > 1 or len(site.folders) > 1 or {",", "-depth", "-d"} & set(expression):
        return ()
    text = " ".join(word.replace(" ", HOLE) for word in expression) + " "
    skipped: list[tuple[bool, str, bool]] = []
    while "-delete" not in expression and (prune := _FIND_PRUNE.match(text)):
        skipped.append((prune[1] == "name", prune[2], "-type d " in prune[0]))
        text = text[prune.end() :]
    if not {"-o", "-or", "("} & set(text.split()):
        tests = re.split(r" -(?:exec|ok|delete|f?print|f?ls)", " " + text)[0] + " "
        skipped += [(bool(name), path, True) for name, path in _FIND_NEGATION.findall(tests)]
    excluded: list[str] = []
    for is_name, path, only_folders in skipped:
        names: tuple[str, ...] = ()
        if is_name and "/" not in path:
            names = (path,)
        elif not is_name and re.fullmatch(
            re.escape(starts[0].text.rstrip("/")) + r"(?:/\.?[\w-][\w.-]*)+", path
        ):
            names = site.identities(Word(path))
        excluded += presumed("folder", names, site) if only_folders else names
    return tuple(excluded)


def _filled(word: Word, placeholder: str, value: Word) -> Word:
    if word.text == placeholder:
        return value
    if placeholder not in word.text:
        return word
    if word.text.count(placeholder) * len(value.text) > 65_536:
        return UNKNOWN
    pattern = value.pattern and without_wildcards(word.text).replace(placeholder, value.pattern)
    return Word(word.text.replace(placeholder, value.text), pattern, computed=True)


def run_for_each(command: list[Word], found: list[Word], site: Site) -> None:
    """`fd --exec`: a path replaces `{}`, or else comes last."""
    if any(word.text == ";" for word in command[:-1]):
        site.shell.findings.opaque("computed_command", "fd")
    command = [UNKNOWN if re.search(r"\{[/.]+\}", w.text) else w for w in command if w.text != ";"]
    if not any("{}" in word.text for word in command):
        command.append(Word("{}"))
    for path in found:
        site.shell.run_program([_filled(word, "{}", path) for word in command], site)


def xargs(name: str, arguments: Sequence[Word], site: Site) -> Stream:
    entry = lookup(name)
    assert entry
    reading = Reading(entry, arguments)
    flags = {flag.name: word for flag, _, word in reading.values}
    used = {flag.name for flag in reading.flags}
    if reading.unknown or reading.doubtful:
        site.shell.findings.opaque("computed_command", name)
    for _, role, word in reading.values:
        if role == "read":
            site.path(word, "read", name)
    items = [UNKNOWN] if "alters_lines" in reading.traits else _items(site.stdin)
    command = reading.rest[1] if reading.rest else [Word("echo")]
    site = replace(site, stdin=None)
    if replacing := used & {"-I", "-i", "-J", "--replace"}:
        placeholder = flags.get(replacing.pop(), Word("{}")).text or "{}"
        for item in items:
            site.shell.run_program([_filled(word, placeholder, item) for word in command], site)
        return UNKNOWN_STREAM
    # One item stands for many, and the second may have another role than the first.
    site.shell.run_program(
        [*command, *items, *(i for i in items[-1:] if i.pattern or not i.known)], site
    )
    if command[0].text in _SEARCH_WITHOUT_PATHS and not used & {"-r", "--no-run-if-empty"}:
        # With no input the command runs once anyway.
        site.shell.run_program(command, site)
    return UNKNOWN_STREAM


_SEARCH_WITHOUT_PATHS = ("grep", "egrep", "fgrep", "rg", "ag", "ack", "git")


def _items(stdin: Stream | None) -> list[Word]:
    if stdin and stdin.lines:
        return list(stdin.lines)
    text = stdin.text if stdin else None
    if text and text.known and not text.pattern and re.fullmatch(r"[^\s'\"\\]+\n?", text.text):
        return [Word(text.text.strip(), computed=True)]
    if text and text.known and not text.pattern and re.fullmatch(r"[\w./ \n]{,2000}", text.text):
        return [Word(item, computed=True) for item in text.text.split()] + [UNKNOWN]
    return [UNKNOWN]


def test(name: str, arguments: Sequence[Word], site: Site) -> Stream:
    """`test`, `[` and `[[`."""
    for position, word in enumerate(arguments):
        if hides_code(word):
            site.shell.findings.opaque("computed_command", "test")
        following = arguments[position + 1 : position + 2]
        if word.text in _COMPARISONS and position:
            following = [arguments[position - 1], *following]
        elif not _FILE_TEST.fullmatch(word.text) or (word.text == "-a" and position):
            continue
        for path in following:
            if path.text not in ("]", "=", "==", "!="):
                site.path(path, "list", "test")
    return UNKNOWN_STREAM


def echo(name: str, arguments: Sequence[Word], site: Site) -> Stream:
    """`echo` and `printf` touch nothing, but what they print may be run or used as a path."""
    for word in arguments:
        if word.pattern and not word.computed and "/" in word.text and " " not in word.text:
            site.path(word, "list", name)
    if name == "printf":
        form, arguments = joined(arguments[:1]).text, arguments[1:]
        if form in ("%s\\n", "%s\\0") and arguments and all(w.pattern for w in arguments):
            return Stream(lines=tuple(arguments))
        if form not in ("%s", "%s\\n") or len(arguments) != 1:
            return UNKNOWN_STREAM
    if any(word.pattern for word in arguments):
        return UNKNOWN_STREAM
    text = joined(arguments)
    return UNKNOWN_STREAM if text.text.startswith("-") or "\\" in text.text else Stream(text)


GRAMMARS: dict[str, Callable[[str, Sequence[Word], Site], Stream]] = {
    "find": find,
    "xargs": xargs,
    "test": test,
    "[": test,
    "basename": path_part,
    "dirname": path_part,
    "echo": echo,
    "printf": echo,
}
