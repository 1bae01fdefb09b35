"""The policy editor. Nothing is saved until its diff and its containment have been shown."""

from collections.abc import Sequence
from datetime import UTC, datetime
from hashlib import sha256
from typing import NamedTuple

import msgspec
from starlette.responses import Response

from remit.admin import rule_form
from remit.admin.actions import policies
from remit.admin.forms import Form, Mistake, convert
from remit.admin.pages.items import (
    add_form,
    among,
    delete_item,
    existing,
    form_for,
    save_item,
    warnings_of,
)
from remit.admin.pages.policies import LANGUAGES, MENU
from remit.admin.rendering import redirect, render
from remit.admin.rights import Right
from remit.admin.routing import Pages
from remit.admin.rule_form import NEW_RULE
from remit.admin.site import Visit
from remit.pdp.config.model import Policy
from remit.pdp.config.problems import Problem
from remit.pdp.policy.containment import Containment
from remit.pdp.policy.json_rules import JsonRule, dump_rules, load_rules, rule_lines
from remit.pdp.policy.request import PolicyError
from remit.pdp.policy.starter import redescribed
from remit.saving import save

pages = Pages(MENU)


class Preview(NamedTuple):
    diff: list[tuple[str, str]]
    containment: Containment
    # Goes back with the form, to show that this very change was looked at.
    seal: str
    warnings: Sequence[str]


@pages.get("/policies/{name}/candidate", Right.SEE_ALL)
async def show_candidate(visit: Visit, name: str) -> Response:
    return await _opened(visit, existing(visit.config.candidates, name), "candidates")


@pages.post("/policies/{name}/candidate", Right.CONFIGURE)
async def update_candidate(visit: Visit, form: Form, name: str) -> Response:
    return await _submit(visit, form, existing(visit.config.candidates, name), "candidates")


@pages.post("/policies/{name}/delete", Right.CONFIGURE)
async def delete(visit: Visit, form: Form, name: str) -> Response:
    return await delete_item(visit, "policies", name, "/policies", "It can be restored below.")


@pages.get("/policies/{name}/versions", Right.SEE_ALL)
async def versions(visit: Visit, name: str) -> Response:
    listed = await policies.versions(visit, name)
    return render(visit, "policy_versions.html", name=name, versions=listed)


@pages.post("/policies/{name}/rollback", Right.CONFIGURE)
async def roll_back(visit: Visit, form: Form, name: str) -> Response:
    version = convert(form["version"], int)
    edits = await policies.roll_back(visit, name, version)
    done = f"Policy {name} is back at version {version}." if edits else "Nothing differs."
    return redirect(visit, "/policies", done)


async def _opened(visit: Visit, policy: Policy | None, kind: str = "policies") -> Response:
    if policy is None:
        form = Form({"language": "cedar", "enabled": True})
        if visit.request.query_params.get("view") == "form":
            _as_form(form, [NEW_RULE])
        return _editor(visit, form, None)
    expires = policy.expires and policy.expires.astimezone(UTC).replace(tzinfo=None)
    shown = {"language": policy.language, "source": policy.source}
    form = form_for(
        visit, kind, policy, **shown, expires=expires and expires.isoformat("T", "seconds")
    )
    if policy.json and visit.request.query_params.get("view") != "text":
        with form.keeping_errors():
            _as_form(form, _written_rules(form))
    return _editor(visit, form, policy, kind, unmatched=await policies.unmatched(visit, policy))


def _as_form(form: Form, rules: list[JsonRule]) -> None:
    rule_form.fill(form, rules)
    form.values |= {"view": "form", "language": "json"}


def _written_rules(form: Form) -> list[JsonRule]:
    if not form["source"]:
        return [NEW_RULE]
    if form["language"] != "json":
        raise Mistake("The form can show only JSON rules.", "language")
    try:
        return list(load_rules(form.text("source")))
    except PolicyError as error:
        raise Mistake(
            f"Line {error.line}: {error}" if error.line else str(error), "source"
        ) from None


