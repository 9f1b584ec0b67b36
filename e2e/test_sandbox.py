"""The life of a sandbox, and the steps that act on its real servers."""

import itertools
import json
import shlex
import signal
import stat
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from e2e.sandbox import SIMULATOR, Sandbox
from simulator.cluster.apiserver.storage import Storage
from simulator.cluster.nodes import NPU
from simulator.cluster.training import quota
from simulator.scenario.steps import STEPS
from testing.processes import wait_for

pytestmark = pytest.mark.no_kubelet
SCENARIO = """
version: 1
superPods: [{superPodId: 0, nodes: 3, npus: 8}, {superPodId: 1, nodes: 2, npus: 8}]
agent: {interval: 1s}
controller: {debounce: 200ms, watchTimeout: 5s}
jobs: [{name: first, replicas: 2}, {name: second, replicas: 2, kind: AscendJob}]
timeline: [{at: 1s, do: cordon, node: node5}]
"""


@pytest.fixture(scope="module")
def scenario(tmp_path_factory):
    path = tmp_path_factory.mktemp("scenario") / "small.yaml"
    path.write_text(SCENARIO)
    return path


@pytest.fixture(scope="module")
def sandbox(tmp_path_factory, scenario):
    # No socket could have a path this long.
    with Sandbox(tmp_path_factory.mktemp("sandbox") / ("long" * 30), scenario) as sandbox:
        yield sandbox.ready()


def running(processes):
    return [p for p in processes if p.is_running() and p.status() != psutil.STATUS_ZOMBIE]


def members(sandbox, superpod):
    found = sandbox.get(f"superpod superpod-{superpod}")
    return [node["name"] for node in found["spec"]["groups"][0]["nodes"]] if found else []


def leader(sandbox, lease="superpod-controller"):
    return sandbox.get(f"lease {lease} -nkube-system")["spec"].get("holderIdentity")


def test_the_scenarios_job_runs_and_its_timeline_plays(sandbox):
    sandbox.run("kubectl wait vcjob first --for=jsonpath={.status.running}=2 --timeout=60s")
    sandbox.run("kubectl wait node node5 --for=jsonpath={.spec.unschedulable}=true --timeout=60s")
    sandbox.do("finish-job job=first")
    sandbox.run(
        "kubectl wait vcjob first --for=jsonpath={.status.state.phase}=Completed --timeout=60s"
    )
    sandbox.do("delete-job job=first")
    for kind in ("Master", "Worker"):
        active = f"--for=jsonpath={{.status.replicaStatuses.{kind}.active}}=1"
        sandbox.run(f"kubectl wait acjob second {active} --timeout=60s")
    sandbox.do("finish-job job=second")
    sandbox.run("kubectl wait acjob second --for=condition=Succeeded --timeout=60s")
    sandbox.do("delete-job job=second")
    wait_for(lambda: sandbox.get("pods") == [])


def test_only_the_user_can_reach_the_credentials_and_etcd(sandbox):
    for path in ("", "state", "kubeconfig", "state/tokens.csv", "state/accounts.key"):
        assert stat.S_IMODE((sandbox.folder / path).stat().st_mode) & 0o077 == 0, path
    listening = {
        (process.name(), connection.laddr.ip)
        for process in (psutil.Process(sandbox.up.popen.pid), *sandbox.children())
        for connection in process.net_connections()
        if connection.status == psutil.CONN_LISTEN
    }
    assert {address for _, address in listening} == {"127.0.0.1"}
    assert "etcd" in {p.name() for p in sandbox.children()} - {name for name, _ in listening}


def test_kube_scheduler_places_a_deployment_and_a_lost_nodes_pod_hangs(sandbox):
    sandbox.run("kubectl create deployment web --image=web; kubectl rollout status deployment web")
    ((pod, node),) = sandbox.placement().items()
    sandbox.do(f"lose-node node={node}")
    sandbox.run("kubectl delete deployment web")
    wait_for(lambda: "deletionTimestamp" in sandbox.get(f"pod {pod}")["metadata"])
    assert "NotReady" in sandbox.run(f"kubectl get node {node}")
    assert sandbox.placement() == {pod: node}
    sandbox.do(f"restore-node node={node}")
    wait_for(lambda: sandbox.get("pods") == [])


