"""An index behaves as a dict of sets, and takes less memory."""

import tracemalloc

from hypothesis import given
from hypothesis import strategies as st

from superpod.topology.index import Index

NAMES = st.lists(st.integers(0, 24).map(str), max_size=40)


@given(st.lists(st.tuples(st.booleans(), st.sampled_from("ab"), NAMES), max_size=6))
def test_it_equals_a_dict_of_sets(steps):
    index, sets = Index(), {"a": set(), "b": set()}
    for adding, key, names in steps:
        for name in names:
            (index.add if adding else index.discard)(key, name)
            (sets[key].add if adding else sets[key].discard)(name)
        assert index[key] == sorted(sets[key])
        assert set(index) == {key for key, names in sets.items() if names}


def test_a_key_with_many_names_goes_with_its_last_one():
    index = Index()
    for change in (index.add, index.discard):
        for number in range(100):
            change("key", str(number))
    assert "key" not in index


def test_a_key_with_one_name_takes_under_120_bytes():
    index, keys = Index(), list(map(str, range(5000)))
    tracemalloc.start()
    try:
        for key in keys:
            index.add(key, key)
        assert tracemalloc.get_traced_memory()[0] / len(keys) < 120
    finally:
        tracemalloc.stop()
