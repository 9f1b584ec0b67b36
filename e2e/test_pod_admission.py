"""Our picture of an admitted pod, against what a real API server makes of the same template."""

import json
from dataclasses import replace
from random import Random

import msgspec
import pytest

from superpod.api.pod import PodSpec
from superpod.api.pod_defaults import LimitRange, RuntimeClass
from superpod.scheduling.admission import PodDefaults
from superpod.scheduling.shape import Shape

RUNTIME_CLASS = {
    "apiVersion": "node.k8s.io/v1",
    "kind": "RuntimeClass",
    "metadata": {"name": "ascend"},
    "handler": "ascend",
    "overhead": {"podFixed": {"cpu": "250m"}},
    "scheduling": {"nodeSelector": {"npu": "yes"}, "tolerations": [{"key": "npu", "value": "yes"}]},
}
LIMIT_RANGE = {
    "apiVersion": "v1",
    "kind": "LimitRange",
    "metadata": {"name": "defaults"},
    "spec": {"limits": [{"type": "Container", "default": {"ephemeral-storage": "1Gi"}}]},
}
LIMIT_RANGE["spec"]["limits"][0]["defaultRequest"] = {"memory": "64Mi"}


def random_template(random, pod_level):
    def container(name):
        kinds = random.sample(["requests", "limits"], random.randint(0, 2))
        amounts = {
            "requests": {"cpu": "1", "memory": "1Gi"},
            "limits": {"cpu": "2", "memory": "2Gi"},
        }
        resources = {k: dict(random.sample(sorted(amounts[k].items()), 1)) for k in kinds}
        return {"name": name, "image": "worker", "resources": resources}

    spec = {
        "containers": [container("one") | {"ports": [{"containerPort": 80}]}, container("two")],
        "initContainers": [container("first") | random.choice([{}, {"restartPolicy": "Always"}])],
        "hostNetwork": random.random() < 0.3,
    }
    spec |= random.choice([{}, {"runtimeClassName": "ascend"}])
    if pod_level and random.random() < 0.5:
        spec["resources"] = {"limits": {"cpu": "16", "memory": "16Gi"}}
        # The server refuses a pod whose derived request a LimitRange then exceeds.
        for own in (*spec["containers"], *spec["initContainers"]):
            for amounts in own["resources"].values():
                amounts.pop("memory", None)
    return spec


@pytest.mark.parametrize("with_limit_range", [False, True])
def test_a_template_is_counted_as_its_pod_will_be(site, with_limit_range):
    def stored(kind, model):
        items = json.loads(site.kubectl("get", kind, "-nadmission", "-ojson"))["items"]
        return {item["metadata"]["name"]: msgspec.convert(item, model) for item in items}

    def admitted(spec):
        pod = {"metadata": {"name": "p"}, "spec": spec}
        answer = site.core.create_namespaced_pod(
            "admission", pod, dry_run="All", _preload_content=False
        )
        return json.loads(answer.data)["spec"]

    def shape(spec):
        found = Shape.of(spec, {})
        # The API server also adds tolerations for nodes that are not Ready, which we never count.
        kept = tuple(t for t in found.tolerations if not t.key.startswith("node.kubernetes.io/"))
        return replace(found, tolerations=kept)

    site.kubectl("create", "namespace", "admission", check=False)
    site.kubectl("create", "serviceaccount", "default", "-nadmission", check=False)
    site.cluster.apply(RUNTIME_CLASS, *[LIMIT_RANGE] * with_limit_range, namespace="admission")
    defaults = PodDefaults(
        stored("runtimeclasses", RuntimeClass), stored("limitranges", LimitRange)
    )
    assert len(defaults.limit_ranges) == with_limit_range
    probe = {
        "containers": [{"name": "one", "image": "worker"}],
        "resources": {"limits": {"cpu": "1"}},
    }
    # Before Kubernetes 1.34 the server drops the resources of the whole pod.
    pod_level = "resources" in admitted(probe)
    for seed in range(100):
        template = random_template(Random(seed), pod_level)
        ours = defaults.admit(msgspec.convert(template, PodSpec), "admission")
        assert shape(ours) == shape(msgspec.convert(admitted(template), PodSpec)), template
    site.kubectl("delete", "limitranges,runtimeclasses", "--all", "-nadmission")
