import base64
import http.client
import json
import ssl

import jsonpatch
import pytest
import trustme
import yaml

from superpod.cpupin.admission import decision
from superpod.cpupin.admission.guests import GuestRules
from superpod.webhook.review import decode, encode
from testing.cpupin.machines import EXAMPLES, samples
from testing.cpupin.objects import CORES, LABEL, SIDECARS, guest, launcher

SOCKETS = "matrix.openfuyao.cn/cpu-sockets"
CACHE = "matrix.openfuyao.cn/cpu-cache-mode"


def review(obj, old=None):
    request = {"uid": "u", "kind": {"kind": obj["kind"]}, "object": obj, "oldObject": old}
    return json.dumps({"request": request | {"operation": "UPDATE" if old else "CREATE"}}).encode()


def answer(obj, old=None, **rules):
    request = decode(review(obj, old))
    verdict = decision.judge(request, GuestRules("superpod:1", **rules))
    return json.loads(encode(request, verdict))["response"]


def admitted(obj, **rules):
    """Return the admitted object, and check that a second call would change nothing."""

    def patched(obj):
        response = answer(obj, **rules)
        assert response["allowed"], response
        return jsonpatch.apply_patch(
            obj, json.loads(base64.b64decode(response.get("patch", "W10=")))
        )

    result = patched(obj)
    assert patched(result) == result
    return result


def test_a_guest_gets_cores_and_the_sidecar_and_keeps_its_own():
    other = {"image": "theirs", "args": ["--version", "v1alpha3"]}
    annotations = {"note": 'a "~/" 大', SIDECARS: json.dumps([other]), CACHE: "emulate"}
    memory = {"requests": {"memory": "1Gi"}, "overcommitGuestOverhead": True}
    vmi = admitted(
        guest(annotations=annotations, resources=memory, cores=4, threads=2, features=[])
    )
    assert vmi["spec"]["domain"]["resources"] == {
        "requests": {"memory": "1Gi", CORES: "4"},
        "limits": {CORES: "4"},
        "overcommitGuestOverhead": True,
    }
    topology = {"maxSockets": 1, "cores": 4, "threads": 2}
    assert vmi["spec"]["domain"]["cpu"] == {**topology, "model": "host-passthrough", "features": []}
    assert vmi["spec"]["evictionStrategy"] == "None"
    assert vmi["metadata"]["annotations"]["note"] == annotations["note"]
    ours = {"image": "superpod:1", "imagePullPolicy": "IfNotPresent", "command": ["superpod"]}
    ours["args"] = ["cpupin", "hook", "--cache-mode=emulate"]
    assert json.loads(vmi["metadata"]["annotations"][SIDECARS]) == [other, ours]

    compute, theirs, hook = admitted(launcher(vmi))["spec"]["containers"]
    assert (compute["resources"]["requests"], compute["resources"]["limits"]) == (
        memory["requests"],
        {},
    )
    assert "resources" not in theirs
    assert hook["resources"] == {"requests": {CORES: "4"}, "limits": {CORES: "4"}}


@pytest.mark.parametrize(
    ("vmi", "rules", "limits"),
    [
        (guest(), {}, {"": "1"}),
        (guest(cores=3, spec={"architecture": "arm64"}), {}, {"": "3"}),
        (guest(cores=3, spec={"architecture": "arm64"}), {"threads_per_core": 1}, {"": "3"}),
        (guest(cores=8, spec={"architecture": "arm64"}), {"threads_per_core": 2}, {"": "4"}),
        (guest(sockets=2, cores=3, threads=2), {"threads_per_core": 2}, {"": "6"}),
        (guest(cores=2, resources={"limits": {CORES: 2}}), {}, {"": "2"}),
        (guest(sockets=2, cores=3), {"per_socket": True}, {"-socket-0": "3", "-socket-1": "3"}),
        (guest(sockets=4, annotations={SOCKETS: "1"}), {"per_socket": True}, {"-socket-1": "4"}),
    ],
)
def test_the_core_request(vmi, rules, limits):
    vmi = admitted(vmi, **rules)
    expected = {CORES + suffix: count for suffix, count in limits.items()}
    assert vmi["spec"]["domain"]["resources"]["limits"] == expected
    assert admitted(launcher(vmi))["spec"]["containers"][1]["resources"]["limits"] == expected


