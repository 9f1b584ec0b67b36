"""What the leader writes on its Lease, so that `doctor --drain` can decide as it would."""

from collections.abc import Mapping

from superpod.api.elastic import (
    POOL_ANNOTATION,
    RESOURCES_ANNOTATION,
    announced_pool,
    announced_resources,
)
from superpod.elastic.settings import ElasticSettings

_PLUGIN = "matrix.openfuyao.cn/ascend-plugin"


def announcement(settings: ElasticSettings, *, ascend_plugin: bool) -> dict[str, str]:
    return {
        POOL_ANNOTATION: str(settings.pool_selector),
        RESOURCES_ANNOTATION: ",".join(settings.npu_resources),
        _PLUGIN: str(ascend_plugin).lower(),
    }


def read_announcement(annotations: Mapping[str, str]) -> tuple[ElasticSettings, bool]:
    """Return the settings for one look, and whether the scheduler has Ascend's plugin.

    One look cannot tell how long a problem has lasted, so each counts as a fault. Raises
    `ValueError`.
    """
    settings = ElasticSettings(
        not_ready_delay=0,
        recovery_delay=0,
        pool_selector=announced_pool(annotations),
        npu_resources=announced_resources(annotations),
    )
    return settings, annotations.get(_PLUGIN) == "true"
