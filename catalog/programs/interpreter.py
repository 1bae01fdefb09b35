"""Judge one run of a program by its description."""

import re
from collections.abc import Sequence
from itertools import pairwise

from msgspec.structs import replace

from remit.catalog.analysis import Resource
from remit.catalog.identities import ANY_TABLE
from remit.catalog.pacing import paced
from remit.catalog.programs import conduct, execution
from remit.catalog.programs.arguments import (
    HOLE,
    UNKNOWN,
    UNKNOWN_STREAM,
    Stream,
    Word,
    joined,
)
from remit.catalog.programs.grammars import GRAMMARS, run_for_each
from remit.catalog.programs.guesses import ANCHORED, guess, guess_in_code, looks_like_path
from remit.catalog.programs.names import (
    OUTPUT_OPTION,
    changes_production,
    installs_for_machine,
    script_is_told_to_act,
    sounds_destructive,
    task_tier,
)
from remit.catalog.programs.options import Reading
from remit.catalog.programs.outputs import output_of
from remit.catalog.programs.registry import Conditions, Entry, lookup
from remit.catalog.programs.roles import Roles, note_tier
from remit.catalog.programs.searches import note_hidden_reads, search_of
from remit.catalog.programs.services import name_services
from remit.catalog.programs.site import Site
from remit.catalog.services.commands import PROGRAMS
from remit.catalog.tiers import ActionTier

_SYSTEM_FOLDER = re.compile(r"(?:/usr(?:/local)?|/opt/(?:homebrew|local)|/snap)?/s?bin")
_TOOL_FOLDER = re.compile(r"(?:.*/)?\.?bin")
_BUILD_FOLDER = re.compile(
    r"(?:.*/)?(?:(?:target|\.build)/(?:[\w.-]+/)?(?:debug|release)|zig-out/bin)"
)
_VERSION = re.compile(r"(?<=\w)(?:@|==).*|\.exe$")
_NUMBERED = re.compile(
    r"(i?python|pypy|pip|gcc|g\+\+|clang[a-z+-]*?|node|ruby|php|perl|lua)-?[0-9.]+"
)
_COMMON_SCRIPT_NAMES = ("init", "install", "serve", "test", "build", "sync", "reset", "watch")
_SCRIPT_NAME = re.compile(r".+\.(?:py|[cm]?[jt]s|rb|sh|pl|php)")
_ASSIGNMENT = re.compile(r"([^=/\0]*)=")
_ON_FILES = ("", "changes_files", "runs_hooks")
_CODE_OPTION = re.compile(r"-[ecE]|-{0,2}(?:eval|exec|execute|command|expr|batch)")
_OFTEN_WRAPPED = re.compile(
    r"(?:/usr)?(?:/bin/)?(?:rm|rmdir|shred|dd|find|xargs|sudo|env|cat|cp|mv|tar|rsync|curl|wget|ssh"
    r"|git|gh|docker|kubectl|helm|terraform|aws|psql|mysql|sqlite3|(?:ba|z)?sh|python3?|remit)"
)
_WRAPPED_COMMAND = re.compile(
    r"(?:^|[ =;&|])(?:rm -|(?:(?:ba|z|da)?sh|python[0-9.]*+|node|perl|ruby) -[a-z]?[ce] )"
    r"|(?:^| )--eval[=:]"
)
_LOOPBACK = re.compile(r"(?:.*@)?(?:localhost|127\.[0-9.]+|::1)", re.I)
_OWN_MODULE = re.compile(r"(?:\w+\.)+\w+|app|main|src|server|cli|tests?|scripts?")


