"""The steps from a new installation to its first allowed call."""

from msgspec import Struct

from remit.admin.actions import servers
from remit.admin.site import Visit
from remit.audit.search import Page, search
from remit.pdp.audit.search import Filter
from remit.store.delegations import list_sessions


class Step(Struct):
    title: str
    advice: str
    done: bool
    button: str
    url: str
    # With these, the button posts them. Without, it is a link.
    fields: dict[str, str] | None = None


async def first_steps(visit: Visit) -> list[Step]:
    """Empty once any call has been allowed."""
    if (await search(visit.db, Filter(outcome="allow"), Page(limit=1))).records:
        return []
    registered, rulebook = await servers.all_servers(visit), await visit.rulebook()
    person = visit.visitor.person
    usable = [
        (name, f"{name}__{tool}", server.row(tool))
        for name, server in registered.items()
        for tool in server.named("accepted")
    ]
    permitted = any(rulebook.could_permit(person, *tool) for tool in usable)
    agent = next((agent.name for agent in visit.config.agents.values() if agent.enabled), None)
    # A session that was started before any policy permitted anything holds no tools.
    live = await list_sessions(visit.db, person=person.id, live=True, limit=10)
    return [
        Step(
            "Add a server",
            "Give its command or URL, or paste the servers from your client's configuration.",
            bool(registered),
            "Add a server",
            "/servers/-/new",
        ),
        Step(
            "Accept its tools",
            "Remit works out what each tool does. Agents see none until you have accepted it.",
            bool(usable),
            "Review the tools",
            f"/servers/{next(iter(registered))}" if len(registered) == 1 else "/servers",
        ),
        Step(
            "Give yourself access",
            "This adds a policy that lets you use every server. Risky calls still wait for you.",
            permitted,
            "Give me access",
            "/policies/-/grant",
            {"who": f"person:{person.id}", "from_checklist": "yes"},
        ),
        Step(
            "Connect your client",
            "Get a configuration to paste into Claude Code, Codex, Cursor, VS Code or Gemini CLI.",
            any(session.grant.tools for session in live),
            "Connect",
            f"/agents/{agent}/connect" if agent else "/agents",
        ),
        Step(
            "Make a first call",
            "Ask your agent for something that uses one of the tools. If it is denied, see why.",
            False,
            "Watch the activity",
            "/activity",
        ),
    ]
