"""Which holds of a secret file an answer can outlast."""

import pytest
from msgspec.structs import replace

from remit.catalog.analysis import Evidence, Resource
from remit.catalog.workspace import Workspace
from remit.pdp.approvals.handing import handings
from remit.pdp.checks.confinement import OUTSIDE_MARK
from remit.pdp.verdict import Verdict
from tests.pdp.desk import AGENT, SECTIONS

ENV = Resource("file:///srv/app/.env", "use", secret=True)
HANDED = {"hold-secrets/handed": "escalate", "all/1": "permit"}
HAND = "hand `/srv/app/{}` to the programs that it runs".format
POLICY = {
    "name": "hold-secrets",
    "cedar": '@id("handed") @escalate'
    " forbid (principal, action, resource) when { resource.secret };",
}


def handed(coder, rules=HANDED, **analysis):
    call = coder.analysed("bash", {"command": "make"})
    call = replace(call, analysis=replace(call.analysis, **{"resources": (ENV,)} | analysis))
    return [str(act) for act in handings(call, Verdict("pending", (), 1, rules=rules))]


def test_each_secret_file_that_a_program_is_given_is_named(coder):
    local, plain = Resource("file:///srv/app/.ENV.local"), Resource("file:///srv/app/a", "read")
    key, listed = (
        replace(ENV, id="file:///srv/app/key"),
        replace(ENV, id="file:///k", access="list"),
    )
    found = handed(coder, resources=(ENV, ENV, local, plain, key, listed))
    assert found == [HAND(name) for name in (".env", ".ENV.local", "key")]


@pytest.mark.parametrize(
    "change",
    [
        {"rules": {}},
        {"rules": HANDED | {"other/1": "escalate"}},
        {"programs": ()},
        {"effects": frozenset({"opaque"})},
        {"resources": (ENV, Resource("https://a.example/", "send"))},
        {"evidence": (Evidence("inline_code"),)},
        *({"resources": (ENV, replace(ENV, access=how))} for how in ("read", "send")),
        {"resources": (replace(ENV, glob="*"),)},
    ],
)
def test_whatever_could_show_the_file_is_no_mere_handing_over(coder, change):
    assert handed(coder, **change) == []


def test_both_rules_may_hold_the_one_file(coder):
    assert handed(coder, HANDED | {"hold-credentials/dotenv": "escalate"}) == [HAND(".env")]


def test_a_handing_over_is_usually_allowed_for_the_project_but_not_to_a_sub_agent(desk, coder):
    desk.configure(policies=[*SECTIONS["policies"], POLICY])

    def asked(holder, command):
        where = {"workspace": Workspace("/srv/app"), "outside": "/opt"}
        return desk.find(holder.run(command, **where).approval)

    line = "node --env-file=.env app.js"
    root, child, more = (
        asked(coder, line),
        asked(coder.child(), line),
        asked(coder, f"rm a; {line}"),
    )
    assert [str(act) for act in root.acts] == [HAND(".env")]
    assert [str(act)[:3] for act in more.acts] == ["run", "run", "del", "han"]
    leaving = asked(coder, f"{line} {OUTSIDE_MARK}")
    assert [str(act)[:3] for act in leaving.acts] == ["run", "han"]
    questions = [each.question for each in (root, child, more, asked(coder, "python -c 1"))]
    assert [(each.usual, each.outside, each.project) for each in questions] == [
        ("always", "/opt", "/srv/app"),
        ("once", "", "/srv/app"),
        *[("once", "/opt", "/srv/app")] * 2,
    ]
    desk.configure(
        agents=[{**AGENT, "escalate_at": "never"}], policies=[*SECTIONS["policies"], POLICY]
    )
    assert asked(desk.session(), line).question.scope.asks_from.name == "DESTRUCTIVE"
    assert asked(coder, f"{line}; git push").acts == asked(coder, f"{line}; rm $(cat a)").acts == ()