@pytest.mark.parametrize(
    ("step", "status", "message"),
    [
        ("cut-lnk", 2, "unknown action 'cut-lnk'; did you mean 'cut-link'?"),
        ("cut-link nodes=node1,nod2", 2, "no node 'nod2' at this point; did you mean 'node2'?"),
        ("cut-link nodes=node1,node4", 2, "no cable joins node1 and node4"),
        ("delete-job job=none", 1, "there is no job 'none'"),
        ("delete kind=SuperPod name=none", 1, '"none" not found'),
        ("add-parent name=top children=none", 1, "none of the children exists"),
    ],
)
def test_a_bad_step_says_why_and_the_sandbox_goes_on(sandbox, step, status, message):
    result = sandbox.shell(f"superpod-sim do {step}")
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (status, "", 1)
    assert message in result.stderr
    assert sandbox.do("wait") == "wait: done\n"


def test_a_node_is_added_moved_and_removed(sandbox):
    sandbox.do("add-node node=extra superPod=1")
    wait_for(lambda: "extra" in members(sandbox, 1))
    assert sandbox.get("configmap mindx-dl-deviceinfo-extra -nkube-system")
    sandbox.do("label node=extra value=7")
    wait_for(lambda: members(sandbox, 7) == ["extra"])
    sandbox.do("remove-node node=extra")
    wait_for(lambda: members(sandbox, 7) == [])


def create(sandbox, api_version, kind, name, **rest):
    obj = {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **rest}
    sandbox.run(f"echo '{json.dumps(obj)}' | kubectl create -f -")


def failure_of(sandbox, step):
    result = sandbox.shell(f"superpod-sim do {step}")
    assert result.returncode == 1, result
    return result.stderr


def test_steps_that_meet_the_users_own_objects_fail_and_leave_them_alone(sandbox):
    create(sandbox, "v1", "Node", "mine")
    create(sandbox, "topology.volcano.sh/v1alpha1", "HyperNode", "mine", spec={"tier": 1})
    assert "has made a Node named mine" in failure_of(sandbox, "add-node node=mine superPod=1")
    assert "no list of members" in failure_of(
        sandbox, "edit kind=HyperNode name=mine change=drop-node"
    )
    sandbox.do("remove-node node=mine")
    sandbox.run("kubectl delete node/mine hypernode/mine")


def test_a_node_that_the_user_deletes_takes_no_edits_until_it_boots(sandbox):
    sandbox.run("kubectl delete node node4")
    assert "the Node of node4 is gone" in failure_of(sandbox, "cordon node=node4")
    sandbox.do("reboot node=node4 offFor=1s readyAfter=1s linksAfter=1s")
    wait_for(lambda: sandbox.get("node node4") and "node4" in members(sandbox, 1))


def test_a_crd_returns_although_its_removal_was_still_under_way(sandbox):
    before = sandbox.get("crd superpods.matrix.openfuyao.cn")["metadata"]["uid"]
    sandbox.do("remove-crd kind=SuperPod for=0s")
    sandbox.do("cordon node=node5")
    assert sandbox.get("crd superpods.matrix.openfuyao.cn")["metadata"]["uid"] != before
    wait_for(lambda: members(sandbox, 0))


def test_edits_by_hand_are_undone_by_the_controller(sandbox):
    before = sandbox.get("hypernode hn-t1-0")
    sandbox.do("edit kind=HyperNode name=hn-t1-0 change=drop-node")
    wait_for(
        lambda: (
            sandbox.get("hypernode hn-t1-0")["metadata"]["generation"]
            == before["metadata"]["generation"] + 2
        )
    )
    assert sandbox.get("hypernode hn-t1-0")["spec"] == before["spec"]
    sandbox.do("add-parent name=top children=hn-t1-0,none for=3s")
    wait_for(lambda: "end: add-parent" in sandbox.up.log and not sandbox.get("hypernode top"))


def test_a_killed_controller_is_replaced_and_admission_goes_on(sandbox):
    first = leader(sandbox)
    sandbox.do("kill-controller afterWrites=1 downFor=1s")
    assert leader(sandbox) == first
    sandbox.do("label node=node3 value=8")
    wait_for(lambda: leader(sandbox) != first and members(sandbox, 8) == ["node3"])
    sandbox.do("label node=node3 value=0")
    repaired = sandbox.run(
        "kubectl create --dry-run=server -oyaml -f $SANDBOX_DIR/examples/example-3.yaml"
    )
    assert "highestTierAllowed: 1" in repaired


