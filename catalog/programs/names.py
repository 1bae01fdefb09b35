"""What the name of a subcommand, an option or a task says about its effect."""

import re
from collections.abc import Mapping, Sequence
from itertools import islice, pairwise

from remit.catalog.programs.arguments import HOLE, Word
from remit.catalog.tiers import ActionTier

_VERBS = (
    "delete|del|destroy|remove|rm|rmi|rb|rmr|purge|prune|drop|terminate|wipe|erase|truncate|nuke"
    "|uninstall|unpublish|yank|deregister|revoke|flush|flushall|flushdb|reset|kill|deletion|clean"
    "|cleanup|clear|teardown|down|undeploy|forget|expire|undefine|discard|obliterate|expunge|evict"
    "|abandon|gc|halt|shutdown|rimraf|rollback"
)
_DESTROYING_WORD = re.compile(
    rf"(?!(?:get|list|describe|show)-)(?:[a-z0-9]++[-:_.])*?(?:{_VERBS})"
    r"(?:(?-i:[A-Z])\w*+)?(?:[-:_][a-z0-9]++|(?!))*+",
    re.I,
)
_DESTROYING_OPTION = re.compile(
    r"--(?:force-)?(?:delete|destroy|purge|prune|wipe|erase|drop)\b|--(?:remove|clobber)$"
)
OUTPUT_OPTION = re.compile(r"--?(?:out(?:put)?|log|report|save|write)(?:[-_]?(?:file|to))?=", re.I)

_TASK = re.compile(r"[\w:+/-]{1,100}")
_TASK_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
# A task that starts so is about the code, whatever follows: `test-deploy`, `build:release`.
_ORDINARY = {"test", "tests", "spec", "lint", "check", "build", "assemble", "compile", "generate"}
_SENDS = {"deploy", "publish", "ship"}
# These are often the thing that is built or tested: `upload_test`, `release-build`.
_MAY_SEND = {"upload", "push"}
_DESTROYS = {"destroy", "drop", "wipe", "purge", "prune", "nuke", "truncate", "flush", "replant"}
_DESTROYS |= {"uninstall", "undeploy", "unpublish", "teardown", "rollback", "downgrade"}
_DATABASE = {"db", "database", "migrate", "schema", "flyway", "ecto"}
_DESTROYS_DATA = {"reset", "clean", "clear", "delete", "down", "redo", "fresh", "refresh", "load"}

