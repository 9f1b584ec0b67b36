import json
import re
import socket
import subprocess
import sys

import pytest
import yaml

from simulator.sandbox.servers import free_port
from testing.processes import SUPERPOD, Process, clean_environment, wait_for


@pytest.fixture
def run(tmp_path):
    def run(*args, **variables):
        environment = clean_environment(tmp_path, **variables)
        return subprocess.run(
            [*SUPERPOD, *args],
            env=environment,
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=60,
        )

    return run


@pytest.fixture
def kubeconfig(tmp_path):
    """For a server that is down."""
    path = tmp_path / "kubeconfig"
    path.write_text(
        "current-context: c\ncontexts: [{name: c, context: {cluster: c}}]\n"
        f"clusters: [{{name: c, cluster: {{server: 'https://127.0.0.1:{free_port()}'}}}}]\n"
    )
    return str(path)


def assert_refused(result, cause):
    assert (result.returncode, result.stdout) == (2, "")
    (line,) = result.stderr.splitlines()
    assert cause in line


@pytest.mark.parametrize(
    ("args", "variables", "cause"),
    [
        ("controler", {}, "Did you mean 'controller'"),
        ("export slurm --slurm-version new", {}, "not a version such as 25.05"),
        ("export slurm -o yaml", {"SLURM_VERSION": "slurm-wlm 24.11.5"}, "from version 25.05"),
        ("export slurm --node-names label:", {}, "not short, full, node or label:KEY"),
        ("controller --debunce 5s", {}, "--debounce"),
        ("controller --debounce 5", {}, "--debounce: '5' is not a duration"),
        ("controller --resync 0s", {}, "--resync: '0s' is less than 1ms"),
        ("controller", {"STALE_AFTER": "soon"}, "STALE_AFTER"),
        ("controller", {"HYPERNODE_ENABLED": "yes"}, "HYPERNODE_ENABLED: 'yes' is neither"),
        ("controller", {"LEADER_ELECT": "on\nx"}, "LEADER_ELECT"),
        ("controller --tls-cert-file a --tls-key-file b", {}, "need --webhook-listen"),
        ("controller --webhook-listen :0 --tls-key-file b", {}, "give both"),
        ("controller", {}, "pass --kubeconfig"),
        ("controller --kubeconfig nowhere", {}, "kubeconfig nowhere: No such file"),
        ("controller", {"KUBECONFIG": "."}, "Is a directory"),
        ("status --fits cpu", {}, "'cpu' is not NAME=VALUE"),
        ("status --fits memory=16GB", {}, "'16GB' is not a quantity"),
        ("status --fits mem=1Gi", {}, "'mem' is not a resource"),
        ("status --fits cpu=1,cpu=2", {}, "cpu is given twice"),
        ("status --fits cpu=0", {}, "request nothing"),
        ("status --fits huawei.com/npu=0.5", {}, "whole number"),
        ("status --partition-size 4", {}, "--partition-size needs --fits"),
        ("status --fits cpu=1 --partition-size 0", {}, "0 is not in the range"),
        ("status --fits cpu=1 --partition-tier 2", {}, "needs --partition-size"),
        ("status --tolerate npu", {}, "describe the pods of --fits"),
        ("doctor --relabel n1", {}, "is not NODE=ID"),
        ("doctor --relabel n1=a/b", {}, "is not a label value"),
        ("doctor --relabel n1=1 --relabel n1=2", {}, "two values"),
        ("doctor --relabel n1:=1", {}, "NODE:LABEL=VALUE"),
        ("ubse reboot", {}, "local-node"),
        ("ubse link-list --slot 1", {}, "numa-stats and node-state only"),
        ("agent", {}, "--node-name (NODE_NAME)"),
        ("agent --node-name ../x", {}, "not a Kubernetes name"),
        ("agent --node-name n --memory-threshold nan", {}, "not a percentage"),
        ("exporter --node-name n --listen 9102", {}, "not HOST:PORT"),
        ("status --fits cpu=1 --node-selector a=b/c", {}, "'b/c' is not a label value"),
        ("controller --namespace a.b", {}, "'a.b' is not a namespace"),
        ("doctor --scheduler-config a.b/c", {}, "is not NAMESPACE/NAME"),
        ("agent --node-name n", {"UBSE_SOCKET": "x" * 108}, "at most 107 bytes"),
        ("ubse local-node", {"UBSE_SOCKET": "x" * 108}, "at most 107 bytes"),
        ("crds -o xml", {}, "'xml' is not one of"),
    ],
)
def test_bad_usage_gets_one_line_and_status_2(run, args, variables, cause):
    assert_refused(run(*args.split(), **variables), cause)


