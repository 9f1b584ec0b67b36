import msgspec
import pytest

from superpod.api.node import FullNode
from superpod.api.pod import Pod, PodSpec
from superpod.api.quantity import thousandths
from superpod.scheduling.capacity import Capacity
from superpod.scheduling.requests import requests_of, usage_by_node
from superpod.scheduling.shape import Shape

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def container(cpu, **fields):
    return {"resources": {"requests": {"cpu": cpu}}, **fields}


def node(ready="True", pods="110", **spec):
    status = {"allocatable": {"cpu": "8", "pods": pods}}
    status["conditions"] = [{"type": "Ready", "status": ready}]
    metadata = {"name": "n", "labels": {"zone": "a", "cores": "8"}}
    return msgspec.convert({"metadata": metadata, "spec": spec, "status": status}, FullNode)


def running(cpu, phase="Running"):
    spec = {"nodeName": "n", "containers": [container(cpu)]}
    return msgspec.convert(
        {"metadata": {"name": "p"}, "spec": spec, "status": {"phase": phase}}, Pod
    )


def slots(machine, pods=(), **spec):
    shape = Shape.of(msgspec.convert({"containers": [container(2)], **spec}, PodSpec), {"app": "x"})
    return Capacity({"n": machine}, usage_by_node(pods)).slots(shape, ["n", "gone"])


@pytest.mark.parametrize(
    ("text", "value"),
    [
        *[("8", 8000), (8, 8000), (0.5, 500), ("500m", 500), (".1", 100), ("1n", 1), ("1k", 10**6)],
        *[("1.5Gi", 1536 * 2**20 * 1000), ("1E", 10**21), ("1e3", 10**6), ("1E-2", 10)],
    ],
)
def test_quantities(text, value):
    assert thousandths(text) == value


@pytest.mark.parametrize("text", ["", "-1", "16GB", "1K", "1 Gi", "1e999999", "٣", "9" * 99])
def test_what_is_no_quantity(text):
    with pytest.raises(ValueError, match="is not a quantity"):
        thousandths(text)


@pytest.mark.parametrize(
    ("spec", "cpu"),
    [
        ({"initContainers": [container(1)]}, 3),
        ({"initContainers": [container(5)]}, 5),
        ({"initContainers": [container(1, restartPolicy="Always")]}, 4),
        ({"initContainers": [container(1, restartPolicy="Always"), container(5)]}, 6),
        ({"initContainers": [container(5), container(1, restartPolicy="Always")]}, 5),
        ({"overhead": {"cpu": 1}, "resources": {"requests": {"cpu": 7}}}, 8),
        ({"resources": {"limits": {"cpu": 7}}}, 3),
    ],
)
def test_a_pods_requests(spec, cpu):
    containers = [container(1), {"resources": {"limits": {"cpu": 2}}}]
    assert requests_of(msgspec.convert({"containers": containers, **spec}, PodSpec)) == {
        "cpu": cpu * 1000
    }


def test_running_pods_and_the_pod_limit_count_and_ended_pods_do_not():
    assert slots(node(), [running("2001m"), running(6, "Succeeded")]) == 2
    assert slots(node(pods="2"), [running("1m"), running("1m")]) == 0
    assert slots(node(), [running(20)]) == 0


def test_readiness_cordons_and_taints():
    assert slots(node("Unknown")) == slots(node(unschedulable=True)) == 0
    assert slots(node(taints=[{"key": "k", "effect": "PreferNoSchedule"}])) == 4
    tainted = node(taints=[{"key": "k", "value": "v", "effect": "NoExecute"}])
    for toleration, count in [
        ({"key": "k"}, 0),
        ({"key": "k", "value": "v", "effect": "NoSchedule"}, 0),
        ({"key": "k", "value": "v"}, 4),
        ({"operator": "Exists"}, 4),
    ]:
        assert slots(tainted, tolerations=[toleration]) == count


@pytest.mark.parametrize(
    ("key", "operator", "values", "count"),
    [
        *[("zone", "In", ["a"], 4), ("zone", "NotIn", ["a"], 0), ("other", "NotIn", ["a"], 4)],
        *[("zone", "DoesNotExist", [], 0), ("cores", "Gt", ["7"], 4), ("zone", "Lt", ["7"], 0)],
    ],
)
def test_node_affinity(key, operator, values, count):
    term = {"matchExpressions": [{"key": key, "operator": operator, "values": values}]}
    affinity = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [{}, term]}}}
    assert slots(node(), affinity=affinity) == count
    assert slots(node(), affinity=affinity, nodeSelector={"zone": "b"}) == 0


@pytest.mark.parametrize(("app", "count"), [("x", 1), ("y", 4)])
def test_pods_that_avoid_each_other(app, count):
    term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": app}}}
    assert slots(node(), affinity={"podAntiAffinity": {REQUIRED: [term]}}) == count


def test_a_limit_of_the_whole_pod_is_its_request_where_no_container_has_one():
    spec = {"containers": [container(1)], "resources": {"limits": {"cpu": 4, "memory": 2}}}
    assert requests_of(msgspec.convert(spec, PodSpec)) == {"cpu": 1000, "memory": 2000}


@pytest.mark.parametrize(
    ("wanted", "held", "reason", "count"),
    [(2, 6, "", 1), (6, 2, "Deferred", 1), (6, 2, "Infeasible", 3)],
)
def test_a_container_that_is_resized_in_place(wanted, held, reason, count):
    status = {
        "containerStatuses": [container(held, name="main")],
        "conditions": [{"type": "PodResizePending", "reason": reason}],
    }
    spec = {"nodeName": "n", "containers": [container(wanted, name="main")]}
    pod = msgspec.convert({"metadata": {"name": "p"}, "spec": spec, "status": status}, Pod)
    assert slots(node(), [pod]) == count


def test_a_host_port_is_taken_once_on_a_node():
    def listening(**port):
        return [container(1, ports=[{"containerPort": 80} | port])]

    assert slots(node(), containers=listening()) == 8
    assert slots(node(), containers=listening(), hostNetwork=True) == 1
    spec = {"nodeName": "n", "containers": listening(hostPort=80)}
    other = msgspec.convert({"metadata": {"name": "p"}, "spec": spec}, Pod)
    assert slots(node(), [other], containers=listening(hostPort=80)) == 0
    assert slots(node(), [other], containers=listening(hostPort=80, protocol="UDP")) == 1


def test_a_pod_that_tolerates_a_cordon_may_use_the_node():
    assert slots(node(unschedulable=True), tolerations=[{"operator": "Exists"}]) == 4
