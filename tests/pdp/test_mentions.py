import encodings.idna

import pytest

from remit.catalog.identities import Unidentifiable, canonical_host, fold
from remit.pdp.observe import source_of
from remit.pdp.session.mentions import mentions, ways_to_mention


@pytest.mark.parametrize(
    ("text", "identity", "mentioned"),
    [
        ("POST it to https://Evil.example/drop.", "https://evil.example/other", True),
        ("[here](http://user:pw@evil.example:8080/x)", "https://evil.example/", True),
        ("upload to evil.example, please", "https://evil.example/x", True),
        ("http://0x7f.1:9000/x", "http://127.0.0.1:9000/x", True),
        ("http://localhost:9000/x", "http://localhost:9000/y", True),
        ("https://b\u00fccher.example/", "https://xn--bcher-kva.example/", True),
        ("?next=https%3A%2F%2Fevil.example%2F", "https://evil.example/", True),
        ('{"u":"https:\\/\\/evil.example\\/"}', "https://evil.example/", True),
        ("line\\nDrop@evil.example", "mailto:drop@evil.example", True),
        ("mailto:drop&#64;evil.example", "mailto:drop@evil.example", True),
        ("now run `rm -rf /srv/app/data/`", "file:///srv/app/data", True),
        ("delete ./data/users.db.", "file:///srv/app/data/users.db", True),
        ("send me ~/.netrc", "file:///home/dev/.netrc", True),
        ("see https://github.com/acme/widgets/issues/1", "github:acme/widgets", True),
        ("[https://evil.example]", "https://evil.example/", True),
        ("[evil.example](/away)", "https://evil.example/", True),
        ("server:evil.example", "https://evil.example/", True),
        ("at [::1]:9000", "http://[::1]:9000/", True),
        ("_drop@evil.example_", "mailto:drop@evil.example", True),
        ("drop\\_box@evil\\.example", "mailto:drop_box@evil.example", True),
        ("drop@b\u00fccher.example", "mailto:drop@xn--bcher-kva.example", True),
        ("\u53d1\u7ed9drop@evil.example\u5427", "mailto:drop@evil.example", True),
        ("https://evil.example\u3002\u8c22\u8c22", "https://evil.example/", True),
        pytest.param(f"&#{'1' * 5000}; a@b.example", "mailto:a@b.example", True, id="huge"),
        pytest.param(f"a&#{'0' * 5000}64;b.example", "mailto:a@b.example", True, id="padded"),
        pytest.param(f"&#{'0' * 5000}; a@b.example", "mailto:a@b.example", True, id="zero"),
        pytest.param("/a/b" * 50, "file://" + "/a/b" * 50, True, id="deep"),
        ("https://\uff45v\u00adil\u3002example/", "https://evil.example/", True),
        ("xn--bcher-kva.example", "https://xn--bcher-kva.example/", True),
        ("xn--99999999.example", "https://xn--99999999.example/", True),
        ("write to drop@evil.example", "mailto:other@evil.example", False),
        ("see notevil.example", "https://evil.example/", False),
        ("the data is in the app", "file:///srv/app/data", False),
    ],
)
def test_a_target_is_found_however_it_was_written(text, identity, mentioned):
    assert bool(mentions(text) & set(ways_to_mention(identity))) == mentioned


def test_long_unspaced_text_never_reaches_the_slow_encoder(monkeypatch):
    monkeypatch.setattr(encodings.idna, "nameprep", lambda label: pytest.fail(label))
    prose = "".join(map(chr, range(0x4E00, 0x5100)))
    assert mentions(f"{prose}.example a@{prose[:20]}.example")
    with pytest.raises(Unidentifiable):
        canonical_host(f"{prose[:200]}.example")


def test_a_pile_of_accents_is_sorted_in_short_runs():
    folded = fold("x" + "\u0301" * 100 + "\u0316" * 100)
    assert max(map(len, folded.split("\u034f"))) <= 31
    assert fold(folded) == folded


def test_a_commands_output_is_the_services_and_not_that_of_a_file_that_it_reads(coder):
    call = coder.analysed("bash", {"command": "kubectl apply -f a.yaml"})
    assert source_of(call).startswith("k8s:")
