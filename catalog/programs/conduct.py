"""Sort what one run of a program raised, by what its description says that it does."""

import re
from collections.abc import Sequence

from remit.catalog.analysis import Resource
from remit.catalog.consequences import UNREAD, Raised, Sorter, plain_kind
from remit.catalog.programs import places, processes, requests
from remit.catalog.programs.arguments import Word, joined
from remit.catalog.programs.environments import installs_outside
from remit.catalog.programs.names import (
    admits_to_acting,
    changes_something,
    reading_verb,
    stays_local,
)
from remit.catalog.programs.options import Reading
from remit.catalog.programs.registry import obeys_project
from remit.catalog.programs.site import Site
from remit.catalog.routine import Routine
from remit.catalog.secrets import is_secret_variable
from remit.catalog.tiers import ActionTier

# What a default policy holds, whatever the tier.
_MARKS = {
    "as_root": Resource("machine:root"),
    "installs_globally": Resource("machine:packages"),
    "starts_agent": Resource("machine:agents"),
    "shows_secrets": Resource("env:", "read", "unknown"),
}
_FROM_DESCRIPTION = ("described", "matched", "stated")
_RUNS_WHAT_CAME = ("piped_code", "computed_command", "fresh_script")
_TRIALS = frozenset({"--help", "--dry-run"})
_BY_ITS_WORDS = (*_FROM_DESCRIPTION, "task", "unknown_usage", "destroying_word")


def settle_plainly(start: int, site: Site) -> None:
    consequences = site.shell.findings.consequences
    if len(consequences.raised) > start:
        consequences.settle(start, _with_care(plain_kind, site), elsewhere=site.elsewhere)


def settle_unknown(start: int, words: Sequence[Word], site: Site, *, is_script: bool) -> None:
    """For a script, or a program that nobody has described."""
    _excuse_trial(start, words, site)
    if changes_something(_texts(words)):
        places.write_folder("", site)
    _settle(start, _as_code(() if is_script else words), site)


def settle(start: int, reading: Reading, words: Sequence[Word], site: Site) -> None:
    findings, does = site.shell.findings, reading.does
    consequences = findings.consequences
    _excuse_trial(start, words, site)
    raised = consequences.raised[start:]
    if not reading.only_asks_for_help:
        places.note(reading, words, raised, site)
    if (reveals := reading.entry.reveals) and re.search(reveals, joined(words).text[:2000]):
        does = "shows_secrets"
    if not raised and obeys_project(reading.entry):
        site.confine()
    if reading.only_asks_for_help or not (does or raised):
        settle_plainly(start, site)
        return
    if does == "by_verb":
        does = reading_verb([*reading.entry.name.split(), *_texts(reading.operands)])
    elif does == "installs" and not site.elsewhere and installs_outside(reading, site):
        does = "installs_globally"
    elif does == "lists_variables":
        does = _show_variables(reading, site)
    if "stays_local" in reading.traits:
        does = "runs_code"
    elif _asks_about_subcommand(reading, words) and not site.elsewhere:
        # Confined, in case it means more.
        _settle(start, lambda r: "confined" if r.code in _BY_ITS_WORDS else plain_kind(r), site)
        return
    if does in _MARKS and not (site.elsewhere and does != "shows_secrets"):
        findings.mention(_MARKS[does])
    if processes.signals_only_jobs(reading.entry.name, words, site):
        # They lie in other sandboxes, so it cannot be confined.
        consequences.host_needs += 1
        consequences.settle(
            start, lambda r: "localhost" if r.code in ("described", "stated") else plain_kind(r)
        )
        return
    if does == "signals":
        own = reading.operands and all(
            processes.is_left_to_sandbox(word, site) for word in reading.operands
        )
        # It must stay in the shell whose jobs they may be, so the whole line is confined.
        does = "" if own else "uses_host"
        if own and not site.elsewhere:
            consequences.settle(start, lambda _: "confined")
    _settle(start, _sorter(does, reading, words, raised, site), site)


def _asks_about_subcommand(reading: Reading, words: Sequence[Word]) -> bool:
    """`fly secrets set --help`, where nobody has described `set`."""
    has_subcommands = (
        reading.entry.subcommands or reading.entry.tier is None or reading.does == "by_verb"
    )
    is_bare = not (reading.pattern or reading.flags) and reading.unknown == [words[-1]]
    return bool(has_subcommands) and is_bare and words[-1].text == "--help"


