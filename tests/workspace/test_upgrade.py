"""What an installation of an earlier release gains, and what it keeps."""

from hashlib import sha256
from unittest.mock import AsyncMock, patch

from msgspec.structs import replace

from remit.gateway.enforce import Attempt, enforce, report_output
from remit.pdp.config.model import Policy
from remit.pdp.policy import defaults
from remit.saving import ensure_defaults, save
from remit.store.config import load_config
from tests.enforce.world import codes

CURRENT = {policy.name: policy for policy in defaults.DEFAULT_POLICIES}
EARLIER = "@escalate forbid (principal, action, resource) when { context.tier > 3 };"


async def test_new_defaults_are_added_and_only_untouched_ones_are_updated(db, monkeypatch):
    untouched, edited, removed, off, restored = names = list(CURRENT)[:5]
    digest = sha256(EARLIER.encode()).hexdigest()[:16]
    monkeypatch.setattr(defaults, "_RELEASED", {(name, digest) for name in names})
    earlier = {name: Policy(name, cedar=EARLIER) for name in names}
    own = {
        edited: Policy(edited, cedar=EARLIER.replace("3", "2")),
        off: replace(earlier[off], enabled=False),
        restored: earlier[restored],
    }
    with patch("remit.saving.check_policies", AsyncMock(return_value=[])):
        await save(db, "remit", [("policies", policy) for policy in earlier.values()])
        await save(db, "remit", [("policies", CURRENT[restored])], [("policies", removed)])
        # A file given to `remit up` is saved in Remit's own name too.
        await save(db, "remit", [("policies", policy) for policy in own.values()])
        for _ in range(2):
            await ensure_defaults(db)
    expected = {name: policy for name, policy in CURRENT.items() if name != removed} | own
    config = await load_config(db)
    assert config.policies == expected
    assert config.versions["policies", untouched] == 2


async def test_what_a_connection_had_read_is_not_forgotten_by_its_first_conversations(desk):
    page = Attempt("claude-code", "WebFetch", {"url": "https://example.com/"})
    await report_output(desk.gateway, await enforce(desk.gateway, desk.connection, page), b'"x"')
    project = desk.project()
    assert "tainted" in codes(await desk.talk(project).call("Bash", command="touch ~/a"))
    # The tenant's role cannot change when a conversation began, so its first is made older.
    await desk.db.pool.execute(
        "INSERT INTO conversations (holder, id, session, project, folders, created_at)"
        " VALUES ($1, 'old', $1, '', '{}', now() - interval '2 days')",
        desk.connection.session,
    )
    assert "tainted" not in codes(await desk.talk(project, "two").call("Bash", command="touch ~/a"))
