"""Each situation in which complete daemons were recorded, played on the simulator.

The recorded request is sent as it is, and both replies go through the product's decoder. Only
invented hardware values are normalised: the order of lists, the numbers of sockets, ports and NUMA
nodes, interface names, link ids (but not their presence), guids, addresses and total memory.
"""

import asyncio
import contextlib

import msgspec
import pytest

from simulator.hardware.machines import STATE_CALLS, Hardware, UbseFault
from simulator.hardware.ubse import wire
from superpod.runtime.environment import monotonic
from superpod.ubse import UbseStatusError, codec, records, states
from testing.vectors import STATE_CASES

MI = 1024**2
SETTLE = 20
# The product never lists NPUs, since that may start a hardware scan. So it is not modelled.
CASES = [case for case in STATE_CASES if (case["call"], case["status"]) != ("npu_devices", 0)]


class Rack(Hardware):
    def build(self, nodes=4, starting=False, **domain):
        self.fabric.add_domain("a", None, **domain)
        for slot in range(1, nodes + 1):
            self.add(f"node{slot}", "a", starting=starting, urma_devices=0)
        self.set_free(60000)

    def set_free(self, mebibytes):
        """Of each of the four NUMA nodes."""
        for name, server in self.fabric.servers.items():
            self.fabric.set_used(name, server.memory_total - 4 * mebibytes * MI)

    def switch(self, *slots, running):
        for slot in slots:
            self.engines[f"node{slot}"].switch(running=running)

    async def restart(self, *slots):
        self.switch(*slots, running=False)
        await asyncio.sleep(1)
        self.switch(*slots, running=True)
        await asyncio.sleep(SETTLE)

    async def mesh(self, standby=3):
        """The daemons that the recording had as agents join after its standby."""
        self.build()
        await self.restart(*range(2, standby))

    async def ask(self, case):
        reader, writer = await self.engines[f"node{case['asked_slot']}"].connect()
        with contextlib.closing(writer):
            writer.write(bytes.fromhex(case["request_hex"]))
            return await reader.read(1 << 20)


async def healthy(rack):
    await rack.mesh()


async def peer_never_started(rack):
    rack.build()
    rack.switch(1, 2, 3, 4, running=False)
    await rack.restart(1, 3)
    await rack.restart(2)


async def role_topo(rack):
    await rack.mesh()
    for call in STATE_CALLS:
        rack.inject("node3", UbseFault("permission-denied", call))


async def cable_cut_one_end_knows(rack):
    await rack.mesh()
    rack.fabric.set_link("node3", "node4", up=False, cable=1, seen_by="node3")


async def cable_cut(rack):
    await rack.mesh()
    rack.fabric.set_link("node3", "node4", up=False, cable=1)


async def peer_daemon_dead(rack):
    await rack.mesh()
    rack.set_free(50000)
    rack.switch(4, running=False)
    await asyncio.sleep(8)


async def peer_dead(rack):
    await rack.mesh()
    rack.set_free(50000)
    rack.set_power("node4", on=False)
    await asyncio.sleep(19)


async def master_silent_60s(rack):
    await rack.mesh()
    rack.set_power("node1", on=False)


async def master_daemon_just_killed(rack):
    await rack.mesh()
    rack.switch(1, running=False)


async def new_master_first_2s(rack):
    await rack.mesh(standby=4)
    rack.set_power("node1", on=False)
    await asyncio.sleep(5)


def isolated(node, seconds, standby=3):
    async def play(rack):
        await rack.mesh(standby)
        rack.fabric.isolate([node])
        await asyncio.sleep(seconds)

    return play


def starting(seconds):
    async def play(rack):
        rack.build(starting=True)
        rack.switch(4, running=False)
        await asyncio.sleep(seconds)

    return play


def clos(nodes=2, used_more_for=0, port_notice=False):
    async def play(rack):
        rack.build(nodes, clos=True)
        await rack.restart(*range(1, nodes + 1))
        if used_more_for:
            rack.set_free(50000)
            await asyncio.sleep(used_more_for)
        if port_notice:
            rack.fabric.port_notice("node2")

    return play


async def ai_mode(rack):
    rack.build(1, starting=True, ai=True)
    await asyncio.sleep(8)


SITUATIONS = {
    "healthy": healthy,
    "empty-body": healthy,
    "bad-body": healthy,
    "not-ai-mode": healthy,
    "peer-never-started": peer_never_started,
    "role-topo": role_topo,
    "cable-cut-one-end-knows": cable_cut_one_end_knows,
    "cable-cut": cable_cut,
    "peer-daemon-dead": peer_daemon_dead,
    "peer-dead": peer_dead,
    "master-silent-60s": master_silent_60s,
    "master-daemon-just-killed": master_daemon_just_killed,
    "new-master-first-2s": new_master_first_2s,
    "isolated-no-master": isolated("node4", 62),
    "isolated-own-master": isolated("node3", 82, standby=2),
    "isolated-ex-master": isolated("node1", 62),
    "master-isolated": isolated("node1", 62),
    "starting": starting(1),
    "starting-without-itself": starting(2),
    "clos": clos(),
    "clos-memory-frozen": clos(used_more_for=30),
    "clos-memory-frozen-5min": clos(3, used_more_for=320),
    "clos-after-port-notice": clos(used_more_for=30, port_notice=True),
    "ai-mode": ai_mode,
}


def normalised(value):
    match value:
        case [records.NumaStat(), *_]:
            return {(stat.slot_id, stat.mem_free, stat.mem_borrow, stat.mem_lend) for stat in value}
        case list():
            return sorted(map(normalised, value), key=repr)
        case records.NodeInfo():
            return value.slot_id, value.host_name, value.super_pod_id
        case records.Link():
            unknown = (
                socket == records.UNUSED for socket in (value.socket_id, value.peer_socket_id)
            )
            return value.slot_id, value.peer_slot_id, *unknown
        case records.Cable():
            return normalised(value.end), normalised(value.peer), value.link_id is None
        case records.CableEnd():
            absent = (part is None for part in (value.socket_id, value.port_id, value.interface))
            return value.slot_id, value.host_name, *absent
        case records.ClusterNode() | records.NodeState():
            return msgspec.structs.replace(value, guid=value.guid and "guid")
    return value


def decoded(call, reply):
    decode = getattr(states, f"decode_{call}", None) or getattr(codec, f"decode_{call}", None)
    try:
        body = codec.ReplyReader().feed(reply)
    except UbseStatusError as error:
        return error.status
    return decode(body)


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda c: f"{c['name']}-{c['call']}")


@each(CASES)
async def test_the_simulator_answers_as_the_daemon_did(case):
    situation, rack = case["name"].partition("-slot")[0], Rack()
    await SITUATIONS[situation](rack)
    asked = monotonic()
    reply = await rack.ask(case)
    expected = decoded(case["call"], bytes.fromhex(case["response_hex"]))
    assert normalised(decoded(case["call"], reply)) == normalised(expected)
    assert round(monotonic() - asked) == (60 if situation == "master-silent-60s" else 0)


@each([c for c in CASES if not c["status"] and codec.Call[c["call"].upper()] in STATE_CALLS])
def test_the_state_replies_are_packed_into_the_daemons_bytes(case):
    reply = bytes.fromhex(case["response_hex"])
    assert wire.reply(0, getattr(wire, case["call"])(decoded(case["call"], reply))) == reply
