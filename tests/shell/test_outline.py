import pytest

from remit.catalog.shell.outline import outline


@pytest.mark.parametrize(
    ("line", "moves", "moves_to", "or_fails"),
    [
        ("make", False, "", False),
        ("(cd a && make); echo $(cd b)", False, "", False),
        ("cd a && make &", False, "", False),
        ("mkdir 'a b' && cd 'a b' && make", True, "a b", True),
        ("cd a; make; cd ../b", True, "b", False),
        ("cd a || make", True, "a", False),
        ("make || cd a", True, "", False),
        ("make && cd a; make", True, "", False),
        ('cd "$A" && make', True, "", False),
        ("cd ~ && make", True, "", False),
    ],
)
def test_where_a_line_ends(line, moves, moves_to, or_fails):
    found = outline(line)
    assert (found.moves, found.moves_to, found.or_fails) == (moves, moves_to, or_fails)


def test_every_command_is_listed_with_its_words_quoted():
    assert outline("A='x;' make \"a b\" > out; for n in 1; do rm $(cat f); done").commands == [
        (1, ["A='x;'", "make", "'a b'"]),
        (0, ["rm", '"$_"']),
        (0, ["cat", "f"]),
    ]
    assert outline("make; fi; rm x").commands[-1] == (0, ["eval", '"$_"'])
