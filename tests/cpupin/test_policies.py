import itertools
import json
import subprocess
import sys
from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import superpod.cpupin
from superpod.cpupin import Core, RefusalError, Request, pack, single_numa, spread
from superpod.cpupin.policy.loader import CheckedPolicy
from testing.cpupin.machines import EXAMPLES, Machine, kunpeng, write
from testing.cpupin.objects import policy_wheel
from testing.processes import SUPERPOD, clean_environment


@st.composite
def machines(draw):
    """Draw a machine. Caches may span NUMA nodes, and nodes may span sockets or alternate."""
    count, threads = draw(st.integers(1, 40)), draw(st.integers(1, 2))
    socket, node, l3, cluster = (draw(st.integers(1, most)) for most in (24, 12, 16, 4))
    in_turn = draw(st.booleans())
    return sorted(
        Core(
            id=str(n),
            cpus=tuple(n + count * thread for thread in range(threads)),
            socket=n // socket,
            numa_node=3 * (n % node if in_turn else n // node),
            l3=n // l3,
            cluster=n // cluster,
        )
        for n in range(count)
    )


@st.composite
def requests(draw, most_required=3):
    cores = draw(machines())
    taken = draw(st.sets(st.sampled_from(cores), max_size=len(cores) - 1))
    free = tuple(core for core in cores if core not in taken)
    size = draw(st.integers(1, len(free)))
    required = draw(st.sets(st.sampled_from(free), max_size=min(size, most_required)))
    return Request(size=size, free=free, required=tuple(sorted(required)))


def nodes_of(cores):
    return Counter(core.numa_node for core in cores)


def one_would_do(request, key):
    homes = {key(core) for core in request.required}
    room = Counter(map(key, request.free))
    return any(count >= request.size and homes <= {name} for name, count in room.items())


@pytest.mark.parametrize("policy", [pack, spread, single_numa])
@given(cores=machines(), steps=st.lists(st.integers(-3, 12), max_size=20))
def test_no_policy_gives_a_core_twice(policy, cores, steps):
    """A positive step asks for that many cores, and any other ends a guest."""
    guests = []
    for step in steps:
        free = tuple(core for core in cores if not any(core in guest for guest in guests))
        if step > 0:
            try:
                guests.append(policy(Request(size=step, free=free)))
            except RefusalError:
                room = nodes_of(free).values() if policy is single_numa else [len(free)]
                assert step > max(room, default=0)
            else:
                assert len(guests[-1]) == step
        elif guests:
            del guests[step % len(guests)]
        cpus = [cpu for guest in guests for core in guest for cpu in core.cpus]
        assert len(cpus) == len(set(cpus))


@pytest.mark.parametrize("policy", [pack, spread])
@given(wish=requests())
def test_an_answer_is_free_whole_and_has_the_required_cores(policy, wish):
    chosen = policy(wish)
    assert len(chosen) == len(set(chosen)) == wish.size
    assert set(wish.required) <= set(chosen) <= set(wish.free)


@given(requests())
def test_pack_never_straddles_a_numa_node_or_a_cache_when_one_would_do(wish):
    chosen = pack(wish)
    for parts in ("numa_node", "numa_node socket l3", "numa_node socket l3 cluster"):

        def key(core, parts=parts):
            return tuple(getattr(core, part) for part in parts.split())

        assert (len(set(map(key, chosen))) == 1) == one_would_do(wish, key)


@given(requests())
def test_single_numa_refuses_exactly_when_no_node_would_do(wish):
    if one_would_do(wish, lambda core: core.numa_node):
        assert len(nodes_of(single_numa(wish))) == 1
    else:
        with pytest.raises(RefusalError, match="would straddle NUMA nodes"):
            single_numa(wish)


@given(requests(most_required=0))
def test_spread_is_uneven_only_where_a_node_is_full(wish):
    shares, room = nodes_of(spread(wish)), nodes_of(wish.free)
    for poor, rich in itertools.permutations(room, 2):
        assert shares[rich] - shares[poor] <= 1 or shares[poor] == room[poor]


@st.composite
def unequal_requests(draw):
    wish = draw(requests())
    speeds = st.sampled_from([300, 600, 1024])
    cores = {core: replace(core, capacity=draw(speeds)) for core in wish.free}
    return replace(wish, free=tuple(cores.values()), required=tuple(map(cores.get, wish.required)))


@pytest.mark.parametrize("policy", [pack, spread])
@given(wish=unequal_requests())
def test_speeds_are_mixed_only_if_none_has_enough(policy, wish):
    chosen = CheckedPolicy("built-in", policy).choose(
        wish.size, wish.free, wish.free, wish.required
    )
    alike = len({core.capacity for core in chosen}) == 1
    assert alike == one_would_do(wish, lambda core: core.capacity)


@given(unequal_requests())
def test_single_numa_mixes_speeds_only_if_no_node_has_enough_of_one(wish):
    if one_would_do(wish, lambda core: core.numa_node):
        chosen = single_numa(wish)
        assert len(nodes_of(chosen)) == 1
        alike = len({core.capacity for core in chosen}) == 1
        assert alike == one_would_do(wish, lambda core: (core.numa_node, core.capacity))


@pytest.mark.parametrize(
    ("capacities", "flags", "cpus"),
    [
        ([400] * 4 + [1024] * 4, "--cores=4 --taken=0", "4,5,6,7"),
        ([400] * 4 + [1024] * 4, "--cores=2", "4,5"),
        ([400] * 4 + [1024] * 4, "--cores=3 --taken=6-7", "0,1,2"),
        ([400] * 4 + [1024] * 4, "--cores=4 --taken=0 --policy=spread", "4,5,6,7"),
        ([400] * 4 + [1024] * 4, "--cores=4 --taken=0 --policy=single-numa", "4,5,6,7"),
        ([200] * 3 + [600] * 3 + [1024] * 2, "--cores=5", "3,4,5,6,7"),
        ([1005, 1024] * 4, "--cores=4", "0,1,2,3"),
        (None, "--cores=4 --taken=0", "4,5,6,7"),
    ],
)
def test_plans_on_slow_and_fast_cores(tmp_path, cpupin, capacities, flags, cpus):
    """Without capacities, it is one of Intel's hybrid CPUs."""
    machine = Machine(tmp_path, packages=(0,), nodes=(0,), cores=8, threads=1)
    write(tmp_path / "devices/cpu_atom/cpus", "0-3\n")
    for cpu, capacity in enumerate(capacities or ()):
        write(machine.system / f"cpu/cpu{cpu}/cpu_capacity", f"{capacity}\n")
    assert cpupin("plan", "--sysfs", tmp_path, *flags.split()) == (0, cpus, "")


@pytest.fixture(scope="module")
def arm(tmp_path_factory):
    return kunpeng(tmp_path_factory.mktemp("sys")).root


@pytest.mark.parametrize(
    ("flags", "cpus"),
    [
        ("--cores=4", "0,1,2,3"),
        ("--cores=4 --taken=0", "4,5,6,7"),
        ("--cores=2 --taken=0,12-13", "14,15"),
        ("--cores=4 --taken=24-27", "28,29,30,31"),
        ("--cores=6 --taken=0,8-9", "10,11,12,13,14,15"),
        ("--cores=5 --taken=4-5", "0,1,2,3,6"),
        ("--cores=10 --taken=0-6", "16,17,18,19,20,21,22,23,24,25"),
        ("--cores=2 --socket=1", "16,17"),
        ("--cores=5 --policy=spread", "0,1,8,16,24"),
        ("--cores=5 --policy=spread --taken=0-14", "15,16,17,24,25"),
        ("--cores=8 --policy=single-numa --taken=7", "8,9,10,11,12,13,14,15"),
    ],
)
def test_plans(arm, cpupin, flags, cpus):
    assert cpupin("plan", "--sysfs", arm, *flags.split()) == (0, cpus, "")


def test_a_plan_keeps_siblings_together_and_a_taken_thread_takes_its_core(machine, cpupin):
    assert cpupin("plan", "--sysfs", machine.root, "--cores=2")[1] == "0,8,1,9"
    answer = cpupin("plan", "--sysfs", machine.root, "--cores=1", "--taken", " 8, 1 - 2", "-ojson")
    assert json.loads(answer[1])["pinnedCpus"] == "3,11"


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ("--cores=33", 1, "too few free cores: 33 wanted, 32 free"),
        ("--cores=9 --policy=single-numa", 1, "single-numa refuses: 9 cores would straddle"),
        ("--cores=0", 2, "--cores"),
        ("--cores=1 --taken=3-1", 2, "--taken: '3-1' is not a list"),
        ("--cores=1 --taken=32", 2, "the machine's last is 31"),
        ("--cores=1 --socket=2", 2, "the machine's last is 1"),
        ("--cores=1 --policy=tight", 2, "choose from pack, spread, single-numa"),
    ],
)
def test_plans_that_fail(arm, cpupin, flags, status, message):
    result = cpupin("plan", "--sysfs", arm, *flags.split())
    assert result[:2] == (status, "")
    assert message in result[2]


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (lambda r: r.free[:1] * 2, "gave a core twice"),
        (lambda r: r.free[:1], "gave 1 cores for a request of 2"),
        (lambda r: r.cores[:2], "not one of the free cores"),
        (lambda r: [[1], [2]], "not one of the free cores"),
        (lambda r: r.free[:2], "left out a required core"),
        (lambda r: None, "failed: TypeError"),
        (lambda r: sys.exit(), "failed: SystemExit"),
    ],
)
def test_a_wrong_answer_is_never_used(policy, message):
    cores = [Core(id=str(n), cpus=(n,), socket=0, numa_node=0, l3=0, cluster=0) for n in range(4)]
    with pytest.raises(RefusalError, match=message):
        CheckedPolicy("mine", policy).choose(2, cores[1:], cores, cores[3:])


