"""New gangs and what admission makes of each, for the tests with and without an API server."""

from dataclasses import dataclass

from superpod.api.names import RESIZE_ANNOTATION

MODE, TIER = "volcano.sh/network-topology-mode", "volcano.sh/network-topology-highest-tier"
BOTH = {MODE: "hard", TIER: "1"}
HARD, SOFT = {"mode": "hard"}, {"mode": "soft"}
TIER_1, TIER_2 = HARD | {"highestTierAllowed": 1}, HARD | {"highestTierAllowed": 2}
NO_TIER = "is hard but gives no tier, so superpod set highestTierAllowed: 1"
UNREAD = "Volcano does not read volcano.sh/network-topology-"


def _stated(**fields):
    return {key: value for key, value in fields.items() if value is not None}


def group(annotations=None, topology=None, *, metadata=None, **spec):
    return {
        "apiVersion": "scheduling.volcano.sh/v1beta1",
        "kind": "PodGroup",
        "metadata": _stated(name="gang", annotations=annotations) | (metadata or {}),
        "spec": _stated(minMember=2, networkTopology=topology, **spec),
    }


def sub_group(name, topology):
    return _stated(name=name, subGroupSize=1, matchLabelKeys=["part"], networkTopology=topology)


def job(annotations=None, topology=None, *tasks, **spec):
    return {
        "apiVersion": "batch.volcano.sh/v1alpha1",
        "kind": "Job",
        "metadata": _stated(name="gang", annotations=annotations),
        "spec": _stated(networkTopology=topology, tasks=list(tasks) or [task()], **spec),
    }


def task(name="worker", annotations=None, partitions=None, cpu="1", replicas=2, **spec):
    """`partitions` is the constraint of each."""
    container = {"name": "main", "image": "main", "resources": {"limits": _stated(cpu=cpu)}}
    template = {"spec": {"containers": [container], **spec}}
    template |= {"metadata": {"annotations": annotations}} if annotations else {}
    policy = {"totalPartitions": replicas, "partitionSize": 1, "networkTopology": partitions}
    policy = policy if partitions else None
    return _stated(name=name, replicas=replicas, template=template, partitionPolicy=policy)


def elastic(obj, **metadata):
    return obj | {"metadata": obj["metadata"] | {"labels": ELASTIC} | metadata}


def owned_by(api_version, kind, name):
    owner = {"apiVersion": api_version, "kind": kind, "name": "owner", "uid": "1"}
    return {"name": name, "ownerReferences": [owner]}


def constraints(obj):
    """Return the constraint of the gang, and then that of each kind of partition."""
    spec = obj.get("spec", {})
    parts = [t["partitionPolicy"] for t in spec.get("tasks", ()) if "partitionPolicy" in t]
    found = [
        part.get("networkTopology") for part in (spec, *parts, *spec.get("subGroupPolicy", ()))
    ]
    # The CRDs have this default.
    return [None if topology is None else HARD | topology for topology in found]


@dataclass(frozen=True)
class Case:
    """Holds an object, and the verdict in a cluster whose HyperNodes are all of tier 1."""

    obj: dict
    repaired: list | None = None
    """Its `constraints` afterwards, if they change."""
    warnings: tuple = ()
    """A piece of each warning, in order."""
    refusal: str | None = None

    def check(self, admitted, warnings, refusal):
        assert self.refusal in refusal if self.refusal else not refusal, (self.obj, refusal)
        assert len(warnings) == len(self.warnings), (self.obj, warnings)
        assert all(map(str.__contains__, warnings, self.warnings)), (self.obj, warnings)
        if not refusal:
            assert constraints(admitted) == (self.repaired or constraints(self.obj)), admitted


ELASTIC = {"elastic-scheduling": "on", "fault-scheduling": "grace"}
_OF_JOB = owned_by("batch.volcano.sh/v1alpha1", "Job", "owner-1")
_GENERATED = owned_by("apps/v1", "ReplicaSet", "podgroup-1")
_UNNAMED = {"name": "", "generateName": "gang-", "creationTimestamp": None}
_BY_NAME = HARD | {"highestTierName": "superpod"}
_NO_SPEC = {key: value for key, value in group(BOTH).items() if key != "spec"}

