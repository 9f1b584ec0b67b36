"""The controller chart's quarantine values and its webhook. The chart's pods run as processes."""

import json

import pytest
import yaml

from simulator.sandbox.servers import free_port
from superpod.cli.daemons import controller
from superpod.runtime.settings import Limit
from testing.backends.base import CHARTS, ROOT
from testing.processes import wait_for
from testing.tiers import RACK, RACKS_AND_ZONES, ZONE
from testing.volcano import workload_crds

pytestmark = pytest.mark.no_kubelet
CHART = CHARTS["matrixcontroller"]
CONTROLLER = "deployment/kube-matrix-controller"
WEBHOOK = "kube-matrix-controller-webhook"
CONFIGURATION = f"mutatingwebhookconfiguration/{WEBHOOK}"


def render(cluster, *flags, chart=CHART, values=""):
    page = cluster.helm("template", chart, "--no-hooks", "-f-", *flags, stdin=values)
    return list(filter(None, yaml.safe_load_all(page)))


def of_kind(kind, objects):
    return [obj for obj in objects if obj["kind"] == kind]


def variables(deployment):
    (container,) = deployment["spec"]["template"]["spec"]["containers"]
    return {entry["name"]: entry["value"] for entry in container["env"]}


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ("", {"quarantine": None, "quarantine_delay": 30, "quarantine_max": Limit(25, True)}),
        ("quarantine: on", {"quarantine": "on"}),
        ("quarantine: off", {"quarantine": "off"}),
        ("quarantine: 'off'", {"quarantine": "off"}),
        ("quarantine: dry-run", {"quarantine": "dry-run"}),
        ("quarantine: auto", {"quarantine": "auto"}),
        (
            "quarantineDelay: 0s, releaseDelay: 1h30m",
            {"quarantine_delay": 0, "release_delay": 5400},
        ),
        ("quarantineMax: 0", {"quarantine_max": Limit(0)}),
        ("quarantineMax: 10000000", {"quarantine_max": Limit(10_000_000)}),
        ("quarantineMax: 10%", {"quarantine_max": Limit(10, True)}),
        ("tierLabels: []", {"tier_labels": None}),
        ("tierLabels: none", {"tier_labels": ()}),
        (f"tierLabels: 'rack={RACK},zone={ZONE}'", {"tier_labels": RACKS_AND_ZONES}),
        (f"tierLabels: [rack={RACK}, zone={ZONE}]", {"tier_labels": RACKS_AND_ZONES}),
        ("extraEnv: [{name: QUARANTINE, value: 'on'}]", {"quarantine": "on"}),
    ],
)
@pytest.mark.parametrize("umbrella", [False, True], ids=["alone", "umbrella"])
def test_the_controller_understands_each_value(cluster, monkeypatch, values, expected, umbrella):
    chart, values = CHART, f"{{{values}}}"
    if umbrella:
        chart, values = ROOT / "charts/superpod", f"matrixcontroller: {values}"
    (deployment,) = of_kind("Deployment", render(cluster, chart=chart, values=values))
    for name, value in variables(deployment).items():
        monkeypatch.setenv(name, value)
    assert controller.make_context("controller", []).params.items() >= expected.items()


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("quarantine=dryrun", "'dry-run'"),
        ("quarantineDelay=30", "quarantineDelay"),
        ("releaseDelay=1.2.3s", "releaseDelay"),
        ("quarantineMax=101%", "quarantineMax"),
        ("quarantineMax=-1", "quarantineMax"),
        ("quarantineOn=true", "did you mean quarantine?"),
        ("releaseDelay=1m,extraEnv[0].name=RELEASE_DELAY", "also set by the value releaseDelay"),
        ("tierLabels=example.com/rack", "tierLabels"),
        ("tierLabels={rack=a,rack=b}", "given twice"),
        ("tierLabels={rack=a,row=a}", "given twice"),
        ("webhook.enable=false", "enable"),
        ("port=8443", "must differ"),
        ("webhook.certificate.existingSecret=mine", "needs caBundle"),
    ],
)
def test_a_bad_value_is_refused_with_its_cause(cluster, value, cause):
    result = cluster.run("helm", "template", CHART, f"--set={value}", check=False)
    assert (result.returncode, cause in result.stderr) == (1, True), result.stderr


