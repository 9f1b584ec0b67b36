from hypothesis import given
from hypothesis import strategies as st

from superpod.api.node import Node, NodeMeta
from superpod.kube.store import Store


def node(version, uid="first"):
    return Node(NodeMeta("n", uid, str(version)))


def listed(*nodes, version):
    store = Store(lambda old, new: None)
    store.finish_list({n.metadata.name: n for n in nodes}, str(version))
    return store


@given(st.lists(st.none() | st.integers(2, 9)))
def test_no_order_of_events_and_replies_moves_it_back(steps):
    store, streamed, newest = listed(node(1), version=1), 1, 1
    for reply in steps:
        if reply:
            store.assume(node(reply))
        else:
            streamed += 1
            store.event(node(streamed), deleted=False)
        newest = max(newest, streamed, reply or 0)
        assert store.items == {"n": node(newest)}


def test_a_late_reply_does_not_bring_back_a_deleted_object():
    store = listed(version=1)
    store.event(node(2), deleted=False)
    store.event(node(3), deleted=True)
    store.assume(node(2))
    assert store.items == {}


def test_a_late_event_does_not_bring_back_what_we_deleted_nor_remove_its_successor():
    store = listed(version=1)
    store.assume(node(2))
    store.assume_gone(node(2))
    store.event(node(2), deleted=False)
    assert store.items == {}
    store.assume(node(4, "second"))
    store.event(node(3), deleted=True)
    store.assume_gone(node(2))
    assert store.items == {"n": node(4, "second")}


def test_a_list_does_not_undo_a_write_that_overtook_it():
    store = listed(version=1)
    store.begin_list()
    store.assume(node(5))
    store.finish_list({}, "4")
    assert store.items == {"n": node(5)}


def test_a_new_list_wins_even_if_etcd_was_restored():
    store = listed(version=1)
    store.assume(node(50))
    store.begin_list()
    store.finish_list({"n": node(3)}, "4")
    assert store.items == {"n": node(3)}
