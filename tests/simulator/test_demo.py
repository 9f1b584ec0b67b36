import json
import subprocess
import sys


def demo(*args):
    command = [sys.executable, "-m", "simulator", "demo", *args]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert result.stderr == ""
    return result.stdout


def test_shows_superpods_form_a_node_move_and_a_fault():
    formed, moved, faulty = json.loads(demo("-o", "json"))["steps"]
    assert [(s["name"], s["nodeCount"]) for s in formed["superPods"]] == [
        ("superpod-0", 8),
        ("superpod-1", 8),
    ]
    assert ["node8" in h["members"] for h in formed["hyperNodes"]] == [True, False]
    assert ["node8" in h["members"] for h in moved["hyperNodes"]] == [False, True]
    assert {m["about"]: m["value"] for m in faulty["metrics"]} == {
        "export_node=node4": 2 * 1024**3,
        "device_name=bonding_dev_1": 1,
        "device_name=bonding_dev_2": 0,
    }


def test_prints_tables():
    rows = [line.split() for line in demo().splitlines()]
    assert ["superpod-1", "1", "1", "9", "True", "Unknown", "False"] in rows
    assert ["ubs_urma_device_healthy", "0", "node3", "device_name=bonding_dev_2", "0"] in rows
