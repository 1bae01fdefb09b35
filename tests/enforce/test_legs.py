import json
import sys
from datetime import UTC, datetime, timedelta

import pytest

from remit.errors import Refused
from remit.gateway.enforce import Attempt, enforce
from remit.saving import save
from remit.store.delegations import renew, revoke
from tests.enforce.world import codes, label
from tests.support import ROOT


async def test_an_ordinary_read_is_allowed_and_recorded(world, coder):
    decision = await coder.call("read", path="src/a.py")
    assert (decision.outcome, decision.reasons) == ("allow", ())
    [record] = await world.records("decision")
    read = {"id": "file:///srv/app/src/a.py", "access": "read", "in_workspace": True}
    assert record["resources"] == [read]
    assert record["policies"] == {"all": 1}


async def test_every_failed_leg_is_listed(world, coder):
    await world.policy('forbid (principal, action == Action::"app__write", resource);')
    await world.agent(trust="UNVERIFIED")
    decision = await coder.call("write", path="secrets/key")
    assert {(r.leg, r.code) for r in decision.reasons} == {
        ("principal", "forbidden"),
        ("agent", "trust"),
        ("delegation", "above_cap"),
    }


async def test_no_spelling_or_parent_reaches_a_secret(coder):
    dodges = [
        ("read", {"path": "/srv/app/src/../secrets/key"}),
        ("read", {"path": "SECRETS/key"}),
        ("read", {"path": ["src/a.py", "secrets/key"]}),
        ("search", {"path": "/srv"}),
        ("bash", {"command": "cat sec*/key"}),
        ("bash", {"command": "cd secrets && cat key"}),
        ("bash", {"command": "rg password"}),
        ("bash", {"command": "cat $F"}),
    ]
    for tool, arguments in dodges:
        assert "above_cap" in codes(await coder.call(tool, **arguments)), arguments
    for command in ("grep -r x src", "grep -r --exclude-dir=secrets x .", "cat secrets-old/a"):
        assert await coder.outcome("bash", command=command) == "allow", command


async def test_a_denial_by_reach_says_what_to_exclude(coder):
    assert "exclude file:///srv/app/secrets" in (await coder.call("search", path=".")).message


async def test_no_spelling_or_parent_dodges_a_policy(world, coder):
    await world.policy("""
        forbid (principal, action, resource in Resource::"file:///opt/Vault");
        forbid (principal, action, resource in Resource::"file:///opt/caf\u00e9");
        forbid (principal, action, resource) when { resource.id like "*.pem" };
        forbid (principal, action, resource == Resource::"table:salaries");
        forbid (principal, action, resource == Resource::"table:hr.pay");
        forbid (principal, action, resource in Resource::"https://internal.example/admin");
    """)
    dodges = [
        ("read", {"path": "/opt/vault/a"}),
        ("read", {"path": "/opt/cafe\u0301/a"}),
        ("search", {"path": "/OPT"}),
        ("read", {"path": "a.PEM"}),
        ("query", {"sql": "select * from public.salaries"}),
        ("query", {"sql": 'select * from "Salaries"'}),
        ("query", {"sql": "select * from pay"}),
        ("fetch", {"url": "http://INTERNAL.example./admin/users"}),
    ]
    for tool, arguments in dodges:
        assert "forbidden" in codes(await coder.call(tool, **arguments)), arguments
    assert await coder.outcome("query", sql="select * from orders") == "allow"


async def test_another_spelling_never_gains_a_permit(world):
    await world.policy('permit (principal, action, resource in Resource::"/srv/Docs");', "all")
    coder = await world.session()
    assert await coder.outcome("read", path="/srv/Docs/README") == "allow"
    assert codes(await coder.call("read", path="/srv/docs/README")) == {"no_permit"}


async def test_caps_deny_what_is_unlabelled_or_in_another_hierarchy(world, coder):
    await world.configure(labels=[label("/srv/plans", "UNCLASSIFIED", "nato")])
    await save(world.db, "owner", delete=[("labels", "")])
    assert codes(await coder.call("read", path="/srv/plans/a")) == {"no_cap"}
    assert codes(await coder.call("read", path="/tmp/a")) == {"unlabelled"}


@pytest.mark.parametrize(
    ("change", "outcome", "code"),
    [
        ({"enabled": False}, "deny", "agent_disabled"),
        ({"tools": ["app__read"]}, "deny", "allowlist"),
        ({"trust": "UNVERIFIED"}, "deny", "trust"),
        ({"caps": {"commercial": "PUBLIC"}}, "deny", "above_cap"),
        ({"escalate_at": "READ_ONLY"}, "pending", "threshold"),
    ],
)
async def test_tightening_an_agent_binds_all_below_it_at_once(world, coder, change, outcome, code):
    child = await world.child(coder)
    assert await child.outcome("write", path="a") == "allow"
    await world.agent(**change)
    decision = await child.call("write", path="a")
    assert (decision.outcome, codes(decision)) == (outcome, {code})


