"""The fields that say who approves, for an agent's form and a service's."""

from typing import Any

from remit.admin.forms import Form
from remit.pdp.config.model import Approvers


def approver_values(approvers: Approvers | None, under: str = "approvers.") -> dict[str, object]:
    if approvers is None or approvers.is_own:
        return {}
    return {under + name: getattr(approvers, name) for name in Approvers.__struct_fields__}


def typed_approvers(form: Form, under: str = "approvers.") -> dict[str, Any] | None:
    named = {name: form.lines(under + name) for name in ("groups", "people")}
    count = form.numbers("count", under=under)
    if not any(named.values()) and count.get("count", 1) == 1:
        return None
    return {**named, **count, "self": form.checked(f"{under}self")}
