import pytest
from hypothesis import given
from hypothesis import strategies as st

from superpod.api.names import LABEL_VALUE_PATTERN, Pair, is_object_name, node_hash
from superpod.api.quantity import format_bytes

ids = st.from_regex(LABEL_VALUE_PATTERN).filter(bool)


def test_names_are_fixed_for_good():
    assert Pair.of_id("0") == ("superpod-0", "hn-t1-0")
    assert Pair.of_id("rack-a.1") == ("superpod-rack-a.1", "hn-t1-rack-a.1")
    assert Pair.of_id("Rack_A") == (
        "superpod--rack-a-57382824c50027d0",
        "hn-t1--rack-a-57382824c50027d0",
    )
    assert node_hash(["node2", "node10", "node1"]) == "e957ed13"


@given(ids)
def test_every_label_value_gives_legal_names_that_lead_back(value):
    pair = Pair.of_id(value)
    assert all(map(is_object_name, pair))
    assert Pair.of_superpod(pair.superpod) == Pair.of_hypernode(pair.hypernode) == pair
    assert pair.plain_id in (value, None)


@given(ids)
def test_no_other_id_takes_the_same_name(value):
    suffix = Pair.of_id(value).superpod.removeprefix("superpod-")
    rivals = {value, value.lower(), value.swapcase(), value.replace("_", "-"), suffix.lstrip("-")}
    assert len({Pair.of_id(rival) for rival in rivals}) == len(rivals)


def test_a_superpod_named_like_a_hypernode_is_not_paired_with_it():
    assert Pair.of_superpod("hn-t1-0") == ("hn-t1-0", "")


@pytest.mark.parametrize(
    ("count", "text"),
    [
        (0, "0"),
        (1025, "1025"),
        (256 * 1024**3, "256Gi"),
        (1536 * 1024**2, "1536Mi"),
        (1024**4, "1Ti"),
        (2**66, "9223372036854775807"),
    ],
)
def test_quantities_are_exact(count, text):
    assert format_bytes(count) == text
