"""Properties of the plan, applied to plain dictionaries."""

from collections import Counter
from dataclasses import dataclass

from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from superpod.api.matrixmetric import (
    MatrixMetric,
    NumaMemory,
    NumaNode,
    Peer,
    Report,
    ReportMeta,
    Topology,
)
from superpod.api.meta import to_time
from superpod.api.names import Pair
from superpod.api.node import Node, NodeLabels, NodeMeta
from superpod.api.resources import HYPERNODES
from superpod.api.superpod import SuperPodStatus
from superpod.controller.plan.planner import plan
from superpod.controller.plan.snapshot import Claims, Snapshot
from superpod.topology.membership.model import Inputs, Membership
from superpod.topology.membership.placement import recall

NOW, STALE_AFTER = 2_000_000_000, 900
NAMES = [f"n{number}" for number in range(6)]
PEERS = [frozenset(Peer(slot, NAMES[slot + first]) for slot in range(3)) for first in (0, 3)]
more_examples = settings(max_examples=max(300, settings().max_examples))


@dataclass(frozen=True)
class Machine:
    label: str
    reports: bool
    reported: str | None
    stale: bool
    free: int


machines = st.builds(
    Machine,
    st.sampled_from(["", "", "0", "1", "2", "Rack_A"]),
    st.booleans(),
    st.sampled_from([None, "0", "1", "2"]),
    st.booleans(),
    st.integers(0, 1),
)
clusters = st.dictionaries(st.sampled_from(NAMES), machines)
labelled_clusters = st.dictionaries(
    st.sampled_from(NAMES), st.sampled_from("012").map(lambda i: Machine(i, False, None, False, 0))
)
randoms = st.randoms(use_true_random=True)


def inputs_of(cluster, meshed=True):
    nodes, reports = {}, {}
    for name, machine in cluster.items():
        nodes[name] = Node(NodeMeta(name, labels=NodeLabels(machine.label)))
        if machine.reports:
            at = to_time(NOW - machine.stale * 2 * STALE_AFTER)
            domain, slot = divmod(NAMES.index(name), 3)
            topology = Topology(at, slot, name, machine.reported, PEERS[domain] if meshed else None)
            memory = NumaMemory(at, (NumaNode(0, 0, 2048, machine.free * 1024),))
            reports[name] = MatrixMetric(ReportMeta(name), Report(topology, memory))
    return Inputs(nodes, reports, {})


class Objects:
    def __init__(self, random, linkage=True):
        self.random, self.linkage = random, linkage
        self.superpods, self.hypernodes = {}, {}
        self.membership = Membership(STALE_AFTER)
        self.log = []

    def restart(self):
        recalled = recall(self.superpods.values(), self.hypernodes.values())
        self.membership = Membership(STALE_AFTER, recalled)

    def see(self, cluster):
        names = self.random.sample(NAMES, len(NAMES))
        return self.membership.update(names, inputs_of(cluster), NOW).pairs

    def pending(self, only=None):
        claims = Claims()
        for name, hypernode in self.hypernodes.items():
            claims.set(name, hypernode.node_names)
        snapshot = Snapshot(
            NOW, self.membership, self.superpods, self.hypernodes, claims, self.linkage
        )
        pairs = self.membership.pairs() | set(map(Pair.of_superpod, self.superpods))
        pairs |= set(map(Pair.of_hypernode, self.hypernodes))
        plans = (plan(snapshot, pair) for pair in sorted(pairs if only is None else only))
        return [planned.writes[0] for planned in plans if planned.writes]

    def settle(self, only=None, limit=100):
        for _ in range(limit):
            if not (writes := self.pending(only)):
                return True
            self.apply(self.random.choice(writes))
        return False

    def apply(self, write):
        self.log.append((write.verb, write.target.name))
        store = self.hypernodes if write.resource is HYPERNODES else self.superpods
        name = write.target.name
        assert (name in store) == (write.verb != "create")
        if write.verb == "delete":
            del store[name]
        elif write.resource is HYPERNODES:
            assert write.object.node_names, "Volcano refuses an empty HyperNode"
            store[name] = write.object
        elif write.verb == "update_status":
            store[name] = replace(store[name], status=write.object.status)
        else:
            status = store[name].status if name in store else SuperPodStatus()
            store[name] = replace(write.object, status=status)
        counts = Counter(node for h in self.hypernodes.values() for node in h.node_names)
        assert all(count == 1 for count in counts.values()), "a node is in two HyperNodes"

    def places(self):
        places = [(n, s.spec.super_pod_id) for s in self.superpods.values() for n in s.node_names]
        assert len(dict(places)) == len(places), "a node is in two SuperPods"
        return dict(places)