@pytest.mark.parametrize(
    "cpu",
    [{"cores": 4}, {"threads": 2}, {"model": "host-model"}, {"sockets": 0}, {"sockets": 2}],
    ids=str,
)
def test_kubevirt_finds_no_reason_to_restart_the_vm(cpu):
    """KubeVirt compares the template's sockets with the guest's, after its own defaults."""
    result = admitted(guest(**cpu))["spec"]["domain"]["cpu"]
    assert result.get("sockets") == cpu.get("sockets")
    assert result["cores"], "with no count set, KubeVirt would set sockets"
    assert result["maxSockets"] == (cpu.get("sockets") or 1)


@pytest.mark.parametrize(
    "path", [EXAMPLES / "vm.yaml", *samples("kubevirt/vmi-[aw]*.yaml")], ids=lambda path: path.name
)
def test_real_guests_keep_all_else(path):
    document = yaml.safe_load(path.read_text())
    vmi = document["spec"].get("template", document) | {"kind": "VirtualMachineInstance"}
    vmi["metadata"]["labels"][LABEL] = "true"
    changed = {operation["path"] for operation in jsonpatch.make_patch(vmi, admitted(vmi))}
    ours = ("/metadata/annotations", "/spec/domain/cpu", "/spec/domain/resources", "/spec/eviction")
    assert changed
    assert [path for path in changed if not path.startswith(ours)] == []


@pytest.mark.parametrize(
    ("obj", "rules", "message"),
    [
        (guest(dedicatedCpuPlacement=True), {}, "dedicatedCpuPlacement"),
        (guest(resources={"requests": {"cpu": "1"}}), {}, "remove cpu"),
        (guest(resources={"limits": {"cpu": 1}}), {}, "remove cpu"),
        (guest(cores=3), {"threads_per_core": 2}, "a part of a core"),
        (guest(resources={"limits": {CORES: "500m"}}), {}, "a part of a core"),
        (guest(resources={"limits": {CORES: "many"}}), {}, "not a quantity"),
        (guest(cores=2, resources={"limits": {CORES: 1}}), {}, "needs 2"),
        (guest(threads=2), {"threads_per_core": 1}, "does not divide"),
        (guest(threads=2, spec={"architecture": "arm64"}), {}, "one thread a core"),
        (guest(cores=-1, sockets=-1), {}, "from 1 to 8192"),
        (guest(cores=10**6), {}, "from 1 to 8192"),
        (guest(cores="4"), {}, "$.spec.domain.cpu.cores"),
        (guest(spec={"evictionStrategy": "LiveMigrate"}), {}, "cannot migrate"),
        (guest(spec={"evictionStrategy": "external"}), {}, "is 'external'; use None or External"),
        (guest(annotations={CACHE: "emulate"}, spec={"architecture": "arm64"}), {}, "only on x86"),
        (guest(label="yes"), {}, 'use "true" or "false"'),
        (guest(annotations={SIDECARS: "{"}), {}, "no JSON list"),
        (guest(annotations={CACHE: "big"}), {}, "choose from auto"),
        (guest(annotations={SOCKETS: "0"}), {}, "one resource for each socket"),
        (guest(annotations={SOCKETS: "0,1"}, cores=3), {"per_socket": True}, "divide evenly"),
        (guest(annotations={SOCKETS: ""}), {"per_socket": True}, "divide evenly"),
        (guest(annotations={SOCKETS: "a"}), {"per_socket": True}, "not a list"),
        (launcher(guest()), {}, "did not pass the webhook"),
        (launcher(guest(), **{"kubevirt.io/migrationJobUID": "1"}), {}, "cannot migrate"),
    ],
)
def test_refusals(obj, rules, message):
    response = answer(obj, **rules)
    assert (response["allowed"], "patch" in response) == (False, False)
    assert message in response["status"]["message"]


def test_what_is_overruled_is_warned_of():
    vmi = guest(model="Haswell", spec={"evictionStrategy": "LiveMigrateIfPossible"})
    model, eviction = answer(vmi)["warnings"]
    assert "from Haswell to host-passthrough" in model
    assert "evictionStrategy to None" in eviction
    external = guest(spec={"evictionStrategy": "External"})
    assert admitted(external)["spec"]["evictionStrategy"] == "External"