def _rearrange(form: Form, saved: Policy | None) -> None:
    """Carry out the buttons that only change the form, and bring the text up to date with it."""
    step, _, subject = form["do"].partition(":")
    if form["view"] == "form":
        unfinished = step in ("add", "remove", "more")
        rules = rule_form.typed_rules(form, subject if step == "remove" else "", unfinished)
        _as_form(form, [*rules, NEW_RULE] if step == "add" else rules)
        if unfinished and (names := rule_form.rule_names(form)):
            is_more = step == "more" and subject in names
            last = rule_form.condition_names(form, subject)[-1] if is_more else names[-1]
            form.focus = f"{last}.field" if is_more else f"{last}.effect"
        unchanged = saved and saved.json and list(load_rules(saved.json)) == rules
        text = dump_rules(*rules) if rules else ""
        form.values["source"] = saved.json if saved and unchanged else text
        form.values["view"] = "" if step == "text" else "form"
    elif step == "form":
        _as_form(form, _written_rules(form))


def _typed(form: Form, name: str) -> Policy:
    if form["language"] not in LANGUAGES:
        raise Mistake("Choose a language.", "language")
    if not form["source"]:
        raise Mistake("Write at least one rule.", "" if form["view"] else "source")
    try:
        expires = form["expires"] and datetime.fromisoformat(f"{form['expires']}+00:00")
    except ValueError:
        raise Mistake("Enter a date and a time, or nothing.", "expires") from None
    fields = {
        "name": name,
        "description": form["description"],
        form["language"]: form.text("source"),
        "enabled": form.checked("enabled"),
        "expires": expires or None,
    }
    return convert(fields, Policy)


async def _submit(
    visit: Visit, form: Form, saved: Policy | None, kind: str = "policies"
) -> Response:
    preview, form.kind = None, "policies"
    with form.keeping_errors(dict.fromkeys(LANGUAGES, "source")):
        _rearrange(form, saved)
        if form["do"] in ("", "save", "shadow"):
            policy = _typed(form, saved.name if saved else form["name"])
            policy = redescribed(policy, saved) if saved else policy
            if not saved and policy.name in visit.config.policies | visit.config.candidates:
                raise Mistake("Another policy already has this name.", "name")
            if policy == saved:
                return redirect(visit, "/policies", f"Nothing in {policy.name} has changed.")
            seal = _seal(visit, policy)
            if form["do"] and form["seal"] == seal:
                return await _save(visit, form, policy, kind, new=not saved)
            form.kind = kind
            edits = await save(visit.db, visit.actor, [(kind, policy)], dry_run=True)
            form.kind, answer = "policies", await policies.containment(visit, [policy])
            live = visit.config.policies.get(policy.name)
            preview = Preview(policies.changes(live, policy), answer, seal, warnings_of(edits))
    if form["view"] == "form":
        _move_errors_to_rules(form)
    return _editor(visit, form, saved, kind, preview)


def _seal(visit: Visit, policy: Policy) -> str:
    """The answer is about all the policies, so a change to any of them voids it."""
    others = sorted(item for item in visit.config.versions.items() if item[0][0] == "policies")
    return sha256(msgspec.json.encode((policy, others))).hexdigest()


async def _save(visit: Visit, form: Form, policy: Policy, kind: str, *, new: bool) -> Response:
    if kind == "candidates":
        await save_item(visit, form, kind, policy)
    elif form["do"] == "shadow":
        form.kind = "candidates"
        await save(visit.db, visit.actor, [("candidates", policy)])
    else:
        await save_item(visit, form, kind, policy, new=new)
        return redirect(visit, "/policies", f"Saved policy {policy.name}.")
    return redirect(visit, "/shadow", f"{policy.name} is running in shadow. It enforces nothing.")


def _move_errors_to_rules(form: Form) -> None:
    rules = {line: number for number, line in rule_lines(form.text("source")).items()}
    form.errors = [
        (f"r{rules[line]}.effect" if line in rules else "", None, message)
        if field == "source"
        else (field, line, message)
        for field, line, message in form.errors
    ]


def _editor(
    visit: Visit,
    form: Form,
    saved: Policy | None,
    kind: str = "policies",
    preview: Preview | None = None,
    unmatched: Sequence[Problem] = (),
) -> Response:
    values: dict[str, object] = {"form": form, "saved": saved, "kind": kind, "preview": preview}
    values["unmatched"] = unmatched
    return render(visit, "policy.html", **values, languages=LANGUAGES, rule_form=rule_form)


add_form(pages, "/policies/{name}", among("policies"), _opened, _submit)
