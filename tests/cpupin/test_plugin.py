"""These tests run the plugin's process against a stand-in kubelet. e2e has the real one."""

import itertools
import re

import pytest

from superpod.cpupin.plugin.inventory import Inventory
from superpod.cpupin.plugin.kubelet import Kubelet
from superpod.cpupin.sysfs import Sysfs
from superpod.runtime.errors import CannotRunError, UsageError
from testing.cpupin.machines import samples, write
from testing.cpupin.objects import CORES
from testing.cpupin.wire import refusal
from testing.processes import wait_for
from tests.cpupin.kubelet import FakeKubelet

IDS = [f"package{package}-core{core}" for package in (0, 1) for core in (0, 2, 4, 6)]


@pytest.fixture
def kubelet(short_folder):
    kubelet = FakeKubelet(short_folder)
    yield kubelet
    kubelet.stop()


@pytest.fixture
def start(kubelet, machine, daemon):
    places = f"--sysfs={machine.root}", f"--kubelet-dir={kubelet.folder}"
    return lambda *flags: daemon("plugin", *places, "--interval=50ms", *flags)


def series(plugin, name):
    return dict(
        re.findall(rf"^superpod_cpupin_{name}\{{(.*)\}} (.+)", plugin.get("/metrics")[1], re.M)
    )


