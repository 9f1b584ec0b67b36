"""The umbrella chart, and our charts as the dependencies of somebody else's."""

import json
import shutil
from collections import Counter

import pytest
import yaml

from superpod.api.crd_schema import our_crds
from superpod.api.names import FAULT_TAINT
from testing.backends.base import CHARTS, ROOT
from testing.processes import SUPERPOD, Process
from tools import release

pytestmark = pytest.mark.no_kubelet
UMBRELLA = ROOT / "charts/superpod"
PARTS = {
    yaml.safe_load((chart / "Chart.yaml").read_text())["name"]: chart
    for chart in release.CHARTS
    if chart != UMBRELLA
}
MONITORED = {"serviceMonitor": {"enabled": True}}
HOOK = "Job/kube-matrix-controller-release"
WORKLOADS = {
    HOOK,
    "DaemonSet/kube-matrix-agent",
    "Deployment/kube-matrix-controller",
    "DaemonSet/superpod-exporter",
}


@pytest.fixture
def render(cluster):
    def render(chart, *flags, **values):
        page = cluster.helm("template", "ub", chart, "-f-", *flags, stdin=json.dumps(values))
        return list(filter(None, yaml.safe_load_all(page)))

    return render


@pytest.fixture
def parent(tmp_path):
    def parent(*dependencies, template=""):
        folder = tmp_path / "parent"
        for name in {dependency["name"] for dependency in dependencies}:
            shutil.copytree(PARTS.get(name, UMBRELLA), folder / "charts" / name)
        chart = {"apiVersion": "v2", "name": "parent", "version": "1.0.0"}
        chart["dependencies"] = [{"version": "*"} | dependency for dependency in dependencies]
        (folder / "Chart.yaml").write_text(json.dumps(chart))
        (folder / "templates").mkdir()
        (folder / "templates/own.yaml").write_text(template)
        return folder

    return parent


def key(obj):
    return f"{obj['kind']}/{obj['metadata']['name']}"


def pods(objects):
    """The template of each workload."""
    return {key(o): o["spec"]["template"] for o in objects if "template" in o.get("spec", {})}


def images(objects):
    return {name: pod["spec"]["containers"][0]["image"] for name, pod in pods(objects).items()}


def crds_of_the_umbrella():
    """That of ElasticRecords comes with the elastic chart."""
    crds = yaml.safe_load_all(our_crds())
    return [crd for crd in crds if crd["spec"]["names"]["kind"] != "ElasticRecord"]


def in_order(objects):
    return sorted(objects, key=key)


def test_the_umbrella_has_the_objects_of_the_three_charts_and_each_crd_once(render):
    separate = [obj for chart in CHARTS.values() for obj in render(chart)]
    crds = crds_of_the_umbrella()
    assert in_order(render(UMBRELLA, "--include-crds")) == in_order(separate + crds)
    rest = render(UMBRELLA, **{"superpod-exporter": {"enabled": False}})
    assert set(pods(rest)) == WORKLOADS - {"DaemonSet/superpod-exporter"}


@pytest.mark.parametrize("chart", PARTS.values(), ids=PARTS)
@pytest.mark.parametrize("own", [None, [], [{"key": "mine", "operator": "Exists"}]], ids=str)
def test_every_pod_tolerates_quarantine_besides_the_users_taints(render, chart, own):
    values = {"tolerations": own}
    if chart.name == "cpupin":
        values = {"plugin": values, "webhook": values}
    ours = {"key": FAULT_TAINT, "operator": "Exists", "effect": "NoSchedule"}
    lists = [pod["spec"]["tolerations"] for pod in pods(render(chart, **values)).values()]
    assert lists
    assert all(wanted in listed for listed in lists for wanted in [ours, *(own or ())])


def test_a_global_image_serves_the_parts_that_have_none_of_their_own(render):
    shared = {"image": {"repository": "ub", "tag": "7"}, "imagePullSecrets": [{"name": "pull"}]}
    foreign = {"image": {"tag": "other"}, "imagePullSecrets": ["other"]}
    own = {"images": {"matrixagent": {"tag": "8"}}}
    objects = render(UMBRELLA, matrixagent=own, **{"global": foreign | {"superpod": shared}})
    expected = dict.fromkeys(WORKLOADS, "ub:7") | {"DaemonSet/kube-matrix-agent": "ub:8"}
    assert images(objects) == expected
    assert all(p["spec"]["imagePullSecrets"] == [{"name": "pull"}] for p in pods(objects).values())


