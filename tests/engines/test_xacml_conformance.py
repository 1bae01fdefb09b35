"""The mandatory XACML 3.0 conformance cases of OASIS and AT&T, as corrected by AuthzForce."""

import os
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

import pytest

from remit.pdp.policy.request import PolicyError
from remit.pdp.policy.xacml.datatypes import type_of, value_of
from remit.pdp.policy.xacml.elements import parse
from remit.pdp.policy.xacml.standalone import load_policy, read_request

if not os.environ.get("XACML_CONFORMANCE_DIR"):
    pytest.skip("set XACML_CONFORMANCE_DIR to the folder of cases", allow_module_level=True)
FOLDER = Path(os.environ["XACML_CONFORMANCE_DIR"])
CASES = sorted(path for path in FOLDER.iterdir() if path.is_dir())


def unordered(duties):
    return Counter((kind, name, frozenset(Counter(given).items())) for kind, name, given in duties)


def expected_duties(result):
    for group in result.all("Obligations", "AssociatedAdvice"):
        for duty in group.children:
            given = [(a["AttributeId"], type_of(a), value_of(a, type_of(a))) for a in duty.children]
            yield duty.tag, duty[f"{duty.tag}Id"], given


def test_the_suite_is_whole():
    assert len(CASES) == 455


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case(case):
    [root] = case.rglob("Policy.xml")
    sources = root.read_bytes(), [path.read_bytes() for path in root.parent.glob("*.xml")]
    if not (case / "Request.xml").exists():
        with pytest.raises(PolicyError, match=r"but is given|must give a boolean|always fails"):
            load_policy(*sources)
        return

    request = read_request((case / "Request.xml").read_bytes(), datetime.now(UTC))
    response = load_policy(*sources)(request)

    [result] = parse((case / "Response.xml").read_bytes(), "Response").children
    assert response.decision == result.optional("Decision").text
    assert result.optional("Status").optional("StatusCode")["Value"].endswith(response.status)
    assert unordered(response.duties) == unordered(expected_duties(result))
