"""Provides CRDs for AscendJobs, and for Volcano's kinds, on which real Volcano also runs.

They name the fields of Volcano 1.15, so that kubectl refuses a misspelt one as it does on a real
cluster. They are not for a real cluster, where Volcano installs its own.
"""

import copy

from simulator.cluster.apiserver.collection import Json
from simulator.cluster.apiserver.crds import build_crd, crd
from simulator.workloads.objects import COMMANDS, DEFAULT_QUEUE, QUEUES, SCHEDULER, Document
from superpod.api.resources import ASCEND_JOBS, JOBS, PODGROUPS, Resource

_NUMA = Resource(Document, "nodeinfo.volcano.sh", "v1alpha1", "Numatopology", "numatopologies")


def _object(*required: str, **properties: Json) -> Json:
    return {"type": "object", "properties": properties} | (
        {"required": list(required)} if required else {}
    )


def _list(items: Json) -> Json:
    return {"type": "array", "items": items}


def _map(values: Json) -> Json:
    return {"type": "object", "additionalProperties": values}


_TEXT: Json = {"type": "string"}
_COUNT: Json = {"type": "integer", "format": "int32", "minimum": 0}
_ANY: Json = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
_AMOUNTS = _map({"x-kubernetes-int-or-string": True})
_QUEUE_NAME = _TEXT | {"default": DEFAULT_QUEUE}
_TOPOLOGY = _object(
    mode=_TEXT | {"enum": ["hard", "soft"], "default": "hard"},
    highestTierAllowed=_COUNT,
    highestTierName=_TEXT,
)
_POLICIES = _list(
    _object(action=_TEXT, event=_TEXT, events=_list(_TEXT), exitCode=_COUNT, timeout=_TEXT)
)
_CONTAINERS = _list(_ANY | _object("name", name=_TEXT, env=_list(_ANY)))
_TEMPLATE = _object(
    "spec",
    metadata=_ANY | _object(labels=_map(_TEXT), annotations=_map(_TEXT)),
    spec=_ANY | _object("containers", containers=_CONTAINERS, initContainers=_CONTAINERS),
)
_TASK = _object(
    "template",
    name=_TEXT,
    replicas=_COUNT,
    minAvailable=_COUNT,
    maxRetry=_COUNT,
    template=_TEMPLATE,
    policies=_POLICIES,
    topologyPolicy=_TEXT,
    dependsOn=_object(name=_list(_TEXT), iteration=_TEXT),
    partitionPolicy=_object(
        "totalPartitions",
        "partitionSize",
        totalPartitions=_COUNT | {"minimum": 1},
        partitionSize=_COUNT | {"minimum": 1},
        minPartitions=_COUNT,
        networkTopology=_TOPOLOGY,
    ),
)
_JOB = _object(
    "tasks",
    # On a real cluster this default comes from Volcano's webhook.
    schedulerName=_TEXT | {"default": SCHEDULER},
    queue=_QUEUE_NAME,
    maxRetry=_COUNT | {"default": 3},
    minAvailable=_COUNT,
    minSuccess=_COUNT | {"minimum": 1},
    networkTopology=_TOPOLOGY,
    plugins=_map(_list(_TEXT)),
    policies=_POLICIES,
    priorityClassName=_TEXT,
    runningEstimate=_TEXT,
    tasks=_list(_TASK) | {"minItems": 1},
    ttlSecondsAfterFinished=_COUNT,
    volumes=_list(_object("mountPath", mountPath=_TEXT, volumeClaimName=_TEXT, volumeClaim=_ANY)),
)
_SUB_GROUP = _object(
    name=_TEXT,
    subGroupSize=_COUNT | {"minimum": 1, "default": 1},
    minSubGroups=_COUNT | {"default": 0},
    labelSelector=_object(
        matchLabels=_map(_TEXT),
        matchExpressions=_list(_object(key=_TEXT, operator=_TEXT, values=_list(_TEXT))),
    ),
    matchLabelKeys=_list(_TEXT),
    networkTopology=_TOPOLOGY,
)
_PODGROUP = _object(
    minMember=_COUNT,
    minTaskMember=_map(_COUNT),
    minResources=_AMOUNTS,
    queue=_QUEUE_NAME,
    priorityClassName=_TEXT,
    networkTopology=_TOPOLOGY,
    subGroupPolicy=_list(_SUB_GROUP),
)
_QUEUE = _ANY | _object(weight=_COUNT | {"minimum": 1, "default": 1}, parent=_TEXT)