def _excuse_trial(start: int, words: Sequence[Word], site: Site) -> None:
    """`./deploy.sh --dry-run` is a script like any other, and is confined in case it means more."""
    raised = site.shell.findings.consequences.raised
    for at in range(start, len(raised)):
        if raised[at].code == "acting_word" and not _TRIALS.isdisjoint(_texts(words)):
            raised[at] = raised[at]._replace(code="runs_script")


def _stays_local(reading: Reading, texts: list[str], site: Site) -> bool:
    """It runs confined, so words that mislead cost a failure and nothing more."""
    in_tests = any(
        name.endswith("_ENV") and value.text in ("test", "testing")
        for name, value in site.environment.items()
    )
    return "stays_local" in reading.traits or stays_local(texts, in_tests=in_tests)


def _sorter(
    does: str, reading: Reading, words: Sequence[Word], raised: list[Raised], site: Site
) -> Sorter:
    consequences = site.shell.findings.consequences
    if does in ("runs_code", "installs"):
        if any(each.tier.rank > 1 for each in raised) and not site.elsewhere:
            consequences.confine()
            consequences.installs |= does == "installs" or "fetches" in reading.traits
            consequences.builds |= not _only_installs(does, reading, raised)
            if (does == "installs" or "fetches" in reading.traits) and not _has_packages(reading):
                names = requests.names_after_verb(reading)
                consequences.outgoing.update(dict.fromkeys(map(requests.package_request, names)))
        return _as_project_code(does, reading, words, raised, site)
    if does == "changes_files":
        return _own(reading, "workspace", plain_kind)
    if does in ("", "runs_hooks"):
        unread = any(each.code in UNREAD for each in raised)
        return _as_code(_undescribed(words, raised)) if unread else _on_files
    if requests.is_local(does, reading, raised, site):
        if requests.could_stray(reading, raised):
            consequences.confine()
        consequences.host_needs += does != "requests"
        own = ("described", "matched", "address", "sends")
        return lambda each: "localhost" if each.code in own else _on_host(each)
    consequences.host_needs += 1
    outgoing = requests.remote_read(does, reading, raised, site)
    if outgoing is None:
        return _on_host
    consequences.outgoing.update(dict.fromkeys(outgoing))
    consequences.downloads |= does == "requests"

    def kind_of(each: Raised) -> Routine | None:
        own = each.code in ("described", "option", "address", "sends", "")
        by_verb = each.code == "unknown_usage" and reading.does == "by_verb"
        is_read = (own or by_verb) and each.tier <= ActionTier.EXTERNAL_COMMS
        return "remote_reads" if is_read else _on_host(each)

    return kind_of


def _has_packages(reading: Reading) -> bool:
    return any(role.startswith("package") for role in reading.pattern)


def _only_installs(does: str, reading: Reading, raised: list[Raised]) -> bool:
    fetches = any(each.tier.rank > 2 and each.code == "described" for each in raised)
    return (does == "installs" and fetches) or reading.entry.name.endswith(("venv", " init"))


def _on_host(raised: Raised) -> Routine | None:
    """A usage that nobody described is no reason to confine what cannot work confined."""
    return None if raised.code == "unknown_usage" else plain_kind(raised)


def _own(reading: Reading, kind: Routine, otherwise: Sorter) -> Sorter:
    """Excuse the tier that the description states together with what the program does."""
    own = ("described", "option") if reading.excused else ("option",)
    return lambda each: kind if each.code in own else otherwise(each)