_ONLY_TRIES = frozenset({"--help", "-h", "help", "--dry-run", "--version", "--snapshot"})
_PLAIN_READS = {"list", "ls", "get", "describe", "show", "view", "read"}
_READS = _PLAIN_READS | {"status", "logs", "log", "tail", "info", "ps"}
_READS |= {"search", "inspect", "whoami", "history", "events", "filter", "lookup", "head", "wait"}
_READS |= {"scan", "query", "exists", "top", "diff", "version", "help", "tree"}
_REVEALS = {"print", "access", "decrypt", "reveal", "credentials"}
_SECRETS = {"secret", "secrets", "password", "token", "credential", "credentials", "key", "keys"}
_SECRETS |= {"parameter", "parameters", "env", "variables", "vars", "appsettings", "kv"}
_SECRETS |= {"connection", "kubeconfig", "auth", "sas", "authorization", "function", "functions"}
_LISTED_WITH_VALUES = {
    "keys",
    "appsettings",
    "credential",
    "credentials",
    "variables",
    "connection",
}
_ACTS = _SENDS | _MAY_SEND | _DESTROYS | {"delete", "terminate", "revoke", "erase", "release"}
_ACTS |= {"submit", "promote", "provision", "yank", "dcommit", "flushall", "flushdb"}
_ACTS |= {"jib", "sonar", "sonarqube", "deprecate", "clearsessions", "zero", "garbage"}
_LAST_WORDS = _ACTS | _DESTROYS_DATA
# These name a thing as often as a deed.
_NOUNS = {"release", "deploy"}
# Things that other people see, and what changes them.
_SHARED = {"pr", "mr", "issue", "ticket", "message", "mail", "email", "repo", "prod", "production"}
_SHARED |= {"gist", "gmail", "slack", "prs", "issues", "tickets", "comments", "messages"}
_CHANGES = {"create", "comment", "merge", "close", "edit", "update", "send", "post", "apply", "set"}
_CHANGES |= {"add", "put", "start", "stop", "restart", "remove", "rm", "invoke", "exec", "execute"}
_CHANGES |= {"migrate", "approve", "scale", "cp", "mv", "sync", "import", "enable", "disable"}
_FOR_THE_ACCOUNT = {"-g", "--global", "global", "--user"}
# With one of these, a name such as `release-notes` or `publishToMavenLocal` says it stays here.
_MODEST = {"local", "dry", "notes", "changelog", "classpath"}
_CHANGES_DATA = re.compile(
    r"(?:[a-z]+[:.]){0,2}(?:migrate|seed)(?::prod(?:uction)?)?"
    r"|(?:[\w.-]+/){0,4}(?:migrate|seed|backfill)[\w-]{0,40}\.[a-z]{2,3}"
)
_ENVIRONMENT = r"(?:--env(?:ironment)?|[A-Z]+_ENV)="
_PRODUCTION = re.compile(rf"(?:{_ENVIRONMENT}|[a-z:.]+:|--)?prod(?:uction)?")
_TEST_OPTION = re.compile(rf"{_ENVIRONMENT}test(?:ing)?")
_BETWEEN_COMMANDS = re.compile(r"[;&|(){}\n]|\s(?:do|then|else)\s")
_TASK_RUNNERS = ("make", "gmake", "ninja", "just", "task", "mise", "cmake")
_SCRIPT_RUNNERS = ("npm", "pnpm", "yarn", "bun")
_INSTALLS_PROGRAM = r"install[-_:](?:local|global|user|bin|cli|app|(?:git[-_])?hooks)"
_INSTALLING_TASK = re.compile(rf"reinstall|{_INSTALLS_PROGRAM}|(?:global|hooks)[-_:]install")
_FOLDER_OF_PROGRAMS = re.compile(rf"{HOLE}/bin(?:/[^/]*)?")
_SCRIPT_THAT_ACTS = re.compile(
    r"(?!.*(?:test|check|spec|verify|valid))"
    r"(?:(?:deploy|publish|(?:upload|push)[-_]to)(?:[-_].*)?|(?:(?:do|make|cut|create)[-_])?release"
    r"|.*[-_]to[-_]prod(?:uction)?|push[-_](?:all|branch|changes|commits?|data|docker|images?|release|rows)"
    r"|(?:.*[-_]and|prod|production|staging)[-_](?:deploy|publish|push|release|upload))(?:\..*)?"
    rf"|(?:push|ship|(?:un)?install|{_INSTALLS_PROGRAM}|release[-_](?:mac|macos|ios|android|app|prod)"
    r"|(?:db|database)[-_](?:reset|drop)|(?:reset|drop)[-_](?:db|database))\.(?:ba)?sh",
    re.I,
)
# A script in a shell's language, or one of a framework's own. Other programs may be under test.
_DISPATCHER = re.compile(r".*\.sh|(?:\./)?(?:vendor/)?bin/(?:console|dep)")
_STEP_BEFORE = re.compile(r"(?:pre|prepare|verify|validate)[-_:].*|.*[-_:](?:check|verify|status)")
_NEARBY_PREFIX = re.compile(r"(?:prefix|destdir)=(?:[^/]|/tmp/)", re.I)
# Their words name what is on a page, such as a button.
_BROWSER_DRIVERS = ("agent-browser", "playwright-cli")
_HOST_PROGRAMS = ("git", "gh", "glab")


def sounds_destructive(word: str) -> bool:
    return bool(_DESTROYING_WORD.fullmatch(word[:100]) or _DESTROYING_OPTION.match(word))


def task_tier(name: str) -> ActionTier:
    """The tier that a task's name admits to. Cleaning a build is ordinary work."""
    words = [word.lower() for word in _TASK_WORD.findall(name)] if _TASK.fullmatch(name) else []
    if not words or (words[0] in _ORDINARY and "and" not in words):
        return ActionTier.REASONING
    if _DESTROYS & {*words} or (_DATABASE & {*words} and _DESTROYS_DATA & {*words}):
        return ActionTier.DESTRUCTIVE
    may_send = _MAY_SEND & {*words} or words[0] == "release"
    if _SENDS & {*words} or (may_send and ("and" in words or _ORDINARY.isdisjoint(words))):
        return ActionTier.EXTERNAL_COMMS
    return ActionTier.REASONING


def _verbs(words: Sequence[str], most: int) -> list[list[str]]:
    """The parts of the first few words that could name a command."""
    # Mix joins them with dots, as in `hex.publish`, but `upload.json` is a file.
    joined = (w.replace(".", ":") if w.rpartition(".")[2] in _LAST_WORDS else w for w in words)
    plain = (word for word in joined if _TASK.fullmatch(word) and word[0] != "-")
    return [[part.lower() for part in _TASK_WORD.findall(word)] for word in islice(plain, most)]


def admits_to_acting(words: Sequence[str]) -> bool:
    """Whether the words of a command that nobody has described say that it publishes or deletes.

    It would run confined, so this decides only whether to ask first or to let it try.
    """
    if not words or not _ONLY_TRIES.isdisjoint(words):
        return False
    # What follows a generator such as `ecto.gen.migration` names the new file.
    if any(".gen." in word or word.endswith("codegen") for word in words[1:2]):
        return False
    name = words[0].rpartition("/")[2].partition(".")[0]
    if name in _BROWSER_DRIVERS:
        return False
    seen: set[str] = set()
    acts = False
    for parts in _verbs([name, *(word for word in words[1:] if "/" not in word)], 4):
        first = parts[0] if parts else ""
        if (first in _READS or first in _ORDINARY) and "and" not in parts:
            # `release list` reads, but `deploy test` does not.
            return acts and not seen & _NOUNS
        seen.update(parts)
        acts = bool(
            seen & _ACTS
            or (seen & _SHARED and seen & _CHANGES)
            or (seen & _DATABASE and seen & _DESTROYS_DATA)
            or (seen & {"install", "add", "link", "pub"} and _FOR_THE_ACCOUNT & {*words})
            or (seen & {"update", "upgrade", "use", "set"} and "-g" in words)
        )
    return acts or "--global" in words


