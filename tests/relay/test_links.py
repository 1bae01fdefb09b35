import pytest

from remit.gateway.mcp.links import Links


@pytest.mark.parametrize("padding", [0, 2**20])
def test_each_link_in_a_result_is_noted_for_its_session(padding):
    links = Links()
    links.note("s", "up", b'{"text":"%b","a":[{"uri":"x:1"},{"uri": "x:2"}]}' % (b"u" * padding))
    assert links.givers("s", "x:1") == links.givers("s", "x:2") == {"up"}
    assert not links.givers("other", "x:1")
