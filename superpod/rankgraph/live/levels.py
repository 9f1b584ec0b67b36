"""This module makes a rank table 2.0 of the network levels that A5 NPUs have in their pods.

It follows MindCluster's Ascend Operator, so the table is the one that the job itself is given.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import msgspec

from superpod.api.pod import Pod
from superpod.rankgraph.formats.loader import validate
from superpod.rankgraph.live.pod_ranks import Level, Levels, levels_of
from superpod.rankgraph.model.addresses import canonical_address, join_addresses
from superpod.rankgraph.model.values import Protocol, Rank, RankGraphError

_LABEL = "scaleout-type"
_NETWORKS = {"ROCE": (3, Protocol.ROCE), "UBOE": (2, Protocol.UBOE), "UBG": (2, Protocol.UB_RTP)}
"""These are the networks between SuperPods with their levels, the preferred one first."""
_ALLOWED = {"": tuple(_NETWORKS), "ROCE": ("ROCE",), "UBOE": ("UBOE", "UBG")}


@dataclass(frozen=True)
class GangLevels:
    """Holds the levels of each rank, and the labels of the job."""

    ranks: Sequence[Rank]
    by_rank: Sequence[Levels]
    labels: Mapping[str, str]

    @classmethod
    def of(
        cls, ranks: Sequence[Rank], pods: Sequence[Pod], labels: Mapping[str, str]
    ) -> Self | None:
        """Read the levels from the pods. None means that their NPUs are not A5."""
        by_pod: dict[str | None, dict[int | None, Levels]] = {
            pod.metadata.name: found for pod in pods if (found := levels_of(pod)) is not None
        }
        by_rank = [by_pod.get(rank.pod, {}).get(rank.device_id, {}) for rank in ranks]
        return cls(ranks, by_rank, labels) if by_pod else None

    @cached_property
    def _asked(self) -> str:
        return self.labels.get(_LABEL, "").strip().upper()

    @cached_property
    def _network(self) -> str | None:
        """Choose the one network that the job uses between SuperPods."""
        offered = {name for levels in self.by_rank for info in levels.values() for name in info}
        asked = self._asked if self._asked in _ALLOWED else ""
        return next((name for name in _ALLOWED[asked] if name in offered), asked or None)

    @property
    def protocol(self) -> Protocol:
        return _NETWORKS[self._network or "ROCE"][1]

    def described(self) -> list[Rank]:
        """Give each rank its local id, and its addresses in the network between SuperPods."""
        return [
            msgspec.structs.replace(
                rank, local_id=rank.device_id, device_ip=self._addresses(number)
            )
            for number, rank in enumerate(self.ranks)
        ]

    def table(self) -> dict[str, Any]:
        """Return the table. One that `validate` would refuse raises `RankGraphError` instead."""
        if self._asked not in _ALLOWED:
            cause = f"the job's label {_LABEL} is {self.labels[_LABEL]!r}, and not roce or uboe"
            raise RankGraphError(f"no valid rank table can be made: {cause}")
        entries = [self._entry(number, rank) for number, rank in enumerate(self.ranks)]
        table = {"status": "completed", "version": "2.0", "rank_count": len(entries)}
        table["rank_list"] = entries
        if (findings := validate(table)) and findings[0].severity == "error":
            path, message = findings[0].path, findings[0].message
            raise RankGraphError(f"no valid rank table can be made: {path}: {message}")
        return table

    def _entry(self, number: int, rank: Rank) -> dict[str, Any]:
        levels = self.by_rank[number]
        if not levels.get(0):
            raise RankGraphError(
                f"no valid rank table can be made: pod {rank.pod} has no network levels for rank"
                f" {number} in its annotation ascend-npu-configuration"
            )
        inner = [next(iter(levels[level].values())) for level in (0, 1) if levels.get(level)]
        ids = {"rank_id": number, "local_id": rank.device_id, "device_id": rank.device_id}
        return ids | {"level_list": msgspec.to_builtins([*inner, *self._outer(number)])}

    def _addresses(self, rank: int) -> str | None:
        items = (item for level in self._outer(rank) for item in level.rank_addr_list or ())
        kinds = "IPV4", "IPV6", "EID"
        return join_addresses(
            canonical_address(item.addr, kind) for item in items for kind in kinds
        )

    def _outer(self, rank: int) -> list[Level]:
        """Return the rank's level between SuperPods, if the job has one. It may have no address."""
        if not self._network:
            return []
        number = _NETWORKS[self._network][0]
        found = self.by_rank[rank].get(number, {}).get(self._network)
        return [found or Level(number, "CLUSTER1", "CLOS", "", [])]
