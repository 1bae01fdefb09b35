"""What the name of a subcommand, an option or a task says about its effect."""

import re

from remit.catalog.tiers import ActionTier

_VERBS = (
    "delete|del|destroy|remove|rm|rmi|rb|rmr|purge|prune|drop|terminate|wipe|erase|truncate|nuke"
    "|uninstall|unpublish|yank|deregister|revoke|flush|flushall|flushdb|reset|kill|deletion|clean"
    "|cleanup|clear|teardown|down|undeploy|forget|expire|undefine|discard|obliterate|expunge|evict"
    "|abandon|gc|halt|shutdown|rimraf|rollback"
)
_DESTROYING_WORD = re.compile(
    rf"(?!(?:get|list|describe|show)-)(?:[a-z0-9]++[-:_.])*?(?:{_VERBS})"
    r"(?:(?-i:[A-Z])\w*+)?(?:[-:_][a-z0-9]++)*+",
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
_SENDS = {"deploy", "publish"}
# These are often the thing that is built or tested: `upload_test`, `release-build`.
_MAY_SEND = {"upload", "push"}
_DESTROYS = {"destroy", "drop", "wipe", "purge", "prune", "nuke", "truncate", "flush", "replant"}
_DESTROYS |= {"uninstall", "undeploy", "unpublish", "teardown", "rollback", "downgrade"}
_DATABASE = {"db", "database", "migrate", "schema", "flyway"}
_DESTROYS_DATA = {"reset", "clean", "clear", "delete", "down", "redo", "fresh", "refresh", "load"}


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
