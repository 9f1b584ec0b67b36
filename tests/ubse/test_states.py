"""The state calls against the bytes that complete daemons sent."""

import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from superpod.ubse import (
    Cable,
    CableEnd,
    ClusterNode,
    NodeState,
    UbseProtocolError,
    UbseStatusError,
    states,
    stream,
)
from testing.vectors import STATE_CALLS, STATE_CASES, Replay, recorded

GOOD = [case for case in STATE_CASES if case["call"] in STATE_CALLS and not case["status"]]


def each(chosen):
    return pytest.mark.parametrize("case", chosen, ids=lambda c: f"{c['call']}-{c['name']}")


def body_of(case):
    return bytes.fromhex(case["response_hex"])[17:]


def decode(call, body):
    return getattr(states, f"decode_{call}")(body)


def as_recorded(value):
    """The record in the daemon's own words."""

    def words(*values):
        return ["-" if value is None else str(value) for value in values]

    def name(node):
        return None if node.slot_id is None else f"{node.host_name or '-'}({node.slot_id})"

    match value:
        case ClusterNode():
            return words(name(value), value.role, value.eid, value.guid)
        case CableEnd():
            return words(name(value), value.socket_id, value.port_id, value.interface)
        case Cable():
            return as_recorded(value.end) + as_recorded(value.peer) + words(value.link_id)
        case NodeState(code=1100):
            return [1100, *words(value.slot_id, value.role, value.eid or "", value.guid)]
        case NodeState():
            return [value.code, *words(name(value), value.role, value.eid, value.guid)]


def cluster_of(*texts):
    count = stream.item(stream.Tag.U64, (len(texts) // 4).to_bytes(8, "little"))
    return stream.pack(count, *map(stream.text_item, texts))


@each(GOOD)
async def test_sends_the_recorded_request_and_decodes_the_recorded_values(case):
    replay = Replay(case)
    value = await replay.call()
    assert replay.sent == [bytes.fromhex(case["request_hex"])]
    if case["call"] == "node_state":
        assert as_recorded(value) == list(case["decoded"].values())
    else:
        assert list(map(as_recorded, value)) == [list(row.values()) for row in case["decoded"]]


@each([case for case in STATE_CASES if case["status"] and not case["call"].startswith("npu")])
async def test_an_error_status_is_a_typed_error(case):
    with pytest.raises(UbseStatusError, match=rf"status {case['status']}: \w+"):
        await Replay(case).call()


async def test_a_dash_is_no_value():
    *_, third, fourth = await Replay(recorded("cluster_info", "peer-dead")).call()
    assert (third.online, fourth.online) == (True, False)
    assert fourth == ClusterNode(4, "", None, "4245:4944:0000:0000:0000:0000:0400:0000", None)
    cables = await Replay(recorded("cable_list", "peer-dead")).call()
    port_down, offline = CableEnd(3, "node3", None, None, None), CableEnd(None, "", *[None] * 3)
    assert cables[-1] == Cable(port_down, offline, None)


@pytest.mark.parametrize(("name", "expected"), [("ai-mode", True), ("not-ai-mode", False)])
async def test_the_probe_has_no_body_and_tells_ai_mode(name, expected):
    replay = Replay(case := recorded("npu_probe", name))
    assert await replay.client().ai_mode() is expected
    assert replay.sent == [bytes.fromhex(case["request_hex"])]


async def test_any_other_reply_to_the_probe_is_an_error():
    with pytest.raises(UbseStatusError, match="status 30"):
        await Replay(recorded("cluster_info", "role-topo")).client().ai_mode()
    with pytest.raises(UbseProtocolError, match="empty NPU query"):
        await Replay(recorded("shm_list", "healthy")).client().ai_mode()


def test_a_host_name_may_have_parentheses():
    [node] = states.decode_cluster_info(cluster_of("rack(2)(a)(12)", "agent", "-", "-"))
    assert (node.host_name, node.slot_id) == ("rack(2)(a)", 12)


@pytest.mark.parametrize("name", ["node1", "node(x)", "node()", "node(²)", "-"])
def test_a_row_without_a_slot_is_refused(name):
    with pytest.raises(UbseProtocolError, match=r"not host\(slot\)"):
        states.decode_cluster_info(cluster_of(name, "agent", "-", "-"))


def test_padding_need_not_be_zero():
    body = body_of(recorded("cluster_info", "healthy"))
    dirty = body.replace(b"(1)\0\0\0\0", b"(1)\0\xff\x01x")
    assert dirty != body
    assert states.decode_cluster_info(dirty) == states.decode_cluster_info(body)


async def test_a_list_is_decoded_once_and_each_caller_gets_its_own():
    one, other = (Replay(recorded("cable_list", "healthy")).client() for _ in range(2))
    last = (await one.cable_list()).pop()
    assert last is (await one.cable_list())[11] is (await other.cable_list())[11]


@pytest.mark.parametrize("call", STATE_CALLS)
def test_every_cut_is_noticed(call):
    body = body_of(recorded(call, "healthy"))
    for length in range(len(body)):
        with pytest.raises(UbseProtocolError):
            decode(call, body[:length])


@given(st.sampled_from(GOOD), st.data())
def test_a_damaged_reply_gives_records_or_our_error(case, data):
    body = bytearray(body_of(case))
    for at in data.draw(st.lists(st.integers(0, min(len(body), 200) - 1), max_size=4)):
        body[at] = data.draw(st.integers(0, 255))
    with contextlib.suppress(UbseProtocolError):
        value = decode(case["call"], bytes(body))
        assert all(map(as_recorded, value if isinstance(value, list) else [value]))
