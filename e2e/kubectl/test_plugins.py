"""What an exec plugin is given, and what is made of its answer."""

import contextlib
import json
import os
import pty
import subprocess

import pytest

from e2e.kubectl.pairing import CA, encoded, kubectl_path
from e2e.kubectl.peers import HttpProxy
from testing.processes import SUPERPOD

V1 = "client.authentication.k8s.io/v1"
CLIENT = CA.issue_cert("issued.test")
CERTIFICATE = {
    "clientCertificateData": CLIENT.cert_chain_pems[0].bytes().decode(),
    "clientKeyData": CLIENT.private_key_pem.bytes().decode(),
}


def use_plugin(pair, status=None, before="", **settings):
    """It counts its runs in `$HOME/runs`, and RUN in the status becomes that count."""
    settings = {"apiVersion": V1, "command": "./bin/login", "interactiveMode": "Never"} | settings
    answer = {"apiVersion": settings["apiVersion"], "kind": "ExecCredential"}
    pair.files["answer"] = json.dumps(answer | {"status": status or {"token": "issued"}})
    pair.files["runs"] = ""
    pair.files["kube/bin/login"] = f"""#!/bin/sh
set -f; echo $KUBERNETES_EXEC_INFO >>"$HOME/runs"
{before}
/bin/sed "s|RUN|${{RUN:-$(/usr/bin/wc -l <"$HOME/runs")}}|" "$HOME/answer"
"""
    pair.user = {"exec": {key: value for key, value in settings.items() if value is not None}}


def runs(pair):
    return [json.loads(line) for line in (pair.folder / "runs").read_text().splitlines()]


def same_runs(pair):
    reference = pair.kubectl(), runs(pair)
    assert reference[0][0] is None
    assert (pair.ours(), runs(pair)) == reference
    return runs(pair)


@pytest.mark.parametrize(
    "settings",
    [{}, {"interactiveMode": "IfAvailable"}, {"apiVersion": f"{V1}beta1", "interactiveMode": None}],
    ids=str,
)
def test_what_a_plugin_is_told(pair, settings):
    use_plugin(pair, **settings)
    assert [run["spec"] for run in same_runs(pair)] == [{"interactive": False}]


@pytest.mark.parametrize("kind", ["plain", "everything", "insecure"])
def test_cluster_info(pair, kind):
    use_plugin(pair, provideClusterInfo=True)
    config = {"audience": "a", "port": 1, "deep": [True, None, 0.5, "1"]}
    if kind == "everything":
        pair.cluster |= {
            "tls-server-name": "localhost",
            "proxy-url": f"http://a:b@127.0.0.1:{pair.start(HttpProxy, target=pair.api).port}",
            "disable-compression": True,
            "extensions": [
                {"name": "other", "extension": {"a": "b"}},
                {"name": "client.authentication.k8s.io/exec", "extension": config},
            ],
        }
    if kind == "insecure":
        pair.cluster |= {"certificate-authority": "", "insecure-skip-tls-verify": True}
    (run,) = same_runs(pair)
    assert run["spec"]["cluster"]["config"] == (config if kind == "everything" else None)


def test_arguments_and_variables_and_a_command_on_our_own_path(pair):
    env = [("A", "first"), ("A", "own"), ("EMPTY", ""), ("PATH", "/nowhere")]
    use_plugin(
        pair,
        {"token": "RUN"},
        'RUN="$#,$1,$2,$A,$B,${EMPTY-unset},$PATH"',
        command="login",
        args=["a b", ""],
        env=[{"name": name, "value": value} for name, value in env],
    )
    pair.variables |= {"A": "outer", "B": "outer", "PATH": str(pair.folder / "kube/bin")}
    assert pair.both_work()["authorization"] == "Bearer 2,a b,,own,outer,,/nowhere"


@pytest.mark.parametrize("token", ["", "issued"])
def test_an_issued_certificate(pair, token):
    use_plugin(pair, CERTIFICATE | {"token": token, "expirationTimestamp": None})
    seen = pair.both_work()
    assert (seen["certificate"], "authorization" in seen) == ("issued.test", bool(token))


