"""The controller's admission through renewals, changes of leader and broken registrations."""

import base64
import json
import re
import time

import kubernetes
import pytest
import trustme

from e2e.admission import CONFIGURATION, SECRET, Registration
from simulator.sandbox.servers import free_port
from superpod.webhook.self_signed import LIFETIME, RENEW_BEFORE, issue
from testing.admission import BOTH, TIER_1, group
from testing.backends.base import ROOT
from testing.deployment import values
from testing.processes import SUPERPOD, Process, wait_for
from testing.volcano import workload_crds

pytestmark = pytest.mark.no_kubelet
LINKED = "--hypernode-enabled"


@pytest.fixture
def admission(site):
    site.install_crds(workload_crds())
    site.add_domain(None, "a1 a2", "0")
    with Registration(site) as registration:
        yield registration


def says_why_it_is_not_ready(replica, cause):
    wait_for(lambda: cause in replica.get("/readyz")[1], what=lambda: replica.get("/readyz"))


def test_two_replicas_share_a_certificate_and_renew_it_without_a_gap(admission):
    admission.apply()
    replicas = [admission.start(LINKED), admission.start(LINKED, port=free_port())]
    for replica in replicas:
        replica.wait_until_ready()
    first = admission.stored()
    assert [admission.served(replica) for replica in replicas] == [first, first]
    assert sorted(values(r, "superpod_controller_leader") for r in replicas) == [[0], [1]]
    admission.wait_until_it_repairs()
    admission.apply()
    assert (admission.stored(), admission.repairs()) == (first, True)

    # This one is served for a while, and then falls due by itself.
    hosts = "127.0.0.1", "kube-matrix-controller.kube-system.svc"
    aged, key = issue(hosts, time.time() - LIFETIME + RENEW_BEFORE + 15)
    data = {"stringData": {"tls.crt": aged.decode(), "tls.key": key.decode()}}
    admission.cluster.kubectl("patch", SECRET, "-p", json.dumps(data))
    seen = set()

    def renewed():
        assert admission.repairs()
        seen.update(served := [admission.served(replica) for replica in replicas])
        return {first, aged.decode()}.isdisjoint(served)

    wait_for(renewed)
    assert seen - {first} == {aged.decode(), admission.stored()}
    assert replicas[0].stop() == 0
    admission.route_to(replicas[1].port)
    admission.wait_until_it_repairs()
    assert [replica.log for replica in replicas if "WARNING" in replica.log] == []


def test_a_replica_that_loses_the_lease_goes_on_serving(admission):
    admission.apply()
    replica = admission.start(LINKED).wait_until_ready()
    admission.wait_until_it_repairs()
    assert admission.create(group(BOTH), dry_run=False)[2] == ""
    taken = json.dumps({"spec": {"holderIdentity": "another"}})
    admission.cluster.kubectl("patch", "lease/superpod-controller", "--type=merge", "-p", taken)
    replica.logs("standing by: ")
    admission.cluster.kubectl("delete", "podgroup/gang", "-ndefault")

    def leads_again():
        assert admission.repairs()
        return replica.log.count("leading as") == 2

    wait_for(leads_again)
    assert admission.repairs()
    assert replica.log.count("serving a certificate") == 1
    assert 'kind="PodGroup",result="repaired"} 1' in replica.get("/metrics")[1]


def test_superpods_are_kept_without_a_registration_or_a_secret(admission):
    site, replica = admission.site, admission.start(LINKED)
    site.reaches({"0": "a1 a2"})
    says_why_it_is_not_ready(replica, "no certificate: secrets: ")
    assert replica.stop() == 0

    admission.apply()
    admission.cluster.kubectl("delete", SECRET)
    replica = admission.start(LINKED)
    says_why_it_is_not_ready(replica, "there is no Secret")
    admission.cluster.kubectl("delete", CONFIGURATION)
    says_why_it_is_not_ready(replica, "there is no MutatingWebhookConfiguration")
    site.label("a2", "1")
    site.reaches({"0": "a1", "1": "a2"})
    admission.apply()
    replica.wait_until_ready()
    admission.wait_until_it_repairs()


