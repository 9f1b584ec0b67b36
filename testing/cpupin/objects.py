"""KubeVirt's objects, and a package with the example policy."""

import json
import tomllib
import zipfile

from testing.cpupin.machines import EXAMPLES

CORES = "matrix.openfuyao.cn/cores"
LABEL = "matrix.openfuyao.cn/cpu-pinning"
SIDECARS = "hooks.kubevirt.io/hookSidecars"


def guest(name="vm", label="true", annotations=None, resources=None, spec=None, **cpu):
    metadata = {"name": name, "labels": {LABEL: label} if label else {}}
    domain = {"devices": {}} | ({"cpu": cpu} if cpu else {})
    domain |= {"resources": resources} if resources else {}
    return {
        "apiVersion": "kubevirt.io/v1",
        "kind": "VirtualMachineInstance",
        "metadata": metadata | ({"annotations": annotations} if annotations else {}),
        "spec": {"domain": domain} | (spec or {}),
    }


def launcher(vmi, image="launcher", **labels):
    """What KubeVirt 1.9 makes of a guest, as far as pinning is concerned."""
    sockets = {"name": "hook-sidecar-sockets", "mountPath": "/var/run/kubevirt-hooks"}
    resources = vmi["spec"]["domain"].get("resources", {})
    compute = {"name": "compute", "image": image, "resources": resources, "volumeMounts": [sockets]}
    containers = [compute]
    for index, hook in enumerate(
        json.loads(vmi["metadata"].get("annotations", {}).get(SIDECARS, "[]"))
    ):
        name = f"hook-sidecar-{index}"
        containers.append(hook | {"name": name, "volumeMounts": [sockets | {"subPath": name}]})
    owner = {"apiVersion": "kubevirt.io/v1", "kind": "VirtualMachineInstance"}
    owner |= {"name": vmi["metadata"]["name"], "uid": vmi["metadata"].get("uid", "1")}
    labels |= vmi["metadata"].get("labels", {}) | {"kubevirt.io": "virt-launcher"}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": f"virt-launcher-{owner['name']}",
            "labels": labels,
            "ownerReferences": [owner],
        },
        "spec": {
            "restartPolicy": "Never",
            "automountServiceAccountToken": False,
            "securityContext": {"runAsUser": 107, "runAsGroup": 107, "runAsNonRoot": True},
            "containers": containers,
            "volumes": [{"name": sockets["name"], "emptyDir": {}}],
        },
    }


def exited(code):
    """The status of a launcher pod whose sidecar has outlived `compute`."""
    states = {"compute": {"terminated": {"exitCode": code}}, "hook-sidecar-0": {"running": {}}}
    fields = {"image": "", "imageID": "", "ready": False, "restartCount": 0}
    statuses = [{"name": name, "state": state} | fields for name, state in states.items()]
    return {"phase": "Running", "containerStatuses": statuses}


def migration(name):
    kind = {"apiVersion": "kubevirt.io/v1", "kind": "VirtualMachineInstanceMigration"}
    return kind | {"metadata": {"name": name}, "spec": {"vmiName": name}}


def policy_wheel(path, entry_points=None, source=None):
    """By default the example, packed without a build backend, which would need the network."""
    project = tomllib.loads((EXAMPLES / "policy/pyproject.toml").read_text())["project"]
    ((group, points),) = project["entry-points"].items()
    lines = [f"{name} = {target}" for name, target in (entry_points or points).items()]
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr("spare_cpu0.py", source or (EXAMPLES / "policy/spare_cpu0.py").read_text())
        wheel.writestr("spare_cpu0-1.0.dist-info/METADATA", "Name: spare-cpu0\nVersion: 1.0\n")
        wheel.writestr(
            "spare_cpu0-1.0.dist-info/entry_points.txt", "\n".join([f"[{group}]", *lines])
        )
    return path