@pytest.mark.parametrize(
    ("chart", "value", "cause"),
    [
        (UMBRELLA, "hypernodeEnabled=true", "hypernodeEnabled"),
        (UMBRELLA, "matrixcontroller.replica=1", "'replica' not allowed"),
        (UMBRELLA, "matrixcontroller.install=true", "has no value install"),
        (PARTS["cpupin"], "install=true", "has no value install"),
        (UMBRELLA, "global.superpod.image.tags=1", "tags"),
        (UMBRELLA, "enabled=false", "it has none"),
        (CHARTS["matrixagent"], "enabled=false", "it has none"),
    ],
    ids=lambda part: getattr(part, "name", part),
)
def test_a_value_that_would_do_nothing_is_refused(cluster, chart, value, cause):
    result = cluster.run("helm", "template", chart, f"--set={value}", check=False)
    assert (result.returncode, cause in result.stderr) == (1, True), result.stderr


def test_one_install_of_the_umbrella_and_an_upgrade_to_its_archive(bare_site, tmp_path):
    cluster = bare_site.cluster
    cluster.set_accounts(present=False)
    release.package_chart(UMBRELLA, "2.0", archive := tmp_path / "superpod.tgz")
    shown = yaml.safe_load_all(cluster.helm("show", "crds", archive))
    assert list(filter(None, shown)) == crds_of_the_umbrella()
    try:
        assert "kubectl get superpods" in cluster.helm("install", "superpod", UMBRELLA)
        assert bare_site.all("superpods") == bare_site.all("matrixmetrics") == {}
        cluster.helm("upgrade", "superpod", archive, "--reset-then-reuse-values")
        installed = images(cluster.get("daemonsets,deployments"))
    finally:
        cluster.helm("uninstall", "superpod", "--ignore-not-found", "--no-hooks")
    assert installed == dict.fromkeys(WORKLOADS - {HOOK}, "localhost/superpod:2.0")


def test_under_one_parent_each_chart_gives_what_it_gives_alone(render, parent):
    """The parent has the helpers that `helm create` would give it, if it had one of our names."""
    helpers = [f"{n}.{h}" for n in ("superpod", *PARTS) for h in ("name", "labels", "chart")]
    template = "".join(f'{{{{ define "{helper}" }}}}theirs{{{{ end }}}}' for helper in helpers)
    chart = parent(*({"name": n, "condition": f"{n}.enabled"} for n in PARTS), template=template)
    alone = [obj for part in PARTS.values() for obj in render(part, **MONITORED)]
    together = render(chart, **dict.fromkeys(PARTS, MONITORED | {"enabled": True}))
    assert in_order(together) == in_order(alone)
    assert render(chart, **{name: {"enabled": False} for name in PARTS}) == []


def test_a_parent_may_name_its_condition_as_it_likes(render, parent):
    names = [*PARTS, "superpod"]
    chart = parent(*({"name": name, "condition": f"{name}.install"} for name in names))
    for name, folder in (PARTS | {"superpod": UMBRELLA}).items():
        values = {other: {"install": other == name} for other in names}
        assert in_order(render(chart, **values)) == in_order(render(folder))


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("dry_run=true", "did you mean dryRun?"),
        ("replica=1", "'replica' not allowed"),
        ("serviceMonitr.enabled=true", "'serviceMonitr' not allowed"),
        ("serviceMonitor.enable=true", "'enable' not allowed"),
    ],
)
def test_a_misspelt_value_is_refused_under_a_parent(cluster, parent, value, cause):
    chart = parent({"name": "superpod-elastic"})
    result = cluster.run("helm", "template", chart, f"--set=superpod-elastic.{value}", check=False)
    assert (result.returncode, cause in result.stderr) == (1, True), result.stderr


@pytest.mark.parametrize("chart", PARTS.values(), ids=PARTS)
def test_a_chart_takes_each_boolean_of_its_schema(render, chart):
    """templates/check-values.yaml has to name them. Only the umbrella sets `inUmbrella`."""
    properties = json.loads((chart / "values.schema.json").read_text())["properties"]
    names = {name for name, schema in properties.items() if "boolean" in schema["type"]}
    assert pods(render(chart, **dict.fromkeys(names - {"inUmbrella"}, True)))


@pytest.mark.parametrize("name", PARTS)
def test_the_archive_of_a_chart_gives_what_its_folder_gives(render, tmp_path, name):
    release.package_chart(PARTS[name], release.own_version(), archive := tmp_path / "chart.tgz")
    assert render(archive) == render(PARTS[name])


