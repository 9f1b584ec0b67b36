"""What a pod counts against a ResourceQuota, as the API server counts it."""

from msgspec.structs import replace

from superpod.api.pod import Container, PodSpec, Resources
from superpod.api.resource_quota import ResourceQuota, ScopeRequirement
from superpod.api.selector import Requirement
from superpod.scheduling.requests import Amounts, amounts, requests_of

_LIMITED = ("cpu", "memory", "ephemeral-storage")


def hard_limits(quota: ResourceQuota) -> dict[str, int]:
    found = amounts(quota.spec.hard)
    return {name: found[name] for name in quota.spec.hard}


def quota_usage(quota: ResourceQuota, spec: PodSpec) -> Amounts:
    """Return what the pod uses, in the quota's terms. That is nothing outside its scopes."""
    scopes = (
        *map(ScopeRequirement, quota.spec.scopes),
        *quota.spec.scope_selector.match_expressions,
    )
    if not all(_is_in(scope, spec) for scope in scopes):
        return Amounts()
    usage = {"pods": 1000, "count/pods": 1000}
    for name, amount in requests_of(spec).items():
        usage[f"requests.{name}"] = amount
        if name in _LIMITED or name.startswith("hugepages-"):
            usage[name] = amount
    if any(name.startswith("limits.") for name in quota.spec.hard):
        limits = _limits_of(spec)
        usage |= {f"limits.{name}": limits[name] for name in _LIMITED}
    return +Amounts({name: usage[name] for name in usage.keys() & quota.spec.hard.keys()})


def _limits_of(spec: PodSpec) -> Amounts:
    """Limits add up as requests do, except that the overhead only raises one that is set."""

    def limited(containers: tuple[Container, ...]) -> tuple[Container, ...]:
        return tuple(replace(c, resources=Resources(c.resources.limits)) for c in containers)

    limits = requests_of(
        PodSpec(
            containers=limited(spec.containers),
            init_containers=limited(spec.init_containers),
            resources=Resources(spec.resources.limits),
        )
    )
    return limits + Amounts({k: n for k, n in amounts(spec.overhead).items() if k in limits})


def _is_in(scope: ScopeRequirement, spec: PodSpec) -> bool:
    match scope.scope_name:
        case "Terminating" | "NotTerminating":
            return (spec.active_deadline_seconds is not None) == (scope.scope_name == "Terminating")
        case "BestEffort" | "NotBestEffort":
            asks = requests_of(replace(spec, overhead={})).keys() & {"cpu", "memory"}
            return bool(asks) == (scope.scope_name == "NotBestEffort")
        case "PriorityClass":
            named = {"class": spec.priority_class_name} if spec.priority_class_name else {}
            return Requirement("class", scope.operator, scope.values).holds(named)
    # The others are about volume claims, or about affinity to the pods of other namespaces.
    return False
