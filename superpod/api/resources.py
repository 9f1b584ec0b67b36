"""The kinds that we read and write: where each lives, and how it is encoded."""

import builtins
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Generic, TypeVar, cast
from urllib.parse import quote

import msgspec

from superpod.api.ascend import AscendJob
from superpod.api.config import SuperPodConfig
from superpod.api.configmap import ConfigMap
from superpod.api.crd_schema import Definition
from superpod.api.event import Event
from superpod.api.hypernode import HyperNode
from superpod.api.lease import Lease, NamespacedLease
from superpod.api.matrixmetric import MatrixMetric
from superpod.api.meta import Object
from superpod.api.nesting import shallow
from superpod.api.node import FullNode, LabelledNode, Node
from superpod.api.pod import Pod
from superpod.api.pod_defaults import LimitRange, RuntimeClass
from superpod.api.report_decoding import decode_brief_report, decode_report
from superpod.api.superpod import SuperPod
from superpod.api.volcano import Job, PodGroup

T = TypeVar("T", bound=Object)
U = TypeVar("U", bound=Object)


@dataclass(frozen=True)
class Resource(Generic[T]):
    type: type[T]
    group: str
    version: str
    kind: str
    plural: str
    namespace: str | None = None
    quick_decode: Callable[[bytes | msgspec.Raw], T] | None = None
    """A faster decoder, which only takes objects that are well formed."""
    trim: Callable[[Any], T] | None = None
    """Reduces each decoded object at once, so that no more than a page of them is ever whole."""

    def trimmed(self, trim: Callable[[T], U]) -> "Resource[U]":
        """Return this kind for a reader that keeps only what `trim` leaves of each object."""
        earlier = self.trim
        both: Callable[[Any], Any] = (lambda obj: trim(earlier(obj))) if earlier else trim
        return cast(Resource[U], replace(self, trim=both))

    def read_as(self, other: "builtins.type[U]") -> "Resource[U]":
        """Return this kind for a reader that needs other fields."""
        return Resource(other, self.group, self.version, self.kind, self.plural, self.namespace)

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}" if self.group else self.version

    @property
    def full_name(self) -> str:
        return f"{self.plural}.{self.group}" if self.group else self.plural

    def path(self, *parts: str) -> str:
        return "/".join([self._collection, *[quote(part, safe="") for part in parts]])

    @cached_property
    def _collection(self) -> str:
        root = f"/apis/{self.api_version}" if self.group else f"/api/{self.version}"
        scope = f"/namespaces/{quote(self.namespace, safe='')}" if self.namespace else ""
        return f"{root}{scope}/{quote(self.plural, safe='')}"

    def to_dict(self, obj: T) -> dict[str, Any]:
        fields = msgspec.to_builtins(obj, order="deterministic")
        return {"apiVersion": self.api_version, "kind": self.kind, **fields}

    def decode(self, raw: bytes | msgspec.Raw) -> tuple[T, str | None]:
        """The object, and what is wrong with it if it is malformed.

        A malformed object still exists, so it comes back with those top-level fields that could
        be read. Raises `msgspec.DecodeError` if not even its metadata can.
        """
        try:
            obj, problem = self._decode(raw)
        except RecursionError:
            obj, problem = self._decode(shallow(raw))
        return self.kept(obj), problem

    def kept(self, obj: T) -> T:
        """Return what this reader keeps of a decoded object."""
        return self.trim(obj) if self.trim else obj

    def _decode(self, raw: bytes | msgspec.Raw) -> tuple[T, str | None]:
        if self.quick_decode:
            try:
                return self.quick_decode(raw), None
            except msgspec.ValidationError:
                pass
        try:
            return msgspec.json.decode(raw, type=self.type), None
        except msgspec.ValidationError as error:
            problem = str(error)
        fields = msgspec.json.decode(raw, type=dict[str, msgspec.Raw])
        kept = {key: value for key, value in fields.items() if key == "metadata"}
        obj = msgspec.json.decode(msgspec.json.encode(kept), type=self.type)
        for key, value in fields.items():
            try:
                obj = msgspec.json.decode(msgspec.json.encode(kept | {key: value}), type=self.type)
            except msgspec.ValidationError:
                continue
            kept[key] = value
        return obj, problem


GROUP = "matrix.openfuyao.cn"

NODES = Resource(Node, "", "v1", "Node", "nodes")
EVENTS = Resource(Event, "", "v1", "Event", "events")
LEASES = Resource(Lease, "coordination.k8s.io", "v1", "Lease", "leases")
ALL_LEASES = Resource(NamespacedLease, "coordination.k8s.io", "v1", "Lease", "leases")
DEFINITIONS = Resource(
    Definition,
    "apiextensions.k8s.io",
    "v1",
    "CustomResourceDefinition",
    "customresourcedefinitions",
)
MATRIXMETRICS = Resource(
    MatrixMetric, GROUP, "v1", "MatrixMetric", "matrixmetrics", quick_decode=decode_report
)
BRIEF_REPORTS = replace(MATRIXMETRICS, quick_decode=decode_brief_report)
SUPERPODS = Resource(SuperPod, GROUP, "v1", "SuperPod", "superpods")
CONFIGS = Resource(SuperPodConfig, GROUP, "v1", "SuperPodConfig", "superpodconfigs")
HYPERNODES = Resource(HyperNode, "topology.volcano.sh", "v1alpha1", "HyperNode", "hypernodes")
FULL_NODES = Resource(FullNode, "", "v1", "Node", "nodes")
LABELLED_NODES = Resource(LabelledNode, "", "v1", "Node", "nodes")
PODS = Resource(Pod, "", "v1", "Pod", "pods")
CONFIGMAPS = Resource(ConfigMap, "", "v1", "ConfigMap", "configmaps")
LIMIT_RANGES = Resource(LimitRange, "", "v1", "LimitRange", "limitranges")
RUNTIME_CLASSES = Resource(RuntimeClass, "node.k8s.io", "v1", "RuntimeClass", "runtimeclasses")
PODGROUPS = Resource(PodGroup, "scheduling.volcano.sh", "v1beta1", "PodGroup", "podgroups")
JOBS = Resource(Job, "batch.volcano.sh", "v1alpha1", "Job", "jobs")
ASCEND_JOBS = Resource(AscendJob, "mindxdl.gitee.com", "v1", "AscendJob", "ascendjobs")
