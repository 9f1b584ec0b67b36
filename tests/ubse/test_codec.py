import contextlib

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from simulator.hardware.ubse import wire
from superpod.ubse import UbseError, UbseProtocolError, codec, records
from testing.vectors import CASES, TYPES, named, pack, values, well_formed

u32 = st.integers(0, 2**32 - 1)
u64 = st.integers(0, 2**64 - 1)
names = st.text(max_size=7)
user_info = st.binary(min_size=32, max_size=32)
ref_fields = (u32, st.tuples(u32, u32), st.tuples(*[st.tuples(*[u32] * 4)] * 2), names)
refs = st.builds(records.NodeRef, *ref_fields)


def several(strategy):
    return st.lists(strategy, max_size=3)


def nodes(super_pod_id):
    ips = several(st.ip_addresses().map(str)).map(tuple)
    return st.builds(records.NodeInfo, *ref_fields, ips, st.just(super_pod_id))


mem_ids = several(u64).map(tuple)
imports = several(st.builds(records.ShmImport, mem_ids, refs, u32)).map(tuple)
i64 = st.integers(-(2**63), 2**63 - 1)


@st.composite
def replies(draw):
    tail = draw(st.none() | st.integers(0, 65535))
    strategies = {
        "local_node": nodes(tail),
        "node_list": several(nodes(tail)),
        "link_list": several(st.builds(records.Link, *[u32] * 6)),
        "numa_stats": several(
            st.builds(records.NumaStat, *[u32] * 5, u64, u64, *[u32] * 4, u64, u64)
        ),
        "numa_borrows": several(
            st.builds(records.NumaBorrow, names, i64, refs, refs, u64, u32, user_info)
        ),
        "fd_borrows": several(
            st.builds(records.FdBorrow, names, mem_ids, u64, u64, refs, refs, u32)
        ),
        "shm_list": several(st.builds(records.Shm, names, u64, u64, refs, user_info, u32, imports)),
        "urma_devices": several(st.builds(records.UrmaDevice, names, u32, u64)),
    }
    call = draw(st.sampled_from(sorted(strategies)))
    value = draw(strategies[call])
    return call, value, pack(call, value, tail)


def decode(call, body):
    return getattr(codec, f"decode_{call}")(body)


def body_of(case):
    return bytes.fromhex(case["response_hex"])[17:]


@given(replies())
def test_round_trip(reply):
    call, value, body = reply
    assert decode(call, body) == value


@given(replies(), st.binary(max_size=9), st.data())
def test_any_split_gives_the_same_body(reply, trailing, data):
    body = reply[2]
    frame = wire.reply(0, body)
    cuts = sorted(data.draw(st.sets(st.integers(1, len(frame) - 1), max_size=30)))
    pieces = [(frame + trailing)[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)]
    reader = codec.ReplyReader()
    assert [reader.feed(piece) for piece in pieces] == [None] * len(cuts) + [body]


@given(st.sampled_from(sorted(TYPES)), st.binary(max_size=300))
def test_any_bytes_give_records_or_our_error(call, data):
    for frame in (data, wire.reply(0, data)):
        with contextlib.suppress(UbseError):
            reader = codec.ReplyReader()
            value = decode(call, reader.feed(frame) or reader.feed(b""))
            assert msgspec.convert(value, TYPES[call]) == value


@given(st.sampled_from([case for case in CASES if well_formed(case)]), st.data())
def test_a_damaged_reply_gives_records_or_our_error(case, data):
    body = bytearray(body_of(case))
    for at in data.draw(st.lists(st.integers(0, min(len(body), 200) - 1), max_size=4)):
        body[at] = data.draw(st.integers(0, 255))
    with contextlib.suppress(UbseProtocolError):
        value = decode(case["call"], bytes(body))
        assert msgspec.convert(value, TYPES[case["call"]]) == value


@pytest.mark.parametrize("call", sorted(set(TYPES) - {"local_node", "node_list", "link_list"}))
def test_every_cut_is_noticed_and_later_fields_are_ignored(call):
    case = named(call, "typical")
    body = body_of(case)
    for length in range(len(body)):
        with pytest.raises(UbseProtocolError):
            decode(call, body[:length])
    assert decode(call, body + b"a future field") == values(case)


def test_one_stray_byte_is_no_id():
    body = body_of(named("local_node", "no-super-pod-field"))
    assert codec.decode_local_node(body + b"\x07").super_pod_id is None
    assert codec.decode_local_node(body + b"\x07\x00\xff").super_pod_id == 7


def test_a_name_cut_inside_a_character_is_still_text():
    body = wire.urma_devices([records.UrmaDevice("é" * 16, 0, 1)])
    assert codec.decode_urma_devices(body)[0].name == "é" * 15 + "\ufffd"


def test_an_oversized_reply_is_refused_on_its_header():
    header = codec.REPLY_HEADER.pack(1, 0, codec.MAX_BODY + 1, 0)
    with pytest.raises(UbseProtocolError, match="10485761 bytes; the limit is 10485760"):
        codec.ReplyReader().feed(header)


def test_another_protocol_is_named_as_such():
    with pytest.raises(UbseProtocolError, match="not a UBS Engine reply"):
        codec.ReplyReader().feed(b"HTTP/1.1 400 Bad Request\r\n")


def test_importer_counts_that_disagree_are_refused():
    body = bytearray(body_of(named("shm_list", "typical")))
    body[4] += 1
    with pytest.raises(UbseProtocolError, match="importers"):
        codec.decode_shm_list(bytes(body))


@pytest.mark.parametrize("slot_id", [-1, 2**32])
def test_a_slot_beyond_the_field_is_refused(slot_id):
    with pytest.raises(ValueError, match="slot id"):
        codec.encode_request(codec.Call.NUMA_STATS, slot_id)
