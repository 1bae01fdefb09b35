import pytest

from remit.catalog.words import SENTENCES
from tests.shell import judge, labelled_commands

CASES = list(labelled_commands())


@pytest.mark.parametrize(("command", "least", "most", "named"), CASES, ids=[c[0] for c in CASES])
def test_a_labelled_command_gets_its_tier_and_resources(command, least, most, named):
    analysis = judge(command)
    assert least <= analysis.tier.rank <= most, analysis.evidence
    assert named <= {resource.id for resource in analysis.resources}
    assert not analysis.faults
    assert {evidence.code for evidence in analysis.evidence} <= SENTENCES.keys()
