"""Which of a git command's hooks would run the project's code, and what must be confined for it."""

import re
from collections.abc import Sequence

from remit.catalog.analysis import DiskQuery, Question
from remit.catalog.identities import file_identity
from remit.catalog.programs.arguments import Word
from remit.catalog.programs.options import Reading
from remit.catalog.programs.site import Site
from remit.catalog.tiers import ActionTier

_QUESTIONS: dict[Question, re.Pattern[str]] = {
    "checkout_hooks": re.compile(
        r"git (?:checkout|switch|worktree add|restore|bisect|stash branch)"
    ),
    "pull_hooks": re.compile(
        r"git pull|(?:gh|glab) (?:[pm]r (?:checkout|co|merge|close)|repo sync)"
    ),
    "push_hooks": re.compile(r"git push|(?:gh|glab) (?:[pm]r|repo) create"),
}
# It goes on with steps that were written down earlier.
_RESUMES = re.compile(r"--con|--sk|.*\0|am$", re.S)


def note(reading: Reading, words: Sequence[Word], site: Site) -> None:
    name, findings = reading.entry.name, site.shell.findings
    found, texts = findings.consequences, [word.text for word in words]
    kind = _kind(name, site)
    on_host = reading.does == "reads_remote" or kind in ("pull_hooks", "push_hooks")
    can_stub = bool(kind) and all(_answers("stubs_suffice", site))
    if reading.does == "runs_hooks":
        # Code earlier in the line may bring about what the disk does not show yet.
        follows_code = found.has_unread or found.frees_hooks
        has_hooks = not all(_answers("no_hooks", site)) or follows_code
        if name != "git commit":
            resumes = follows_code and any(map(_RESUMES.match, texts))
            if not all(_answers("merges_plainly", site)) or resumes:
                has_hooks, can_stub = True, False
    else:
        has_hooks = bool(kind and any(_answers(kind, site)))
    if has_hooks:
        found.hooked.append((texts if can_stub else [], on_host))
        found.writes_git |= findings.tier > ActionTier.READ_ONLY
        found.frees_hooks |= on_host
        if not on_host:
            found.confine()


def _kind(name: str, site: Site) -> Question | None:
    if kind := next((kind for kind, names in _QUESTIONS.items() if names.fullmatch(name)), None):
        return kind
    # Git LFS must find the real hooks, to put its own among them.
    if not name.startswith("git ") or name.startswith("git lfs"):
        return None
    return "write_hooks" if site.shell.findings.tier > ActionTier.READ_ONLY else "read_hooks"


def _answers(kind: Question, site: Site) -> list[bool]:
    """For each folder that it could run in, whether the disk has said yes."""
    asked = [DiskQuery(kind, file_identity(f)) if f and f[0] == "/" else None for f in site.folders]
    site.shell.findings.questions.update(dict.fromkeys(filter(None, asked)))
    return [question in site.shell.setting.confirmed for question in asked]
