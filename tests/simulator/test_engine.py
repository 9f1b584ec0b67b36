"""The fake UBS Engine on a real unix socket."""

import asyncio
import contextlib
import struct
import tempfile
from pathlib import Path

import pytest

from simulator.hardware.fabric import GI
from simulator.hardware.machines import Hardware
from simulator.hardware.ubse.engine import EngineFault
from simulator.hardware.ubse.sockets import listening
from superpod.ubse import UbseClient, UbseProtocolError, UbseStatusError, UbseUnreachableError
from testing.rig import until
from testing.vectors import call_of, cases, named, pack, values

LOCAL_NODE = struct.pack("<BHHIQ", 0, 3, 4, 0, 0)


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def path():
    with tempfile.TemporaryDirectory() as folder:  # pytest's own can be too long for a socket
        yield Path(folder, "node1", "ubse.sock")


@pytest.fixture
def hardware():
    hardware = Hardware()
    hardware.fabric.add_domain("a", 3)
    for number in range(1, 9):
        hardware.add(f"node{number}", "a")
    return hardware


@pytest.fixture
def fabric(hardware):
    return hardware.fabric


@pytest.fixture
async def engine(hardware, path):
    engine = hardware.engines["node1"]
    async with listening(engine, path):
        yield engine


@contextlib.asynccontextmanager
async def connection(path, request):
    reader, writer = await asyncio.open_unix_connection(path)
    with contextlib.closing(writer):
        writer.write(request)
        yield reader, writer


async def read_reply(reader):
    header = await reader.readexactly(17)
    return header + await reader.readexactly(struct.unpack_from("<I", header, 5)[0])


async def exchange(path, request):
    async with connection(path, request) as (reader, _):
        return await read_reply(reader)


async def assert_replies_as_recorded(path, case):
    assert (await exchange(path, bytes.fromhex(case["request_hex"]))).hex() == case["response_hex"]


@cases(lambda case: case["origin"].startswith("vendor-server"))
async def test_packs_the_recorded_values_into_the_vendor_servers_bytes(case, engine, path):
    def answer(call, slot_id):
        assert (call, slot_id) == (call_of(case), case["args"].get("slot_id", slot_id))
        if case["status"]:
            raise UbseStatusError(case["status"])
        return pack(case["call"], values(case), case.get("super_pod_id_on_wire"))

    engine.answer = answer
    await assert_replies_as_recorded(path, case)


@pytest.mark.usefixtures("engine")
async def test_a_fabric_gives_the_vendor_servers_topology(hardware, fabric, path):
    await assert_replies_as_recorded(path, named("local_node", "typical"))
    await assert_replies_as_recorded(path, named("link_list", "full-mesh-8"))
    await assert_replies_as_recorded(path, named("numa_stats", "unknown-slot"))
    hardware.engines["node2"].switch(running=False)
    await until(lambda: not hardware.daemons.current("node1").cluster.members[2].online)
    await assert_replies_as_recorded(path, named("numa_stats", "node-fault"))
    fabric.servers["node1"].firmware = "absent"
    await assert_replies_as_recorded(path, named("local_node", "no-super-pod-field"))
    fabric.servers["node1"].firmware = "zero"
    await assert_replies_as_recorded(path, named("local_node", "super-pod-zero"))
    for number in range(9, 17):
        hardware.add(f"node{number}", "a")
    await assert_replies_as_recorded(path, named("node_list", "sixteen-nodes"))


