"""Helm against a real API server. No pod needs to run for these."""

import itertools
import json
import shutil

import pytest
import yaml

from superpod.api.crd_schema import our_crds
from superpod.elastic.settings import DRY_RUN_LEASE, LEASE
from testing.backends.base import ALL_CHARTS, CHARTS, ROOT
from testing.foreign_crds import FOREIGN_CRDS
from testing.processes import wait_for
from testing.rig import OURS, hypernode

pytestmark = pytest.mark.no_kubelet
CONTROLLER = "deployment/kube-matrix-controller"
OUTPUT_LABEL = "matrix.openfuyao.cn/superpod"
SUPERPOD = {
    "apiVersion": "matrix.openfuyao.cn/v1",
    "kind": "SuperPod",
    "metadata": {"name": "superpod-0"},
    "spec": {"superPodId": "0", "tier": 1, "groups": []},
}


@pytest.fixture
def helm(bare_site):
    cluster = bare_site.cluster
    cluster.set_accounts(present=False)

    def helm(verb, release, *args):
        chart = [CHARTS[release]] if verb in ("install", "upgrade") else []
        # No kubelet would run the hook. test_release.py stands in for one.
        return cluster.helm(verb, release, *chart, *args, *["--no-hooks"] * (verb == "uninstall"))

    yield helm
    for release in cluster.helm("list", "-q").split():
        helm("uninstall", release)


def linkage(cluster):
    (container,) = cluster.get(CONTROLLER)["spec"]["template"]["spec"]["containers"]
    return [e["value"] for e in container["env"] if e["name"] == "HYPERNODE_ENABLED"]


@pytest.mark.parametrize("order", [list(CHARTS), list(CHARTS)[::-1]], ids=" ".join)
def test_any_order_installs_and_no_upgrade_or_uninstall_loses_a_superpod(bare_site, helm, order):
    cluster = bare_site.cluster
    for release in order:
        helm("install", release)
    cluster.apply(SUPERPOD)
    stored = bare_site.all("superpods")
    bare_site.install_our_crds()
    for verb, release in itertools.product(["upgrade", "uninstall"], order):
        helm(verb, release)
        assert bare_site.all("superpods") == stored
    assert cluster.objects_of_charts() == []


def test_an_upgrade_without_the_value_keeps_what_kubectl_has_set(cluster, helm):
    def upgrade(*args):
        helm("upgrade", "matrixcontroller", *args)
        return linkage(cluster)

    helm("install", "matrixcontroller")
    assert linkage(cluster) == []
    cluster.kubectl("set", "env", CONTROLLER, "HYPERNODE_ENABLED=true")
    assert upgrade("--set=images.matrixcontroller.tag=2") == ["true"]
    helm("rollback", "matrixcontroller", "1")
    assert linkage(cluster) == ["true"]
    assert upgrade("--set=hypernodeEnabled=false", *overriding(cluster)) == ["false"]


def overriding(cluster):
    """Helm 4 refuses to change a field that `kubectl set env` has set, unless told to."""
    return ["--force-conflicts"] if cluster.helm("version", "--short").startswith("v4") else []


def test_the_value_sets_the_linkage(cluster, helm):
    helm("install", "matrixcontroller", "--set=hypernodeEnabled=true")
    assert linkage(cluster) == ["true"]
    helm("upgrade", "matrixcontroller", "--reset-values")
    assert linkage(cluster) == []
    helm("upgrade", "matrixcontroller", "--set=hypernodeEnabled=false")
    assert linkage(cluster) == ["false"]


@pytest.mark.parametrize(
    ("chart", "value"),
    [("matrixcontroller", "hypernodeEnabled"), ("superpod", "matrixcontroller.hypernodeEnabled")],
)
def test_the_notes_advise_no_setting_that_the_next_upgrade_would_undo(cluster, chart, value):
    def notes(*values):
        command = ("install", "notes", ROOT / "charts" / chart, "--dry-run=client", *values)
        return cluster.helm(*command).partition("NOTES:")[2]

    assert "kubectl set env" in notes()
    given = notes(f"--set={value}=false")
    assert f"{value} is false" in given
    assert "HYPERNODE_ENABLED=true" not in given


