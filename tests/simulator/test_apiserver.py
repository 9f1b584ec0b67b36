import pytest

from simulator.cluster.in_memory import InMemoryCluster
from testing.api_contract import NODES, Client, Contract


@pytest.fixture
async def api():
    async with InMemoryCluster(crds=["superpods", "matrixmetrics"]) as cluster:
        yield Client(cluster.api.connect("test"))


class TestTheModel(Contract):
    pass


@pytest.mark.parametrize(
    ("method", "path", "params"),
    [
        ("PATCH", NODES, {}),
        ("DELETE", NODES, {}),
        ("GET", NODES, {"labelSelector": "a in (b)"}),
        ("GET", NODES, {"resourceVersion": "7"}),
        ("GET", NODES, {"watch": "true"}),
        ("PUT", f"{NODES}/n", {"dryRun": "All"}),
        ("GET", "/version", {}),
    ],
)
async def test_what_it_does_not_model_raises(api, method, path, params):
    with pytest.raises(NotImplementedError):
        await api.call(method, path, **params)