def test_the_label_cannot_change_and_others_pass_untouched():
    assert not answer(guest(label=None), old=guest())["allowed"]
    assert not answer(guest(), old=guest(label="false"))["allowed"]
    pod = launcher(guest())
    del pod["metadata"]["labels"]["kubevirt.io"]
    others = [
        (guest(), guest()),
        (guest(label=None), None),
        (guest(label="false"), None),
        (pod, None),
    ]
    assert [answer(*pair) for pair in others] == [{"uid": "u", "allowed": True}] * 4


@pytest.mark.parametrize(
    ("architecture", "mode"), [("amd64", "emulate"), ("arm64", "none"), ("arm64", "auto")]
)
def test_the_cache_modes_that_an_architecture_has(architecture, mode):
    vmi = admitted(guest(annotations={CACHE: mode}, spec={"architecture": architecture}))
    assert f"--cache-mode={mode}" in vmi["metadata"]["annotations"][SIDECARS]


@pytest.mark.parametrize("image", ["", "superpod: 1"])
def test_the_hook_image_is_checked_before_any_guest_gets_it(cpupin, tmp_path, image):
    files = f"--tls-cert-file={tmp_path}/c", f"--tls-key-file={tmp_path}/k"
    status, _, error = cpupin(
        "webhook", f"--hook-image={image}", *files, "--webhook-listen=127.0.0.1:0"
    )
    assert (status, "is not an image" in error) == (2, True)


def test_the_webhook_needs_both_files_or_a_cluster(cpupin, daemon, tmp_path):
    flags = "webhook", "--hook-image=x", "--webhook-listen=127.0.0.1:0"
    error = "give both --tls-cert-file and --tls-key-file, or neither"
    assert cpupin(*flags, f"--tls-key-file={tmp_path}/k") == (2, "", error)
    alone = daemon(*flags)
    assert (alone.popen.wait(30), "no cluster to talk to" in alone.log) == (2, True)


def test_the_server_survives_bad_requests_and_takes_a_renewed_certificate(daemon, tmp_path):
    cert, key = tmp_path / "tls.crt", tmp_path / "tls.key"
    flags = ["webhook", "--hook-image=x", "--webhook-listen=127.0.0.1:0"]
    flags += [f"--tls-cert-file={cert}", f"--tls-key-file={key}"]

    def post(body, authority, path="/mutate"):
        authority.configure_trust(context := ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))
        connection = http.client.HTTPSConnection(address, context=context, timeout=20)
        connection.request("POST", path, body)
        with connection.getresponse() as response:
            result = response.status, response.read()
        connection.close()
        return result

    old, new = trustme.CA(), trustme.CA()
    # The old certificate must also go where the new one has another type of key.
    first = old.issue_cert("127.0.0.1")
    second = new.issue_cert("127.0.0.1", key_type=trustme.KeyType.RSA)
    first.cert_chain_pems[0].write_to_path(cert)
    second.private_key_pem.write_to_path(key)
    failed = daemon(*flags)
    assert failed.popen.wait(30) == 2
    assert failed.log.endswith("its unencrypted key: key values mismatch\n")

    first.private_key_pem.write_to_path(key)
    webhook = daemon(*flags).wait_until_ready()
    webhook.logs("crashed guests will not be ended: no cluster to talk to")
    address = webhook.logs(r"https://(\S+)/mutate")[1]
    for body in (b"", b"{}", b"\xff", b'{"request":{"object":{"a":' + b"[" * 100_000):
        assert post(body, old)[0] == 400
    assert post(b" " * (7 * 2**20 + 1), old)[0] == 413
    assert post(b"", old, "/")[0] == 404
    second.cert_chain_pems[0].write_to_path(cert)
    webhook.logs("loading the renewed certificate failed")
    assert json.loads(post(review(guest()), old)[1])["response"]["allowed"]
    second.private_key_pem.write_to_path(key)
    webhook.logs("loaded the renewed certificate")
    assert not json.loads(post(review(guest(label="1")), new)[1])["response"]["allowed"]
    assert 'kind="VirtualMachineInstance",result="refused"} 1' in webhook.get("/metrics")[1]