def test_editing_the_template_sets_the_linkage(cluster, tmp_path):
    chart = shutil.copytree(CHARTS["matrixcontroller"], tmp_path / "chart")
    template = chart / "templates/deploy.yaml"
    template.write_text(template.read_text().replace(':= ""', ':= "true"'))
    assert '{"name":"HYPERNODE_ENABLED","value":"true"}' in cluster.helm("template", chart)


@pytest.mark.parametrize("release", ["matrixagent", "matrixcontroller"])
def test_helm_shows_the_crds_of_superpod(cluster, release):
    charts = (ALL_CHARTS["superpod-elastic"], CHARTS[release])
    shown = [crd for c in charts for crd in yaml.safe_load_all(cluster.helm("show", "crds", c))]
    assert list(filter(None, shown)) == list(yaml.safe_load_all(our_crds()))


def test_the_exporters_affinity_joins_that_of_the_user(cluster):
    def affinity(*values):
        page = cluster.helm("template", CHARTS["superpod-exporter"], *values)
        (workload,) = [o for o in yaml.safe_load_all(page) if o and o["kind"] == "DaemonSet"]
        return workload["spec"]["template"]["spec"].get("affinity")

    def having(*keys):
        return {"matchExpressions": [{"key": key, "operator": "Exists"} for key in keys]}

    def any_of(*terms, **more):
        required = {"nodeSelectorTerms": list(terms)}
        return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required} | more}

    def joined(own):
        return affinity(f"--set-json=affinity={json.dumps(own)}")

    labels = ("unifiedbus.com/superpod", OUTPUT_LABEL)
    assert affinity() == joined(any_of()) == any_of(*map(having, labels))
    assert affinity("--set=labelledNodesOnly=false") is None
    named = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n1"]}]}
    preferred = [{"weight": 1, "preference": having("fast")}]
    wish = {"preferredDuringSchedulingIgnoredDuringExecution": preferred}
    assert joined(any_of(having("gpu"), named, **wish)) == any_of(
        *(having("gpu", label) for label in labels),
        *(named | having(label) for label in labels),
        **wish,
    )


def test_a_tag_that_yaml_reads_as_a_number_is_refused(cluster):
    chart = CHARTS["superpod-exporter"]
    result = cluster.run("helm", "template", chart, "-f-", stdin="image: {tag: 1.0}", check=False)
    assert "put the image tag in quotes" in result.stderr
    assert '"localhost/superpod:20"' in cluster.helm("template", chart, "--set=image.tag=20")


def test_default_values_keep_our_hypernodes(bare_site, helm):
    bare_site.install_hypernode_crd()
    kind = {"apiVersion": "topology.volcano.sh/v1alpha1", "kind": "HyperNode"}
    bare_site.cluster.apply(hypernode("hn-t1-0", ["n1"], labels=OURS) | kind)
    bare_site.add_domain(None, "n1", label="0")
    uid = bare_site.all("hypernodes")["hn-t1-0"]["metadata"]["uid"]
    helm("install", "matrixcontroller")
    assert linkage(bare_site.cluster) == []
    assert "HYPERNODE_ENABLED" not in bare_site.cluster.helm("template", CHARTS["matrixcontroller"])
    controller = bare_site.start("controller", admin=True)
    bare_site.shows("superpod-0", HyperNodeReady="InSync")
    controller.logs("stored")
    assert bare_site.uids()["hn-t1-0"] == uid
    assert bare_site.cluster.get("superpodconfig", "cluster")["spec"] == {"hypernodeEnabled": True}


@pytest.mark.parametrize("release", ["matrixagent", "matrixcontroller"])
def test_an_install_leaves_crds_alone_that_kubectl_made(bare_site, helm, release):
    cluster = bare_site.cluster
    cluster.apply(*FOREIGN_CRDS)
    before = [crd["spec"] for crd in cluster.get("crd")]
    cluster.helm("install", release, CHARTS[release], check=False)
    assert [crd["spec"] for crd in cluster.get("crd")] == before