async def test_loosening_an_agent_leaves_live_sessions_as_they_were(world, coder):
    await world.agent(caps="none", escalate_at="never")
    assert await coder.outcome("read", path="secrets/key") == "deny"
    assert await coder.outcome("fetch", url="https://docs.example/") == "pending"


async def test_a_tier_left_out_of_the_trust_table_needs_the_highest_trust(world, coder):
    await world.agent(trust="CERTIFIED")
    await world.configure(settings=[{"trust_table": {"REASONING": "UNVERIFIED"}}])
    assert await coder.outcome("echo") == "allow"
    assert codes(await coder.call("read", path="a")) == {"trust"}


async def test_the_built_in_protection_is_above_all_policy(world):
    await world.agent(caps="none", escalate_at="never")
    coder = await world.session()
    refused = [
        ("read", {"path": "~/.remit/master.key"}, "own_files"),
        ("read", {"path": "/home/dev/.REMIT/master.key"}, "own_files"),
        ("search", {"path": "/home"}, "unbounded"),
        ("write", {"path": pytest.__file__}, "own_program"),
        ("bash", {"command": f"sed -i s/deny/allow/ '{ROOT}'/pdp/*.py"}, "own_program"),
        ("bash", {"command": f"sed -i s/deny/allow/ '{ROOT}'/pd?/legs.py"}, "own_program"),
        ("bash", {"command": f"cp -r other/. '{sys.prefix}/lib'"}, "own_program"),
        ("write", {"path": sys.executable}, "own_program"),
        ("write", {"path": json.__file__}, "own_program"),
        ("fetch", {"url": "http://localhost:8471/approvals"}, "admin_address"),
        ("fetch", {"url": "http://0x7f.1:8471/"}, "admin_address"),
        ("fetch", {"url": "ws://[::1]:8471/"}, "admin_address"),
        ("write", {"path": ".claude/settings.local.json"}, "hook_settings"),
        ("bash", {"command": "mv .cursor /tmp/x"}, "hook_settings"),
        ("bash", {"command": "rm .c*/*.json"}, "hook_settings"),
        ("bash", {"command": "sed -i s/a/b/ **/config.t*"}, "hook_settings"),
        ("bash", {"command": "remit approvals approve apr_1"}, "own_commands"),
        ("bash", {"command": "env python -m remit session-start --agent x"}, "own_commands"),
    ]
    for tool, arguments, code in refused:
        assert code in codes(await coder.call(tool, **arguments)), arguments
    assert await coder.outcome("read", path=".claude/settings.json") == "allow"
    assert await coder.outcome("read", path=["~/.remit-notes", pytest.__file__]) == "allow"
    assert await coder.outcome("write", path=f"{ROOT}/pdp-notes.md") != "deny"
    assert await coder.outcome("bash", command=f"sed -i s/a/b/ '{ROOT}'/*.md") != "deny"
    assert await coder.outcome("fetch", url="http://localhost:3000/") == "allow"
    assert await coder.outcome("bash", command="sed -i s/a/b/ src/**/config.py") == "allow"
    assert await coder.outcome("bash", command="git restore . && rm -rf build/*") == "allow"


async def test_default_policies_hold_credentials_and_what_runs_later(coder):
    for command in ("cat ~/.ssh/id_rsa", "cat .env", "echo x >> ~/.bashrc", "cp a .git/hooks/b"):
        assert "escalated" in codes(await coder.call("bash", command=command)), command
    for command in ("cat .env.example", "cat ~/.bashrc > copy", "cp -r src dist", "ls ~"):
        assert await coder.outcome("bash", command=command) == "allow", command


async def test_an_unknown_tool_is_denied_and_recorded_as_text(world, coder):
    assert codes(await coder.call("nul\0" + "x" * 5000)) == {"unknown_tool"}
    [record] = await world.records("decision")
    assert record["outcome"] == "deny"
    assert len(record["tool"]) <= 200


async def test_a_root_lacks_what_no_policy_could_permit(world):
    await world.policy(
        """permit (principal, action, resource) when { context.tier <= 2 };
           forbid (principal, action == Action::"app__write", resource);""",
        "all",
    )
    coder = await world.session()
    view = await world.gateway.view(coder.caller)
    assert [view.could_call("app", t) for t in ("read", "write", "fetch")] == [True, False, False]
    await world.policy("permit (principal, action, resource);", "all")
    assert codes(await coder.call("write", path="a")) == {"tool"}
    assert "tier" in codes(await coder.call("bash", command="rm -r build"))


async def test_constraints_bind_every_resource(world):
    coder = await world.session(constraints={"id_prefix": "/srv/app/src/", "kind": "file"})
    assert await coder.outcome("read", path="src/a") == "allow"
    assert codes(await coder.call("read", path=["src/a", "src-old/a"])) == {"constraint"}


