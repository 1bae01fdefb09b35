"""A pattern that starts over at each character would hold the whole gateway for hours."""

import pytest

from remit.host import front_matter


@pytest.mark.parametrize(("filler", "acts"), [("\f", False), (",&", True), (", &a", True)])
def test_front_matter_of_filler_is_read_in_one_pass(filler, acts):
    text = f"---\na: b{filler * (front_matter.MAX_BYTES // len(filler) - 100)}c\n"
    assert front_matter.acts(f"{text}---\n") == acts
    assert front_matter.acts(f"{text}hooks: d\n---\n")