def test_the_example_policy_is_found_by_its_entry_point(machine, tmp_path):
    environment = clean_environment(tmp_path, PYTHONPATH=str(policy_wheel(tmp_path / "p.whl")))
    plan = [*SUPERPOD, "cpupin", "plan", f"--sysfs={machine.root}", "--policy=spare-cpu0"]
    for flags, cpus in (("--cores=2", b"1,9,2,10\n"), ("--cores=1 --taken=1-7", b"0,8\n")):
        assert subprocess.check_output([*plan, *flags.split()], env=environment) == cpus


@pytest.mark.parametrize(
    ("target", "message"),
    [("absent:choose", "cannot load the policy mine"), ("math:pi", "which is not a function")],
)
def test_a_broken_entry_point_is_named(arm, tmp_path, monkeypatch, cpupin, target, message):
    monkeypatch.syspath_prepend(policy_wheel(tmp_path / "p.whl", {"mine": target}))
    status, _, error = cpupin("plan", "--sysfs", arm, "--cores=1", "--policy=mine")
    assert status == 2
    assert message in error


@pytest.mark.parametrize(
    ("name", "source", "message"),
    [
        ("mine", "raise SystemExit", "cannot load the policy mine"),
        ("spread", "choose = print", "the policy spread is built in, so own:choose needs another"),
    ],
)
def test_a_policy_that_would_never_be_called(
    arm, tmp_path, monkeypatch, cpupin, name, source, message
):
    (tmp_path / "own.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.syspath_prepend(policy_wheel(tmp_path / "p.whl", {name: "own:choose"}))
    status, _, error = cpupin("plan", "--sysfs", arm, "--cores=1", f"--policy={name}")
    assert status == 2
    assert message in error


def test_the_manual_has_the_example_and_every_public_name():
    page = (EXAMPLES.parents[1] / "docs/guides/cpu-pinning.md").read_text()
    assert (EXAMPLES / "policy/spare_cpu0.py").read_text() in page
    names = [*superpod.cpupin.__all__, *Core.__annotations__, *Request.__annotations__]
    assert [name for name in names if f"`{name}`" not in page] == []


def test_without_the_extra_plan_works_and_the_plugin_says_what_to_install(arm, tmp_path):
    hidden = "import sys; sys.modules.update(dict.fromkeys(['grpc', 'google', 'lxml']))"
    program = [sys.executable, "-c", f"{hidden}; import superpod.cli as c; c.main()", "cpupin"]
    assert subprocess.check_output([*program, "plan", f"--sysfs={arm}", "--cores=1"]) == b"0\n"
    plugin = [*program, "plugin", f"--kubelet-dir={tmp_path}"]
    result = subprocess.run(plugin, capture_output=True, text=True)
    assert result.returncode == 2
    assert result.stderr.startswith("superpod: this command needs grpcio, protobuf, lxml: ")
