"""ResourceQuota, as far as it limits pods."""

from superpod.api.meta import Model, NamespacedMeta
from superpod.api.quantity import Quantities
from superpod.api.resources import Resource


class ScopeRequirement(Model, frozen=True):
    scope_name: str = ""
    operator: str = "Exists"
    values: tuple[str, ...] = ()


class ScopeSelector(Model, frozen=True):
    match_expressions: tuple[ScopeRequirement, ...] = ()


class ResourceQuotaSpec(Model, frozen=True):
    hard: Quantities = {}
    scopes: tuple[str, ...] = ()
    scope_selector: ScopeSelector = ScopeSelector()


class ResourceQuota(Model, frozen=True):
    metadata: NamespacedMeta
    spec: ResourceQuotaSpec = ResourceQuotaSpec()


RESOURCE_QUOTAS = Resource(ResourceQuota, "", "v1", "ResourceQuota", "resourcequotas")
