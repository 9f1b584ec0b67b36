"""These tests cover gangs that lack a pod."""

import asyncio
import json

import msgspec
import pytest

from superpod.api.pod import Pod
from superpod.api.volcano import Job, PodGroup
from superpod.cli.rankgraph import write_export
from superpod.kube.api import Listed
from superpod.rankgraph import load
from superpod.rankgraph.live.cluster import job_graph
from superpod.rankgraph.live.running_gang import NotRunningError
from superpod.runtime.errors import UsageError

NPU = "huawei.com/Ascend910"
CONFIGURATION = "ascend.kubectl.kubernetes.io/ascend-910-configuration"


def worker(n, phase="Running", node=True, deleted=None, index=None, name=None, task="w"):
    annotations = {"volcano.sh/task-spec": task, "scheduling.k8s.io/group-name": "j"}
    if task == "w":
        device = {"device_id": "0", "device_ip": f"192.0.2.{n + 1}"}
        annotations[CONFIGURATION] = json.dumps({"devices": [device]})
    if index is not None:
        annotations["hccl/rankIndex"] = str(index)
    metadata = {"name": name or f"j-{task}-{n}", "namespace": "ns", "annotations": annotations}
    metadata |= {"ownerReferences": [{"uid": "u"}], "deletionTimestamp": deleted}
    spec = {"nodeName": f"n{n}" if node else ""}
    return msgspec.convert({"metadata": metadata, "spec": spec, "status": {"phase": phase}}, Pod)


def graph(*pods, kind="Job", replicas=3, least=1):
    metadata = {"name": "j", "namespace": "ns", "uid": "u"}
    tasks = [{"name": "w", "replicas": replicas}, {"name": "launcher", "replicas": 1}]
    spec = {"minAvailable": least, "minMember": least, "tasks": tasks}
    gang = msgspec.convert({"metadata": metadata, "spec": spec}, Job if kind == "Job" else PodGroup)

    class Cluster:
        def now(self):
            return 0

        async def get(self, resource, name):
            return gang if resource.kind == kind else None

        async def list(self, resource, selector=None):
            assert selector is None, "ended pods are needed too"
            return Listed({p.metadata.key: p for p in pods if resource.kind == "Pod"})

    return asyncio.run(job_graph(Cluster(), "ns/j", [NPU], 900))


@pytest.mark.parametrize("kind", ["Job", "PodGroup"])
@pytest.mark.parametrize(
    ("pods", "cause"),
    [
        ([worker(0), worker(1, "Failed"), worker(2)], "pod j-w-1 has failed"),
        ([worker(0), worker(1, "Succeeded"), worker(2)], "pod j-w-1 has finished"),
        ([worker(0), worker(1, deleted="now"), worker(2)], "pod j-w-1 is terminating"),
        ([worker(0), worker(1, node=False), worker(2)], "pod j-w-1 has no node"),
        ([worker(0), worker(2)], "no pod has task w's index 1 (after j-w-0 and before j-w-2)"),
        (
            [worker(n, index=n + 1) for n in range(3)],
            "no pod has hccl/rankIndex 0 (before j-w-0)",
        ),
        (
            [worker(0, index=0), worker(1, index=1), worker(2, index=10**9)],
            "no pod has hccl/rankIndex 2-999999999 (after j-w-1 and before j-w-2)",
        ),
    ],
)
def test_a_gap_is_noted_and_refuses_a_rank_table(tmp_path, capsys, kind, pods, cause):
    result = graph(*pods, kind=kind)
    assert result.notes[0] == f"Ranks are renumbered and may differ from the job's own: {cause}."
    for file, format in ((str(tmp_path / "t.JSON"), None), ("-", "rank-table")):
        with pytest.raises(UsageError) as refused:
            write_export(result, file, format)
        assert str(refused.value).endswith(cause)
    assert (list(tmp_path.iterdir()), capsys.readouterr().out) == ([], "")
    write_export(result, str(tmp_path / "t.svg"), None)
    assert "renumbered" in capsys.readouterr().err


def test_a_job_knows_that_its_last_pods_are_gone():
    assert graph(worker(0)).missing == ["no pod has task w's index 1-2 (after j-w-0)"]


@pytest.mark.parametrize(
    "extra", [[], [worker(0, "Failed", task="launcher")], [worker(1, "Failed", index=1, name="x")]]
)
def test_a_pod_without_ranks_or_with_a_replacement_leaves_no_gap(tmp_path, extra):
    result = graph(*(worker(n, index=n) for n in range(3)), *extra)
    assert (result.missing, "changes no rank" in result.notes[0]) == ([], bool(extra))
    write_export(result, str(tmp_path / "t.json"), None)
    assert len(load(tmp_path / "t.json").ranks) == 3


def test_without_npus_every_pod_counts():
    pods = worker(0, "Failed", task="cpu"), worker(1, task="cpu")
    assert graph(*pods, kind="PodGroup").missing == ["pod j-cpu-0 has failed"]


def test_a_gang_below_its_minimum_names_the_pods():
    with pytest.raises(NotRunningError, match=r"and has 1; pod j-w-1 has failed$"):
        graph(worker(0), worker(1, "Failed"), least=2)
