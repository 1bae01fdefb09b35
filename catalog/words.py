"""The catalog's findings in words, for approvers, auditors and refused agents."""

from remit.catalog.analysis import Evidence, Resource
from remit.catalog.arguments import MAX_VALUES
from remit.catalog.findings import MAX_RESOURCES
from remit.catalog.identities import ANY_FILE, ANY_TABLE, ANY_URL, path_of
from remit.catalog.identities.errors import CAUSES
from remit.catalog.rows import Role
from remit.catalog.shell.words import SENTENCES as SHELL_SENTENCES
from remit.catalog.tiers import ActionTier

TIER_WORDS: dict[ActionTier, str] = {
    ActionTier.REASONING: "touches nothing",
    ActionTier.READ_ONLY: "only reads",
    ActionTier.INTERNAL_MODIFY: "creates or edits",
    ActionTier.EXTERNAL_COMMS: "contacts outside hosts or people",
    ActionTier.DESTRUCTIVE: "deletes, or does something that cannot be read from its text",
}

ROLE_WORDS: dict[Role, str] = {
    "path": "a file that the tool works on",
    "tree": "a file or folder, with everything below it",
    "folder": "a folder whose entries are listed",
    "names": "a folder whose entries are listed at every depth",
    "input": "an optional file that is read",
    "inputs": "optional files or folders that are read, with commas between them",
    "path_if_absolute": "a name in a service, but a file if it starts with / or ~",
    "output": "an optional file that is written",
    "new_folder": "a folder that is made, with nothing in it",
    "glob": "a pattern of paths",
    "name_glob": "a pattern of paths whose names are listed",
    "cwd": "the folder that the other arguments start from",
    "repository": "the same as cwd, and everything below it is reached",
    "pathspec": "paths as git reads them",
    "revision": "a git revision, which may name a file",
    "subpath": "a path inside a remote service, which must not climb out",
    "url": "an address that is contacted",
    "links": "prose, in which each web address is contacted",
    "uri": "a resource of any scheme",
    "email": "mail recipients",
    "shell": "a command line",
    "argv": "a command as a list of words",
    "sql": "SQL statements",
    "table": "a table's name",
    "patch": "a diff that is applied",
    "code": "code that is run, whose effect cannot be read",
    "text": "content that is not analysed",
}

SENTENCES: dict[str, str] = {
    **SHELL_SENTENCES,
    "uses": "{source} uses {resource}",
    "lists": "{source} lists {resource}",
    "reads": "{source} reads {resource}",
    "writes": "{source} writes {resource}",
    "sends": "{source} contacts {resource}",
    "deletes": "{source} deletes {resource}",
    "stops_git": "in the sandbox, git would fail because of {resource}",
    "reaches_secret": "it would open {resource}, which holds secrets",
    "carries_hooks": "{resource} may make the client run things by itself",
    "remote_agent": "the sub-agent runs elsewhere, where its calls are not checked",
    "links_to": "a symbolic link leads to {resource}",
    "links_unchecked": "{resource} has too many entries or links to check where they all lead",
    "unparsed": "{source} could not be parsed, so its effect is unknown",
    "too_large": "{source} is too large to analyse, so its effect is unknown",
    "timed_out": "the analysis of {source} did not finish, so its effect is unknown",
    "runs_code": "{source} runs code whose effect cannot be read from its text",
    "option_as_value": "{source} starts with a dash, so git may take it for an option",
    "updates_every_row": "{source} overwrites every row of {resource}",
    "overwrites_collection": "the pipeline writes over a collection",
    "unplaced": "{source} is relative to a folder that Remit was not told: give an absolute path",
    "unknown_function": "the SQL calls a function that the catalog does not know",
    "changes_access": "{source} changes who may do what in the database",
    "changes_server": "{source} changes or interrupts the database server",
    "changes_state": "{source} changes the database's state",
    "wrong_type": "{source} has a type that the tool's catalog row does not expect",
    "misspelt_argument": "an argument is spelled almost like {source}: use exactly that name",
    "two_folders": "{source} is a second working folder: give only one",
    "too_many_arguments": f"the call has more than {MAX_VALUES} arguments",
    "too_many_resources": f"the call names more than {MAX_RESOURCES} resources: split it up",
    "bad_name": "{source} must be one plain name, without slashes or spaces",
    "climbs_out": "{source} holds `..` or a control character",
    "bad_table": "{source} is not a table's name",
    "bad_dialect": "the upstream's SQL dialect is not one that the catalog knows",
    **{code: f"a value given to {{source}} {cause}" for code, cause in CAUSES.items()},
}
SENTENCES["relative_path"] += ": give an absolute path"

_ROOTS = {ANY_FILE: "any file", ANY_URL: "any address", ANY_TABLE: "any table"}


def describe(evidence: Evidence) -> str:
    """One finding as plain text. A code from another version of the catalog is shown as it is."""
    if evidence.code == "row" and evidence.source in ActionTier.__members__:
        return f"the tool's catalog row says that it {TIER_WORDS[ActionTier[evidence.source]]}"
    sentence = SENTENCES.get(evidence.code) or f"{{source}}: {evidence.code.replace('_', ' ')}"
    unnamed = "an outside host" if evidence.code == "sends" else "data"
    return sentence.format_map(
        {
            "source": f"`{evidence.source}`" if evidence.source else "the call",
            "resource": _ROOTS.get(evidence.resource) or name_of(evidence.resource) or unnamed,
        }
    )


def name_of(identity: str) -> str:
    """An identity as people say it: a file by its path."""
    return path_of(identity) if identity.startswith(ANY_FILE) else identity


def describe_resource(resource: Resource) -> str:
    if resource.reach == "unknown":
        return _ROOTS.get(resource.id) or f"anything in {resource.id.rstrip(':/')}"
    name = name_of(resource.id)
    if resource.reach == "exact":
        return name
    return f"{name.rstrip('/')}/{resource.glob}" if resource.glob else f"{name} and all below it"
