"""The recorded UBS Engine bytes, and their values as records."""

import asyncio
import json
from pathlib import Path

import msgspec
import pytest

from simulator.hardware.ubse import wire
from superpod.ubse import UbseClient, records
from superpod.ubse.codec import Call

FIXTURES = Path(__file__).parents[1] / "fixtures/ubse"
CASES = json.loads((FIXTURES / "vectors.json").read_text())["cases"]
STATE_CASES = json.loads((FIXTURES / "state-vectors.json").read_text())["cases"]
STATE_CALLS = ("cluster_info", "cable_list", "node_state")
TYPES = {
    "local_node": records.NodeInfo,
    "node_list": list[records.NodeInfo],
    "link_list": list[records.Link],
    "numa_stats": list[records.NumaStat],
    "numa_borrows": list[records.NumaBorrow],
    "fd_borrows": list[records.FdBorrow],
    "shm_list": list[records.Shm],
    "urma_devices": list[records.UrmaDevice],
}


class Replay:
    """A daemon that gives one recorded reply."""

    def __init__(self, case):
        self.case = case
        self.sent = []

    async def connect(self):
        reader = asyncio.StreamReader()
        reader.feed_data(bytes.fromhex(self.case["response_hex"]))
        return reader, self

    def write(self, data):
        self.sent.append(data)

    def close(self):
        pass

    def client(self):
        return UbseClient(connect=self.connect)

    async def call(self):
        return await getattr(self.client(), self.case["call"])(**self.case["args"])


def cases(wanted):
    chosen = [case for case in CASES if wanted(case)]
    assert chosen
    return pytest.mark.parametrize("case", chosen, ids=lambda c: f"{c['call']}-{c['name']}")


def named(call, name):
    return next(case for case in CASES if (case["call"], case["name"]) == (call, name))


def recorded(call, name):
    """A reply of the complete daemon."""
    return next(case for case in STATE_CASES if (case["call"], case["name"]) == (call, name))


def call_of(case):
    return Call[case["call"].upper()]


def well_formed(case):
    return case.get("packed", case["decoded"]) is not None


def values(case):
    def convert(value):
        if isinstance(value, list):
            return [convert(item) for item in value]
        if not isinstance(value, dict):
            return value
        fields = {key: convert(item) for key, item in value.items()}
        if "user_info" in fields:
            fields["user_info"] = bytes.fromhex(fields["user_info"])
        if "ips" in fields:
            fields["super_pod_id"] = case["super_pod_id_on_wire"]
        return fields

    return msgspec.convert(convert(case.get("packed", case["decoded"])), TYPES[case["call"]])


def pack(call, value, super_pod_id=None):
    if call == "node_list":
        return wire.node_list(value, super_pod_id)
    return getattr(wire, call)(value)
