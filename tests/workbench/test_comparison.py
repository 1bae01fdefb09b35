"""Shortcuts and lost facts never change what two sets of random policies are said to do."""

from collections import Counter
from random import Random

from msgspec.structs import replace

from remit.catalog.analysis import Resource
from remit.catalog.tiers import ActionTier
from remit.pdp.config.model import Config, Policy
from remit.pdp.policy.defaults import DEFAULT_POLICIES
from remit.pdp.policy.policy_set import PolicySet
from remit.pdp.policy.request import SessionFacts
from remit.pdp.workbench.candidates import Asked, Comparison, Difference, for_policies
from tests.enforce.world import INSTALLATION
from tests.policy.calls import PERMIT_ALL
from tests.policy.random_rules import random_call, random_rule

LOST = frozenset([("context", "arguments"), ("context", "session"), ("context", "carries_data")])


def comparison(live, candidates):
    config = Config(policies=live, candidates=candidates)
    return Comparison(for_policies(config), INSTALLATION)


def test_the_default_guards_need_the_past_only_for_calls_that_send_or_last():
    policies = PolicySet(DEFAULT_POLICIES, "/home/dev")
    call = ("ada", (), "files", "files__read", ActionTier.READ_ONLY)
    assert not policies.may_read_history(*call, frozenset({"reads"}), True)
    assert policies.may_read_history(*call, frozenset({"reads"}), False)
    assert policies.may_read_history(*call, frozenset({"sends"}), True)


def test_shadow_runs_and_replays_agree_with_asking_both_sets_in_full():
    rng, seen = Random(5), Counter()
    for _ in range(40):
        live = {name: Policy(name, cedar=random_rule(rng)) for name in "abc"}
        live["d"] = Policy("d", cedar=PERMIT_ALL)
        name = rng.choice("adx")
        both = comparison(live, {name: Policy(name, cedar=random_rule(rng))})
        alone = comparison({}, live)
        for _ in range(20):
            call, on = random_call(rng)
            asked = Asked(call, (Resource(on.id, on.access, rng.choice(["exact", "subtree"])),))
            # Only an allowed call takes the shortcut.
            truth = both.difference(asked, "deny")
            if (found := alone.difference(asked, "deny")) and found.candidate == "allow":
                assert both.difference(asked, "allow") == truth
                seen["allowed", bool(truth)] += 1
            bare = replace(call, arguments={}, session=SessionFacts(), carries_data=False)
            replayed = both.difference_without(LOST, replace(asked, request=bare), {})
            seen[type(replayed)] += 1
            if not isinstance(replayed, frozenset):
                assert (replayed and replayed[:2]) == (truth and truth[:2])
    kinds = {("allowed", True), ("allowed", False), Difference, frozenset, type(None)}
    assert {kind for kind, count in seen.items() if count > 10} == kinds
