"""What the controller's account may write to a Node, and what its admission policy refuses."""

import functools
import json

import kubernetes
import pytest
import yaml

from testing.backends.base import ROOT
from testing.processes import wait_for

pytestmark = pytest.mark.no_kubelet
LABEL = "matrix.openfuyao.cn/superpod"
TAINT = {"key": "matrix.openfuyao.cn/fabric-fault", "value": "LinkMissing", "effect": "NoSchedule"}
CONDITION = {"type": "UBFabricFault", "status": "True", "reason": "LinkMissing"}
CONTENT_TYPES = {
    "merge": "application/merge-patch+json",
    "strategic": "application/strategic-merge-patch+json",
}


class Account:
    """Patches Nodes as the controller."""

    def __init__(self, site):
        user = {"token": site.issue_token("controller")}
        kubeconfig = site.cluster.write_kubeconfig(site.folder / "controller.kubeconfig", user)
        client = kubernetes.config.new_client_from_config(str(kubeconfig))
        self.core = kubernetes.client.CoreV1Api(client)

    def refusal(self, node, patch, *, status=False, kind="merge", **options):
        """Return the message of the refusal, which is empty if the patch is accepted."""
        send = self.core.patch_node_status if status else self.core.patch_node
        try:
            send(node, patch, _content_type=CONTENT_TYPES[kind], **options)
        except kubernetes.client.ApiException as error:
            return json.loads(error.body)["message"]
        return ""


@pytest.fixture(scope="module")
def account(module_site):
    account = Account(module_site)
    module_site.core.create_node({"metadata": {"name": "probe"}})
    cordon = {"spec": {"unschedulable": True}}
    wait_for(lambda: "the controller may" in account.refusal("probe", cordon, dry_run="All"))
    return account


@pytest.fixture(params=["bare", "busy"])
def node(request, module_site):
    """The name of a Node without any field, or of one that is as large as a real one gets."""
    body = {"metadata": {"name": "bare"}}
    if request.param == "busy":
        body = yaml.safe_load((ROOT / "fixtures/busy-node.yaml").read_text())
        body["metadata"]["labels"] |= {f"example.org/feature-{n}": "true" for n in range(500)}
        images = [{"names": [f"example.org/image:{n}"], "sizeBytes": n + 1} for n in range(200)]
        body["status"]["images"] += images
    module_site.core.create_node(body)
    if request.param == "bare":
        # The API server gives a new Node the taint not-ready.
        module_site.kubectl("patch", "node/bare", "--type=merge", '-p{"spec":{"taints":null}}')
    yield request.param
    module_site.core.delete_node(request.param)


def stored(cluster, name):
    node = cluster.get("node", name)
    del node["metadata"]["resourceVersion"]
    return node


def test_its_label_taint_and_condition_come_and_go(cluster, account, node):
    before = stored(cluster, node)
    assert account.core.read_node(node).metadata.name == node
    for value in ("0", "1", None):
        assert account.refusal(node, {"metadata": {"labels": {LABEL: value}}}) == ""
        assert stored(cluster, node)["metadata"].get("labels", {}).get(LABEL) == value

    others = before["spec"].get("taints", [])
    changed = TAINT | {"value": "UrmaFault", "timeAdded": "2026-03-01T09:00:00Z"}
    for taints in ([*others, TAINT], [changed, *others], others):
        assert account.refusal(node, {"spec": {"taints": taints}}) == ""
        assert stored(cluster, node)["spec"].get("taints", []) == taints

    for condition, expected in (
        (CONDITION, ["True"]),
        (CONDITION | {"status": "False"}, ["False"]),
        ({"type": CONDITION["type"], "$patch": "delete"}, []),
    ):
        patch = {"status": {"conditions": [condition]}}
        assert account.refusal(node, patch, status=True, kind="strategic") == ""
        conditions = stored(cluster, node)["status"].get("conditions", [])
        assert [c["status"] for c in conditions if c["type"] == CONDITION["type"]] == expected
    assert stored(cluster, node) == before


