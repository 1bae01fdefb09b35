"""Rules that allow only some of services' identities, as the official client meets them."""

from remit.catalog.profiles import profile_rows
from remit.pdp.config.model import Policy
from remit.pdp.policy.json_rules import dump_rules
from remit.pdp.policy.simple_rules import simple_rules
from tests.relay.rig import MODERN

CALLS = {
    ("atlassian", "jira_search", "jira:ENG"): (
        {"jql": "project = ENG AND status = Open"},
        [{"jql": "project = HR"}, {"jql": "project = ENG OR status = Open"}],
    ),
    ("kubernetes", "kubectl_get", "k8s:test/dev"): (
        {"resourceType": "pods", "context": "test", "namespace": "dev"},
        [
            {"resourceType": "pods", "context": "test", "namespace": "prod"},
            {"resourceType": "pods", "context": "test", "namespace": "dev", "allNamespaces": True},
        ],
    ),
}


async def test_only_calls_within_the_chosen_names_arrive(rig):
    for (profile, tool, prefix), (inside, outside) in CALLS.items():
        name = await rig.add("json", tools={"echo": profile_rows(profile)[tool]}, cwd="/srv")
        rules = simple_rules("only", name, [prefix], [], changes_only=False)
        await rig.put(Policy(f"only-{profile}", json=dump_rules(*rules)))
        async with rig.client(MODERN) as client:
            results = [await client.call_tool(f"{name}__echo", each) for each in (inside, *outside)]
        assert [result.is_error for result in results] == [False, True, True], results
        assert all(prefix in result.content[0].text for result in results[1:])
        assert len(rig.received(name)) == 1
