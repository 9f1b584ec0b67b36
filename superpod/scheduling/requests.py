"""The resources that a pod takes on its node, counted as the scheduler counts them."""

from collections import Counter, defaultdict
from collections.abc import Iterable

import msgspec

from superpod.api.pod import Container, Pod, PodSpec, PodStatus
from superpod.api.quantity import Quantities, thousandths

Amounts = Counter[str]
"""Thousandths of each resource, by its name."""

ONE_POD = Amounts({"pods": 1000})
HOST_PORT = "host port "
"""A host port is counted as a resource with this prefix, of which every node has one."""
_NO_STATUS = PodStatus()


def amounts(quantities: Quantities) -> Amounts:
    """Parse the quantities, and leave out bad ones, which only a template can hold."""
    found = Amounts()
    for name, quantity in quantities.items():
        try:
            found[name] = thousandths(quantity)
        except ValueError:
            continue
    return +found


def requests_of(spec: PodSpec, status: PodStatus = _NO_STATUS) -> Amounts:
    """Sum up what a pod or a template requests.

    Sidecars add to the containers, and any other init container runs beside the sidecars before
    it. A request of the whole pod replaces that sum.
    """
    extras = spec.init_containers, spec.overhead, spec.resources.requests, spec.resources.limits
    if len(spec.containers) == 1 and not any(extras):
        return _container_requests(spec.containers[0], status)
    sidecars, peak = Amounts(), Amounts()
    for container in spec.init_containers:
        own = _container_requests(container, status if container.is_sidecar else _NO_STATUS)
        peak |= sidecars + own
        if container.is_sidecar:
            sidecars += own
    total = sum((_container_requests(c, status) for c in spec.containers), sidecars) | peak
    if whole := pod_level_requests(spec):
        total = Amounts({name: n for name, n in total.items() if name not in whole})
    return total + amounts(whole) + amounts(spec.overhead)


def pod_level_requests(spec: PodSpec) -> Quantities:
    """Return the requests of the whole pod, with the API server's defaults.

    A limit of the pod becomes its request, unless containers request that resource. Huge pages
    cannot be overcommitted, so their limit always does.
    """
    if not spec.resources.limits:
        return spec.resources.requests
    containers = (*spec.containers, *spec.init_containers)
    requested = {name for container in containers for name in container.resources.effective}
    limits = {
        name: limit
        for name, limit in spec.resources.limits.items()
        if name not in requested or name.startswith("hugepages-")
    }
    return limits | spec.resources.requests


def host_ports(spec: PodSpec) -> Amounts:
    """Return the ports that the pod binds on its node: with `hostNetwork`, all that it lists."""
    lasting = (*spec.containers, *(c for c in spec.init_containers if c.is_sidecar))
    return Amounts(
        {
            f"{HOST_PORT}{number}/{port.protocol}": 1000
            for container in lasting
            for port in container.ports
            if (number := port.host_port or (spec.host_network and port.container_port))
        }
    )


def footprint_of(pod: Pod) -> Amounts:
    """Return all that the pod takes: its requests, its host ports and a place in the pod limit."""
    return requests_of(pod.spec, pod.status) + host_ports(pod.spec) + ONE_POD


def usage_by_node(pods: Iterable[Pod]) -> dict[str, Amounts]:
    """Sum up the footprints on each node. A pod that is being deleted still holds its share."""
    used = defaultdict[str, Amounts](Amounts)
    footprints: dict[bytes, Amounts] = {}
    for pod in pods:
        if (spec := pod.spec).node_name and not pod.ended:
            # Most pods are like many others, and parsing their quantities is most of the cost.
            parts = spec.containers, spec.init_containers, spec.resources, spec.overhead
            key = msgspec.json.encode((parts, spec.host_network, pod.status))
            if key not in footprints:
                footprints[key] = footprint_of(pod)
            total = used[spec.node_name]
            for name, amount in footprints[key].items():
                total[name] = total.get(name, 0) + amount
    return dict(used)


def _container_requests(container: Container, status: PodStatus) -> Amounts:
    """While a container is resized in place, it holds the larger of its old and new requests."""
    wanted = amounts(container.resources.effective)
    for state in (*status.container_statuses, *status.init_container_statuses):
        if state.name == container.name and state.resources is not None:
            held = amounts(state.resources.requests) | amounts(state.allocated_resources)
            return held if status.resize_is_infeasible else wanted | held
    return wanted