async def test_an_expired_session_gets_a_link_and_can_be_renewed(world, coder):
    await world.db.pool.execute(
        "UPDATE delegations SET expires_at = $1", datetime.now(UTC) - timedelta(seconds=1)
    )
    decision = await coder.call("echo")
    assert codes(decision) == {"expired"}
    assert f"http://127.0.0.1:8471/sessions/{coder.id}" in decision.message
    await renew(world.db, "owner", world.gateway.rulebook, coder.id)
    assert await coder.outcome("echo") == "allow"


async def test_revoking_a_hop_denies_all_below_it_and_nothing_else(world, coder):
    child, sibling = await world.child(coder), await world.child(coder)
    grandchild = await world.child(child)
    assert set(await revoke(world.db, "owner", child.id)) == {child.id, grandchild.id}
    outcomes = [await holder.outcome("echo") for holder in (coder, sibling, child, grandchild)]
    assert outcomes == ["allow", "allow", "deny", "deny"]
    with pytest.raises(Refused, match="revoked"):
        await world.child(child)


async def test_a_chain_has_a_depth_limit(world, coder):
    for _ in range(4):
        coder = await world.child(coder)
    with pytest.raises(Refused, match="depth"):
        await world.child(coder)
    await world.configure(settings=[{"max_depth": 4}])
    assert codes(await coder.call("echo")) == {"too_deep"}


async def test_a_disabled_person_stops_their_agents(world):
    coder = await world.session("member")
    await world.configure(people=[{"id": "member", "enabled": False}])
    assert codes(await coder.call("echo")) == {"person_disabled"}


async def test_a_namesake_does_not_inherit_a_deleted_agents_sessions(world, coder):
    await save(world.db, "owner", delete=[("agents", "coder")])
    await world.agent()
    assert codes(await coder.call("echo")) == {"revoked"}


async def test_no_spelling_or_parent_dodges_an_exception_to_a_permit(world):
    await world.policy(
        """permit (principal, action, resource)
           unless { resource in Resource::"/opt/vault" || resource.id like "*.pem" };""",
        "all",
    )
    coder = await world.session()
    assert await coder.outcome("read", path="/opt/other") == "allow"
    for tool, path in (("read", "/opt/VAULT/a"), ("read", "a.PEM"), ("search", "/opt")):
        assert "no_permit" in codes(await coder.call(tool, path=path)), path


async def test_a_rule_about_a_symlink_covers_what_it_leads_to(world, coder, tmp_path):
    (tmp_path / "disk" / "real").mkdir(parents=True)
    (tmp_path / "link").symlink_to(tmp_path / "disk" / "real")
    await world.configure(labels=[label(str(tmp_path / "link"), "HIGHLY-CONFIDENTIAL")])
    assert codes(await coder.call("read", path=f"{tmp_path}/disk/real/key")) == {"above_cap"}
    assert codes(await coder.call("search", path=f"{tmp_path}/disk")) == {"above_cap"}
    assert await coder.outcome("read", path=f"{tmp_path}/disk/other") == "allow"


async def test_no_glob_or_parent_reads_a_process_environment_unasked(coder):
    for command in ("cat /proc/*/environ", "grep -ra TOKEN /proc", "strings /proc/1/env*"):
        assert "escalated" in codes(await coder.call("bash", command=command)), command
    assert await coder.outcome("bash", command="ls /proc; cat /proc/cpuinfo") == "allow"


async def test_a_session_from_before_any_policy_says_how_to_go_on(world):
    await save(world.db, "owner", delete=[("policies", "all")])
    await world.gateway.catch_up()
    view = await world.gateway.view((await world.session()).caller)
    assert "access at http://127.0.0.1:8471/ and then connect again" in view.instructions()


async def test_the_folder_of_hook_settings_can_be_made_and_used_but_not_replaced(world):
    await world.agent(caps="none", escalate_at="never")
    await world.configure(upstreams=[{"name": "fs", "profile": "filesystem", "cwd": "/srv/app"}])
    coder = await world.session()
    for command in ("mkdir .claude", "mkdir -p .claude/commands", "cp a.md .claude/"):
        assert await coder.outcome("bash", command=command) == "allow", command
    making = Attempt("fs", "create_directory", {"path": ".claude"})
    assert (await enforce(world.gateway, coder.caller, making)).outcome == "allow"
    for command in (
        "mkdir .claude/settings.json",
        "mkdir .claude; chmod 0 .claude",
        "cp x/*.json .claude/",
        "cp .claude/*.json",
        "cp -P link .claude",
        "cp -r x/.claude sub",
        "mv x .claude/",
        "ln -s /tmp/.claude",
    ):
        assert "hook_settings" in codes(await coder.call("bash", command=command)), command


@pytest.mark.skipif(sys.prefix != f"{ROOT}/.venv", reason="Remit runs from another environment")
async def test_a_project_that_holds_remits_environment_can_be_worked_on_as_a_whole(world):
    await world.agent(caps="none", escalate_at="never")
    coder = await world.session()
    assert await coder.outcome("bash", command=f"cd '{ROOT}' && git restore .") != "deny"
    assert "own_program" in codes(await coder.call("bash", command=f"rm -r '{ROOT}/.venv'"))
