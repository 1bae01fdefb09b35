"""What grep, ripgrep, find and git pass over by themselves, or by their options."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from remit.catalog.analysis import Resource, Search
from remit.catalog.programs.arguments import Word
from remit.catalog.programs.git_history import history_of
from remit.catalog.programs.options import Reading
from remit.catalog.programs.site import Site
from remit.catalog.searches import CHANGES, EVERYTHING, NOTHING, expanded, ripgrep

_GREP_FILTERS = {"include": "{}", "exclude_file": "!{}", "exclude_folder": "!{}/"}
_PRINTS_VARIABLES = {
    "envsubst": re.compile(r"\A\Z"),
    **dict.fromkeys(("awk", "gawk", "mawk"), re.compile(r"\bENVIRON\b")),
    **dict.fromkeys(
        ("jq", "yq"), re.compile(r"\$ENV\b|(?<![\w./\"$-])(?:str)?env\b(?![\"/:-]|\.json|\.ya?ml)")
    ),
}
_TAKES_IGNORED = {
    "git add": re.compile(r"-\w*f|--force"),
    "git stash": re.compile(r"-\w*a|--all"),
}
_WIDENS_GIT = re.compile(r"--(?:no-i|untr|no-exclude)")


def search_of(reading: Reading, arguments: Sequence[Word], site: Site) -> Search | None:
    """None leaves it to the shell's way of matching: all below a folder, and no dot for a `*`."""
    name = reading.entry.name
    options = [word.text for word in arguments if word.text.startswith("-")]
    if name.startswith(("git ", "hg ")):
        if name == "git clean":
            return _cleaned(reading)
        if any(map(_WIDENS_GIT.match, options)):
            return EVERYTHING
        if name == "git ls-files" and any(re.match("-[a-z]*[oi]|--oth|--ign", o) for o in options):
            return EVERYTHING
        staged = {"--cached", "--staged"}.intersection(options)
        if name == "git diff" and not (staged or reading.operands[: reading.dashes]):
            return CHANGES
        tracked = name in ("git grep", "git ls-files")
        history = history_of(reading, arguments, site)
        return Search(only="tracked" if tracked else "committed", history=history)
    if name in ("fd", "fdfind"):
        widens = any(re.match("-[a-zA-Z0]*[HIu]|--(?:hid|no-ig|unres)", each) for each in options)
        return Search(hidden=widens, ignored=widens)
    if name in ("rg", "ag"):
        return _ripgrep(reading, options, site)
    if name.endswith("grep") and "recursive" in reading.traits:
        return _grep(reading)
    # A copy of a folder shows nothing, and its files keep the names that give them away.
    copies = "into" in reading.pattern or name == "mv"
    return NOTHING if copies and not any(word.pattern for word in arguments) else None


def note_hidden_reads(reading: Reading, arguments: Sequence[Word], site: Site) -> None:
    """Secrets that a program takes in although no argument names them."""
    name, texts = reading.entry.name, [word.text for word in arguments]
    if (printer := _PRINTS_VARIABLES.get(name)) and printer.search(" ".join(texts)):
        site.shell.findings.mention(Resource("env:", "read", "unknown"))
    # Once git has an ignored file, any later diff can show it.
    if (forcing := _TAKES_IGNORED.get(name.removesuffix(" push"))) and any(
        map(forcing.match, texts)
    ):
        for word in (name == "git add" and reading.operands) or [Word(".")]:
            site.path(word, "read", name, subtree=True, search=EVERYTHING)


def _cleaned(reading: Reading) -> Search:
    flags = {flag.name for flag in reading.flags}
    # With -X a pattern adds to what goes.
    kept = [f"!{word.text}" for *_, word in reading.values if word.literal and "-X" not in flags]
    plain = tuple(glob for glob in kept if "/" not in glob and glob[1:2] != "!")
    ignored = bool(flags & {"-x", "-X"} or reading.unknown)
    return Search(ignored=ignored, globs=plain, only="untracked")


def _ripgrep(reading: Reading, options: list[str], site: Site) -> Search:
    values = [(flag.name, role, word) for flag, role, word in reading.values]
    unclear = {"--type-add", "--ignore-file", "--iglob", "--glob-case-insensitive", "--all-types"}
    if (
        "RIPGREP_CONFIG_PATH" in site.environment
        or unclear.intersection(option.partition("=")[0] for option in options)
        or any(word.loose for word in reading.operands)
    ):
        return EVERYTHING
    letters = "".join(option[1:] for option in options if not option.startswith("--"))
    unrestricted = letters.count("u") + options.count("--unrestricted")
    if reading.entry.name == "ag":
        unrestricted = 2 * (unrestricted or bool(set(letters) & set("Uat")))
    return ripgrep(
        (word.text if word.literal else "*" for _, role, word in values if role == "glob"),
        (w.text if w.literal else "all" for flag, _, w in values if flag in ("-t", "--type")),
        hidden=unrestricted > 1 or "." in letters or "--hidden" in options,
        ignored=bool(unrestricted) or any(o.startswith(("--no-ig", "--skip-vcs")) for o in options),
    )


def _grep(reading: Reading) -> Search:
    filters = [(role, word) for _, role, word in reading.values if role in _GREP_FILTERS]
    if not all(
        word.literal and "/" not in word.text and word.text[:1] != "!" for _, word in filters
    ):
        return EVERYTHING
    globs = [_GREP_FILTERS[role].format(word.text) for role, word in filters]
    # A file that no option matches is searched, unless the first of them is --include.
    for_files = [role for role, _ in filters if role != "exclude_folder"]
    opening = ["*"] if for_files[:1] == ["exclude_file"] else []
    if reading.unknown and any(word.text.startswith("--inc") for word in reading.unknown):
        return EVERYTHING
    return Search(globs=(*opening, *globs))


def found_by_find(expression: list[str]) -> Search:
    """Its `-name` tests narrow it if they are alternatives, or if all its tests must hold."""
    text = " ".join(word.replace(" ", "\0") for word in expression)
    tests = re.split(r" -(?:exec|ok|delete|f?print|f?ls)", " " + text)[0]
    alternatives = re.sub(r" \( (-name \S+(?: -or? -name \S+)*) \)", r" \1", tests)
    rest = re.sub(r"(?<= )-name \S+(?: -or? -name \S+)*", "", alternatives)
    # Without brackets, only the last alternative is joined to the other tests and the action.
    if {"-o", "-or", ",", "(", ")"} & set((rest + text[len(tests) :]).split()):
        return EVERYTHING
    names = re.findall(r"(?<!-not)(?<!!) -name (\S+)", alternatives)
    if re.search(r"(?:-not|!) (?:\(|-name \S+ -o)", tests) or any(n[0] == "!" for n in names):
        return EVERYTHING
    return replace(EVERYTHING, globs=expanded(names) or ())