def test_the_chart_registers_what_the_example_registers(cluster):
    def entries(objects):
        (configuration,) = of_kind("MutatingWebhookConfiguration", objects)
        for entry in configuration["webhooks"]:
            client = entry["clientConfig"]
            path = client["service"]["path"] if "service" in client else client["url"]
            name = entry["name"].replace("self-signed.", "")
            yield entry | {"name": name, "clientConfig": path.rpartition("/")[2]}

    def access(objects):
        roles = of_kind("Role", objects) + of_kind("ClusterRole", objects)
        (policy,) = of_kind("ValidatingAdmissionPolicy", objects)
        expressions = [validation["expression"] for validation in policy["spec"]["validations"]]
        rules = json.dumps([role["rules"] for role in roles]).replace("-webhook", "")
        return rules, policy["spec"]["matchConstraints"], expressions

    example = list(yaml.safe_load_all((ROOT / "examples/admission.yaml").read_text()))
    chart = render(cluster, "-stemplates/webhook.yaml")
    assert list(entries(chart)) == list(entries(example))
    assert access(chart) == access(example)


def test_the_webhook_can_be_left_out(cluster):
    page = json.dumps(render(cluster, "--set=webhook.enabled=false")).lower()
    assert [word for word in ("webhook", "secret", "8443") if word in page] == []


def test_a_certificate_of_ones_own_is_mounted_and_needs_no_permission(cluster):
    own = {"existingSecret": "mine", "annotations": {"cert-manager.io/inject-ca-from": "a/b"}}
    objects = render(cluster, values=json.dumps({"webhook": {"certificate": own}}))
    (deployment,) = of_kind("Deployment", objects)
    pod = deployment["spec"]["template"]["spec"]
    ((volume,), (mount,)) = pod["volumes"], pod["containers"][0]["volumeMounts"]
    assert (volume["name"], volume["secret"]["secretName"]) == (mount["name"], "mine")
    assert variables(deployment)["TLS_KEY_FILE"] == f"{mount['mountPath']}/tls.key"
    (configuration,) = of_kind("MutatingWebhookConfiguration", objects)
    assert configuration["metadata"]["annotations"] == own["annotations"]
    assert f"{WEBHOOK}-certificate" not in json.dumps(objects)


class Installation:
    """The release `matrixcontroller`."""

    def __init__(self, site):
        self.site, self.cluster = site, site.cluster

    def upgrade(self, *flags, chart=CHART):
        self.cluster.helm("upgrade", "--install", "matrixcontroller", chart, "--skip-crds", *flags)

    def start_pod(self):
        """Run the controller with the Deployment's account and variables, behind the Service."""
        token = self.cluster.kubectl("create", "token", "kube-matrix-controller")
        self.site.token_file("controller").write_text(token)
        self.port = free_port()
        listen = f"--webhook-listen=127.0.0.1:{self.port}"
        pod = self.site.start("controller", listen, **variables(self.cluster.get(CONTROLLER)))
        wait_for(lambda: all(self.bundles()), what=lambda: pod.log)
        return pod.wait_until_ready()

    def bundles(self):
        entries = self.cluster.get(CONFIGURATION)["webhooks"]
        return [entry["clientConfig"].get("caBundle") for entry in entries]

    def repairs_example_3(self):
        """Lead the Service to loopback, where its name is still what TLS checks, and try it."""
        loopback = {"spec": {"type": "ExternalName", "externalName": "127.0.0.1"}}
        self.cluster.kubectl("patch", "service", WEBHOOK, "-p", json.dumps(loopback))
        paths = [f"/webhooks/{n}/clientConfig/service/port" for n in range(2)]
        patch = [{"op": "add", "path": path, "value": self.port} for path in paths]
        self.cluster.kubectl("patch", CONFIGURATION, "--type=json", "-p", json.dumps(patch))
        trial = ("create", "--dry-run=server", "-ndefault", "-f", ROOT / "fixtures/example-3.yaml")

        def attempt():
            return self.cluster.run("kubectl", *trial, "-oyaml", check=False)

        wait_for(lambda: "highestTierAllowed: 1" in attempt().stdout, what=attempt)


@pytest.fixture
def installation(site):
    site.cluster.set_accounts(present=False)
    site.install_crds(workload_crds())
    # Without a HyperNode, admission only warns.
    site.add_domain(None, "n1", label="0")
    yield Installation(site)
    for daemon in site.daemons:
        assert daemon.stop() == 0
    site.cluster.helm("uninstall", "matrixcontroller", "--no-hooks")
    assert site.cluster.objects_of_charts() == []


