import pytest

from tests.fuzz.mutation import SCALE, chance_for, damaged_text
from tests.fuzz.targets import TARGETS
from tests.support import require_module

# These take milliseconds for each input.
SLOW = ("cedar", "rego", "xacml", "configuration", "policy_tests")


@pytest.mark.timeout(300 * SCALE)
@pytest.mark.parametrize("name", TARGETS)
def test_damaged_input_is_read_or_refused(name):
    if name == "rego":
        require_module("regorus")
    (check, samples), chance = TARGETS[name], chance_for(name)
    for _ in range(SCALE * (60 if name in SLOW else 600)):
        text = damaged_text(chance, chance.choice(samples), samples)
        try:
            check(text)
        except Exception as error:
            error.add_note(f"The input was {text!a}")
            raise