@pytest.mark.parametrize(
    ("fault", "logged"),
    [
        ("fault=410 kind=Node", "watching nodes: listing afresh after 410"),
        ("fault=500 kind=SuperPod requests=writes for=4s", "injected by the simulator"),
        ("fault=lost-reply kind=SuperPod requests=writes for=4s", "Connection reset by peer"),
        (
            "fault=silent-watch kind=Node",
            "watching nodes failed and will be retried: the API server did not",
        ),
    ],
)
def test_a_fault_of_the_api_hits_the_controller_which_recovers(sandbox, fault, logged):
    before, value = len(sandbox.daemons_log), str(10 + len(fault))
    label = f"kubectl label --overwrite node node3 unifiedbus.com/superpod={value}"
    sandbox.run(f"superpod-sim do api client=controller {fault}; {label}")
    wait_for(lambda: members(sandbox, value) == ["node3"])
    assert logged in sandbox.daemons_log[before:]


def test_a_step_during_a_restart_of_the_api_server_takes_effect_afterwards(sandbox):
    sandbox.do("api fault=restart for=3s")
    # A controller manager that had only just started would give up, and so end the sandbox.
    assert {process.name() for process in running(sandbox.children())} & {
        "kube-apiserver",
        "kube-controller-manager",
    } == set()
    sandbox.do("submit-gang name=late size=1")
    sandbox.run("kubectl delete podgroup/late pod/late.0")
    sandbox.do("label node=node3 value=0")
    wait_for(lambda: "node3" in members(sandbox, 0))


def test_a_restore_of_etcd_loses_writes_and_the_nodes_register_again(sandbox):
    sandbox.do("restore-etcd for=8s")
    sandbox.run("kubectl create configmap lost; superpod-sim do add-node node=late superPod=1")
    wait_for(lambda: (found := sandbox.get("configmaps")) and len(found) == 1, within=120)
    wait_for(lambda: "late" in members(sandbox, 1), within=120)
    sandbox.run(
        "kubectl run web --image=web; kubectl wait pod web --for=condition=Ready --timeout=90s"
    )


def test_a_quota_refuses_the_same_pods_as_in_run(sandbox):
    def pod(name, npus):
        container = {"name": "a", "image": "a", "resources": {"limits": {NPU: npus}}}
        meta = {"name": name, "namespace": "default"}
        spec = {"containers": [container], "schedulerName": "nobody"}
        return {"apiVersion": "v1", "kind": "Pod", "metadata": meta, "spec": spec}

    def is_admitted(npus):
        manifest = shlex.quote(json.dumps(pod("probe", npus)))
        answer = sandbox.run(f"echo {manifest} | kubectl create --dry-run=server -f- 2>&1 || true")
        assert "created" in answer or "quota" in answer
        return "created" in answer

    def agrees():
        # The server also counts creations that failed, until the quota changes.
        npus = next(limits)
        sandbox.do(f"set-quota npus={npus}")
        hard = quota.quota_object(npus)["spec"]["hard"]
        wait_for(lambda: sandbox.get("resourcequota npus")["status"].get("hard") == hard)
        model = Storage(time.time)
        model.create(quota.PLURAL, quota.quota_object(npus))
        for stored in sandbox.get("pods"):
            del stored["metadata"]["resourceVersion"]
            model.create("pods", stored)
        most = max(n for n in range(npus + 1) if quota.admits(model, pod("probe", n)))
        assert most <= npus - 3
        return is_admitted(most) and not is_admitted(most + 1)

    sandbox.run(f"echo {shlex.quote(json.dumps(pod('unplaced', 3)))} | kubectl create -f-")
    limits = itertools.count(100)
    wait_for(agrees, within=90)
    sandbox.run("kubectl delete resourcequota/npus pod/unplaced")


