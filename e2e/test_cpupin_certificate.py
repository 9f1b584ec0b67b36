"""The webhook's certificate through upgrades and a renewal, on a real API server."""

import base64
import json
import shutil
import socket
import ssl
import time

import pytest
import trustme

from e2e.pinning import CONFIGURATION, GUEST_CRD, HOST, SECRET, Release, wait_for_webhook
from superpod.webhook.self_signed import LIFETIME, RENEW_BEFORE, issue
from testing.backends.base import ROOT
from testing.cpupin.objects import guest
from testing.processes import wait_for

pytestmark = pytest.mark.no_kubelet


@pytest.fixture
def release(bare_site):
    bare_site.install_crds(json.dumps(GUEST_CRD))
    with Release(bare_site) as release:
        yield release


@pytest.fixture
def released_chart(tmp_path):
    (templates := tmp_path / "released/templates").mkdir(parents=True)
    shutil.copy(ROOT / "fixtures/released/cpupin.yaml", templates)
    (templates.parent / "Chart.yaml").write_text("{apiVersion: v2, name: cpupin, version: 0.1.0}")
    return templates.parent


def stored(release):
    return base64.b64decode(release.cluster.get(SECRET)["data"]["tls.crt"]).decode()


def served(release, replica):
    """Its certificate, which every entry's caBundle must trust."""
    (bundle,) = set(release.bundles())
    context = ssl.create_default_context(cadata=bundle)
    with (
        socket.create_connection(("127.0.0.1", replica.port), timeout=20) as plain,
        context.wrap_socket(plain, server_hostname=HOST) as secure,
    ):
        return ssl.DER_cert_to_PEM_cert(secure.getpeercert(binary_form=True))


def test_replicas_share_a_certificate_and_renew_it_without_a_gap(release):
    cluster = release.cluster
    release.upgrade()
    replicas = release.start(2)
    first = stored(release)
    assert [served(release, replica) for replica in replicas] == [first, first]
    assert set(release.bundles()) == {first}
    release.upgrade("--reuse-values", "--set=policy=spread")
    assert (stored(release), set(release.bundles())) == (first, {first})

    wipe = [{"op": "remove", "path": "/webhooks/0/clientConfig/caBundle"}]
    cluster.kubectl("patch", CONFIGURATION, "--type=json", "-p", json.dumps(wipe))
    wait_for(lambda: set(release.bundles()) == {first})
    release.route_to(replicas[0])
    wait_for_webhook(cluster)

    # One that is served for a while, and then falls due by itself.
    aged, key = issue([HOST], time.time() - LIFETIME + RENEW_BEFORE + 10)
    data = {"stringData": {"tls.crt": aged.decode(), "tls.key": key.decode()}}
    cluster.kubectl("patch", SECRET, "-p", json.dumps(data))
    where = "kubevirt.io", "v1", "default", "virtualmachineinstances"

    def renewed():
        vmi = release.site.custom.create_namespaced_custom_object(*where, guest(), dry_run="All")
        assert "resources" in vmi["spec"]["domain"]
        return {first, aged.decode()}.isdisjoint([served(release, r) for r in replicas])

    wait_for(renewed)
    assert {served(release, replica) for replica in replicas} == {stored(release)}
    # The API server opens a new connection to the other replica.
    assert replicas[0].stop() == 0
    release.route_to(replicas[1])
    wait_for_webhook(cluster)
    assert [r.log for r in replicas if "WARNING" in r.log.replace("WARNING refused", "")] == []


def test_upgrades_from_the_release_and_to_a_certificate_of_ones_own(
    release, released_chart, tmp_path
):
    cluster = release.cluster

    def works():
        (replica,) = release.start(1)
        release.route_to(replica)
        wait_for_webhook(cluster)
        return replica

    release.upgrade(chart=released_chart)
    release.upgrade()
    old = works()
    assert "superpod-cpupin-tls" not in cluster.kubectl("get", "secrets")

    authority = trustme.CA()
    own = authority.issue_cert(HOST)
    data = {"tls.crt": own.cert_chain_pems[0], "tls.key": own.private_key_pem}
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "mine"}}
    secret["stringData"] = {name: blob.bytes().decode() for name, blob in data.items()}
    cluster.apply(secret, namespace="kube-system")
    release.callback(cluster.kubectl, "delete", "secret/mine")
    authority.cert_pem.write_to_path(tmp_path / "ca.crt")
    release.upgrade(
        "--set=webhook.certificate.existingSecret=mine",
        f"--set-file=webhook.certificate.caBundle={tmp_path / 'ca.crt'}",
    )
    old.logs("keeping the caBundle failed")
    works()
    assert set(release.bundles()) == {authority.cert_pem.bytes().decode()}
