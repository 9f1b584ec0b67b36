"""Label selectors as users type them."""

import pytest

from superpod.api.selector import parse_selector


@pytest.mark.parametrize(
    ("text", "matches"),
    [
        *((text, True) for text in ("a=1", "a == 1", "a!=2", "c!=1", "a", "!c", "x.io/b=")),
        *((text, True) for text in ("a in (2, 1),!c", "a notin(2), x.io/b", "c notin (1)")),
        *((text, False) for text in ("a=2", "a=", "c", "!a", "a=1,c", "a notin (1,2)", "c in (1)")),
    ],
)
def test_what_it_selects(text, matches):
    assert parse_selector(text).matches({"a": "1", "x.io/b": ""}) is matches


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        *((text, "is not KEY=VALUE") for text in ("", "a=1,", "a b", "a in ()", "a in (1", "=1")),
        ("é=1", "not a label's key"),
        ("a=b=c", "not a label's value"),
        ("a," * 2000, "at most 2000 characters"),
    ],
    ids=lambda value: value[:12],
)
def test_a_bad_one_says_why(text, cause):
    with pytest.raises(ValueError, match=cause):
        parse_selector(text)
