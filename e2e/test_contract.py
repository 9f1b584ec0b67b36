"""The in-memory API against the real one."""

import itertools
from random import Random

import pytest

from simulator.cluster.in_memory import InMemoryCluster
from superpod.kube.client import connect
from superpod.kube.transport import ApiError
from testing.api_contract import SUPERPODS, Client, Contract, changed, superpod, version

# A garbage collector and a node controller would add changes of their own.
pytestmark = pytest.mark.no_kubelet


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="module")
def site(module_site):
    module_site.install_our_crds()
    return module_site


@pytest.fixture
async def api(site):
    site.kubectl("delete", "superpods,matrixmetrics", "--all")
    site.delete_nodes()
    async with connect(str(site.cluster.kubeconfig), "contract") as transport:
        yield Client(transport)


class TestARealServer(Contract):
    pass


async def test_a_refusal_tells_that_the_namespace_is_gone(site, api):
    site.kubectl("create", "namespace", "closing")
    site.kubectl("delete", "namespace", "closing", "--wait=false")
    for namespace in ("closing", "absent"):
        path = f"/api/v1/namespaces/{namespace}/configmaps"
        with pytest.raises(ApiError) as refusal:
            await api.typed.exchange("POST", path, {}, {"metadata": {"name": "a"}})
        assert refusal.value.namespace_is_gone


async def random_requests(api, random):
    """What a server answers and streams, with its own versions and uids renumbered."""
    numbers = {}
    count = itertools.count()

    def essence(obj):
        meta = obj.get("metadata", {})
        if obj["kind"] == "Status":
            return obj.get("reason")
        ids = [
            numbers.setdefault((key, meta[key]), next(count)) for key in ("uid", "resourceVersion")
        ]
        kept = [meta.get(key) for key in ("name", "labels", "finalizers")]
        return ids, kept, "deletionTimestamp" in meta, obj["spec"], obj.get("status")

    since = version(await api.ok("GET", SUPERPODS))
    seen, transcript = {"a": [], "b": []}, []
    for _ in range(300):
        name, verb = (
            random.choice("ab"),
            random.choice(["POST", "GET", "PUT", "PUT", "status", "DELETE"]),
        )
        path = f"{SUPERPODS}/{name}"
        # Mostly the latest version that we know, and sometimes an old one.
        base = seen[name][-random.choice([1, 1, 1, 2, 4]) :][0] if seen[name] else superpod(name)
        edit = {
            "spec": {"tier": random.choice([1, 2, 1, 2, "bad"]), "extra": 1},
            "status": {"nodeCount": random.choice([1, 2, 1, 2, "bad"])},
            "metadata": {
                "labels": random.choice([{}, {"a": "b"}]),
                "finalizers": random.choice([[], [], ["example.org/keep"]]),
            },
        }
        conditions = {k: v for k, v in base["metadata"].items() if k in ("uid", "resourceVersion")}
        requests = {
            "POST": ("POST", SUPERPODS, changed(superpod(name), **edit)),
            "GET": ("GET", path),
            "PUT": ("PUT", path, changed(base, **edit)),
            # Other edits would be ignored here, yet touch managedFields, which is not modelled.
            "status": ("PUT", f"{path}/status", changed(base, status=edit["status"])),
            "DELETE": ("DELETE", path, {"preconditions": conditions}),
        }
        status, answer = await api.call(*requests[verb])
        # For an update of an object that is gone, Kubernetes 1.31 says 409 where 1.34 says 404.
        clash = status == 409 and verb in ("PUT", "status")
        if clash and (now := await api.call("GET", path))[0] == 404:
            status, answer = now
        seen[name] += [answer] if answer["kind"] == "SuperPod" else []
        transcript.append((verb, name, status, essence(answer)))
    async with api.watch(SUPERPODS, since) as events:
        pass
    for obj in (await api.ok("GET", SUPERPODS))["items"]:
        path = f"{SUPERPODS}/{obj['metadata']['name']}"
        await api.ok("PUT", path, changed(obj, metadata={"finalizers": []}))
    return transcript + [(kind, essence(obj)) for kind, obj in events]


@pytest.mark.parametrize("seed", range(3))
async def test_random_requests_get_the_same_answers(api, seed):
    async with InMemoryCluster() as cluster:
        modelled = await random_requests(Client(cluster.api.connect("test")), Random(seed))
    real = await random_requests(api, Random(seed))
    for position, (one, other) in enumerate(zip(modelled, real, strict=True)):
        assert one == other, real[max(0, position - 5) : position]
    assert {entry[2] for entry in real[:300]} == {200, 201, 404, 409, 422}
