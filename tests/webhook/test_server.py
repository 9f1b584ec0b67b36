"""The admission server, on a real socket."""

import asyncio
import json
import ssl

import pytest
import trustme

from simulator.sandbox.servers import free_port
from superpod.runtime.settings import Address
from superpod.webhook import server
from superpod.webhook.review import Verdict
from superpod.webhook.supplied_certificate import SuppliedCertificate
from testing.rig import until

REVIEW = json.dumps({"request": {"uid": "u", "kind": {"kind": "Job"}, "operation": "CREATE"}})


@pytest.fixture
def anyio_backend():
    return "asyncio"


class Served:
    def __init__(self, folder):
        authority, file = trustme.CA(), folder / "tls.pem"
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(file)
        self._trust = ssl.create_default_context(cadata=authority.cert_pem.bytes().decode())
        self._address = Address("127.0.0.1", free_port())
        self.certificate = SuppliedCertificate(file, file)
        self.server = server.AdmissionServer(self._address, self.certificate, {"/a": self._judge})

    async def _judge(self, _):
        return Verdict(warnings=["judged"])

    async def start(self):
        self._task = asyncio.create_task(self.server.run())
        await until(lambda: not self.server.why_not_ready(), within=20)

    async def stop(self):
        assert self._task.cancel()
        await asyncio.gather(self._task, return_exceptions=True)

    async def post(self):
        reader, writer = await asyncio.open_connection(*self._address, ssl=self._trust)
        head = f"POST /a HTTP/1.0\r\nContent-Length: {len(REVIEW)}\r\n\r\n"
        writer.write((head + REVIEW).encode())
        answer = await reader.read()
        writer.close()
        return answer


async def test_a_call_between_two_runs_waits_for_the_second(tmp_path):
    served = Served(tmp_path)
    await served.start()
    await served.stop()
    call = asyncio.create_task(served.post())
    assert not (await asyncio.wait([call], timeout=0.2))[0]
    await served.start()
    assert b"judged" in await call
    await served.stop()


async def test_a_crash_in_the_care_of_the_certificate_is_survived(tmp_path, monkeypatch, caplog):
    async def crash_once():
        del served.certificate.run
        raise KeyError("bug")

    monkeypatch.setattr(server, "_CERTIFICATE_RETRY", 0.01)
    served = Served(tmp_path)
    served.certificate.run = crash_once
    await served.start()
    assert b"judged" in await served.post()
    assert "keeping the certificate failed" in caplog.text
    await served.stop()