@pytest.mark.parametrize("status", [False, True], ids=["nodes", "nodes/status"])
def test_other_metadata_is_refused(account, node, status):
    owner = {"apiVersion": "v1", "kind": "Node", "name": "other", "uid": "2"}
    labels = [{"a": "b"}, {"empty": ""}, {LABEL: "0", "unifiedbus.com/superpod": "1"}]
    others = [
        {"annotations": {"matrix.openfuyao.cn/quarantine": "never"}},
        {"finalizers": ["example.org/keep"]},
        {"ownerReferences": [owner]},
        {"generateName": "other-"},
    ]
    if node == "busy":
        labels += [None, {"node-role.kubernetes.io/worker": None}]
        others += [{"annotations": None}, {"ownerReferences": None}]
    for change in labels:
        refusal = account.refusal(node, {"metadata": {"labels": change}}, status=status)
        assert f"no label of a Node but {LABEL}" in refusal, change
    for change in others:
        refusal = account.refusal(node, {"metadata": change}, status=status)
        assert "nothing in a Node's metadata but" in refusal, change


def test_the_rest_of_the_spec_is_refused(cluster, account, node):
    spec = stored(cluster, node)["spec"]
    for change in ({"unschedulable": not spec.get("unschedulable")}, {"providerID": "other"}):
        assert "nothing in a Node's spec but" in account.refusal(node, {"spec": change}), change

    others = spec.get("taints", [])
    lists = [[*others, TAINT | {"key": "other"}], [*others, TAINT, TAINT | {"key": "other"}]]
    if others:
        undated = [{k: v for k, v in taint.items() if k != "timeAdded"} for taint in others]
        lists += [None, [TAINT], others[1:], [others[0] | {"value": "x"}, *others[1:]], undated]
    for taints in lists:
        assert "no taint of a Node but" in account.refusal(node, {"spec": {"taints": taints}})
    for effect in ("NoExecute", "PreferNoSchedule"):
        for ours in ([], [TAINT]):
            patch = {"spec": {"taints": [*others, *ours, TAINT | {"effect": effect}]}}
            assert "no effect but NoSchedule" in account.refusal(node, patch)


def test_the_rest_of_the_status_is_refused(account, node):
    refusal = functools.partial(account.refusal, node, status=True)
    changes = [
        {"capacity": {"cpu": "1"}},
        {"addresses": [{"type": "InternalIP", "address": "192.0.2.8"}]},
        {"nodeInfo": {"kubeletVersion": "v1.0.0"}},
    ]
    conditions = [{"type": "Ready", "status": "False"}, {"type": "Other", "status": "True"}]
    if node == "busy":
        changes += [{"images": None}, {"allocatable": {"huawei.com/Ascend910": None}}]
        conditions += [{"type": "Ready", "$patch": "delete"}]
        # A JSON merge patch replaces the whole list.
        assert "no condition of a Node but" in refusal({"status": {"conditions": [CONDITION]}})
    for change in changes:
        assert "nothing in a Node's status but" in refusal({"status": change}), change
    for condition in conditions:
        patch = {"status": {"conditions": [CONDITION, condition]}}
        assert "no condition of a Node but" in refusal(patch, kind="strategic"), condition


def test_the_api_server_drops_what_is_sent_to_the_wrong_resource(cluster, account, node):
    before = stored(cluster, node)
    assert account.refusal(node, {"status": {"capacity": {"cpu": "1"}}}) == ""
    assert account.refusal(node, {"spec": {"providerID": "other"}}, status=True) == ""
    assert stored(cluster, node) == before


def test_an_administrator_is_not_limited_and_what_they_set_does_not_block_it(
    cluster, account, node
):
    cluster.kubectl("taint", "node", node, f"{TAINT['key']}=drill:NoExecute")
    others = stored(cluster, node)["spec"]["taints"]
    assert account.refusal(node, {"metadata": {"labels": {LABEL: "0"}}}) == ""
    assert account.refusal(node, {"spec": {"taints": [*others, TAINT]}}) == ""


def test_it_can_neither_create_nor_delete_a_node(cluster, account):
    user = "--as=system:serviceaccount:kube-system:kube-matrix-controller"
    for verb in ("create", "update", "delete"):
        assert cluster.kubectl("auth", "can-i", verb, "nodes", user, check=False) == "no\n"