def test_an_agent_may_write_only_its_own_report(site):
    site.add_domain(0, "n1 n2")

    def create(name, node):
        user = {"token": site.issue_token("agent", node)}
        kubeconfig = site.cluster.write_kubeconfig(site.folder / "agent.kubeconfig", user)
        report = {"apiVersion": "matrix.openfuyao.cn/v1", "kind": "MatrixMetric", "spec": {}}
        return site.cluster.run(
            *("kubectl", "--kubeconfig", kubeconfig, "create", "--dry-run=server", "-f-"),
            "--validate=false",
            stdin=json.dumps(report | {"metadata": {"name": name}}),
            check=False,
        ).stderr

    wait_for(lambda: "the agent of n1 may write only its own" in create("n2", "n1"))
    assert "bound to its pod or its Node" in create("n1", None)
    assert create("n1", "n1") == ""


@pytest.fixture(params=["chart", "example"])
def guarded(request, bare_site):
    """A cluster that has the controller's permissions and policy from one of their two sources."""
    cluster, example = bare_site.cluster, ROOT / "examples/rbac.yaml"
    cluster.set_accounts(present=request.param == "chart")
    if request.param == "example":
        cluster.kubectl("apply", "-f", example)
    yield cluster
    if request.param == "example":
        cluster.kubectl("delete", "-f", example)


@pytest.fixture
def create_lease(bare_site):
    """Tries to create a Lease in `default`, where the user `tenant` may create Leases."""
    cluster = bare_site.cluster

    def create(name, *flags):
        lease = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease"}
        command = ("kubectl", "create", "--dry-run=server", "-f-", *flags)
        metadata = {"metadata": {"name": name, "namespace": "default"}}
        return cluster.run(*command, stdin=json.dumps(lease | metadata), check=False)

    cluster.kubectl("create", "role", "tenant", "-ndefault", "--verb=create", "--resource=leases")
    subjects = ("--user=tenant", "--serviceaccount=kube-system:superpod-elastic")
    cluster.kubectl("create", "rolebinding", "tenant", "-ndefault", "--role=tenant", *subjects)
    yield create
    cluster.kubectl("delete", "-ndefault", "role/tenant", "rolebinding/tenant")


def test_a_tenant_cannot_hold_the_controllers_lease(guarded, create_lease):
    name = "superpod-controller"
    wait_for(lambda: "update SuperPods" in create_lease(name, "--as=tenant").stderr)
    assert create_lease("its-own", "--as=tenant").returncode == 0
    assert create_lease(name).returncode == 0


@pytest.mark.parametrize("name", [LEASE, DRY_RUN_LEASE])
def test_a_tenant_cannot_hold_a_lease_of_elastic_training(cluster, create_lease, name):
    cluster.set_accounts(present=True)
    wait_for(lambda: "update ElasticRecords" in create_lease(name, "--as=tenant").stderr)
    assert create_lease("its-own", "--as=tenant").returncode == 0
    ours = create_lease(name, "--as=system:serviceaccount:kube-system:superpod-elastic")
    assert ours.returncode == 0, ours.stderr


def test_the_documented_command_removes_the_controllers_labels(bare_site):
    for name, labels in (("n1", {OUTPUT_LABEL: "0", "a": "b"}), ("n2", {})):
        bare_site.core.create_node({"metadata": {"name": name, "labels": labels}})
    page = (ROOT / "docs/getting-started/installation.md").read_text().split("## Uninstall")[1]
    (command,) = [line for line in page.splitlines() if line.startswith("kubectl label")]
    bare_site.kubectl(*command.split()[1:])
    assert [bare_site.node_labels(name) for name in ("n1", "n2")] == [{"a": "b"}, {}]