def test_a_parent_can_fetch_a_chart_from_a_clone(cluster, render, parent):
    chart = parent({"name": "cpupin", "repository": f"file://{PARTS['cpupin']}"})
    shutil.rmtree(chart / "charts")
    cluster.helm("dependency", "update", "--skip-refresh", chart)
    assert render(chart) == render(PARTS["cpupin"])


def test_tags_exports_and_imports_also_with_the_umbrella_as_a_dependency(render, parent):
    imports = ["facts", {"child": "image", "parent": "theirs"}]
    name = "{{ .Values.site }}-{{ .Values.theirs.pullPolicy }}"
    chart = parent(
        {"name": "superpod", "tags": ["ub"], "condition": "superpod.enabled"},
        {"name": "superpod-elastic", "tags": ["training"], "import-values": imports},
        template=json.dumps({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}}),
    )
    (chart / "values.yaml").write_text("superpod-elastic: {exports: {facts: {site: west}}}")
    objects = render(chart, tags={"ub": False, "training": True})
    assert set(pods(objects)) == {"Deployment/superpod-elastic"}
    assert "ConfigMap/west-IfNotPresent" in map(key, objects)
    values = {"enabled": True, "matrixagent": {"enabled": False}}
    objects = render(chart, tags={"ub": False, "training": True}, superpod=values)
    assert set(pods(objects)) ^ WORKLOADS == {
        "DaemonSet/kube-matrix-agent",
        "Deployment/superpod-elastic",
    }


def test_each_chart_twice_shares_no_object_and_no_pod(bare_site, render, parent):
    aliases = {f"pool-{n}": name for n, name in enumerate(PARTS)}
    aliases |= {f"{'Long_' * 12}{n}": name for n, name in enumerate(PARTS)}
    chart = parent(
        *({"name": name} for name in PARTS),
        *({"name": "superpod", "alias": alias} for alias in ("east", "west")),
        *({"name": name, "alias": alias} for alias, name in aliases.items()),
    )
    objects = render(chart, "-ndefault", **dict.fromkeys([*PARTS, *aliases], MONITORED))
    assert [name for name, count in Counter(map(key, objects)).items() if count > 1] == []
    templates = pods(objects)
    assert {*WORKLOADS, "DaemonSet/kube-matrix-agent-pool-2"} <= set(templates)
    assert {f"{name}-{alias}" for name in WORKLOADS for alias in ("east", "west")} <= set(templates)
    for obj in objects:
        if obj["kind"] != "ServiceMonitor" and (selector := obj.get("spec", {}).get("selector")):
            wanted = selector.get("matchLabels", selector).items()
            chosen = [p for p in templates.values() if wanted <= p["metadata"]["labels"].items()]
            assert len(chosen) == 1, key(obj)
    bare_site.cluster.set_accounts(present=False)
    built_in = [obj for obj in objects if obj["kind"] != "ServiceMonitor"]
    listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": built_in})
    bare_site.kubectl("create", "--dry-run=server", "-f-", stdin=listed)


def test_a_pinning_webhook_under_an_alias_keeps_its_own_certificate(bare_site, parent):
    cluster, folder = bare_site.cluster, bare_site.folder
    cluster.helm("install", "ub", parent({"name": "cpupin", "alias": "b"}))
    try:
        pod = cluster.get("deployment/superpod-cpupin-webhook-b")["spec"]["template"]["spec"]
        user = {"token": cluster.kubectl("create", "token", pod["serviceAccountName"])}
        kubeconfig = cluster.write_kubeconfig(folder / "webhook.kubeconfig", user)
        flags = [f"--kubeconfig={kubeconfig}", "--listen=127.0.0.1:0"]
        command = [*SUPERPOD, "cpupin", "webhook", *flags, "--webhook-listen=127.0.0.1:0"]
        variables = {entry["name"]: entry["value"] for entry in pod["containers"][0]["env"]}
        bare_site.daemons.append(webhook := Process(command, folder / "webhook.log", **variables))
        webhook.wait_until_ready()
        entries = cluster.get("mutatingwebhookconfiguration/superpod-cpupin-b")["webhooks"]
        assert all(entry["clientConfig"]["caBundle"] for entry in entries)
        assert cluster.get("secret/superpod-cpupin-b-certificate")["data"]
    finally:
        cluster.helm("uninstall", "ub")


@pytest.mark.parametrize("chart", release.CHARTS, ids=lambda chart: chart.name)
def test_a_chart_renders_the_same_twice_and_whatever_the_cluster_holds(cluster, chart):
    assert cluster.helm("template", chart) == cluster.helm("template", chart)
    assert [p.name for p in chart.glob("templates/*") if "lookup " in p.read_text()] == []
