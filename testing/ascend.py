"""An AscendJob, and pods such as its operator makes and the device plugin annotates for A5 NPUs."""

import json

A5_CONFIGURATION = "ascend.kubectl.kubernetes.io/ascend-npu-configuration"
KIND = {"apiVersion": "mindxdl.gitee.com/v1", "kind": "AscendJob"}
_LEVELS = {"ROCE": 3, "UBOE": 2, "UBG": 2}


def pod_spec(npus):
    resources = {kind: {"huawei.com/npu": str(npus)} for kind in ("limits", "requests") if npus}
    return {"containers": [{"name": "ascend", "image": "train", "resources": resources}]}


def ascend_job(leader="Master", workers=1, labels=None, **policy):
    """Each pod has two NPUs, but a Scheduler has none."""
    specs = {
        "Worker": {"replicas": workers, "template": {"spec": pod_spec(2)}},
        leader: {"template": {"spec": pod_spec(0 if leader == "Scheduler" else 2)}},
    }
    metadata = {"name": "train", "namespace": "default", "labels": labels or {}}
    spec = {"replicaSpecs": specs, "runPolicy": {"schedulingPolicy": policy}}
    return KIND | {"metadata": metadata, "spec": spec}


def level(number, instance, address, ports):
    item = {"addr_type": "IPV4" if "." in address else "EID", "addr": address}
    return {
        "net_layer": number,
        "net_instance_id": instance,
        "net_type": "CLOS" if number else "TOPO_FILE_DESC",
        "net_attr": "",
        "rank_addr_list": [item | {"ports": ports, "plane_id": "0"}],
    }


def a5_annotation(position, networks=("ROCE",)):
    """Two NPUs that fit examples/rankgraph/ub-topo.json. Two pods in a row share a SuperPod."""
    devices = []
    for device in range(2):
        host = 2 * position + device + 1
        infos = {
            0: {"UB": level(0, f"unit{position}", f"192.0.2.{host}", ["0/0"])},
            1: {"UB": level(1, str(position // 2), f"198.51.100.{host}", ["0/4"])},
        }
        for name in networks:
            addresses = {"ROCE": f"203.0.113.{host}", "UBOE": f"203.0.113.{100 + host}"}
            outer = level(_LEVELS[name], "all", addresses.get(name, f"{host:032x}"), ["0/5"])
            infos.setdefault(_LEVELS[name], {})[name] = outer
        levels = [{"level": number, "info": info} for number, info in infos.items()]
        devices.append({"device_id": str(device), "device_ip": "", "levelList": levels})
    return {A5_CONFIGURATION: json.dumps({"super_pod_id": position // 2, "devices": devices})}


def ascend_pod(job, kind, index, node, position=None, networks=("ROCE",)):
    """`position` is its hccl/rankIndex. A pod without one has no NPUs, and gets its own index."""
    name, uid = job["metadata"]["name"], job["metadata"]["uid"]
    annotations = {} if position is None else a5_annotation(position, networks)
    annotations["hccl/rankIndex"] = str(index if position is None else position)
    annotations["scheduling.k8s.io/group-name"] = f"{name}-{uid}"
    labels = {"replica-type": kind, "replica-index": str(index)}
    metadata = {
        "name": f"{name}-{kind}-{index}",
        "namespace": "default",
        "labels": {f"training.kubeflow.org/{key}": value for key, value in labels.items()},
        "annotations": annotations,
        "ownerReferences": [KIND | {"name": name, "uid": uid}],
    }
    spec = pod_spec(0 if position is None else 2) | {"nodeName": node}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}