def volcano_crds(*, for_real_volcano: bool = False) -> list[Json]:
    """Return the CRDs that Volcano's scheduler and its controllers of Jobs and PodGroups need.

    Two defaults of Volcano's webhook cannot be stated in a schema. The stand-in works them out, but
    real Volcano would run such a Job as no gang, so for real Volcano the CRD refuses it.
    """
    job = copy.deepcopy(_JOB)
    if for_real_volcano:
        _demand(job, "minAvailable", "the number of pods that must start together")
        _demand(job["properties"]["tasks"]["items"], "name", "a name for the task")
    topology = (
        _column("Topology", ".spec.networkTopology.mode"),
        _column("Tier", ".spec.networkTopology.highestTierAllowed", "integer"),
    )
    running, queue = _column("Running", ".status.running", "integer"), ".spec.queue"
    jobs = build_crd(JOBS, "Namespaced", _object("spec", spec=job, status=_ANY))
    groups = build_crd(PODGROUPS, "Namespaced", _object(spec=_PODGROUP, status=_ANY))
    queues = build_crd(QUEUES, "Cluster", _object(spec=_QUEUE, status=_ANY))
    command = _object(action=_TEXT, reason=_TEXT, message=_TEXT, target=_ANY)
    # A PodGroup has no such subresource, because Volcano writes its status with a plain update.
    for definition in (jobs, queues):
        definition["spec"]["versions"][0]["subresources"] = {"status": {}}
    return [
        _shown(
            jobs,
            ["vcjob", "vj"],
            _column("Status", ".status.state.phase"),
            _column("MinAvailable", ".status.minAvailable", "integer"),
            running,
            *topology,
            _column("Queue", queue) | {"priority": 1},
        ),
        _shown(
            groups,
            ["pg"],
            _column("Status", ".status.phase"),
            _column("MinMember", ".spec.minMember", "integer"),
            running,
            *topology,
            _column("Queue", queue) | {"priority": 1},
        ),
        _shown(
            crd("hypernodes"),
            ["hn"],
            _column("Tier", ".spec.tier", "integer"),
            _column("TierName", ".spec.tierName"),
            _column("NodeCount", ".status.nodeCount", "integer"),
        ),
        _shown(queues, ["q"], _column("State", ".status.state"), _column("Parent", ".spec.parent")),
        build_crd(COMMANDS, "Namespaced", command),
        build_crd(_NUMA, "Cluster", _ANY),
    ]


def ascend_job_crd() -> Json:
    restart = _TEXT | {"enum": ["Never", "Always", "OnFailure", "ExitCode"]}
    replicas = _object("template", replicas=_COUNT, restartPolicy=restart, template=_TEMPLATE)
    policy = _ANY | _object(
        minAvailable=_COUNT, minResources=_AMOUNTS, queue=_TEXT, priorityClass=_TEXT
    )
    spec = _object(
        "replicaSpecs",
        replicaSpecs=_map(replicas) | {"minProperties": 1},
        runPolicy=_ANY | _object(backoffLimit=_COUNT, schedulingPolicy=policy),
        schedulerName=_TEXT,
        successPolicy=_TEXT,
    )
    definition = build_crd(ASCEND_JOBS, "Namespaced", _object("spec", spec=spec, status=_ANY))
    definition["spec"]["versions"][0]["subresources"] = {"status": {}}
    return _shown(definition, ["acjob"], _column("State", ".status.conditions[-1:].type"))


def _demand(schema: Json, field: str, meaning: str) -> None:
    message = f"set {field} to {meaning}, since no webhook of Volcano runs here to fill it in"
    schema["x-kubernetes-validations"] = [{"rule": f"has(self.{field})", "message": message}]


def _column(name: str, path: str, kind: str = "string") -> Json:
    return {"name": name, "jsonPath": path, "type": kind}


def _shown(definition: Json, short_names: list[str], *columns: Json) -> Json:
    """Add what `kubectl get` needs to the CRD."""
    age = _column("Age", ".metadata.creationTimestamp", "date")
    definition["spec"]["names"]["shortNames"] = short_names
    definition["spec"]["versions"][0]["additionalPrinterColumns"] = [*columns, age]
    return definition
