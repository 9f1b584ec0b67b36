"""The largest SuperPod on a real API server and etcd, with their default limits."""

import msgspec
import pytest

from superpod.api.meta import ObjectMeta
from superpod.api.resources import SUPERPODS
from superpod.api.superpod import SuperPod
from superpod.topology.status.size_limit import fit_status
from testing.largest_superpod import worst_superpod

pytestmark = pytest.mark.no_kubelet
WHERE = ("matrix.openfuyao.cn", "v1", "superpods")


def test_the_worst_superpod_within_the_limit_is_stored_whole(site):
    worst = worst_superpod()
    made = site.custom.create_cluster_custom_object(
        *WHERE, SUPERPODS.to_dict(SuperPod(worst.metadata, worst.spec))
    )
    meta, status = msgspec.convert(made["metadata"], ObjectMeta), fit_status(worst.status, worst)
    stored = site.custom.replace_cluster_custom_object_status(
        *WHERE, meta.name, SUPERPODS.to_dict(SuperPod(meta, worst.spec, status))
    )
    found = msgspec.convert(stored, SuperPod)
    assert (found.spec, found.status) == (worst.spec, status)
