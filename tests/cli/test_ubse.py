import json
import subprocess

import pytest
from click.testing import CliRunner

from superpod.cli import ubse as command
from superpod.ubse.codec import Call
from testing import example_page
from testing.hardware import ServedHardware
from testing.processes import SUPERPOD
from testing.vectors import Replay, recorded


@pytest.fixture(scope="module")
def ubse():
    with ServedHardware() as hardware:
        hardware.add_domain(3, ["node1", "node2"])
        example_page.arrange(hardware.fabric)
        hardware.fabric.borrow("node1", "node2", "two\nlines", 2**31, "fd")

        def run(*args):
            line = [*SUPERPOD, "ubse", f"--ubse-socket={hardware.socket('node1')}", *args]
            return subprocess.run(line, capture_output=True, text=True)

        yield run


@pytest.mark.parametrize("call", [call.name.lower() for call in Call])
def test_each_call_gives_one_line_for_each_record_of_its_json(ubse, call):
    records = json.loads(ubse(call, "-ojson").stdout)
    lines = ubse(call.replace("_", "-")).stdout.splitlines()
    assert (
        len(lines) - 1
        == (1 if call in ("local_node", "node_state", "npu_probe") else len(records))
        > 0
    )


@pytest.fixture
def replayed(monkeypatch):
    def run(call, name, *args):
        replay = Replay(case := recorded(call, name))
        monkeypatch.setattr(command, "UbseClient", lambda *_, **__: replay.client())
        output = CliRunner().invoke(command.ubse, [call, *args]).stdout
        assert replay.sent == [bytes.fromhex(case["request_hex"])]
        return output

    return run


def test_the_state_calls_on_recorded_replies(replayed):
    rows = json.loads(replayed("cluster_info", "peer-dead", "-ojson"))
    assert [row["online"] for row in rows] == [True, True, True, False]
    last = replayed("cable_list", "cable-cut-one-end-knows").splitlines()[-1]
    assert last.split()[:4] == ["node3(3)", "down", "node4(4)", "36/1"]
    assert replayed("cable_list", "peer-dead").count("offline") == 6
    state = json.loads(replayed("node_state", "peer-dead-slot4", "--slot=4", "-ojson"))
    assert (state["code"], state["slotId"], state["role"]) == (1103, 4, None)
    assert json.loads(replayed("npu_probe", "ai-mode", "-ojson")) == {"aiMode": True}


def test_values_and_failures(ubse):
    assert json.loads(ubse("local-node", "-ojson").stdout)["superPodId"] == 3
    device = {"name": "urma-0", "state": 0, "hwResId": 100, "healthy": True}
    assert json.loads(ubse("urma-devices", "-ojson").stdout) == [device]
    assert "Rack0-Blade2(2)" in ubse("numa-borrows").stdout
    for args, cause in [("--slot=9", "1027"), ("--ubse-socket=nowhere", "No such file")]:
        result = ubse("numa-stats", args)
        assert (result.returncode, result.stdout) == (1, "")
        assert cause in result.stderr
