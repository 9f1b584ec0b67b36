"""Nobody's control characters reach an Event, a condition, a metric label or a terminal."""

import asyncio
import json

from prometheus_client import Counter

from simulator.hardware.fabric import GI, UrmaDevice
from superpod.api.event import Notice, ObjectReference
from superpod.cli.oneshot import echo_json
from superpod.kube.api import Api
from superpod.kube.events import Recorder
from superpod.output.tables import paragraph
from superpod.runtime.environment import Environment

NAME = "a\x1b[2J\r\n\x9b\u202e机"
SPELT = "a\\x1b[2J\\r\\n\\x9b\\u202e机"
FAULTS = ("UrmaFault", "ServerMissing")


def labels_of(samples):
    return {text for sample in samples for text in sample.labels.values()}


async def test_the_names_of_devices_and_hosts_in_a_superpod_its_events_and_its_metrics(rig):
    domain = rig.domain(0, "n1 n2", label="0")
    rig.add_node("stranger", domain, host_name=NAME)
    rig.storage.delete("nodes", "stranger")
    rig.fabric.servers["n1"].urma[NAME] = UrmaDevice(9, faulty=True)
    controller = rig.controller()
    message = await rig.shows(0, "FabricHealthy", "False", "UrmaFault")
    await asyncio.sleep(120)
    faults = [fault["message"] for fault in rig.superpod(0)["status"]["faults"]]
    events = [text for _, reason, text in rig.events("superpod-0") if reason in FAULTS]
    assert len(faults) == 2
    assert [text for text in (message, *faults, *events) if SPELT not in text] == []
    assert set(faults) <= set(events)
    assert SPELT in labels_of(await rig.scrape(controller))


async def test_any_events_message(rig):
    outcomes = Counter("events", "", ["result"], registry=None)
    recorder = Recorder(Api(rig.api.connect("test")), "test", "test", Environment(), outcomes)
    recorder.record(ObjectReference("v1", "Node", "n1"), Notice("Warning", "Odd", NAME))
    sending = asyncio.create_task(recorder.run(lambda: True))
    await asyncio.sleep(1)
    sending.cancel()
    assert rig.events("n1") == [("Warning", "Odd", SPELT)]


async def test_the_exporters_labels_and_names_that_are_spelt_alike(rig):
    domain = rig.domain(0, "n1", agents=False)
    rig.add_node("n2", domain, host_name=NAME)
    for number, name in enumerate((NAME, SPELT)):
        rig.fabric.servers["n1"].urma[name] = UrmaDevice(9, faulty=number == 0)
        rig.fabric.borrow("n1", "n2", name, GI)
        rig.fabric.share("n1", name, GI, [])
    exporter = rig.exporter("n1")
    await asyncio.sleep(30)
    samples = await rig.scrape(exporter)
    assert all(map(str.isprintable, labels_of(samples)))
    assert await rig.metric(exporter, "ubs_urma_device_healthy", device_name=SPELT) == [0]
    assert await rig.metric(exporter, "ubs_mem_shm_provide_bytes") == [2 * GI]
    assert await rig.metric(exporter, "ubs_link_up", peer_host=SPELT) == [1]


def test_json_keeps_the_name_and_a_heading_spells_it(capsys):
    name = f"{NAME}\x7f\U000e0001"
    echo_json({"name": name})
    printed = capsys.readouterr().out
    assert json.loads(printed) == {"name": name}
    assert printed.replace("\n", "").isprintable()
    assert "机" in printed
    assert paragraph("", first=NAME) == SPELT