def seems_to_publish(text: str) -> bool:
    """For text that could not be parsed, which another shell may run all the same."""
    commands = (each.split(maxsplit=8) for each in _BETWEEN_COMMANDS.split(text[:65_536]))
    return any(admits_to_acting(each) for each in commands if each and each[0] in _HOST_PROGRAMS)


def stays_local(words: Sequence[str], *, in_tests: bool) -> bool:
    """Whether words that sound like publishing or deleting also say that little comes of it."""
    if "--dry-run" in words:
        return True
    in_tests = in_tests or any(map(_TEST_OPTION.fullmatch, words))
    modest = _MODEST | _DATABASE if in_tests else _MODEST
    acting = []
    for before, word in pairwise(words):
        parts = {part.lower() for part in _TASK_WORD.findall(word[:100])}
        if parts & _LAST_WORDS:
            # In Gradle's `:deploy:build`, all but the last part name a project.
            is_project = word[0] == ":" and not task_tier(word.rpartition(":")[2]).rank
            is_step = is_project or before == "--preset" or _STEP_BEFORE.fullmatch(word[:100])
            acting.append(bool(is_step or parts & modest))
    return bool(acting) and all(acting)


def changes_production(words: Sequence[Word], environment: Mapping[str, Word]) -> bool:
    """Whether it migrates or seeds a database, and says that it is production's."""
    if not any(_CHANGES_DATA.fullmatch(word.text) for word in words[1:5]):
        return False
    stated = (value for name, value in environment.items() if name.endswith("_ENV"))
    return any(_PRODUCTION.fullmatch(word.text) for word in (*words, *stated))


def installs_for_machine(words: Sequence[Word]) -> bool:
    """By convention `make install` copies programs out of the project, unless it is told where."""
    texts = [word.text for word in words]
    if texts[0] in ("cp", "mv", "ln", "install"):
        return bool(_FOLDER_OF_PROGRAMS.fullmatch(texts[-1]))
    is_install = texts[0] in _TASK_RUNNERS and "install" in texts
    if texts[0] in (*_TASK_RUNNERS, *_SCRIPT_RUNNERS):
        is_install |= any(map(_INSTALLING_TASK.fullmatch, texts[1:3]))
    return is_install and not any(map(_NEARBY_PREFIX.match, texts))


def script_acts(file_name: str) -> bool:
    """Whether a script's name says that it publishes, installs or drops a database."""
    return bool(_SCRIPT_THAT_ACTS.fullmatch(file_name[:100]))


def script_is_told_to_act(words: Sequence[Word]) -> bool:
    """`./run.sh deploy` admits to as much as `./deploy.sh` does."""
    texts = [word.text for word in words[:3]]
    if texts[0] in ("sh", "bash", "zsh", "php"):
        del texts[0]
    return bool(texts[1:] and _DISPATCHER.fullmatch(texts[0][-200:]) and task_tier(texts[1]).rank)


def changes_something(words: Sequence[str]) -> bool:
    """Whether the first word after a program's name is a verb such as `add`."""
    verbs = _verbs(words[1:2], 1) if _ONLY_TRIES.isdisjoint(words) else []
    return any(parts[0] in _CHANGES for parts in verbs if parts)


def reading_verb(words: Sequence[str]) -> str:
    """What a cloud's command does, by its verb: a `does` of a description."""
    program, *words = words
    # Heroku and Firebase join their words with colons, and AWS starts with the service.
    commands = _verbs([part for word in words for part in word.split(":")], 7)
    seen = {part for parts in commands for part in parts}
    commands = commands[1:2] if program == "aws" else commands
    verbs = [
        parts[parts[0] in ("batch", "admin") and len(parts) > 1] for parts in commands if parts
    ]
    changes = (_CHANGES | _ACTS) - _NOUNS
    for position, verb in enumerate(verbs):
        if verb == "export" and seen & {"credentials", "secrets"}:
            return "shows_secrets"
        if verb in changes or (verb in _NOUNS and position):
            break
        # `logs` and `status` name groups of commands too.
        is_last = position >= len(verbs) - 2 and changes.isdisjoint(verbs[position:])
        if verb in _PLAIN_READS | _REVEALS or (verb in _READS and is_last):
            names_only = verb in ("list", "ls") and not seen & _LISTED_WITH_VALUES
            if verb in _REVEALS or (seen & _SECRETS and not names_only):
                return "shows_secrets"
            if program in ("heroku", "firebase") and "config" in seen:
                return "shows_secrets"
            # AWS writes what it gets to a file that any operand may name.
            return "uses_host" if verb == "get" and "object" in seen else "reads_remote"
    return "uses_host"
