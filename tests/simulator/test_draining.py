import asyncio
import contextlib

from simulator.serve.draining import DrainingTransport
from superpod.kube.transport import Request, Response


class SlowServer:
    def __init__(self):
        self.answered = []

    @contextlib.asynccontextmanager
    async def send(self, request):
        await asyncio.sleep(2)
        self.answered.append(request.method)
        yield Response(200, None)


async def test_a_stop_waits_for_the_write_under_way_but_for_no_read_and_no_further_write():
    server = SlowServer()
    transport = DrainingTransport(server)

    async def keep_sending(method, start):
        await asyncio.sleep(start)
        while True:
            async with transport.send(Request(method, "/")):
                pass

    async def daemon():
        await asyncio.gather(keep_sending("POST", 0), keep_sending("GET", 0.5))

    running = asyncio.create_task(transport.run(daemon()))
    await asyncio.sleep(1)
    running.cancel()
    await asyncio.wait([running])
    assert server.answered == ["POST"]
    await asyncio.sleep(10)
    assert server.answered == ["POST"]