def test_it_advertises_prefers_and_allocates(kubelet, start):
    plugin = start()
    assert plugin.get("/readyz") == (503, f"not registered with the kubelet: {CORES}\n")
    assert series(plugin, "allocated_cores") == {}
    kubelet.allocated = {IDS[0]: CORES, IDS[5]: "example.com/other"}
    kubelet.start()
    plugin.wait_until_ready()
    assert kubelet.listed() == {name: ("Healthy", [n // 4]) for n, name in enumerate(IDS)}
    assert kubelet.prefer(2, IDS[::-1]) == IDS[:2]
    assert kubelet.prefer(4, IDS[1:]) == IDS[4:]
    assert kubelet.prefer(2, IDS[:6], required=[IDS[7]]) == [IDS[4], IDS[7]]
    for names in itertools.permutations([IDS[0], IDS[1], IDS[4]]):
        assert kubelet.allocate(names) == {"PINNED_CPUS": "0,8,1,9,4,12"}
    assert refusal(kubelet.prefer, 3, IDS[:2]) == "too few free cores: 3 wanted, 2 free"
    assert "has no core 'x'" in refusal(kubelet.allocate, ["x"])
    assert "twice" in refusal(kubelet.allocate, IDS[:1] * 2)
    assert list(series(plugin, "allocations_total").values()) == ["6.0", "3.0"]
    assert list(series(plugin, "allocated_cores").values()) == ["1.0", "0.0"]
    assert plugin.stop() == 0
    assert [path.name for path in kubelet.plugins.iterdir()] == ["kubelet.sock"]
    assert all(re.match(r"\S+Z (INFO|WARNING) ", line) for line in plugin.log.splitlines())


def test_a_folder_whose_name_means_something_in_a_url(kubelet, machine, daemon):
    (link := kubelet.folder / "a%41 #?").symlink_to(".")
    kubelet.start()
    daemon("plugin", f"--sysfs={machine.root}", f"--kubelet-dir={link}").wait_until_ready()
    assert list(kubelet.listed()) == IDS


def test_single_numa_refuses_also_what_the_kubelet_picks_itself(kubelet, start):
    kubelet.start()
    start("--policy=single-numa")
    kubelet.listed()
    assert "free are 2 on node 0, 2 on node 1" in refusal(kubelet.prefer, 3, IDS[2:6])
    assert kubelet.prefer(2, IDS[3:]) == IDS[4:6]
    assert "would straddle NUMA nodes" in refusal(kubelet.allocate, IDS[3:5])
    assert kubelet.allocate(IDS[6:]) == {"PINNED_CPUS": "6,14,7,15"}


def test_it_registers_again_and_leaves_when_the_cpu_manager_comes_on(kubelet, start):
    kubelet.start()
    plugin = start()
    before = kubelet.listed()
    kubelet.hang_up()
    assert kubelet.listed() == before
    kubelet.stop()
    wait_for(lambda: plugin.get("/readyz")[0] == 503)
    kubelet.start()
    assert kubelet.listed() == before
    assert kubelet.allocate(IDS[:1]) == {"PINNED_CPUS": "0,8"}

    kubelet.stop()
    kubelet.set_cpu_manager("static")
    registrations = len(kubelet.registrations)
    kubelet.start()
    assert plugin.popen.wait(30) == 1
    assert "CPU Manager has the policy 'static'" in plugin.log
    again = start()
    assert again.popen.wait(30) == 1
    assert "set cpuManagerPolicy to none" in again.log
    assert len(again.log.splitlines()) == 1
    assert len(kubelet.registrations) == registrations


def test_offline_cores_are_unhealthy_until_they_return(kubelet, start, machine):
    machine.set_offline(0, 3, 11)
    kubelet.start()
    plugin = start()
    assert sorted(kubelet.listed()) == IDS[:3] + IDS[4:]
    assert kubelet.allocate(IDS[:1]) == {"PINNED_CPUS": "8"}
    machine.set_offline(1, 4, 12)
    wait_for(lambda: kubelet.unhealthy() == [IDS[1], IDS[4]] and len(kubelet.listed()) == 8)
    assert kubelet.allocate(IDS[:1]) == {"PINNED_CPUS": "0,8"}
    assert kubelet.prefer(2, IDS[:3]) == [IDS[0], IDS[2]]
    assert refusal(kubelet.allocate, [IDS[1]]) == f"core {IDS[1]} is unhealthy: CPU 1 is offline"
    assert list(series(plugin, "cores").values()) == ["3.0", "1.0", "3.0", "1.0"]

    write(machine.system / "cpu/online", "?")
    plugin.logs("reading the topology failed")
    assert kubelet.unhealthy() == [IDS[1], IDS[4]]
    machine.set_offline()
    wait_for(lambda: kubelet.unhealthy() == [])


def test_turning_smt_off_and_on_loses_no_core(machine):
    inventory = Inventory(Sysfs(machine.root), per_socket=False)

    def usable(control):
        write(machine.system / "cpu/smt/control", f"{control}\n")
        inventory.refresh()
        return {core.id: core.cpus for core in inventory.usable()}

    before = usable("on")
    # The kernel takes the threads offline first.
    machine.set_offline(*range(8, 16))
    assert usable("on") == {}
    assert usable("off") == {name: cpus[:1] for name, cpus in before.items()}
    machine.set_offline()
    assert usable("on") == before


@pytest.mark.parametrize(
    ("held", "offline", "withheld"),
    [("cpu1", [1], ["cpu9"]), ("cpu9", [], ["cpu1"]), ("cpu1", [9], []), ("cpu1", [1, 9], [])],
)
def test_a_held_core_is_not_offered_again_under_another_id(machine, held, offline, withheld):
    """Where firmware repeats core ids, a core is named by its lowest online CPU."""
    machine.set_offline(*offline)
    for path in machine.system.glob("cpu/*/topology/core_id"):
        path.write_text("0\n")
    inventory = Inventory(Sysfs(machine.root), per_socket=False)
    inventory.allocated = frozenset({(CORES, held)})
    inventory.refresh()
    assert [core.id for core in inventory.cores(None) if inventory.fault(core)] == withheld


def test_one_resource_for_each_socket_withholds_what_pods_hold_by_the_old_name(kubelet, start):
    first, second = (f"{CORES}-socket-{socket}" for socket in (0, 1))
    kubelet.allocated = {IDS[0]: first, IDS[4]: CORES}
    kubelet.start()
    start("--per-socket").wait_until_ready()
    assert (list(kubelet.listed(first)), list(kubelet.listed(second))) == (IDS[:4], IDS[4:])
    assert (kubelet.unhealthy(first), kubelet.unhealthy(second)) == ([], [IDS[4]])
    assert sorted(kubelet.registrations) == [first, second]
    variables = kubelet.allocate(IDS[6:], second)
    assert variables == {"PINNED_CPUS": "6,14,7,15", "PINNED_CPUS_SOCKET_1": "6,14,7,15"}
    assert "has no core" in refusal(kubelet.allocate, IDS[6:], first)
    kubelet.allocated = {}
    wait_for(lambda: kubelet.unhealthy(second) == [])


@pytest.mark.parametrize(
    ("state", "outcome"),
    [
        (b'\xef\xbb\xbf{"policyName": "none"}\r\n', None),
        (None, None),
        (b'{"policyName":"static"}', CannotRunError),
        (b"", UsageError),
        (b"[]", UsageError),
        *(
            (path.read_bytes(), CannotRunError if "static" in path.name else None)
            for path in samples("kubevirt/cpu_manager_state*")
        ),
    ],
)
def test_the_cpu_managers_state(tmp_path, state, outcome):
    if state is not None:
        (tmp_path / "cpu_manager_state").write_bytes(state)
    try:
        raised = Kubelet(tmp_path).require_no_cpu_manager()
    except (CannotRunError, UsageError) as error:
        raised = type(error)
    assert raised is outcome
