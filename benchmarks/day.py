"""Memory, tasks and descriptors over a simulated day of changes and faults."""

import asyncio
import gc
import itertools
import os
import sys
from random import Random

from simulator import virtual_time
from simulator.cluster.in_memory import InMemoryCluster
from simulator.hardware.fabric import GI
from simulator.hardware.machines import UbseFault
from superpod.agent.settings import AgentSettings
from superpod.api.names import Pair
from superpod.api.resources import EVENTS
from superpod.controller.settings import ControllerSettings
from superpod.exporter.settings import ExporterSettings

NODES = [f"node{number}" for number in range(16)]
# The daemons' bounded caches are full by then.
WARM_HOURS = 8


async def minute(cluster, random, ids):
    """Each label is one that has never been seen, to catch whatever is kept for each id."""
    node = random.choice(NODES)
    cluster.label(node, str(next(ids)))
    for name in NODES:
        cluster.fabric.set_used(name, random.randrange(200) * GI)
    end = cluster.hardware.inject(
        node, UbseFault(random.choice(["down", "garbled", "slow"]), delay=9)
    )
    if random.random() < 0.1:
        cluster.api.expire_watches()
    await asyncio.gather(*(cluster.processes[f"exporter/{n}"].daemon.metrics() for n in NODES))
    await asyncio.sleep(35)
    end()
    cluster.label(node, None)


def drop_bounded_stores(cluster):
    """The simulated server's history and Events vary in size by enough to hide a leak."""
    cluster.storage.compact()
    cluster.storage.objects(EVENTS.plural).clear()
    # It has room for more ids than a day brings.
    Pair.of_id.cache_clear()
    gc.collect()


async def hourly_samples(hours):
    random, ids, samples = Random(0), itertools.count(100), []
    async with InMemoryCluster() as cluster:
        for index, name in enumerate(NODES):
            if index % 8 == 0:
                cluster.fabric.add_domain(str(index // 8), index // 8)
            cluster.add_node(name, str(index // 8))
            cluster.start_agent(AgentSettings(node_name=name))
            cluster.start_exporter(ExporterSettings(node_name=name))
        for _ in range(2):
            cluster.start_controller(ControllerSettings(hypernode_enabled=True, leader_elect=True))
        for _ in range(hours):
            for _ in range(60):
                await asyncio.gather(minute(cluster, random, ids), asyncio.sleep(60))
            drop_bounded_stores(cluster)
            descriptors = len(os.listdir("/proc/self/fd"))  # noqa: PTH208
            samples.append((sys.getallocatedblocks(), len(asyncio.all_tasks()), descriptors))
        assert not any(process.task.done() for process in cluster.processes.values())
    return samples


def measure(figures, _folder, _nodes):
    figures.heading(f"A simulated day: {len(NODES)} nodes, a relabel and a fault each minute")
    samples = virtual_time.run(hourly_samples(24))
    # Less than one block for each id that was new between the two thirds.
    figures.flat(["allocated blocks", "tasks", "descriptors"], samples[WARM_HOURS:], slack=600)
