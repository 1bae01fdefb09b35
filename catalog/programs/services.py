"""Add what a run of kubectl, helm, gh or git names in a service. The tier is not touched."""

from collections.abc import Sequence

from remit.catalog.programs.arguments import HOLE, Word
from remit.catalog.programs.site import Site
from remit.catalog.services.commands import MORE_WORDS, PROGRAMS, Run
from remit.catalog.services.templates import bounded


def name_services(program: str, arguments: Sequence[Word], site: Site) -> None:
    words = [_text(word) for word in arguments]
    words += [MORE_WORDS] * any(word.loose for word in arguments)
    environment = {name: _text(value) for name, value in site.environment.items()}
    if site.elsewhere:
        environment["KUBECONFIG"] = HOLE
    piped = site.stdin.text if site.stdin else None
    text = piped.text if piped and piped.literal else None
    for folder in site.folders if program in ("git", "gh") else site.folders[:1]:
        site.shell.spend(len(words) + len(text or "") // 32)
        known = None if site.elsewhere or HOLE in (folder or "") else folder
        for resource in bounded(PROGRAMS[program](Run(words, environment, known, text))):
            site.shell.findings.mention(resource)


def _text(word: Word) -> str:
    return word.text + HOLE if word.computed and word.pattern else word.text