def test_every_other_step_is_taken(sandbox):
    steps = [
        *("cut-link nodes=node1,node2 for=1s", "restore-link nodes=node1,node2"),
        *("isolate nodes=node1 for=1s", "reboot node=node2", "move-node node=node3 to=1"),
        *("borrow node=node4 from=node5 size=1Gi name=b", "return node=node4 name=b"),
        *(
            "share node=node4 size=1Gi name=s",
            "unshare node=node4 name=s",
            "load-memory node=node4 used=1Gi",
        ),
        *("fail-urma node=node4", "repair-urma node=node4", "ubse fault=down node=node4 for=1s"),
        *("unlabel node=node4", "stop-agent node=node4 for=1s", "skew-clock by=1h for=1s"),
        *("taint node=node4 for=1s", "untaint node=node4", "cordon node=node4 for=1s"),
        *(
            "drain node=node4 for=1s",
            "set-condition node=node4 type=Odd",
            "exempt node=node4",
            "submit-gang name=g size=1 for=1s",
        ),
        *("fail-npu node=node4", "repair-npu node=node4", "delete-node node=node5 for=1s"),
        *("clusterd", "report-health node=node4 part=node level=PreSeparate for=1s"),
        *("report-health node=node4 part=annotation level=Separate for=1s", "clusterd state=down"),
        *("add-hypernode name=theirs nodes=node1", "delete kind=HyperNode name=theirs"),
        *("remove-crd kind=HyperNode for=5s", "install-crd kind=SuperPod"),
        *("kill-elastic", "stray-elastic for=1s", "slow-collector for=1s", "lose-lease"),
        *("stray-controller for=1s", "set-quarantine mode=dry-run", "set-linkage enabled=true"),
        "label-tier superPod=0 key=example.com/rack value=r1",
        "set-tiers tierLabels=rack=example.com/rack,zone=example.com/zone",
        "rolling-reboot",
    ]
    sandbox.run("\n".join(f"superpod-sim do {step}" for step in steps))
    elsewhere = {"wait", "lose-node", "restore-node", "add-node", "remove-node", "label", "edit"}
    elsewhere |= {
        "add-parent",
        "api",
        "restore-etcd",
        "kill-controller",
        "delete-job",
        "set-quota",
        "finish-job",
    }
    assert {step.split()[0] for step in steps} | elsewhere == STEPS.keys()
    assert "deviceinfo-node" in sandbox.run("kubectl get configmaps -nmindx-dl -oyaml")
    assert sandbox.get("pod clusterd -nmindx-dl")["status"]["conditions"][0]["status"] == "False"
    wait_for(lambda: "quarantine: dry-run" in sandbox.run("kubectl get superpodconfigs -oyaml"))
    wait_for(lambda: "value: r1" in sandbox.run("kubectl get superpod superpod-0 -oyaml"))


def test_a_second_sandbox_runs_beside_it_and_leaves_nothing_behind(sandbox, scenario, tmp_path):
    with Sandbox(sandbox.folder.with_name("killed"), scenario) as killed:
        orphans = killed.ready().children()
        again = killed.shell(f"{' '.join(SIMULATOR)} up")
        assert (again.returncode, "a sandbox is running in" in again.stderr) == (2, True)
        assert len(killed.get("nodes")) == 5
        killed.up.kill()
    assert len(running(orphans)) == 5
    assert "no sandbox is ready" in killed.shell("superpod-sim do wait").stderr

    with Sandbox(killed.folder, "late-volcano") as second:
        children = second.ready().children()
        # This one lacks a CRD, and yet admission answers as soon as it is ready.
        second.run("kubectl create -f $SANDBOX_DIR/examples/example-3.yaml")
        assert "Ended 5 processes" in second.up.log
        assert running(orphans) == []
        second.run("superpod-sim do api fault=restart for=1h")
        with ThreadPoolExecutor() as pool:
            waiting = pool.submit(second.shell, "superpod-sim do cordon node=node1")
            wait_for(lambda: "step: cordon" in second.up.log)
            second.up.popen.send_signal(signal.SIGINT)
            # A terminal that closes sends this more than once.
            while second.up.popen.poll() is None:
                second.up.popen.send_signal(signal.SIGHUP)
                time.sleep(0.01)
        assert (second.up.popen.returncode, "Traceback" in second.daemons_log) == (0, False)
        assert waiting.result().stderr.endswith("the sandbox has ended\n")
    assert running(children) == []
    assert {path.name for path in second.folder.iterdir()} == {
        "bin",
        "examples",
        "logs",
        "sandbox.lock",
    }
    assert sandbox.do("wait") == "wait: done\n"


def test_a_server_that_dies_ends_the_sandbox_with_its_name(scenario, tmp_path):
    with Sandbox(tmp_path / "sandbox", scenario) as sandbox:
        etcd = wait_for(lambda: [p for p in sandbox.children() if p.name() == "etcd"])
        children = sandbox.children()
        etcd[0].kill()
        assert sandbox.up.popen.wait(60) == 1
    assert sandbox.up.log.splitlines()[-1].startswith(
        "superpod-sim: etcd ended with status -9; see"
    )
    assert running(children) == []