def _as_project_code(
    does: str, reading: Reading, words: Sequence[Word], raised: list[Raised], site: Site
) -> Sorter:
    consequences = site.shell.findings.consequences
    plainly = _as_code(_undescribed(words, raised))
    tiers = [each.tier for each in raised if each.code in _FROM_DESCRIPTION]
    texts = _texts(words)
    tasks = [[texts[0], each] for each in texts[1:]] if "runs_tasks" in reading.traits else []
    acts = any(tier.rank > 2 for tier in tiers) and any(map(admits_to_acting, (texts, *tasks)))
    is_tame = reading.entry.is_built_in and not acts

    def code(each: Raised) -> Routine | None:
        # Here that tier mostly stands for a console, or for some other way to run any code.
        is_opaque = each.code in _FROM_DESCRIPTION and each.tier is ActionTier.DESTRUCTIVE
        return "confined" if is_opaque and is_tame else plainly(each)

    names_no_package = does == "runs_code" or "runs_tasks" in reading.traits
    if names_no_package and reading.entry.is_built_in and _stays_local(reading, texts, site):
        return lambda each: "confined" if each.code in _BY_ITS_WORDS else plainly(each)
    if "carries_data" in reading.traits:
        return _nothing_own(code)
    if does == "runs_code":
        return _own(reading, "confined", code)
    names = [word for role, word in reading.roles() if role == "package"]
    names += [word for _, role, word in reading.values if role == "package"]
    names += reading.rest[1][:1] if reading.rest else ()
    if not names and any(each.code == "matched" for each in raised):
        names = reading.operands[:1]
    names += reading.operands[:1] if reading.entry.name == "npm init" else ()
    names += [w.after(9) for *_, w in reading.values if w.text.startswith("artifact=")]
    # An address given to the installer is where it would fetch from.
    is_steered = consequences.steered or any(each.code == "address" for each in raised)
    if is_steered or not all(map(requests.is_package, names)):
        return _nothing_own(code)
    consequences.outgoing.update(dict.fromkeys(map(requests.package_request, names)))

    def fetching(each: Raised) -> Routine | None:
        fetches = each.code == "matched" and each.tier is ActionTier.EXTERNAL_COMMS and is_tame
        return "dependencies" if fetches else code(each)

    return _own(reading, "dependencies", fetching)


def _undescribed(words: Sequence[Word], raised: list[Raised]) -> Sequence[Word]:
    is_new = any(each.code in ("unknown_usage", "destroying_word") for each in raised)
    return words if is_new else ()


def _on_files(raised: Raised) -> Routine | None:
    is_edit = raised.code == "described" and raised.tier is ActionTier.INTERNAL_MODIFY
    return "workspace" if is_edit else plain_kind(raised)


def _nothing_own(otherwise: Sorter) -> Sorter:
    own = (*_FROM_DESCRIPTION, "option", "address")
    return lambda each: None if each.code in own else otherwise(each)


def _as_code(words: Sequence[Word]) -> Sorter:
    """The sandbox answers for all that it does, unless its words say that it acts outside."""
    acts = admits_to_acting(_texts(words))

    def kind_of(each: Raised) -> Routine | None:
        if each.code in UNREAD or each.code == "destroying_word":
            return None if acts else "confined"
        # An address among its words is contacted, if at all, through the sandbox's proxy.
        guessed = each.code == "address" or (each.code == "sends" and each.about)
        is_work = each.tier.rank == 2 and not each.about and each.code != "tenant"
        return "confined" if guessed or is_work else plain_kind(each)

    return kind_of


def _with_care(sorter: Sorter, site: Site) -> Sorter:
    consequences = site.shell.findings.consequences
    written_out = site.stdin and site.stdin.text

    def kind_of(each: Raised) -> Routine | None:
        # `curl | sh` is meant to change the machine, and people want to hear of it.
        downloaded = consequences.downloads and each.code in _RUNS_WHAT_CAME and not written_out
        if site.elsewhere and sorter(each) in ("confined", "dependencies"):
            consequences.runs_elsewhere = True
        if site.elsewhere or downloaded:
            consequences.host_needs += 1
            return None
        return sorter(each)

    return kind_of


def _settle(start: int, sorter: Sorter, site: Site) -> None:
    consequences = site.shell.findings.consequences
    careful = _with_care(sorter, site)

    def kind_of(each: Raised) -> Routine | None:
        kind = careful(each)
        if kind is None and each.tier >= ActionTier.EXTERNAL_COMMS:
            # Once it is approved, it should work.
            consequences.host_needs += 1
        return kind

    consequences.settle(start, kind_of, elsewhere=site.elsewhere)


def _texts(words: Sequence[Word]) -> list[str]:
    return [word.text for word in words]


def _show_variables(reading: Reading, site: Site) -> str:
    """`env` and `printenv`. With no name they show every variable."""
    if reading.rest and not all("=" in word.text for word in reading.rest[1]):
        return ""
    for word in reading.operands:
        if not word.literal:
            return "shows_secrets"
        if is_secret_variable(word.text):
            site.shell.findings.mention(Resource(f"env:{word.text[:200]}", "read"))
    return "" if reading.operands else "shows_secrets"
