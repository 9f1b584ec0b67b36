"""The server behind `--listen`, on real sockets and with short limits."""

import asyncio
import contextlib
import os
import socket

import pytest

from superpod.runtime import server
from superpod.runtime.settings import Address

PROBE = b"GET /healthz HTTP/1.1\r\nHost: a\r\n\r\n"
LIMIT = 0.5


@pytest.fixture
def anyio_backend():
    return "asyncio"


class Endpoints:
    async def metrics(self):
        return b"#" * (32 << 20)

    def why_not_ready(self):
        return None


def open_sockets():
    found = set()
    for entry in os.scandir("/proc/self/fd"):
        with contextlib.suppress(OSError):
            found.add(os.readlink(entry.path))  # noqa: PTH115
    return {target for target in found if target.startswith("socket:")}


@pytest.fixture
async def address(monkeypatch):
    monkeypatch.setattr(server, "_IDLE_TIME", LIMIT, raising=False)
    monkeypatch.setattr(server, "_REQUEST_TIME", 0, raising=False)
    listener = server.bind(Address("127.0.0.1", 0))
    serving = asyncio.create_task(server.serve(listener, Endpoints()))
    yield listener.getsockname()
    serving.cancel()
    await asyncio.wait([serving])


@pytest.mark.parametrize(
    ("first", "again"),
    [
        (b"", b""),
        (b"GET /healthz HTTP/1.1\r\n", b""),
        (b"GET /healthz HTTP/1.1\r\nA: ", b"a"),
        (PROBE + b"GET /", b"a"),
        (PROBE[:-2] + b"Content-Length: 100000\r\n\r\n", b"a"),
        (b"GET /metrics HTTP/1.1\r\nHost: a\r\n\r\n", b""),
        (b"GET /metrics HTTP/1.0\r\n\r\n", b""),
    ],
    ids=["silent", "half", "slow", "slow second", "slow body", "unread", "unread and closing"],
)
async def test_a_connection_that_stalls_is_closed(address, first, again):
    with socket.create_connection(address) as client:
        before = open_sockets()
        client.sendall(first)
        async with asyncio.timeout(10):
            while not (accepted := open_sockets() - before):
                await asyncio.sleep(0)
            while accepted & open_sockets():
                with contextlib.suppress(ConnectionError):
                    client.sendall(again)
                await asyncio.sleep(0.02)


async def test_a_connection_in_use_outlives_the_limit(address):
    reader, writer = await asyncio.open_connection(*address)
    now = asyncio.get_running_loop().time
    end = now() + 2 * LIMIT
    while now() < end:
        writer.write(PROBE)
        await reader.readuntil(b"ok\n")
    writer.close()


async def test_the_cause_at_readyz_is_one_line(address, monkeypatch):
    monkeypatch.setattr(Endpoints, "why_not_ready", lambda _: "a\x1b[2J\nok")
    reader, writer = await asyncio.open_connection(*address)
    writer.write(b"GET /readyz HTTP/1.0\r\n\r\n")
    assert b"a\\x1b[2J\\nok\n" in await reader.read()
    writer.close()