def played(history, random):
    objects = Objects(random)
    for cluster in history:
        objects.see(cluster)
        assert objects.settle()
    return objects


@more_examples
@given(clusters, randoms)
def test_without_peers_the_label_wins_then_the_report(cluster, random):
    wanted = {name: m.label or (m.reports and m.reported) for name, m in cluster.items()}
    membership = Membership.of(inputs_of(cluster, meshed=False), (), (), NOW, STALE_AFTER)
    assert {n: membership.id_of(n) for n in cluster} == {n: i or None for n, i in wanted.items()}


@more_examples
@given(st.lists(clusters, min_size=1, max_size=3), randoms)
def test_the_label_wins_and_a_mesh_with_one_id_stays_together(history, random):
    places, cluster = played(history, random).places(), history[-1]
    assert all(places[name] == m.label for name, m in cluster.items() if m.label)
    for names in (NAMES[:3], NAMES[3:]):
        for reported in ("1", "2"):
            same = [n for n in names if cluster.get(n) in (Machine("", True, reported, False, 0),)]
            assert len({places[name] for name in same}) <= 1


@more_examples
@given(st.lists(clusters, max_size=4), randoms, randoms)
def test_the_order_of_events_and_writes_does_not_matter(history, one_order, another):
    one = played(history, one_order)
    other = played([dict(reversed(cluster.items())) for cluster in history], another)
    assert (one.superpods, one.hypernodes) == (other.superpods, other.hypernodes)


@more_examples
@given(st.lists(clusters, min_size=1, max_size=4), randoms)
def test_a_settled_cluster_needs_no_write_even_after_a_restart(history, random):
    objects = played(history, random)
    assert objects.see(history[-1]) == set()
    objects.restart()
    objects.see(history[-1])
    assert objects.pending() == []


@more_examples
@given(st.lists(st.tuples(clusters | labelled_clusters, st.integers(0, 6)), max_size=5), randoms)
def test_no_node_is_in_two_hypernodes_wherever_the_controller_is_stopped(history, random):
    objects = Objects(random)
    for cluster, writes in history:
        objects.restart()
        objects.see(cluster)
        objects.settle(limit=writes)
    assert objects.settle()
    in_hypernodes = {n: name for name, h in objects.hypernodes.items() for n in h.node_names}
    assert in_hypernodes == {n: Pair.of_id(i).hypernode for n, i in objects.places().items()}


@more_examples
@given(labelled_clusters, labelled_clusters, randoms)
def test_objects_that_are_still_wanted_are_updated_in_place(before, after, random):
    objects = played([before, after], random)
    deleted = {name for verb, name in objects.log if verb == "delete"}
    assert deleted.isdisjoint(objects.superpods | objects.hypernodes)


@more_examples
@given(clusters, st.sampled_from(NAMES), machines, randoms)
def test_planning_only_the_touched_pairs_is_enough(cluster, name, machine, random):
    objects = played([cluster], random)
    assert objects.settle(only=objects.see(cluster | {name: machine}))
    assert objects.pending() == []


@more_examples
@given(clusters, st.integers(0, 12), randoms)
def test_losing_every_report_while_stopped_shrinks_nothing(cluster, writes, random):
    objects = Objects(random)
    objects.see(cluster)
    objects.settle(limit=writes)
    written = {n for o in (objects.superpods | objects.hypernodes).values() for n in o.node_names}
    objects.restart()
    objects.see({n: Machine(m.label, False, None, False, 0) for n, m in cluster.items()})
    assert objects.settle()
    assert objects.places().keys() >= written
