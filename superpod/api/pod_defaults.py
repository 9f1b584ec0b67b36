"""RuntimeClass and LimitRange, as far as they change what a pod asks of a node."""

from superpod.api.meta import Model, NamespacedMeta, ObjectMeta
from superpod.api.pod import Toleration
from superpod.api.quantity import Quantities


class Overhead(Model, frozen=True):
    pod_fixed: Quantities = {}


class Scheduling(Model, frozen=True):
    node_selector: dict[str, str] = {}
    tolerations: tuple[Toleration, ...] = ()


class RuntimeClass(Model, frozen=True):
    metadata: ObjectMeta
    overhead: Overhead = Overhead()
    scheduling: Scheduling = Scheduling()


class LimitRangeItem(Model, frozen=True):
    type: str = ""
    default_request: Quantities = {}
    """The API server has filled this in from the default limit, the maximum and the minimum."""
    default: Quantities = {}


class LimitRangeSpec(Model, frozen=True):
    limits: tuple[LimitRangeItem, ...] | None = None


class LimitRange(Model, frozen=True):
    metadata: NamespacedMeta
    spec: LimitRangeSpec = LimitRangeSpec()

    @property
    def default_requests(self) -> Quantities:
        """The requests that a container gets for the resources that it does not name."""
        items = (item for item in self.spec.limits or () if item.type == "Container")
        return {name: amount for item in items for name, amount in item.default_request.items()}

    @property
    def default_limits(self) -> Quantities:
        items = (item for item in self.spec.limits or () if item.type == "Container")
        return {name: amount for item in items for name, amount in item.default.items()}
