"""These tests run replicas that share a certificate, in virtual time. e2e has a real server."""

import asyncio
import base64
import contextlib
import ssl
from random import Random

import pytest

from simulator.cluster.apiserver.collection import Collection
from simulator.cluster.apiserver.server import ApiFault, ApiServer
from superpod.kube.api import Api
from superpod.runtime.environment import Environment, monotonic
from superpod.webhook import managed_certificate, self_signed
from superpod.webhook.objects import CONFIGURATIONS, SECRET_ANNOTATION, SECRETS
from testing.rig import until

HOST = "hook.home.svc"
SECRET, CONFIGURATION = (SECRETS.plural, "home/own"), (CONFIGURATIONS.plural, "hook")


class Cluster:
    def __init__(self):
        self.now = lambda: 1.9e9 + monotonic()
        self.server = ApiServer(Environment(self.now, Random(0)))
        self.storage, self.tasks = self.server.storage, []
        for kind in (SECRETS, CONFIGURATIONS):
            self.storage.collections[kind.plural] = Collection(
                kind.api_version, kind.kind, kind.plural
            )
        self.add_secret()
        entries = [{"name": name, "clientConfig": {"service": {"name": "hook"}}} for name in "ab"]
        metadata = {"name": "hook", "annotations": {SECRET_ANNOTATION: "home/own"}}
        self.storage.create(CONFIGURATIONS.plural, {"metadata": metadata, "webhooks": entries})

    def add_secret(self):
        self.storage.create(SECRETS.plural, {"metadata": {"name": "own", "namespace": "home"}})

    def store(self, certificate, key):
        data = {"tls.crt": certificate, "tls.key": key}
        self.storage.patch(
            *SECRET, {"data": {k: base64.b64encode(v).decode() for k, v in data.items()}}
        )

    def start(self, namespace="home"):
        number = len(self.tasks)
        api = Api(self.server.connect(f"replica-{number}"), self.now)
        replica = managed_certificate.ManagedCertificate(
            api, Random(number), namespace, "hook", "own"
        )
        self.tasks.append(asyncio.create_task(replica.run()))
        return replica

    async def ready(self, count):
        replicas = [self.start() for _ in range(count)]
        await until(lambda: not any(replica.why_not_ready() for replica in replicas))
        return replicas

    def bundle(self):
        entries = self.storage.get(*CONFIGURATION)["webhooks"]
        (bundle,) = {entry["clientConfig"].get("caBundle", "") for entry in entries}
        return base64.b64decode(bundle).decode()

    async def follow(self, replicas, seconds):
        """Return the served certificates, and check that a server 4 seconds behind trusts them."""
        seen, bundles = [], [self.bundle()] * 2
        for _ in range(seconds // 2):
            await asyncio.sleep(2)
            bundles = [*bundles[-2:], self.bundle()]
            seen += [served(replica, bundle) for replica in replicas for bundle in set(bundles)]
            assert not any(replica.why_not_ready() for replica in replicas)
        return list(dict.fromkeys(seen))


def served(replica, bundle, host=HOST):
    """Find out by a TLS handshake in memory."""
    trusting = ssl.create_default_context(cadata=bundle)
    trusting.verify_flags |= 0x200000  # X509_V_FLAG_NO_CHECK_TIME, as the clock is virtual
    up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
    client = trusting.wrap_bio(down, up, server_hostname=host)
    server = replica.context.wrap_bio(up, down, server_side=True)
    for side in (client, server, client):
        with contextlib.suppress(ssl.SSLWantReadError):
            side.do_handshake()
    return ssl.DER_cert_to_PEM_cert(client.getpeercert(binary_form=True))


@pytest.fixture
async def cluster():
    cluster = Cluster()
    yield cluster
    for task in cluster.tasks:
        assert task.cancel(), task.exception()
    await asyncio.gather(*cluster.tasks, return_exceptions=True)


async def test_replicas_agree_on_one_certificate_and_then_write_nothing(cluster):
    replicas = await cluster.ready(3)
    writes = cluster.server.count("replica")
    assert writes >= 2
    await asyncio.sleep(3600)
    replicas += await cluster.ready(1)
    assert {served(replica, cluster.bundle()) for replica in replicas} == {cluster.bundle()}
    assert cluster.server.count("replica") == writes


@pytest.mark.parametrize("cause", ["age", "emptied", "damaged", "deleted"])
async def test_a_renewal_leaves_no_gap_and_ends_the_trust_in_the_old_one(cluster, cause):
    if cause == "age":
        made = cluster.now() - self_signed.LIFETIME + self_signed.RENEW_BEFORE + 30
        cluster.store(*self_signed.issue([HOST], made))
    replicas = await cluster.ready(2)
    old = cluster.bundle()
    cluster.server.inject(ApiFault("lag", client="replica-1", seconds=20))
    if cause == "emptied":
        cluster.storage.patch(*SECRET, {"data": None})
    elif cause == "damaged":
        cluster.store(old.encode(), self_signed.issue([HOST], cluster.now())[1])
    elif cause == "deleted":
        cluster.storage.delete(*SECRET)
        await asyncio.sleep(3600)
        assert await cluster.follow(replicas, 4) == [old]
        cluster.add_secret()
    first, second = await cluster.follow(replicas, 120)
    assert first == old
    await asyncio.sleep(managed_certificate.OVERLAP + 60)
    assert await cluster.follow(replicas, 4) == [second] == [cluster.bundle()]


@pytest.mark.parametrize(
    ("host", "age"),
    [("other.svc", 0), (HOST, 2 * self_signed.LIFETIME), (HOST, -self_signed.LIFETIME)],
    ids=["another name", "expired", "from the future"],
)
async def test_a_stored_certificate_that_would_be_refused_is_replaced(cluster, host, age):
    certificate, key = self_signed.issue([host], cluster.now() - age)
    cluster.store(certificate, key)
    (replica,) = await cluster.ready(1)
    assert served(replica, cluster.bundle()) != certificate.decode()


async def test_a_certificate_that_cannot_be_renewed_is_served_until_it_expires(cluster):
    cluster.store(*self_signed.issue([HOST], cluster.now() - self_signed.LIFETIME + 300))
    fault = cluster.server.inject(ApiFault("status", plural="secrets", verbs=["patch"], status=403))
    (replica,) = await cluster.ready(1)
    await asyncio.sleep(300)
    assert "403" in replica.why_not_ready()
    cluster.server.clear(fault)
    await until(lambda: not replica.why_not_ready())


async def test_a_bundle_that_is_overwritten_is_put_right(cluster):
    (replica,) = await cluster.ready(1)
    right = cluster.storage.get(*CONFIGURATION)["webhooks"]
    wrong = [
        entry | {"clientConfig": entry["clientConfig"] | {"caBundle": "Cg=="}} for entry in right
    ]
    cluster.storage.patch(*CONFIGURATION, {"webhooks": [right[0], wrong[1]]})
    await until(lambda: cluster.storage.get(*CONFIGURATION)["webhooks"] == right, within=1)
    assert served(replica, cluster.bundle())


@pytest.mark.parametrize("case", ["another namespace", "supplied certificate", "no chart"])
async def test_a_stray_replica_writes_nothing_and_says_why(cluster, case):
    if case == "supplied certificate":
        cluster.storage.patch(*CONFIGURATION, {"metadata": {"annotations": None}})
    elif case == "no chart":
        cluster.storage.delete(*CONFIGURATION)
    replica = cluster.start("default" if case == "another namespace" else "home")
    await asyncio.sleep(60)
    assert ("there is no" if case == "no chart" else "somebody else's") in replica.why_not_ready()
    assert cluster.server.count("replica") == 0


@pytest.mark.parametrize("host", ["hook.example.org", "192.0.2.1", "[2001:db8:0::1]"])
async def test_the_certificate_follows_the_host_of_a_url(cluster, host):
    (replica,) = await cluster.ready(1)
    first, second = cluster.storage.get(*CONFIGURATION)["webhooks"]
    client = {"url": f"https://{host}:8443/mutate", "caBundle": first["clientConfig"]["caBundle"]}
    cluster.storage.patch(*CONFIGURATION, {"webhooks": [first | {"clientConfig": client}, second]})
    await asyncio.sleep(60)
    assert served(replica, cluster.bundle(), host.strip("[]")) == served(replica, cluster.bundle())
    writes = cluster.server.count("replica")
    await asyncio.sleep(60)
    assert (cluster.server.count("replica"), replica.why_not_ready()) == (writes, None)
