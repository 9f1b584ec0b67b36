"""Compares a step's expectation with what the cluster shows."""

from collections.abc import AsyncIterator, Iterator, Mapping

from simulator.cluster.apiserver.collection import Json
from simulator.cluster.gangs import nodes_of_gang
from simulator.cluster.in_memory import InMemoryCluster
from simulator.cluster.objects import (
    children_of,
    conditions_of,
    members_of,
    our_hypernodes,
    parents_of,
    quarantine_of,
    tainted_nodes,
)
from simulator.cluster.training.jobs import all_jobs, job_key, phase_of, size_of
from simulator.invariants.faults import open_faults
from simulator.scenario.expectation import Expectation, JobExpectation, MetricExpectation
from superpod.api.names import Pair
from superpod.output.wording import listing


async def unmet(cluster: InMemoryCluster, expect: Expectation) -> AsyncIterator[str]:
    for metric in expect.metrics:
        if (value := await _measure(cluster, metric)) != metric.value:
            found, wanted = ("absent" if v is None else f"{v:.0f}" for v in (value, metric.value))
            yield f"{metric.name} on {metric.node} is {found}, not {wanted}"
    for name, wanted_size in (expect.jobs or {}).items():
        for problem in _job(cluster, name, wanted_size):
            yield problem
    superpods, hypernodes = cluster.storage.objects("superpods"), our_hypernodes(cluster.storage)
    for superpod_id, members in (expect.super_pods or {}).items():
        for problem in _members(superpods, Pair.of_id(superpod_id).superpod, members):
            yield problem
    for superpod_id, members in (expect.hyper_nodes or {}).items():
        for problem in _members(hypernodes, Pair.of_id(superpod_id).hypernode, members):
            yield problem
    for superpod_id, values in (expect.parents or {}).items():
        for problem in _parents(superpods, hypernodes, Pair.of_id(superpod_id), values):
            yield problem
    for superpod_id, outcomes in (expect.conditions or {}).items():
        name = Pair.of_id(superpod_id).superpod
        for kind, outcome in outcomes.items():
            condition = conditions_of(superpods.get(name)).get(kind)
            shown = [condition["status"], condition["reason"]] if condition else ["absent"]
            if outcome not in shown:
                yield f"{kind} of {name} is {' '.join(shown)}, not {outcome}"
    for superpod_id, faults in (expect.faults or {}).items():
        name = Pair.of_id(superpod_id).superpod
        listed = open_faults(superpods.get(name))
        if name not in superpods:
            yield f"there is no {name}"
        elif listed != {(fault.reason, *sorted(fault.nodes)) for fault in faults}:
            yield f"{name} lists {listing(sorted(map(' '.join, listed))) or 'no fault'}"
    for problem in _quarantine(cluster, expect):
        yield problem


def _parents(
    superpods: Mapping[str, Json], hypernodes: Mapping[str, Json], pair: Pair, wanted: Json
) -> Iterator[str]:
    """Compare the SuperPod's status, and also the HyperNodes if it says that they are in place."""
    if (superpod := superpods.get(pair.superpod)) is None:
        yield f"there is no {pair.superpod}"
        return
    parents = parents_of(superpod)
    if (found := {parent["tierName"]: parent["value"] for parent in parents}) != wanted:
        places = [f"{tier} {value}" for tier, value in found.items()]
        yield f"{pair.superpod} is in {listing(places) or 'no tier'}"
    elif conditions_of(superpod).get("HyperNodeReady", {}).get("status") == "True":
        names = [parent["name"] for parent in parents]
        for child, parent in zip([pair.hypernode, *names], [*names, None], strict=True):
            above = [name for name, stored in hypernodes.items() if child in children_of(stored)]
            if above != ([parent] if parent else []):
                yield f"{child} is under {listing(sorted(above)) or 'no HyperNode'}"


def _quarantine(cluster: InMemoryCluster, expect: Expectation) -> Iterator[str]:
    storage = cluster.storage
    for name, wanted in (expect.gangs or {}).items():
        if not _are(found := nodes_of_gang(storage, name), wanted):
            yield f"the gang {name} is on {listing(found) or 'no node'}"
    if expect.tainted is not None and not _are(found := tainted_nodes(storage), expect.tainted):
        yield f"the taint is on {listing(found) or 'no node'}"
    for name, state in (expect.quarantine or {}).items():
        entries = (quarantine_of(s).get(name) for s in storage.objects("superpods").values())
        if (shown := next((e["state"] for e in entries if e), "absent")) != state:
            yield f"the quarantine of {name} is {shown}, not {state}"


def _are(found: list[str], wanted: int | tuple[str, ...]) -> bool:
    return len(found) == wanted if isinstance(wanted, int) else set(found) == set(wanted)


def _job(cluster: InMemoryCluster, name: str, wanted: JobExpectation) -> Iterator[str]:
    job = all_jobs(cluster.storage).get(job_key(name))
    if job is None:
        if wanted.replicas:
            yield f"there is no job {name}"
        return
    replicas, npus = size_of(job)
    if (replicas, npus, phase_of(job)) != (wanted.replicas, wanted.npus or npus, "Running"):
        yield f"{name} is {phase_of(job)} as {replicas} x {npus}"


def _members(
    objects: Mapping[str, Json], name: str, wanted: int | tuple[str, ...]
) -> Iterator[str]:
    found = sorted(members_of(objects.get(name)))
    if not wanted and not found and name in objects:
        yield f"{name} exists, without members"
    if isinstance(wanted, int):
        if len(found) != wanted:
            yield f"{name} has {len(found)} members, not {wanted}"
        return
    if missing := sorted(set(wanted) - set(found)):
        yield f"{name} lacks {listing(missing)}"
    if extra := sorted(set(found) - set(wanted)):
        yield f"{name} also holds {listing(extra)}"


async def _measure(cluster: InMemoryCluster, metric: MetricExpectation) -> float | None:
    exporter = f"exporter/{metric.node}"
    samples = await cluster.scrape(exporter) if exporter in cluster.processes else []
    labels = (metric.labels or {}).items()
    values = [s.value for s in samples if s.name == metric.name and labels <= s.labels.items()]
    return sum(values) if values else None
