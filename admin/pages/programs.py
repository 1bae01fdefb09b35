"""The tenant's own descriptions of programs that shell commands run."""

from collections.abc import Hashable
from typing import Any

import msgspec
import yaml
from starlette.responses import Response

from remit.admin.forms import Form, Mistake, convert
from remit.admin.pages.items import add_editor, form_for
from remit.admin.rendering import render
from remit.admin.rights import Right
from remit.admin.routing import MenuEntry, Pages
from remit.admin.site import Visit
from remit.catalog.programs.spec import Program

pages = Pages(
    MenuEntry("Set up", "Programs", "/programs", "program", Right.SEE_ALL, under="/settings")
)
MAX_DETAILS_LENGTH = 100_000


@pages.get("/programs", Right.SEE_ALL)
async def overview(visit: Visit) -> Response:
    return render(visit, "programs.html")


def _filled(visit: Visit, program: Program) -> Form:
    details = {k: v for k, v in msgspec.to_builtins(program).items() if k not in ("name", "tier")}
    text = yaml.safe_dump(details, sort_keys=False, allow_unicode=True) if details else ""
    return form_for(visit, "programs", program, details=text)


class _PlainLoader(yaml.BaseLoader):
    """Every scalar stays text, so that a subcommand called `on` or `no` is not a boolean."""

    def fetch_alias(self) -> None:
        raise Mistake("Write this out without aliases, and quote a leading *.", "details")

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        mapping = super().construct_mapping(node, deep)
        if len(mapping) < len(node.value):
            line = node.start_mark.line + 1
            raise Mistake(
                f"A name appears twice in the block that starts on line {line}.", "details"
            )
        return mapping


def _details(text: str) -> dict[str, object]:
    if len(text) > MAX_DETAILS_LENGTH:
        raise Mistake(f"Use at most {MAX_DETAILS_LENGTH:,} characters.", "details")
    try:
        details = yaml.load(text, _PlainLoader) or {}
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise Mistake(f"This is not YAML. Line {line}: {error.problem}.", "details") from None
    except (yaml.YAMLError, RecursionError):
        raise Mistake("This has control characters, or is nested too deeply.", "details") from None
    if not isinstance(details, dict):
        raise Mistake("Write one `field: value` on each line.", "details")
    return details


def _typed(_: Visit, form: Form, name: str) -> Program:
    head = {"name": name, **form.filled("tier")}
    chosen = convert(head, Program)
    details = _details(form.text("details"))
    program = convert(head | details, Program, field="details")
    for field in head.keys() & details.keys():
        if getattr(program, field) != getattr(chosen, field):
            message = f"This says `{field}: {details[field]}`, but the field above says"
            raise Mistake(f"{message} {head[field]}. Keep one of them.", "details")
    return program


add_editor(pages, "programs", _filled, _typed)
