"""Which of a git command's hooks would run the project's code, and what must be confined for it."""

import re
from collections.abc import Sequence

from remit.catalog.analysis import DiskQuery, Question
from remit.catalog.identities import file_identity
from remit.catalog.programs.arguments import Word
from remit.catalog.programs.options import Reading
from remit.catalog.programs.site import Site
from remit.catalog.tiers import ActionTier

_CHECKS_OUT = ("git checkout", "git switch", "git worktree add", "git restore", "git bisect")
_PULLS = re.compile(r"git pull|(?:gh|glab) (?:[pm]r (?:checkout|co|merge|close)|repo sync)")
_PUSHES = re.compile(r"git push|(?:gh|glab) (?:[pm]r|repo) create")
# Each can go on with steps that were written down earlier.
_RESUMES = ("git rebase", "git cherry-pick", "git revert", "git am")


def note(reading: Reading, words: Sequence[Word], site: Site) -> None:
    name, found = reading.entry.name, site.shell.findings.consequences
    on_host = reading.does == "reads_remote" or _PULLS.fullmatch(name) or _PUSHES.fullmatch(name)
    if reading.does == "runs_hooks":
        is_plain, is_hookless = all(_answers("only_hooks", site)), all(_answers("no_hooks", site))
        # Code earlier in the line may bring about what the disk does not show yet.
        follows_code = found.has_unread or found.frees_hooks
        if not is_plain or (follows_code and name in _RESUMES):
            found.confine()
            return
        has_hooks = follows_code or not is_hookless
    else:
        kind = _kind(name, site)
        has_hooks = bool(kind and any(_answers(kind, site)))
    if has_hooks:
        found.hooked.append(([word.text for word in words], bool(on_host)))
        found.writes_git |= site.shell.findings.tier > ActionTier.READ_ONLY
        found.frees_hooks |= bool(on_host)
        if not on_host:
            found.confine()


def _kind(name: str, site: Site) -> Question | None:
    if name in _CHECKS_OUT:
        return "checkout_hooks"
    if _PULLS.fullmatch(name):
        return "pull_hooks"
    if _PUSHES.fullmatch(name):
        return "push_hooks"
    if not name.startswith("git "):
        return None
    return "write_hooks" if site.shell.findings.tier > ActionTier.READ_ONLY else "read_hooks"


def _answers(kind: Question, site: Site) -> list[bool]:
    """For each folder that it could run in, whether the disk has said yes."""
    asked = [DiskQuery(kind, file_identity(f)) if f and f[0] == "/" else None for f in site.folders]
    site.shell.findings.questions.update(dict.fromkeys(filter(None, asked)))
    return [question in site.shell.setting.confirmed for question in asked]