def run(words: Sequence[Word], site: Site) -> Stream:
    """Add what the command does to the findings, and return what is known of its output."""
    first, arguments = words[0], words[1:]
    findings = site.shell.findings
    start = len(findings.consequences.raised)
    folder, slash, name = first.text.rpartition("/")
    if not first.literal or (first.pattern and name != "["):
        findings.opaque("computed_command")
    name, entry = _identify(name, site)
    is_installed = not slash or _SYSTEM_FOLDER.fullmatch(folder)
    is_script = not is_installed or (entry is None and _SCRIPT_NAME.fullmatch(name))
    if is_script and name in _COMMON_SCRIPT_NAMES and not _TOOL_FOLDER.fullmatch(folder):
        entry = None
    if is_script and entry and _TOOL_FOLDER.fullmatch(folder):
        site.path(first, "use", entry.name)
        findings.note(ActionTier.INTERNAL_MODIFY, "runs_script", entry.name)
    elif is_script and first.known:
        execution.run_script(first, "", site)
    only_reads = entry and _only_reads(entry) and entry.does != "runs_code"
    if (
        installs_for_machine(words)
        or script_is_told_to_act(words)
        or (changes_production(words, site.environment) and not only_reads)
    ):
        findings.note(ActionTier.EXTERNAL_COMMS, "acting_word")
    if name in GRAMMARS and entry:
        findings.ran(name)
        note_tier(entry.least, name, site, "tenant")
        output = GRAMMARS[name](name, arguments, site)
        conduct.settle_plainly(start, site)
        return output
    if entry:
        reading, outer = Reading(entry, arguments), site
        if is_script and _is_own_build(first, site):
            # It only shares the name.
            reading.traits |= {"stays_local"}
        output, site = _run_described(reading, site, arguments)
        conduct.settle(start, reading, words, site)
        if name in PROGRAMS and not reading.only_asks_for_help:
            name_services(name, arguments, outer)
        return output
    findings.ran(name.replace(HOLE, "?"))
    if not is_script:
        findings.note(site.shell.setting.floor, "unknown_program")
        findings.untrusted_output = True
        findings.carries_data |= bool(arguments or site.stdin)
        _look_for_destruction([Word(name), *arguments], "", site)
        _look_for_commands(arguments, site)
    for word in arguments:
        guess(_value_of(word), "", site, subtree=not is_script)
    conduct.settle_unknown(start, words, site, is_script=bool(is_script))
    return UNKNOWN_STREAM


def _identify(name: str, site: Site) -> tuple[str, Entry | None]:
    own = site.shell.setting.programs
    if entry := lookup(name, own):
        return name, entry
    # Some file systems ignore letter case, so `RM` runs rm.
    plain = _VERSION.sub("", name[:200].lower())
    if numbered := _NUMBERED.fullmatch(plain):
        plain = numbered[1]
    plain = plain.removesuffix("-gateway") if plain.startswith("remit") else plain
    entry = lookup(plain, own) or (lookup("mkfs", own) if plain.startswith("mkfs.") else None)
    return (plain, entry) if entry else (name, None)


def _is_own_build(program: Word, site: Site) -> bool:
    is_built = program.literal and _BUILD_FOLDER.fullmatch(program.text.rpartition("/")[0][-200:])
    identities = site.identities(program) if is_built and not site.elsewhere else ()
    return bool(identities) and all(map(site.is_in_project, identities))


def _run_described(reading: Reading, site: Site, arguments: Sequence[Word]) -> tuple[Stream, Site]:
    """What it prints, and where its options made it work."""
    entry = reading.entry
    site.shell.findings.ran(entry.name)
    if reading.only_asks_for_help:
        note_tier(max(ActionTier.READ_ONLY, entry.least), entry.name, site)
        return UNKNOWN_STREAM, site
    _judge_tier(reading, site)
    roles = Roles(reading, site)
    roles.search = search_of(reading, arguments, site)
    _apply_roles(reading, roles)
    note_hidden_reads(reading, arguments, roles.site)
    return _finish(reading, roles, arguments), roles.site


def _finish(reading: Reading, roles: Roles, arguments: Sequence[Word]) -> Stream:
    entry, traits, site = reading.entry, reading.traits, roles.site
    if "detours" in traits:
        site.url(UNKNOWN, entry.name)
    if "reads_tables" in traits:
        site.shell.findings.touch(Resource(ANY_TABLE, "read", "unknown"), entry.name)
    if reading.rest and reading.rest[0] == "each":
        found = [word.below(search=None if word.pattern else roles.search) for word in roles.paths]
        run_for_each(reading.rest[1], [UNKNOWN] if "alters_lines" in traits else found, site)
        return UNKNOWN_STREAM
    if reading.rest:
        return _run_rest(reading, site)
    if not roles.was_given_code and traits.isdisjoint(("harmless", "no_input")):
        _judge_input(reading, roles)
    return output_of(reading, roles, arguments)


