"""Reading credentials makes a session sensitive, though the installation has no labels."""

import json

import msgspec
import pytest

from remit.pdp.observe import observe, origin_of
from remit.pdp.policy.defaults import DEFAULT_POLICIES
from remit.pdp.session.memory import session_facts
from tests.pdp.desk import AGENT, SECTIONS


@pytest.mark.parametrize(
    ("command", "is_sensitive"),
    [
        ("cat .env", True),
        ("cat ~/.aws/credentials", True),
        ("grep -r token ~/.config/gh", True),
        ("cat '/home/dev/Library/Application Support/Firefox/key4.db'", True),
        ("cat /proc/1/environ", True),
        ("aws configure export-credentials", True),
        ("aws ec2 export-image", False),
        ("cat README.md .awsome", False),
        ("ls ~/.aws", False),
        ("echo A=1 > .env", False),
    ],
)
def test_a_send_after_untrusted_content_and_credentials_is_held(desk, command, is_sensitive):
    desk.configure(
        agents=[{**AGENT, "escalate_at": "never"}],
        labels=[],
        policies=[*SECTIONS["policies"], *msgspec.to_builtins(DEFAULT_POLICIES)],
    )
    coder = desk.session()
    page = coder.analysed("fetch", {"url": "https://docs.example/"})
    mark = coder.facts().mark
    seen = observe(origin_of(page, 1, mark), json.dumps("Hello").encode(), 0, mark)
    desk.apply(seen.effects, coder.state)
    if (read := coder.run(command)).outcome == "pending":
        desk.answer(read)
        read = coder.run(command)
    assert read.outcome == "allow"
    sent = coder.call("mail", to="a@x.example", body="Hi")
    assert (sent.verdict.rules.get("guard-sensitive-send/send") == "escalate") == is_sensitive
    assert session_facts(coder.facts(), sent.bill.meters).highest_labels == {}