@pytest.mark.usefixtures("engine")
async def test_a_fabric_gives_the_vendor_servers_memory_and_devices(fabric, path):
    fabric.set_urma("node1", "bonding_dev_2", faulty=True)
    await assert_replies_as_recorded(path, named("urma_devices", "typical"))

    numa = fabric.servers["node1"].numa
    numa[0].huge_pages, numa[0].free_huge_pages = 1024, 512
    numa[1].used, numa[2].used = 34 * GI, 30 * GI
    fabric.borrow("node1", "node2", "numa-remote-0", 2 * GI)
    fabric.borrow("node2", "node1", "lent", GI).lender_numa = 2
    await assert_replies_as_recorded(path, named("numa_stats", "typical"))

    second = fabric.borrow("node1", "node3", "numa-remote-1", GI // 2)
    second.lender_numa, second.user_info = 1, bytes(range(32))
    await assert_replies_as_recorded(path, named("numa_borrows", "typical"))

    fabric.servers["node1"].borrows.clear()
    fabric.borrow("node1", "node2", "pending", GI).stage = 1
    await assert_replies_as_recorded(path, named("numa_borrows", "still-creating"))


async def test_without_a_master_the_lists_are_empty(engine, fabric, path):
    engine.answer.has_master = False
    fabric.domains["a"].super_pod_id = 5
    await assert_replies_as_recorded(path, named("node_list", "empty-with-super-pod"))
    await assert_replies_as_recorded(path, named("link_list", "empty"))
    await assert_replies_as_recorded(path, named("numa_borrows", "daemon-not-ready"))


async def test_answers_one_request_and_waits_for_the_client_to_close(engine, path):
    async with connection(path, LOCAL_NODE) as (reader, writer):
        await read_reply(reader)
        writer.write(LOCAL_NODE)
        await exchange(path, LOCAL_NODE)  # a whole later exchange, in which it could have reacted
        assert not reader.at_eof()
        writer.write_eof()
        assert await reader.read() == b""
    assert engine.requests == {(3, 4): 2}


@pytest.mark.usefixtures("engine")
async def test_a_half_closed_request_gets_no_reply(path):
    async with connection(path, LOCAL_NODE) as (reader, writer):
        writer.write_eof()
        assert await reader.read() == b""


async def test_the_ninth_request_in_progress_gets_status_20(engine, path):
    engine.faults.append(EngineFault(delay=3600))
    async with contextlib.AsyncExitStack() as stack:
        for _ in range(8):
            await stack.enter_async_context(connection(path, LOCAL_NODE))
        await until(lambda: engine.in_progress == 8)
        await assert_replies_as_recorded(path, named("node_list", "too-many-requests"))


@pytest.mark.usefixtures("engine")
@pytest.mark.parametrize(
    ("module", "operation", "body", "status"),
    [(5, 5, bytes(4), 50), (9, 1, b"", 50), (5, 4, b"", 10001), (3, 3, b"\1", 10015)],
)
async def test_bad_requests_get_the_daemons_status_and_their_id(
    path, module, operation, body, status
):
    request = struct.pack("<BHHIQ", 0, module, operation, len(body), 77) + body
    assert struct.unpack("<BIIQ", await exchange(path, request)) == (1, status, 0, 77)


async def test_oversized_requests_and_replies(engine, path):
    async with connection(path, struct.pack("<BHHIQ", 0, 3, 4, 10485761, 0)) as (reader, _):
        assert await reader.read() == b""
    engine.answer = lambda *_: bytes(10485761)
    reply = await exchange(path, struct.pack("<BHHIQ", 0, 3, 4, 0, 77))
    assert struct.unpack("<BIIQ", reply) == (1, 10003, 0, 0)


async def test_the_client_follows_a_daemon_that_stops_and_starts(engine, fabric, path):
    client = UbseClient(path)
    fabric.share("node2", "cache", GI, ["node1"])
    fabric.borrow("node1", "node3", "fd-0", GI, "fd")
    assert [(r.name, r.export_node.slot_id) for r in await client.shm_list()] == [("cache", 2)]
    assert [(b.name, len(b.mem_ids)) for b in await client.fd_borrows()] == [("fd-0", 8)]
    assert path.stat().st_mode & 0o777 == 0o660

    engine.faults.append(EngineFault(delay=3600))
    under_way = asyncio.create_task(client.local_node())
    await until(lambda: engine.in_progress)
    engine.switch(running=False)
    with pytest.raises(UbseProtocolError, match="closed the connection after 0 bytes"):
        await under_way
    with pytest.raises(UbseUnreachableError, match=f"{path}: Connection refused"):
        await client.local_node()

    engine.faults.clear()
    engine.switch(running=True)
    with pytest.raises(UbseUnreachableError, match="Connection refused"):
        await client.local_node()
    await until(lambda: not engine.answers.daemons.current("node1").starting)
    assert (await client.local_node()).super_pod_id == 3


@pytest.mark.parametrize(
    ("name", "cause"), [("missing.sock", "No such file"), ("x" * 200, "path too long")]
)
async def test_the_client_names_a_socket_that_cannot_be_opened(path, name, cause):
    with pytest.raises(UbseUnreachableError, match=cause):
        await UbseClient(path.with_name(name)).local_node()
