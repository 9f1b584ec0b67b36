"""Reads Kueue's Topologies and ResourceFlavors, in whichever version the cluster serves."""

from superpod.api.kueue import VERSIONS, Kueue
from superpod.kube.api import Api
from superpod.kube.transport import ApiError


async def read_kueue(api: Api) -> Kueue:
    """Give no objects if Kueue is not installed, or if this user may not list them.

    The two look alike, because the server refuses a user before it looks for the kind. Raises
    `ApiError` only if the server is unreachable or does not know us.
    """
    for kueue in map(Kueue, VERSIONS):
        try:
            topologies = await api.list(kueue.topology_kind)
            flavors = await api.list(kueue.flavor_kind)
        except ApiError as error:
            if error.status in (0, 401):
                raise
            if error.status != 404:
                return Kueue(kueue.version, failure=None if error.status == 403 else str(error))
        else:
            return Kueue(kueue.version, topologies.items, flavors.items)
    return Kueue()