def test_upgrades_and_rollbacks_keep_the_certificate_and_what_kubectl_has_set(installation):
    cluster = installation.cluster

    def kept():
        secret = cluster.get("secret", f"{WEBHOOK}-certificate")["data"]
        return installation.bundles(), secret, variables(cluster.get(CONTROLLER))["QUARANTINE"]

    installation.upgrade()
    cluster.kubectl("set", "env", CONTROLLER, "HYPERNODE_ENABLED=true", "QUARANTINE=dry-run")
    # No controller runs meanwhile, which could repair what Helm has removed.
    assert installation.start_pod().stop() == 0
    before = kept()
    for flag in ("--reuse-values", "--reset-then-reuse-values", "--reset-values"):
        installation.upgrade(flag, "--set=quarantineMax=3")
        assert kept() == before
    cluster.helm("rollback", "matrixcontroller", "1")
    assert kept() == before
    installation.start_pod()
    installation.repairs_example_3()


def test_a_forced_upgrade_empties_the_cabundle_and_the_controller_fills_it_again(installation):
    cluster = installation.cluster
    installation.upgrade("--set=hypernodeEnabled=true")
    installation.start_pod()
    v4 = cluster.helm("version", "--short").startswith("v4")
    installation.upgrade(*(["--force-replace", "--server-side=false"] if v4 else ["--force"]))
    wait_for(lambda: all(installation.bundles()))
    installation.repairs_example_3()


def test_the_webhook_goes_and_comes_back_with_its_value(installation):
    installation.upgrade("--set=hypernodeEnabled=true")
    assert installation.start_pod().stop() == 0
    installation.upgrade("--reuse-values", "--set=webhook.enabled=false")
    assert [name for name in installation.cluster.objects_of_charts() if "webhook" in name] == []
    installation.upgrade("--reuse-values", "--set=webhook.enabled=true")
    installation.start_pod()
    installation.repairs_example_3()


@pytest.mark.parametrize("flag", ["--reuse-values", "--reset-then-reuse-values"])
def test_an_upgrade_from_the_release_turns_on_admission_and_keeps_the_linkage(installation, flag):
    site, cluster = installation.site, installation.cluster
    installation.upgrade(chart=ROOT / "fixtures/released/matrixcontroller")
    cluster.kubectl("set", "env", CONTROLLER, "HYPERNODE_ENABLED=true")
    assert cluster.get("service/kube-matrix-controller")["spec"]["clusterIP"] == "None"
    installation.upgrade(flag, "--set=quarantine=dry-run")
    # The API server cannot call a webhook through a headless Service.
    assert cluster.get("service", WEBHOOK)["spec"]["clusterIP"] != "None"
    installation.start_pod()
    site.reaches({"0": "n1"})
    stored = {"hypernodeEnabled": True, "quarantine": "dry-run"}
    wait_for(lambda: cluster.get("superpodconfig", "cluster")["spec"] == stored)
    installation.repairs_example_3()


def test_the_account_may_change_only_the_cabundle_of_its_own_configuration(installation):
    cluster = installation.cluster
    installation.upgrade()
    user = "--as=system:serviceaccount:kube-system:kube-matrix-controller"

    def refusal(path, value):
        patch = json.dumps([{"op": "add", "path": f"/webhooks/0/{path}", "value": value}])
        command = ("patch", CONFIGURATION, "--dry-run=server", "--type=json", "-p", patch)
        # kubectl reads an object before it patches it.
        return cluster.run("kubectl", *command, user, check=False).stderr

    reading = ("--verb=get", "--resource=mutatingwebhookconfigurations")
    cluster.kubectl("create", "clusterrole", "reader", *reading)
    account = "--serviceaccount=kube-system:kube-matrix-controller"
    cluster.kubectl("create", "clusterrolebinding", "reader", "--clusterrole=reader", account)
    try:
        wait_for(lambda: "only caBundle" in refusal("rules/0/resources", ["pods"]))
        assert "only caBundle" in refusal("clientConfig/service/name", "other")
        assert refusal("clientConfig/caBundle", "YQ==") == ""
    finally:
        cluster.kubectl("delete", "clusterrole/reader", "clusterrolebinding/reader")
    for verb, subject in (("patch", "mutatingwebhookconfiguration/other"), ("list", "secrets")):
        assert cluster.kubectl("auth", "can-i", verb, subject, user, check=False) == "no\n"