@pytest.mark.parametrize("release", ["matrixagent", "matrixcontroller"])
def test_the_admission_policy_can_be_left_out(cluster, release):
    page = cluster.helm("template", CHARTS[release], "--set=admissionPolicy.enabled=false")
    assert "ValidatingAdmissionPolicy" not in page


def test_the_controller_gets_its_policy_from_reused_values_that_lack_it(cluster):
    page = cluster.helm("template", CHARTS["matrixcontroller"], "--set=admissionPolicy=null")
    assert "ValidatingAdmissionPolicy" in page


def test_the_example_accounts_have_the_permissions_of_the_charts(cluster):
    def rules(text):
        return sorted(
            json.dumps(o["rules"]) for o in yaml.safe_load_all(text) if o and "rules" in o
        )

    # examples/admission.yaml has those of the webhook.
    flags = {"matrixcontroller": ["--no-hooks", "--set=webhook.enabled=false"]}
    pages = [cluster.helm("template", CHARTS[name], *flags.get(name, ())) for name in CHARTS]
    charts = "\n---\n".join(pages)
    assert rules((ROOT / "examples/rbac.yaml").read_text()) == rules(charts)
    cluster.kubectl("apply", "--dry-run=server", "-f", ROOT / "examples/rbac.yaml")


def test_the_example_has_the_controllers_policies(cluster):
    def policies(text):
        objects = filter(None, yaml.safe_load_all(text))
        return [o["spec"] for o in objects if o["kind"] == "ValidatingAdmissionPolicy"]

    page = cluster.helm("template", CHARTS["matrixcontroller"], "-stemplates/policy.yaml")
    renamed = page.replace("kube-matrix-controller", "superpod-controller")
    assert policies((ROOT / "examples/rbac.yaml").read_text()) == policies(renamed) != []


@pytest.mark.parametrize("chart", ALL_CHARTS.values(), ids=ALL_CHARTS)
def test_a_chart_lints_and_refuses_a_misspelt_value(cluster, chart):
    cluster.helm("lint", "--strict", chart, "--set=serviceMonitor.enabled=true")
    result = cluster.run("helm", "template", chart, "--set=serviceMonitor.enable=true", check=False)
    assert result.returncode == 1
    assert "enable" in result.stderr


@pytest.mark.parametrize("chart", ALL_CHARTS.values(), ids=ALL_CHARTS)
def test_a_service_monitor_finds_the_service_and_that_the_pods(cluster, chart):
    page = cluster.helm("template", chart, "--set=serviceMonitor.enabled=true")
    listed = list(filter(None, yaml.safe_load_all(page)))
    objects = {obj["kind"]: obj for obj in listed}
    monitor = objects["ServiceMonitor"]["spec"]
    services = [obj for obj in listed if obj["kind"] == "Service"]
    (service,) = [s for s in services if s["spec"]["ports"][0]["name"] != "https"]
    pod = (objects.get("DaemonSet") or objects["Deployment"])["spec"]["template"]
    assert monitor["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert service["spec"]["selector"].items() <= pod["metadata"]["labels"].items()
    ((port,), (container,)) = service["spec"]["ports"], pod["spec"]["containers"]
    assert monitor["endpoints"][0]["port"] == port["name"]
    assert port["targetPort"] == container["ports"][0]["name"]


def test_the_rules_and_the_dashboard_arrive_unchanged(cluster):
    for release in ("matrixcontroller", "superpod-exporter"):
        values = "prometheusRule.enabled=true,prometheusRule.labels.release=mine"
        values += ",grafanaDashboard.enabled=true" * (release == "superpod-exporter")
        page = cluster.helm("template", CHARTS[release], f"--set={values}")
        objects = {obj["kind"]: obj for obj in yaml.safe_load_all(page) if obj}
        files = CHARTS[release] / "files"
        assert objects["PrometheusRule"]["spec"] == yaml.safe_load(
            (files / "rules.yaml").read_text()
        )
        assert objects["PrometheusRule"]["metadata"]["labels"]["release"] == "mine"
    assert objects["ConfigMap"]["data"] == {"superpod.json": (files / "dashboard.json").read_text()}