def test_an_answer_in_yaml_with_empty_fields(pair):
    use_plugin(pair)
    status = "{token: issued, clientKeyData: '', expirationTimestamp: 2120-01-01T00:00:00+08:00}"
    pair.files["answer"] = f"apiVersion: {V1}\nkind: ExecCredential\nstatus: {status}"
    pair.both_work()


def test_a_helper_that_the_plugin_leaves_running_is_not_waited_for(pair):
    os.mkfifo(pipe := pair.folder / "pipe")
    use_plugin(pair, before='cat <"$HOME/pipe" >/dev/null &')
    with pipe.open("r+b", buffering=0):
        assert pair.ours()[0] is None


@pytest.mark.parametrize("kind", ["token", "certificate"])
def test_stored_credentials_come_before_a_plugin(pair, kind):
    use_plugin(pair)
    pem = encoded(CLIENT.private_key_and_cert_chain_pem)
    certificate = {"client-certificate-data": pem, "client-key-data": pem}
    pair.user |= {"token": "stored"} if kind == "token" else certificate
    assert same_runs(pair) == []


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"command": "absent", "installHint": "Run\n  make login"}, "directory. Run make login"),
        ({"before": "echo no account >&2; exit 3"}, "exited with 3: no account"),
        ({"before": "echo secret; exit"}, "printed no ExecCredential"),
        ({"status": {"clientKeyData": "secret"}}, "only one of a certificate and its key"),
        ({"status": {"token": "secret", "expirationTimestamp": "soon"}}, "expirationTimestamp"),
        ({"interactiveMode": "Always"}, "standard input is no terminal"),
        ({"interactiveMode": "Often"}, "must be Never, IfAvailable or Always"),
        ({"apiVersion": None}, "needs apiVersion and command"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_plugin_that_gives_nothing(pair, settings, cause):
    use_plugin(pair, **settings)
    pair.both_fail(cause)


@pytest.mark.parametrize(("year", "renewed"), [(2020, True), (2120, False)])
def test_a_token_is_used_until_it_expires(pair, year, renewed):
    use_plugin(pair, {"token": "RUN", "expirationTimestamp": f"{year}-01-01T00:00:00Z"})
    pair.answers = [(429, {"Retry-After": "0"})]
    for client in (pair.kubectl, pair.ours):
        assert client()[0] is None
        first, second = (seen["authorization"] for seen in pair.api.seen)
        assert (first != second) is renewed


def test_a_401_runs_the_plugin_again(pair):
    """kubectl keeps the new token for its next request. We also repeat this one."""
    use_plugin(pair, {"token": "RUN"})
    pair.answers = [(401, {})]
    assert (pair.kubectl()[0] is None, len(runs(pair))) == (False, 2)
    assert (pair.ours()[0] is None, len(runs(pair))) == (True, 2)
    assert [seen["authorization"] for seen in pair.api.seen] == ["Bearer 1", "Bearer 2"]


@pytest.mark.parametrize(
    ("mode", "source", "interactive"), [("IfAvailable", "", True), ("Never", "</dev/tty", False)]
)
def test_a_plugin_can_ask_at_the_terminal(pair, mode, source, interactive):
    use_plugin(pair, {"token": "RUN"}, f"echo Code: >&2; read RUN {source}", interactiveMode=mode)
    for command in ([kubectl_path(), "version"], [*SUPERPOD, "status"]):
        terminal, far_end = pty.openpty()
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), far_end)
        with subprocess.Popen(["setsid", "-wc", *command], env=pair.prepare(), **streams):
            os.close(far_end)
            shown = b""
            # Reading fails once the command has ended.
            with contextlib.suppress(OSError):
                while b"Code:" not in shown:
                    shown += os.read(terminal, 4096)
                os.write(terminal, b"typed\n")
                while os.read(terminal, 4096):
                    pass
        os.close(terminal)
        assert {seen["authorization"] for seen in pair.api.seen} == {"Bearer typed"}, shown
        assert [run["spec"]["interactive"] for run in runs(pair)] == [interactive]
