"""What is worked out once for a chain never outlives the facts that it came from."""

from msgspec.structs import replace

from tests.pdp.desk import AGENT


def codes(holder, tool="read"):
    return [reason.code for reason in holder.call(tool, path="a").reasons]


def test_a_chain_that_was_live_expires(desk, coder):
    assert codes(coder) == []
    desk.now = coder.chain[0].expires_at
    assert codes(coder) == ["expired"]


def test_a_child_ends_with_the_first_hop_to_expire(desk, coder):
    child = coder.child()
    child.chain = (replace(child.chain[0], expires_at=desk.now.replace(minute=1)), child.chain[1])
    assert codes(child) == []
    desk.wait(minutes=1)
    assert codes(child) == ["expired"]


def test_a_delegation_that_is_read_again_is_judged_again(desk, coder):
    assert codes(coder) == []
    coder.chain = (replace(coder.chain[0], revoked_at=desk.now),)
    assert codes(coder) == ["revoked"]


def test_another_configuration_is_judged_again(desk, coder):
    assert codes(coder) == []
    desk.configure(agents=[AGENT | {"tools": ["app__write"]}])
    assert codes(coder) == ["allowlist"]
    assert codes(coder, "write") == []
    desk.configure(agents=[AGENT | {"escalate_at": "INTERNAL_MODIFY"}])
    assert codes(coder) == []
    assert codes(coder, "write") == ["threshold"]
