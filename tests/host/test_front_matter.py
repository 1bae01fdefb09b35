"""A pattern that starts over at each character would hold the whole gateway for hours."""

import pytest

from remit.host import agent_files


@pytest.mark.parametrize(("filler", "acts"), [("\f", False), (",&", True), (", &a", True)])
def test_front_matter_of_filler_is_read_in_one_pass(filler, acts):
    text = f"---\na: b{filler * (agent_files.MAX_BYTES // len(filler) - 100)}c\n"
    assert agent_files._acts(f"{text}---\n") == acts
    assert agent_files._acts(f"{text}hooks: d\n---\n")