def _judge_tier(reading: Reading, site: Site) -> None:
    entry, findings, floor = reading.entry, site.shell.findings, site.shell.setting.floor
    note_tier(entry.least, entry.name, site, "tenant")
    if "harmless" in reading.traits:
        tiers = [flag.tier for flag in reading.flags if "harmless" in flag.traits]
        note_tier(max([ActionTier.READ_ONLY, *tiers]), entry.name, site, "described")
        return
    if entry.tier is None:
        findings.note(floor, "unknown_usage", entry.name)
        findings.untrusted_output = True
    else:
        note_tier(entry.tier, entry.name, site, "described")
    for flag in reading.flags:
        if flag.tier.rank:
            note_tier(flag.tier, f"{entry.name} {flag.name}", site, "option" * bool(flag.does))
    for flag, _, word in reading.values:
        _match(flag.when, word, f"{entry.name} {flag.name}", site)
    if entry.when:
        for word in [*reading.operands, *(reading.rest[1][:1] if reading.rest else ())]:
            _match(entry.when, word, entry.name, site)
    findings.carries_data |= "carries_data" in reading.traits
    if entry.subcommands and reading.operands:
        if not reading.operands[0].known or reading.operands[0].pattern:
            findings.opaque("computed_command", entry.name)
        elif not reading.pattern:
            findings.note(floor, "unknown_usage", entry.name)
            findings.carries_data = True
            _look_for_destruction(reading.operands, entry.name, site)
            _look_for_commands(reading.undescribed, site)
    elif "more_words" in reading.traits or (entry.tier is None and reading.operands):
        findings.carries_data = True
        _look_for_destruction(reading.operands, entry.name, site)
        _look_for_commands(reading.undescribed, site)
    if reading.doubtful or (reading.unknown and "strict" in reading.traits):
        findings.note(floor, "unknown_usage", entry.name)
        if reading.unknown and (reading.rest or "command" in reading.pattern):
            # If the option takes a value, the command is not the one that it seems.
            findings.opaque("computed_command", entry.name)
    if reading.unknown and not _only_reads(entry):
        _look_for_destruction(reading.unknown, entry.name, site)
    if not _only_reads(entry) and _WRAPPED_COMMAND.search(joined(reading.undescribed).text):
        findings.opaque("inline_code", entry.name)
    if "runs_tasks" in reading.traits:
        for word in reading.matched or reading.operands[: reading.dashes]:
            note_tier(task_tier(word.text), entry.name, site, "task")


def _only_reads(entry: Entry) -> bool:
    return entry.tier is not None and entry.tier <= ActionTier.READ_ONLY


def _match(conditions: Conditions, word: Word, source: str, site: Site) -> None:
    for pattern, tier in conditions:
        if pattern.match(word.text):
            note_tier(tier, source, site, "matched")


def _look_for_destruction(words: Sequence[Word], source: str, site: Site) -> None:
    for word in words:
        if sounds_destructive(word.text):
            site.shell.findings.note(ActionTier.DESTRUCTIVE, "destroying_word", source)


def _look_for_commands(arguments: Sequence[Word], site: Site) -> None:
    """A program that nobody has described may be one more wrapper, or one more interpreter."""
    gives_code = any(
        _CODE_OPTION.fullmatch(option.text) and re.search(r"[ (;]", value.text)
        for option, value in pairwise(arguments)
    )
    if gives_code or _WRAPPED_COMMAND.search(joined(arguments).text):
        site.shell.findings.opaque("inline_code")
    for position, word in enumerate(arguments[:-1]):
        if _OFTEN_WRAPPED.fullmatch(word.text):
            site.shell.run_program(arguments[position:], site)
            return


def _value_of(word: Word) -> Word:
    """What follows the name of an option, if it is one: `--out=a.txt`, `-o/tmp/a`."""
    if not word.text.startswith("-"):
        return word
    name, equals, _ = word.text.partition("=")
    if equals:
        return word.after(len(name) + 1)
    return word.after(2) if ANCHORED.match(word.text[2:]) else Word("")


def _apply_roles(reading: Reading, roles: Roles) -> None:
    entry, values = reading.entry, reading.values
    for _, role, word in values:
        if role == "chdir":
            roles.apply(role, word)
    operands = reading.roles()
    if entry.name == "ln" and "recursive" in reading.traits:
        operands = _as_the_link_leads(operands, reading)
    reads_files = any(role.startswith("read") for role in reading.pattern)
    for role, word in paced(operands):
        if role == entry.paths:
            roles.pathspec(role, word)
        elif role == "text" and reads_files and word.pattern and not word.computed:
            # Only its first match is taken for text.
            roles.site.path(word, "read", entry.name)
        else:
            roles.apply(role, word, operand=True)
    if "into" in reading.pattern and len(operands) == 1:
        roles.land_alone(operands[0][1])
    if reads_files and any(w.loose for w in reading.operands + [word for *_, word in values]):
        roles.site.path(UNKNOWN, "read", entry.name)
    if reading.implied and _implies_folder(reading, roles):
        roles.imply(reading.implied)
    for _, role, word in values:
        if role != "chdir":
            roles.apply(role, word)
    for word in paced(reading.unknown):
        value = _value_of(word)
        if OUTPUT_OPTION.match(word.text) and looks_like_path(value.text):
            roles.site.path(value, "write", entry.name)
        elif not _only_reads(entry) or ANCHORED.match(value.text):
            guess(value, entry.name, roles.site)
    # What it does with such a file is not described, and it may write or run it.
    is_local = entry.tier is ActionTier.INTERNAL_MODIFY and reading.does in _ON_FILES
    if is_local and any(ANCHORED.match(_value_of(w).text) for w in _unexplained(reading)):
        roles.site.confine()
    for path, role in entry.touches.items():
        home = roles.site.environment.get("HOME", UNKNOWN).text
        if role.startswith(("read", "list")) or roles.findings.tier.rank > 1:
            roles.apply(role, Word(home + path[1:] if path.startswith("~/") else path))


