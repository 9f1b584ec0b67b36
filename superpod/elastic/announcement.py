"""What the leader writes on its Lease, so that `doctor --drain` can decide as it would."""

from collections.abc import Mapping

from superpod.api.selector import parse_selector
from superpod.elastic.settings import ElasticSettings

_POOL = "matrix.openfuyao.cn/pool-selector"
_RESOURCES = "matrix.openfuyao.cn/npu-resources"
_PLUGIN = "matrix.openfuyao.cn/ascend-plugin"


def announcement(settings: ElasticSettings, *, ascend_plugin: bool) -> dict[str, str]:
    return {
        _POOL: str(settings.pool_selector),
        _RESOURCES: ",".join(settings.npu_resources),
        _PLUGIN: str(ascend_plugin).lower(),
    }


def read_announcement(annotations: Mapping[str, str]) -> tuple[ElasticSettings, bool]:
    """Return the settings for one look, and whether the scheduler has Ascend's plugin.

    One look cannot tell how long a problem has lasted, so each counts as a fault. Raises
    `ValueError`.
    """
    usual = announcement(ElasticSettings(), ascend_plugin=False)
    said = {**usual, **annotations}
    settings = ElasticSettings(
        not_ready_delay=0,
        recovery_delay=0,
        pool_selector=parse_selector(said[_POOL]),
        npu_resources=tuple(said[_RESOURCES].split(",")),
    )
    return settings, said[_PLUGIN] == "true"