def test_a_port_in_use_is_bad_usage(run, kubeconfig):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        listen = f"127.0.0.1:{taken.getsockname()[1]}"
        result = run("controller", "--kubeconfig", kubeconfig, "--listen", listen)
    assert_refused(result, f"cannot listen on {listen} (--listen): Address already in use")


def test_crds_in_both_formats(run):
    crds = list(yaml.safe_load_all(run("crds").stdout))
    assert [crd["spec"]["names"]["kind"] for crd in crds] == [
        "ElasticRecord",
        "MatrixMetric",
        "SuperPodConfig",
        "SuperPod",
    ]
    assert json.loads(run("crds", "-o", "json").stdout)["items"] == crds


@pytest.mark.parametrize("command", ["agent", "controller", "exporter"])
def test_a_daemon_outlives_an_unreachable_server_and_ends_on_sigterm(command, kubeconfig, tmp_path):
    daemon = Process(
        [*SUPERPOD, command],
        tmp_path / "log",
        KUBECONFIG=kubeconfig,
        NODE_NAME="n1",
        UBSE_SOCKET=str(tmp_path / "none"),
        LISTEN="127.0.0.1:0",
    )
    try:
        daemon.logs("watching nodes failed and will be retried: no connection .* refused")
        assert daemon.get("/healthz") == (200, "ok\n")
        assert daemon.get("/readyz")[0] == (200 if command == "exporter" else 503)
        assert "# TYPE " in daemon.get("/metrics")[1]
        assert daemon.get("/other")[0] == 404
    finally:
        assert daemon.stop() == 0
    assert all(re.match(r"\S+Z (INFO|WARNING) ", line) for line in daemon.log.splitlines())


def test_a_signal_during_start_up_and_more_during_the_stop_still_give_status_0(
    kubeconfig, tmp_path
):
    daemon = Process(
        [*SUPERPOD, "controller"],
        tmp_path / "log",
        KUBECONFIG=kubeconfig,
        PYTHONPROFILEIMPORTTIME="1",
    )
    daemon.logs("httpx")
    wait_for(lambda: daemon.popen.terminate() or daemon.popen.poll() is not None)
    assert daemon.popen.returncode == 0


def test_the_daemons_load_nothing_of_the_simulator_or_of_other_commands():
    modules = "cli.root cli.daemons kube.client runtime.daemon"
    modules += " agent.daemon controller.daemon exporter.daemon"
    imports = "; ".join(f"import superpod.{module}" for module in modules.split())
    script = f"{imports}; import sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "kr8s" in loaded
    assert {"simulator", "networkx", "pydantic"}.isdisjoint(loaded)
    assert {"superpod.cpupin", "superpod.doctor", "superpod.elastic"}.isdisjoint(loaded)


@pytest.mark.parametrize("serves", [False, True])
def test_the_controller_loads_the_webhook_only_to_serve_it(kubeconfig, tmp_path, serves):
    flags = [f"--kubeconfig={kubeconfig}", *(["--webhook-listen=127.0.0.1:0"] if serves else [])]
    daemon = Process(
        [*SUPERPOD, "controller", *flags], tmp_path / "log", PYTHONPROFILEIMPORTTIME="1"
    )
    daemon.logs("watching nodes failed")
    assert daemon.stop() == 0
    modules = "superpod.webhook", "superpod.controller.admission"
    assert [module in daemon.log for module in modules] == [serves] * 2
    unused = "cryptography.x509", "httpx_ws", "jsonpath", "python_socks"
    assert [module for module in unused if module in daemon.log] == []