def test_superpods_are_kept_until_a_supplied_certificate_arrives(admission, tmp_path):
    cluster, authority, file = admission.cluster, trustme.CA(), tmp_path / "tls.pem"
    admission.apply()
    bundle = base64.b64encode(authority.cert_pem.bytes()).decode()
    paths = [f"/webhooks/{number}/clientConfig/caBundle" for number in (0, 1)]
    patch = [{"op": "add", "path": path, "value": bundle} for path in paths]
    cluster.kubectl("patch", CONFIGURATION, "--type=json", "-p", json.dumps(patch))
    replica = admission.start(LINKED, f"--tls-cert-file={file}", f"--tls-key-file={file}")
    admission.site.reaches({"0": "a1 a2"})
    says_why_it_is_not_ready(replica, f"there is no file {file}")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(file)
    replica.wait_until_ready()
    admission.wait_until_it_repairs()
    assert "data" not in cluster.get(SECRET)


def test_a_replica_that_cannot_read_hypernodes_asks_to_try_again(admission):
    cluster = admission.cluster
    admission.apply()
    role = cluster.get("clusterrole/superpod-controller")
    rules = [rule for rule in role["rules"] if "hypernodes" not in rule["resources"]]
    cluster.kubectl("patch", "clusterrole/superpod-controller", "-p", json.dumps({"rules": rules}))
    admission.start(LINKED).logs("serving a certificate")
    error = admission.create(group(BOTH))[2]
    assert "(ServiceUnavailable)" in error
    assert "the controller has not read the HyperNodes" in error
    _, (warning,), error = admission.create(group(None, TIER_1))
    assert ("was not checked" in warning, error) == (True, "")


def test_the_account_may_change_only_the_ca_bundle(admission):
    client = kubernetes.config.new_client_from_config(str(admission.kubeconfig))
    change = kubernetes.client.AdmissionregistrationV1Api(
        client
    ).patch_mutating_webhook_configuration

    def refusal(path, value):
        patch = [{"op": "add", "path": f"/webhooks/0/{path}", "value": value}]
        try:
            change("kube-matrix-controller", patch, dry_run="All")
        except kubernetes.client.ApiException as error:
            return error.body
        return ""

    admission.apply()
    wait_for(lambda: "may change only caBundle" in refusal("failurePolicy", "Ignore"))
    assert refusal("clientConfig/caBundle", "Cg==") == ""


def test_the_steps_of_the_guide(admission):
    """They run as written, but on a free port."""
    site, cluster = admission.site, admission.cluster
    page = (ROOT / "docs/guides/admission.md").read_text()
    page = re.sub(r"(ADDRESS=|listen )127.0.0.1:8443", rf"\g<1>127.0.0.1:{admission.port}", page)
    _, replace, register, start, trial, remove = re.findall(r"```sh\n(.*?)```", page, re.DOTALL)

    def shell(script):
        return cluster.run("bash", "-euo", "pipefail", "-c", script, cwd=ROOT).stdout

    shell(register)
    arguments = start.replace("FILE", str(admission.kubeconfig)).split()[1:]
    replica = Process([*SUPERPOD, *arguments], site.folder / "guide.log")
    site.daemons.append(replica)
    admission.callback(replica.stop)
    replica.logs("serving a certificate")
    wait_for(site.hypernodes)
    assert f"`{shell(trial)}`" in page

    first = admission.stored()
    # That step names the chart's Secret.
    shell(replace.replace("-webhook-certificate", "-certificate"))
    wait_for(lambda: replica.log.count("serving a certificate") == 2)
    assert (admission.stored() != first, admission.repairs()) == (True, True)
    assert replica.stop() == 0
    shell(remove)
    wait_for(lambda: admission.create(group(BOTH))[1:] == ([], ""))
