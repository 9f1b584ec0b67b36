"""The controller's four caches, kept by kopf event handlers. It plans and writes nothing.

Like the controller, it keeps only the fields that it needs, and each list of peers once.
"""

import os

import kopf

nodes, reports, superpods, hypernodes, domains = {}, {}, {}, {}, {}
seen = {"ready": False, "reports": 0}
EXPECTED = list(map(int, os.environ["EXPECTED"].split()))


@kopf.on.startup()
def configure(settings, **_):
    settings.posting.enabled = False
    settings.scanning.disabled = True


@kopf.on.login()
def login(**kwargs):
    return kopf.login_with_kubeconfig(**kwargs)


def keep(cache, event_type, name, value):
    if event_type == "DELETED":
        cache.pop(name, None)
    else:
        cache[name] = value
    if not seen["ready"] and list(map(len, (nodes, reports, superpods, hypernodes))) == EXPECTED:
        seen["ready"] = True
        print("caches are full", flush=True)


@kopf.on.event("v1", "nodes")
async def node(type, name, labels, status, **_):
    keep(nodes, type, name, (labels.get("unifiedbus.com/superpod"), status["addresses"][0]))


@kopf.on.event("matrix.openfuyao.cn", "v1", "matrixmetrics")
async def report(type, name, spec, **_):
    topology = dict(spec["node_network_topology_info"])
    peers = frozenset((peer["slotId"], peer["hostName"]) for peer in topology.get("peers", ()))
    topology["peers"] = domains.setdefault(peers, peers)
    keep(reports, type, name, {**spec, "node_network_topology_info": topology})
    seen["reports"] += type == "MODIFIED"
    if type == "MODIFIED" and seen["reports"] % 100 == 0:
        print(f"{seen['reports']} changes", flush=True)


@kopf.on.event("matrix.openfuyao.cn", "v1", "superpods")
async def superpod(type, name, spec, status, **_):
    keep(superpods, type, name, (dict(spec), dict(status)))


@kopf.on.event("topology.volcano.sh", "v1alpha1", "hypernodes")
async def hypernode(type, name, spec, **_):
    keep(hypernodes, type, name, dict(spec))