def _as_the_link_leads(
    operands: list[tuple[str, Word]], reading: Reading
) -> list[tuple[str, Word]]:
    """A symbolic link's target is read from the folder that the link lies in."""
    if len(operands) != 2 or any(re.match(r"--r|-\w*r", word.text) for word in reading.unknown):
        return operands
    (role, target), link = operands
    folder, slash, _ = link[1].text.rpartition("/")
    is_plain = all(word.literal and not word.pattern for word in (target, link[1]))
    if link[0] == "into" and is_plain and slash and target.text.startswith("../"):
        return [(role, Word(f"{folder}/{target.text}")), link]
    return operands


def _unexplained(reading: Reading) -> list[Word]:
    return reading.unknown if reading.pattern or reading.rest else reading.undescribed


def _implies_folder(reading: Reading, roles: Roles) -> bool:
    if "names_only" in reading.entry.traits and "content" not in reading.traits:
        return False
    if not all(word.optional for word in roles.paths):
        return roles.ignores_paths or (roles.implies_all and not _is_bounded(reading, roles))
    stdin = roles.site.stdin
    return not ("filters" in reading.traits and stdin and stdin.piped)


def _is_bounded(reading: Reading, roles: Roles) -> bool:
    """Whether some operand is surely a path, which then limits what commits show."""
    after_dashes = reading.operands[reading.dashes :] if reading.dashes is not None else []
    return (
        roles.names_a_file
        or any(not word.text.startswith(":") for word in after_dashes)
        or any(
            ANCHORED.match(word.text) or (word.text.endswith("/") and ":" not in word.text)
            for word in reading.operands
        )
    )


def _judge_input(reading: Reading, roles: Roles) -> None:
    """Some programs take their instructions from standard input when they are given none."""
    traits, site, name = reading.traits, roles.site, reading.entry.name
    text = site.stdin.text if site.stdin else None
    if "sql_input" in traits and text:
        roles.apply("sql", text)
    elif "patch_input" in traits and text:
        roles.apply("patch", text)
    elif "patch_input" in traits and ("write" not in reading.pattern or not reading.operands):
        site.path(Word("."), "write", name, subtree=True)
        # The patch could name git's own files. Git refuses those, and confined it could lose work.
        if not name.startswith("git "):
            site.confine()
    elif "sql_input" in traits or (
        "runs_input" in traits and (site.stdin or reading.pattern[:1] == ("script",))
    ):
        site.shell.findings.opaque("piped_code", name)
    if text and "runs_input" in traits:
        _name_what_input_does(text, reading, site)


def _name_what_input_does(text: Word, reading: Reading, site: Site) -> None:
    if reading.entry.dialect == "shell":
        site.shell.run_text(text, reading.entry.name, replace(site, stdin=None))
    else:
        guess_in_code(text.text, reading.entry.name, site)


def _run_rest(reading: Reading, site: Site) -> Stream:
    assert reading.rest
    role, words = reading.rest
    name = reading.entry.name
    if "elsewhere" in reading.traits or "new_home" in reading.traits:
        site = replace(site, environment={})
    if "elsewhere" in reading.traits:
        if reading.operands and _LOOPBACK.fullmatch(reading.operands[0].text):
            site = replace(site, folders=(HOLE,))
        else:
            site = replace(site, elsewhere=True)
    if role == "joined":
        site.shell.run_text(joined(words), name, site)
        return UNKNOWN_STREAM
    if role == "module":
        return _run_module(words, name, site)
    environment = dict(site.environment)
    while words and (assigned := _ASSIGNMENT.match(words[0].text)):
        value = words.pop(0).after(assigned.end())
        execution.set_variable(assigned[1], value, site)
        environment[assigned[1]] = value
    if not words:
        return UNKNOWN_STREAM
    return site.shell.run_program(words, replace(site, environment=environment))


def _run_module(words: list[Word], source: str, site: Site) -> Stream:
    module = words[0].text
    # A folder of that name in the working folder would be run instead.
    if not site.elsewhere:
        site.shell.findings.consequences.confine()
    package = module if lookup(module) else module.partition(".")[0]
    if lookup(package, site.shell.setting.programs) or not _OWN_MODULE.fullmatch(module):
        return site.shell.run_program([replace(words[0], text=package), *words[1:]], site)
    site.shell.findings.note(ActionTier.INTERNAL_MODIFY, "runs_script", source)
    for word in words[1:]:
        guess(_value_of(word), source, site)
    return UNKNOWN_STREAM