CASES = {
    "nothing asked": Case(group({"other": "annotation"})),
    "nothing asked of a Job": Case(job()),
    "a sound constraint": Case(group(None, TIER_1)),
    "a tier by name": Case(group(None, _BY_NAME)),
    "soft": Case(group(None, SOFT)),
    "both annotations": Case(group(BOTH), [TIER_1]),
    "both on a Job": Case(job(BOTH), [TIER_1]),
    "no spec": Case(_NO_SPEC, [TIER_1]),
    "no spec and no tier": Case(
        _NO_SPEC | {"metadata": group({MODE: "hard"})["metadata"]}, [TIER_1], (NO_TIER,)
    ),
    "no spec and nothing asked": Case(_NO_SPEC | {"metadata": {"name": "gang"}}),
    "no name yet": Case(group(BOTH, metadata=_UNNAMED), [TIER_1]),
    "only the tier": Case(group({TIER: "1"}), [TIER_1]),
    "only the mode": Case(group({MODE: "Hard"}), [TIER_1], (NO_TIER,)),
    "only soft": Case(group({MODE: "soft"}), [SOFT]),
    "soft with a tier": Case(group(BOTH | {MODE: "soft"}), [TIER_1 | SOFT]),
    "an annotated tier too high": Case(group({TIER: "2"}), [TIER_2], ("tier 2 is above every",)),
    "the spec wins": Case(group({MODE: "firm", TIER: "x"}, SOFT)),
    "a bad mode": Case(group(BOTH | {MODE: "firm"}), refusal=f"{MODE} is 'firm'; use hard or soft"),
    "an empty mode": Case(job({MODE: ""}), refusal=f"{MODE} is ''"),
    **{
        f"the tier {tier[:9]!r}": Case(group({TIER: tier}), refusal=f"{TIER} is {tier[:40]!r}; use")
        for tier in ("one", "", "0", "-1", "1.5", "1\n", "\u0661", "9" * 5000)
    },
    "hard without a tier": Case(group(None, HARD), [TIER_1], (NO_TIER,)),
    "an empty constraint": Case(job(None, {}), [TIER_1], (NO_TIER,)),
    "an empty tier name": Case(
        group(None, HARD | {"highestTierName": ""}), [TIER_1 | {"highestTierName": ""}], (NO_TIER,)
    ),
    "a tier too high": Case(job(None, TIER_2), warnings=("tier 2 is above every HyperNode",)),
    "tier 0": Case(group(None, HARD | {"highestTierAllowed": 0}), warnings=("has tier 0",)),
    "an unknown tier name": Case(
        group(None, HARD | {"highestTierName": "rack"}), warnings=("the tierName 'rack'",)
    ),
    "on every task": Case(job(None, None, task("a", BOTH), task("b", BOTH)), [TIER_1]),
    "on the Job and its task": Case(job({MODE: "soft"}, None, task("a", BOTH)), [TIER_1 | SOFT]),
    "on one task of two": Case(job(None, None, task("a"), task("b", BOTH)), warnings=(UNREAD,)),
    "tasks that spell the mode differently": Case(
        job(None, None, task("a", BOTH), task("b", BOTH | {MODE: "Hard"})), [TIER_1]
    ),
    "tasks that differ": Case(
        job(None, None, task("a", BOTH), task("b", {MODE: "soft"})),
        refusal=f"the tasks differ in the annotation {MODE}",
    ),
    "partitions below no tier": Case(
        job(None, HARD, task(partitions=TIER_1)), warnings=("it gives no tier",)
    ),
    "partitions without a tier": Case(
        job(None, None, task("a"), task("b", partitions=HARD)),
        [None, TIER_1],
        (f"the partitionPolicy of task b {NO_TIER}",),
    ),
    "annotations and partitions": Case(
        job(BOTH, None, task(partitions=HARD)), [TIER_1] * 2, (NO_TIER,)
    ),
    "sub-groups below no tier": Case(
        group(None, HARD, subGroupPolicy=[sub_group("a", TIER_1)]), warnings=("it gives no tier",)
    ),
    "sub-groups of each kind": Case(
        group(subGroupPolicy=list(map(sub_group, "abcd", (None, SOFT, HARD, TIER_2)))),
        [None, None, SOFT, TIER_1, TIER_2],
        (f"the subGroupPolicy c {NO_TIER}", "the subGroupPolicy d: tier 2 is above"),
    ),
    "partitions below a tier too high": Case(
        job(None, TIER_2, task(partitions=TIER_1)), warnings=("{mode: soft} (each partition",)
    ),
    "sub-groups without label keys": Case(
        group(subGroupPolicy=[sub_group("a", TIER_1) | {"matchLabelKeys": []}]),
        warnings=("the subGroupPolicy a has no matchLabelKeys",),
    ),
    "no requests": Case(
        job(None, TIER_1, task("a"), task("b", cpu=None)),
        warnings=("outside the constraint: those of task b;",),
    ),
    "no requests in partitions": Case(
        job(None, None, task("a", cpu=None), task("b", partitions=TIER_1, cpu=None)),
        warnings=("outside the constraint: those of task b;",),
    ),
    "another scheduler": Case(
        job(
            None,
            TIER_1,
            task("a", schedulerName="volcano"),
            task("b"),
            schedulerName="default-scheduler",
        ),
        warnings=("knows nothing of the constraint, and places the pods of task b;",),
    ),
    "the PodGroup of a Job": Case(group(BOTH, metadata=_OF_JOB)),
    "the PodGroup of a Job without a tier": Case(group(None, HARD, metadata=_OF_JOB)),
    "the PodGroup of plain pods": Case(group(BOTH, metadata=_GENERATED), [TIER_1]),
    "an elastic Job": Case(elastic(job())),
    "an elastic Job with a bad minimum": Case(
        elastic(job({"minReplicas": "3"})), warnings=("will not be resized: minReplicas is '3'",)
    ),
    "an elastic Job with two faults": Case(
        elastic(job(None, TIER_2, task("a"), task("b"))),
        warnings=("both have several replicas", "tier 2 is above every HyperNode"),
    ),
    "a Job that is not to be elastic": Case(elastic(job(), labels={"elastic-scheduling": "off"})),
    "a replacement that only its record explains": Case(
        elastic(job({"minReplicas": "3"}), finalizers=["matrix.openfuyao.cn/elastic-replacement"])
    ),
    "an elastic replacement": Case(job(BOTH | {RESIZE_ANNOTATION: "1"}), warnings=(UNREAD,)),
}
UNSEEN_REFUSAL = Case(
    group({TIER: "one"}, metadata=_GENERATED), warnings=(UNREAD, f"{TIER} is 'one'")
)
"""The registration selects this one for a repair, and it is admitted unchanged."""
