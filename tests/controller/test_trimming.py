"""What the controller keeps of Pods, PodGroups and Jobs is little, and is all that it needs."""

import gc
import json
import tracemalloc

from hypothesis import given
from hypothesis import strategies as st

from superpod.api.hypernode import HyperNode, HyperNodeSpec
from superpod.api.meta import ObjectMeta
from superpod.api.resources import JOBS, PODGROUPS, PODS
from superpod.controller.gangs.findings import Surroundings, judge
from superpod.controller.trimming import restore_pod, trim_job, trim_pod, trim_podgroup
from superpod.scheduling.admission import PodDefaults
from superpod.scheduling.constraint import HyperNodeTree
from superpod.scheduling.gang import find_gangs

GROUP, UNREAD = "scheduling.k8s.io/group-name", "scheduling.volcano.sh/group-name"
OWNER = {"apiVersion": JOBS.api_version, "kind": "Job", "name": "job", "uid": "1"}


def some_of(**fields):
    return st.fixed_dictionaries({}, optional=fields)


TOPOLOGIES = some_of(mode=st.sampled_from(["hard", "soft"]), highestTierAllowed=st.integers(0, 2))
ASKED = some_of(
    **{
        "volcano.sh/network-topology-mode": st.sampled_from(["hard", "soft"]),
        "volcano.sh/network-topology-highest-tier": st.sampled_from(["1", "2"]),
    }
)
AMOUNTS = some_of(cpu=st.sampled_from(["0", "1"]))
RESOURCES = some_of(requests=AMOUNTS, limits=AMOUNTS)
CONTAINERS = st.lists(some_of(resources=RESOURCES), max_size=2)
SPECS = some_of(
    nodeName=st.sampled_from(["a1", "a2", "b1"]),
    schedulerName=st.sampled_from(["volcano", "default-scheduler"]),
    containers=CONTAINERS,
    initContainers=CONTAINERS,
    resources=RESOURCES,
    overhead=AMOUNTS,
)
POD_METADATA = some_of(
    labels=some_of(part=st.sampled_from("xy")), deletionTimestamp=st.just("2030-01-01T00:00:00Z")
)
POD_PARTS = st.tuples(POD_METADATA, st.sampled_from([GROUP, GROUP, UNREAD]), ASKED, SPECS)
POLICIES = st.lists(
    some_of(matchLabelKeys=st.just(["part"]), networkTopology=TOPOLOGIES), max_size=1
)
GROUP_SPECS = some_of(networkTopology=TOPOLOGIES, subGroupPolicy=POLICIES)
TASKS = st.lists(some_of(template=some_of(metadata=some_of(annotations=ASKED), spec=SPECS)))
JOB_SPECS = some_of(networkTopology=TOPOLOGIES, tasks=TASKS)


def decoded(kind, name, spec, **metadata):
    meta = {"name": name, "namespace": "ml", "uid": "1", **metadata}
    obj, problem = kind.decode(json.dumps({"metadata": meta, "spec": spec}).encode())
    assert problem is None
    return obj


def findings(groups, jobs, pods):
    tree = HyperNodeTree({"one": HyperNode(ObjectMeta("one"), HyperNodeSpec(1))})
    around = Surroundings(
        tree, PodDefaults(), list, lambda node: node[0], lambda _: (), has_foreign_leaves=False
    )
    return [(f, f.message) for gang in find_gangs(groups, jobs, pods) for f in judge(gang, around)]


@given(st.none() | GROUP_SPECS, st.none() | JOB_SPECS, ASKED, st.lists(POD_PARTS, max_size=5))
def test_trimmed_objects_are_judged_as_whole_ones_are(group, job, asked, parts):
    meta = {"annotations": asked, "ownerReferences": [] if job is None else [OWNER]}
    groups = [] if group is None else [decoded(PODGROUPS, "gang", group, **meta)]
    jobs = [] if job is None else [decoded(JOBS, "job", job, annotations=asked)]
    pods = [
        decoded(PODS, f"pod-{number}", spec, annotations=notes | {key: "gang"}, **metadata)
        for number, (metadata, key, notes, spec) in enumerate(parts)
    ]
    restored = [restore_pod(trim_pod(pod)) for pod in pods]
    trimmed = findings(map(trim_podgroup, groups), map(trim_job, jobs), restored)
    assert trimmed == findings(groups, jobs, pods)


def test_a_pod_of_a_gang_costs_under_600_bytes_however_large_it_is():
    def kept(number):
        job = f"language-model-training-{number // 8}"
        labels = {f"example.com/label-{n}": job for n in range(6)} | {"index": str(number % 8)}
        container = {"env": [{"value": job * 50}], "resources": {"limits": {"cpu": "8"}}}
        spec = {"nodeName": f"node-{number}", "containers": [container]}
        notes = {GROUP: job, "example.com/notes": f"{number}" * 1000}
        kind = PODS.trimmed(trim_pod)
        return decoded(kind, f"{job}-{number % 8}", spec, labels=labels, annotations=notes)

    tracemalloc.start()
    try:
        pods = list(map(kept, range(4000)))
        gc.collect()
        assert tracemalloc.get_traced_memory()[0] / len(pods) < 600
    finally:
        tracemalloc.stop()
